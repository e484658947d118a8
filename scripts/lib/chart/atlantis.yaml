# What a team has that copied the defaults of Atlantis's chart, with fewer details of what is off and no registry for the image.

# Not set.
atlantisUrl: ""
apiSecretName: ""
awsSecretName: ""
basicAuthSecretName: ""
config: ""
customPem: ""
dataStorage: ""
defaultTFVersion: ""
extraPath: ""
fullnameOverride: ""
gitconfig: ""
gitconfigSecretName: ""
lockingDbType: ""
logLevel: ""
nameOverride: ""
netrc: ""
netrcSecretName: ""
redisSecretName: ""
repoConfig: ""
storageClassName: ""
tlsSecretName: ""
vcsSecretName: ""
containerPort: 0
terminationGracePeriodSeconds: null
basicAuth: {username: "", password: ""}
podTemplate: {annotations: {}, labels: {}}
secret: {annotations: {}}
affinity: {}
api: {}
aws: {}
azuredevops: {}
bitbucket: {}
commonLabels: {}
containerSecurityContext: {}
dnsConfig: {}
environment: {}
extraAnnotations: {}
gitea: {}
github: {}
githubApp: {}
gitlab: {}
lifecycle: {}
nodeSelector: {}
redis: {}
resources: {}
serviceAccountSecrets: {}
command: []
environmentRaw: []
environmentSecrets: []
extraArgs: []
extraContainers: []
extraManifests: []
extraVolumeMounts: []
extraVolumes: []
googleServiceAccountSecrets: []
hostAliases: []
imagePullSecrets: []
initContainers: []
loadEnvFromConfigMaps: []
loadEnvFromSecrets: []
tolerations: []
topologySpreadConstraints: []

# Off.
allowDraftPRs: false
allowForkPRs: false
disableApply: false
disableApplyAll: false
disableRepoLocking: false
enableDiffMarkdownFormat: false
enableKubernetesBackend: false
hidePrevPlanComments: false
hideUnchangedPlanComments: false
hostNetwork: false
initConfig: {enabled: false, image: "alpine:latest", sharedDir: /plugins, script: "echo never run"}
podMonitor: {enabled: false, interval: 30s, metricRelabeling: []}
route: {main: {enabled: false, kind: HTTPRoute, hostnames: [], parentRefs: []}}
servicemonitor:
  {enabled: false, interval: 30s, path: /metrics, additionalLabels: {}, metricRelabelings: [],
   auth: {basicAuth: {enabled: false}, externalSecret: {enabled: false, name: "", keys: {}}}}
webhook_ingress: &ingress
  {enabled: false, ingressClassName: null, host: "", hosts: [], path: /*, paths: [], pathType: ImplementationSpecific,
   tls: [], labels: {}, annotations: {}}

# Set.
atlantisDataDirectory: /atlantis-data
defaultTFDistribution: terraform
dnsPolicy: ClusterFirst
gitconfigReadOnly: true
image: {repository: runatlantis/atlantis, tag: "", pullPolicy: Always}
ingress: {<<: *ingress, enabled: true}
livenessProbe: &probe
  {enabled: true, scheme: HTTP, initialDelaySeconds: 5, periodSeconds: 60, timeoutSeconds: 5, successThreshold: 1, failureThreshold: 5}
readinessProbe: *probe
orgAllowlist: <replace-me>
orgWhitelist: <deprecated>
redisSecretPasswordKey: password
replicaCount: 1
service:
  {type: NodePort, port: 80, portName: atlantis, targetPort: 4141, nodePort: null, extraPorts: [], annotations: {},
   loadBalancerIP: null, loadBalancerSourceRanges: [], externalTrafficPolicy: null, internalTrafficPolicy: null,
   sessionAffinity: null, sessionAffinityConfig: null}
serviceAccount: {create: true, name: null, mount: true, annotations: {}}
statefulSet:
  {securityContext: {runAsUser: 100, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch},
   priorityClassName: "", shareProcessNamespace: false, updateStrategy: {}, labels: {}, annotations: {}}
test: {enabled: true, image: bats/bats, imageTag: 1.9.0, annotations: {}}
volumeClaim: {enabled: true, dataStorage: 5Gi, accessModes: [ReadWriteOnce], storageClassName: "", volumeAttributesClassName: ""}
