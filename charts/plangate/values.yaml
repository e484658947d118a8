# Names are those of Atlantis's chart wherever they mean the same. docs/deployment.md says what becomes of its others.

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: plangate
  tag: "" # the chart's appVersion
  digest: "" # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: [] # names
nameOverride: ""
fullnameOverride: ""

## The server. These reach every pod.

orgAllowlist: "" # required, as in github.com/acme/*
atlantisUrl: "" # else from ingress.host
logLevel: "" # error, warn, info or debug. Empty is info
defaultTFDistribution: "" # terraform or opentofu. Empty is opentofu, which the image has
defaultTFVersion: "" # else the image's. It needs defaultTFDistribution
allowForkPRs: false
allowDraftPRs: false
disableApplyAll: false
# With `required`, a pod does not start on a node without Landlock.
sandbox: auto
# The text of repos.yaml.
repoConfig: ""
# The text of a YAML file with any other flags. It goes into a ConfigMap, so it is no place for secrets.
config: ""
# `plangate doctor` does not see these: prefer `config`.
extraArgs: []
extraPath: "" # folders, with colons, that come first on PATH

## The forge: github or githubApp, gitea, or both.

github:
  hostname: "" # GitHub Enterprise, also for githubApp
  user: ""
  token: ""
  secret: ""
githubApp:
  id: ""
  installationId: ""
  slug: ""
  key: ""
  secret: ""
gitea:
  baseUrl: ""
  user: ""
  token: ""
  secret: ""
# In place of the tokens, secrets and key above. Keys: github_token, github_secret, key.pem, gitea_token, gitea_secret.
vcsSecretName: ""

basicAuth:
  username: ""
  password: ""
basicAuthSecretName: "" # keys: username, password
api:
  secret: ""
apiSecretName: "" # key: apisecret

oidc:
  # A Secret with RSA keys in PEM. Naming one turns the issuer on.
  secretName: ""
  # Its keys to use. The first signs, and all are published.
  keys: [key.pem]
  issuer: "" # else atlantisUrl

# Secrets that are mounted in every pod. A pull request's code can read them.
gitconfig: "" # the text of ~/.gitconfig
gitconfigSecretName: "" # in its place. Key: gitconfig
netrc: "" # the text of ~/.netrc
netrcSecretName: "" # in its place. Key: netrc
customPem: "" # key: ca-certificates.crt, which replaces the system's bundle

## Storage. With both a database and a bucket, the pods need no volume, and there can be many.

atlantisDataDirectory: /var/lib/plangate
# Kubernetes lets no upgrade change these.
volumeClaim:
  dataStorage: 5Gi
  storageClassName: ""
  volumeAttributesClassName: ""
  accessModes: [ReadWriteOnce]

database:
  url: "" # postgres://...
  secretName: "" # in place of url
  secretKey: url

artifacts:
  url: "" # s3://bucket/prefix, gs://... or az://...
  key: "" # openssl rand -base64 32
  otherKeys: [] # these only decrypt
  keySecretName: "" # in place of both. Keys: key and, if there are any, other-keys, with commas
  # The cloud's usual variables, for the bucket alone. With either of these, the bucket ignores the pod's own.
  settings: {} # as in AWS_REGION: eu-west-1
  credentialsSecretName: "" # keys such as AWS_ACCESS_KEY_ID

## The main pods, which handle events and all that no pool takes.

replicaCount: 1
serviceAccount:
  create: true
  name: "" # else the release's, or `default` if none is created
  annotations: {}
  # The token for Kubernetes' API, which a pull request's code could read. Workload identity does not need it.
  mount: false
environment: {} # NAME: value
environmentSecrets: [] # {name, secretKeyRef: {name, key}}
environmentRaw: [] # as in a container's env
loadEnvFromSecrets: []
loadEnvFromConfigMaps: []
aws:
  config: "" # the text of ~/.aws/config
  credentials: "" # the text of ~/.aws/credentials
  directory: "" # in place of ~/.aws
awsSecretName: "" # in place of both texts. Each key is a file
googleServiceAccountSecrets: [] # {name, secretName}, mounted in /var/secrets/NAME
extraVolumes: []
extraVolumeMounts: []
initContainers: []
extraContainers: []
podTemplate:
  annotations: {}
  labels: {}
resources:
  requests: {cpu: 250m, memory: 1Gi}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
# An apply that is still running after this is killed, and pauses its group.
terminationGracePeriodSeconds: 7200

## Worker pools. Each takes its phases of its environments away from all other pods.
## A pool has `duties`, `environments`, and any key of the section above but `aws`.

workerPools: {}
#  prod-plan:
#    duties: [plan]
#    environments: [prod]
#  prod-apply:
#    duties: [apply]
#    environments: [prod]
#    loadEnvFromSecrets: [prod-write]

## Kubernetes

commonLabels: {} # on all objects but pods and volumes
extraAnnotations: {} # the same
secret:
  annotations: {}
# These are also for the Deployments, except for updateStrategy.
statefulSet:
  labels: {}
  annotations: {}
  updateStrategy: {}
extraManifests: [] # further objects, which may use templates

hostAliases: []
dnsPolicy: ""
dnsConfig: {}
# `enabled: false`, or a probe's times and thresholds.
livenessProbe: {}
readinessProbe: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 100
  runAsGroup: 1000
  fsGroup: 1000
  # Otherwise each start would open the server's private files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

service:
  type: ClusterIP
  port: 80
  portName: http
  targetPort: 4141
  # Each pod serves its full metrics here. Neither this Service nor the ingress leads to it.
  metricsPort: 4142
  annotations: {}
  extraPorts: []
  # Also as in a Service: nodePort, loadBalancerIP, loadBalancerSourceRanges, externalTrafficPolicy,
  # internalTrafficPolicy, sessionAffinity and sessionAffinityConfig.

ingress:
  # Unset is off. With any other key set, it must be true or false.
  # enabled: true
  ingressClassName: ""
  host: ""
  # Empty lets in only webhooks and the OIDC documents. `/` or `/*` lets in the pages and the API too.
  path: ""
  pathType: "" # else Prefix, or ImplementationSpecific for a pattern. A path that ends in /* is always a Prefix
  paths: [] # {path, service, port}, in place of path
  hosts: [] # {host, paths: [/events], service}, in place of host and paths
  labels: {}
  annotations: {}
  tls: []
# A second ingress, with the same keys: for example, a public one for webhooks beside a private one for the pages.
webhook_ingress:
  enabled: false

# For the main pods and each pool, if they are more than one.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  from: [] # peers that may reach the main pods; anyone if empty
  metricsFrom: [] # peers that may reach all pods
  egress: [] # rules; all is allowed if empty

servicemonitor:
  enabled: false
  interval: 30s
  additionalLabels: {}
  metricRelabelings: []
