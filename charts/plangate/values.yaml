# A value has the same name as in Atlantis's chart wherever it means the same.
# docs/guides/helm.md says what becomes of that chart's other values.

image:
  # A release's chart names its image. With the chart of a checkout, build the Dockerfile, push it, and name it here.
  repository: plangate
  tag: "" # The default is the chart's appVersion.
  digest: "" # A digest, written as sha256:..., replaces the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: [] # Each item is the name of a Secret.
nameOverride: ""
fullnameOverride: ""

## The server. These values reach every pod.

orgAllowlist: "" # This is required. An example is github.com/acme/*.
atlantisUrl: "" # The default comes from ingress.host.
logLevel: "" # Choose error, warn, info or debug. The default is info.
defaultTFDistribution: "" # Choose terraform or opentofu. The default is opentofu, which the image has.
defaultTFVersion: "" # The default is the image's version. Any other needs defaultTFDistribution.
allowForkPRs: false
allowDraftPRs: false
disableApplyAll: false
# With `required`, a pod does not start on a node without Landlock. On such nodes write "off", in quotes.
sandbox: auto
# The text of repos.yaml. A running pod takes a change if it has the sandbox. With `sandbox: "off"`, a change replaces the pods.
repoConfig: ""
# The text of a YAML file with any other flags. It goes into a ConfigMap, so it is no place for secrets.
config: ""
# `plangate doctor` does not see these arguments, so prefer `config`.
extraArgs: []
extraPath: "" # These folders, separated by colons, come first on PATH.

## The forge. Set github or githubApp for GitHub, gitlab for GitLab, and gitea for Gitea. One server can use all three.

github:
  hostname: "" # Set this for GitHub Enterprise. It also applies to githubApp.
  user: ""
  token: ""
  secret: ""
githubApp:
  id: ""
  installationId: ""
  slug: ""
  key: ""
  secret: ""
gitlab:
  hostname: "" # Set this for a self-managed GitLab: its host, or its URL with any port and path.
  user: ""
  token: ""
  secret: ""
gitea:
  baseUrl: ""
  user: ""
  token: ""
  secret: ""
# This Secret replaces the tokens, secrets and key above.
# Its keys are github_token, github_secret, key.pem, gitlab_token, gitlab_secret, gitea_token and gitea_secret.
vcsSecretName: ""

basicAuth:
  username: ""
  password: ""
basicAuthSecretName: "" # This Secret replaces basicAuth. Its keys are username and password.
api:
  secret: ""
apiSecretName: "" # This Secret replaces api.secret. Its key is apisecret.

oidc:
  # Name a Secret with RSA keys in PEM to turn the issuer on.
  secretName: ""
  # The issuer publishes these keys of the Secret, and signs with the first.
  keys: [key.pem]
  issuer: "" # The default is atlantisUrl.

# These files are mounted in every pod. A pull request's code can read them.
gitconfig: "" # The text of ~/.gitconfig.
gitconfigSecretName: "" # This Secret replaces gitconfig. Its key is gitconfig.
netrc: "" # The text of ~/.netrc.
netrcSecretName: "" # This Secret replaces netrc. Its key is netrc.
customPem: "" # The key ca-certificates.crt of this Secret replaces the system's certificates.

## Storage. With both a database and a bucket, the pods need no volume, and there can be many pods.

atlantisDataDirectory: /var/lib/plangate
# Kubernetes lets no upgrade change the claim.
volumeClaim:
  dataStorage: 5Gi
  storageClassName: ""
  volumeAttributesClassName: ""
  accessModes: [ReadWriteOnce]

database:
  url: "" # The URL starts with postgres://.
  secretName: "" # This Secret replaces url.
  secretKey: url

artifacts:
  url: "" # Write s3://bucket/prefix, gs://... or az://...
  key: "" # Make a key with `openssl rand -base64 32`.
  otherKeys: [] # These keys only decrypt.
  # This Secret replaces key and otherKeys. Its keys are key and, optionally, other-keys, a list with commas.
  keySecretName: ""
  # The next two values give the cloud's usual variables to the bucket alone.
  # With either of them, the bucket ignores the pod's own variables.
  settings: {} # An example is {AWS_REGION: eu-west-1}.
  credentialsSecretName: "" # This Secret has keys such as AWS_ACCESS_KEY_ID.

## The main pods. They handle events, and all the work that no pool takes.

replicaCount: 1
serviceAccount:
  create: true
  name: "" # The default is the release's name, or `default` if the chart creates no account.
  annotations: {}
  # This mounts the token for Kubernetes' API, which a pull request's code could read. Workload identity does not need it.
  mount: false
environment: {} # Each entry is NAME: value.
environmentSecrets: [] # Each item is {name, secretKeyRef: {name, key}}.
environmentRaw: [] # Each item is written as in a container's env.
loadEnvFromSecrets: []
loadEnvFromConfigMaps: []
aws:
  config: "" # The text of ~/.aws/config.
  credentials: "" # The text of ~/.aws/credentials.
  directory: "" # The files go into this folder instead of ~/.aws.
awsSecretName: "" # This Secret replaces aws.config and aws.credentials. Each key becomes a file.
googleServiceAccountSecrets: [] # Each item is {name, secretName}, and is mounted in /var/secrets/NAME.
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
# An apply that is still running after this time is killed, and pauses its group.
terminationGracePeriodSeconds: 7200

## Worker pools. A pool takes its duties in its environments away from all other pods.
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

commonLabels: {} # These labels go on all objects but pods and volumes.
extraAnnotations: {} # These annotations go on the same objects.
secret:
  annotations: {}
# The labels and annotations also apply to the Deployments, but updateStrategy does not.
statefulSet:
  labels: {}
  annotations: {}
  updateStrategy: {}
extraManifests: [] # These further objects may use templates.

hostAliases: []
dnsPolicy: ""
dnsConfig: {}
# Each probe takes `enabled: false`, or its times and thresholds.
livenessProbe: {}
readinessProbe: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 100
  runAsGroup: 1000
  fsGroup: 1000
  # With the default policy, each start would open the server's private files to the group.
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
  # These keys also work as in a Service: nodePort, loadBalancerIP, loadBalancerSourceRanges, externalTrafficPolicy,
  # internalTrafficPolicy, sessionAffinity and sessionAffinityConfig.

ingress:
  # The ingress is off by default. If any other key is set, `enabled` must be true or false.
  # enabled: true
  ingressClassName: ""
  host: ""
  # An empty path lets in only webhooks and the OIDC documents. `/` or `/*` lets in the pages and the API too.
  path: ""
  # The default type is Prefix, or ImplementationSpecific for a pattern. A path that ends in /* is always a Prefix.
  pathType: ""
  paths: [] # This list replaces path. Each item is {path, service, port}.
  hosts: [] # This list replaces host and paths. Each item is {host, paths: [/events], service}.
  labels: {}
  annotations: {}
  tls: []
# This second ingress has the same keys. For example, it can be public for webhooks while the pages stay private.
webhook_ingress:
  enabled: false

# The main pods and each pool get a budget if they have more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  from: [] # These peers may reach the main pods. An empty list lets anyone in.
  metricsFrom: [] # These peers may reach all pods.
  egress: [] # These rules limit outgoing traffic. An empty list allows all of it.

servicemonitor:
  enabled: false
  interval: 30s
  additionalLabels: {}
  metricRelabelings: []

prometheusRule:
  enabled: false
  additionalLabels: {}
  selector: "" # This picks the release's series, as in job="plangate". The default fits the ServiceMonitor.
