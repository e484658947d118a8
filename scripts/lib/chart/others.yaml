# On top of team.yaml: the values that no started pod uses. Kubernetes must still accept what they give.
image: {repository: acme/plangate, tag: "1.0"}
imagePullSecrets: [pull]
githubApp: {id: 12345678, installationId: "87654321", slug: plangate}
basicAuth: {username: team, password: a-password}
gitconfigSecretName: gitconfig
netrcSecretName: netrc
customPem: certificates
extraArgs: [--parallel-apply]
loadEnvFromConfigMaps: [settings]
podTemplate:
  annotations: {example.com/note: text}
  labels: {example.com/team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: bots, operator: Exists}]
service:
  annotations: {example.com/note: text}
networkPolicy:
  from: [{podSelector: {}}]
  egress: [{ports: [{port: 443}]}]
servicemonitor:
  additionalLabels: {release: prometheus}
workerPools:
  prod-apply: {replicaCount: 2}
  apply: {duties: [apply]}
