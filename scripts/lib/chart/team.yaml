# On top of single.yaml: replicas, pools, and secrets that exist already.
replicaCount: 2
gitea: {token: "", secret: ""}
vcsSecretName: forge
database:
  secretName: database
  secretKey: uri
artifacts:
  url: s3://plangate/artifacts
  keySecretName: artifact-keys
  credentialsSecretName: bucket
  settings: {AWS_REGION: us-east-1, AWS_ALLOW_HTTP: true}
oidc:
  secretName: oidc
  keys: [new.pem, old.pem]
ingress:
  enabled: true
  host: plangate.example.com
  tls: [{secretName: tls, hosts: [plangate.example.com]}]
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
servicemonitor:
  enabled: true
workerPools:
  prod-plan:
    duties: [plan]
    environments: [prod]
  prod-apply:
    duties: [apply]
    environments: [production]
    loadEnvFromSecrets: [prod-cloud]
    serviceAccount:
      annotations: {example.com/role: prod-writer}
