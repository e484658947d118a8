# The default shape. The test adds what depends on its servers' ports.
orgAllowlist: "*"
gitea:
  user: plangate
api:
  secret: an-api-secret
config: |
  tf-download: false
repoConfig: |
  repos:
  - id: /.*/
gitconfig: |
  [user]
  name = from-gitconfig
netrc: |
  machine from-netrc
aws:
  config: |
    [profile from-aws]
environment:
  CHECKPOINT_DISABLE: 1
environmentRaw:
  # All pods share this machine's network, so each gets a loopback address of its own.
  - name: PLANGATE_BIND
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
environmentSecrets:
  - name: CLOUD_ROLE
    secretKeyRef: {name: usual-cloud, key: CLOUD_ROLE}
