# On top of team.yaml: the values that no started pod uses. Kubernetes must still accept what they give.
image: {repository: acme/plangate, tag: "1.0"}
imagePullSecrets: [pull]
githubApp: {id: 12345678, installationId: "87654321", slug: plangate}
basicAuth: {username: team, password: a-password}
gitconfig: ""
gitconfigSecretName: gitconfig
netrc: ""
netrcSecretName: netrc
customPem: certificates
extraArgs: [--parallel-apply]
loadEnvFromConfigMaps: [settings]
podTemplate:
  annotations: {example.com/note: text}
  labels: {example.com/team: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: bots, operator: Exists}]
googleServiceAccountSecrets: [{name: google, secretName: google}]
extraPath: /plugins
commonLabels: {example.com/owner: platform}
extraAnnotations: {example.com/owner: platform}
hostAliases: [{ip: 192.0.2.1, hostnames: [git.example.com]}]
dnsConfig: {searches: [example.com]}
extraManifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}-extra"}}]
webhook_ingress:
  enabled: true
  paths: [{path: /events}, {path: /oauth2, service: proxy, port: 4180}]
service:
  annotations: {example.com/note: text}
  type: LoadBalancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  nodePort: 30080
  extraPorts: [{name: proxy, port: 4180}]
networkPolicy:
  from: [{podSelector: {}}]
  egress: [{ports: [{port: 443}]}]
servicemonitor:
  additionalLabels: {release: prometheus}
  metricRelabelings: [{action: labeldrop, regex: forge}]
workerPools:
  prod-apply: {replicaCount: 2, awsSecretName: prod-aws}
  apply: {duties: [apply]}
