# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# What the chart makes of values that were written for Atlantis's chart, with no cluster. Needs values.sh.

check_atlantis_values() {
  # shellcheck disable=SC2034 # render reads it
  local base=(--values "${fixtures:?}/single.yaml" --set 'gitea.baseUrl=http://gitea,gitea.token=t,gitea.secret=s')
  local pod='.spec.template.spec // empty' pools='database: {secretName: d}, artifacts: {url: "s3://b", keySecretName: k}'
  local variables="$pod"' | .containers[0].env[] | "\(.name)=\(.value)"'
  local engine="$variables"' | select(test("_TF_"))'
  local routes='.spec.rules[]? | (.host // "any") as $host | .http.paths[] | "\($host)\(.path) \(.pathType) \(.backend.service.name)"'
  local clouds="$pod"' | [.containers[0].volumeMounts[].mountPath | select(test("aws|secrets"))] | tojson'

  say "A version is never taken for an engine that the values do not name"
  refuses 'defaultTFVersion does not say which engine' 'defaultTFVersion: 1.9.8'
  refuses 'set defaultTFDistribution' 'environment: {ATLANTIS_DEFAULT_TF_VERSION: v1.9.8}'
  refuses 'set defaultTFDistribution' 'extraArgs: [--default-tf-version, 1.9.8]'
  refuses 'set defaultTFDistribution' 'config: "default-tf-version: 1.9.8"'
  gives '{}' "$engine" 'ATLANTIS_TF_DISTRIBUTION=opentofu'
  gives '{defaultTFVersion: 1.9.8, defaultTFDistribution: terraform}' "$engine" \
    'PLANGATE_DEFAULT_TF_DISTRIBUTION=terraform PLANGATE_DEFAULT_TF_VERSION=1.9.8'
  gives '{defaultTFVersion: 1.9.8, config: "default-tf-distribution: terraform"}' "$engine" 'PLANGATE_DEFAULT_TF_VERSION=1.9.8'

  say "Atlantis's values are taken"
  gives 'ingress: {enabled: true, host: a, path: /*}' "$routes" 'a/ Prefix plangate'
  gives 'ingress: {enabled: true, host: a, path: /events, pathType: Exact}' "$routes" 'a/events Exact plangate'
  gives 'ingress: {enabled: true, host: a, path: /events*}' "$routes" 'a/events* ImplementationSpecific plangate'
  gives '{ingress: {enabled: true}, atlantisUrl: "https://a"}' "$routes" 'any/events Prefix plangate'
  gives 'ingress: {enabled: true, hosts: [{host: a, paths: [/*]}, {host: b, paths: [/api/*], service: proxy}]}' "$routes" \
    'a/ Prefix plangate b/api Prefix proxy'
  gives 'ingress: {enabled: true, hosts: [{host: a}]}' "$variables"' | select(test("_ATLANTIS_URL"))' 'PLANGATE_ATLANTIS_URL=http://a'
  gives 'webhook_ingress: {enabled: true, host: hooks}' "$routes" 'hooks/events Prefix plangate'
  gives 'serviceAccount: {create: false}' "$pod | .serviceAccountName" default
  gives 'serviceAccount: {create: false, name: ours}' "$pod | .serviceAccountName" ours
  gives 'statefulSet: {securityContext: {runAsUser: 200}}' "$pod | .securityContext | .runAsUser, .runAsNonRoot" '200 true'
  gives "{$pools, statefulSet: {priorityClassName: high}, workerPools: {a: {duties: [apply]}}}" "$pod | .priorityClassName" 'high high'
  gives "{$pools, volumeClaim: {enabled: false}}" 'select(.spec.template).kind' Deployment
  gives "{$pools, googleServiceAccountSecrets: [{name: g, secretName: s}], workerPools: {a: {duties: [apply]}}}" "$clouds" \
    '["/home/plangate/.aws","/var/secrets/g"] []'
  gives 'aws: {directory: /aws}' "($variables"' | select(test("^AWS_CONFIG"))), '"($clouds)" 'AWS_CONFIG_FILE=/aws/config ["/aws"]'
  gives '{}' 'select(tojson | test("from-(gitconfig|netrc|aws)")).kind' ''
  gives '{dataStorage: 9Gi, storageClassName: fast}' '.spec.volumeClaimTemplates[]?.spec | .resources.requests.storage, .storageClassName' '9Gi fast'
  gives '{github: null, githubApp: null, api: null, basicAuth: null, podTemplate: null, extraArgs: null}' "$pod | .containers[0].args[]" server
  gives 'livenessProbe: {enabled: false}' "$pod | .containers[0].livenessProbe" null
  gives 'environment: {ATLANTIS_LOG_LEVEL: debug}' "$variables"' | select(test("LOG_LEVEL|SANDBOX"))' 'ATLANTIS_LOG_LEVEL=debug'

  say "Those that ask for something else are refused, with what to write instead"
  refuses 'allow-commands: version,plan,' 'disableApply: true'
  refuses 'remove --disable-apply: to turn applies off' 'extraArgs: [--disable-apply]'
  refuses 'remove disable-apply: to turn applies off' 'config: "disable-apply: true"'
  refuses 'remove ATLANTIS_DISABLE_APPLY: to turn applies off' 'environment: {ATLANTIS_DISABLE_APPLY: true}'
  takes '{environment: {ATLANTIS_DISABLE_APPLY: false}, extraArgs: [--disable-apply-all]}'
  refuses_with_steps '{replicaCount: 2, lockingDbType: redis}' 'more than' 'remove lockingDbType'
  refuses 'set volumeClaim.enabled to true' 'volumeClaim: {enabled: false}'
  refuses 'set ingress.enabled to true or false' 'ingress: {host: a}'
  refuses 'true or false, and with true also ingress.host' 'ingress: {annotations: {a: b}, path: /*}'
  takes 'ingress: {enabled: false, annotations: {a: b}, paths: [{path: /*, service: atlantis}]}'
  local old_service='ingress: {enabled: true, host: a, paths: [{path: /*, service: atlantis, port: 80}]}'
  refuses 'the Service atlantis, which is not' "$old_service"
  refuses 'the Service atlantis, which is not' 'webhook_ingress: {enabled: true, hosts: [{host: a, service: atlantis}]}'
  gives "{$old_service, fullnameOverride: atlantis}" "($routes), ($pod | .serviceAccountName)" 'atlantis a/ Prefix atlantis'
  refuses 'set either netrc or netrcSecretName, not both' 'netrcSecretName: netrc'
  refuses 'set either aws.config or awsSecretName' 'awsSecretName: aws'
  refuses 'runAsUser 0 would not start' 'statefulSet: {securityContext: {runAsUser: 0}}'
  refuses 'the pods are a Deployment' "{$pools, statefulSet: {updateStrategy: {type: OnDelete}}}"
  refuses 'remove the label app.kubernetes.io/name' 'commonLabels: {app.kubernetes.io/name: atlantis}'
  refuses 'rename the volume tmp' 'extraVolumes: [{name: tmp, emptyDir: {}}]'
  refuses 'write plangate.name' 'extraManifests: [{metadata: {name: "{{ include \"atlantis.fullname\" . }}"}}]'
  refuses_with_steps '{
    azuredevops: {user: a}, bitbucket: {user: a}, command: [sh], containerPort: 8080, disableRepoLocking: true,
    enableKubernetesBackend: true, github: {org: a}, gitlab: {user: a}, hostNetwork: true, initConfig: {enabled: true},
    lifecycle: {preStop: {}}, livenessProbe: {scheme: HTTPS}, lockingDbType: redis, podMonitor: {enabled: true},
    redis: {host: a}, route: {main: {enabled: true}}, serviceAccountSecrets: {a: b},
    servicemonitor: {auth: {basicAuth: {enabled: true}}, path: /stats}, statefulSet: {shareProcessNamespace: true}, tlsSecretName: a}' \
    "remove "{azuredevops,bitbucket,command,containerPort,disableRepoLocking,enableKubernetesBackend,github.org,gitlab} \
    "remove "{hostNetwork,initConfig.enabled,lifecycle,livenessProbe.scheme,lockingDbType,podMonitor.enabled,redis.host} \
    "remove "{route.main.enabled,serviceAccountSecrets,servicemonitor.auth.basicAuth.enabled,servicemonitor.path} \
    "remove "{statefulSet.shareProcessNamespace,tlsSecretName}

  check_atlantis_mounts

  say "The notes say how to keep Atlantis's status names"
  [[ $(notes '{}') == *'vcs-status-name: atlantis'* ]] || die "the notes do not say how to keep the status names"
  [[ $(notes 'config: "vcs-status-name: atlantis"') != *plangate/plan* ]] || die "the notes name statuses that the values rename"

  say "Atlantis's defaults with a forge are refused with every step at once"
  # shellcheck disable=SC2034 # render reads it
  base=(--values "$fixtures/atlantis.yaml")
  refuses_with_steps 'github: {user: bot, token: t, secret: s}' \
    'set orgAllowlist' 'set ingress.host' 'image.repository is' "plangate's image"
  refuses_with_steps '{github: {user: bot, token: t, secret: s}, image: {repository: acme/with-terraform}}' \
    'set orgAllowlist' 'set ingress.host'
}

check_atlantis_mounts() {
  local data='[{name: atlantis-data, mountPath: /data}]' volume='extraVolumes: [{name: v, emptyDir: {}}]'
  local ssh="$volume, extraVolumeMounts: [{name: v, mountPath: /home/atlantis/.ssh}]"
  local cache="$volume, extraVolumeMounts: [{name: v, mountPath: /atlantis-data/cache}]"
  local cache_variable='environment: {TF_PLUGIN_CACHE_DIR: /atlantis-data/cache}'
  local aws_variable='environment: {AWS_SHARED_CREDENTIALS_FILE: /home/atlantis/.aws/credentials}'

  say "A mount must name a volume of its pod"
  refuses 'no such volume: write data' "extraVolumeMounts: $data"
  refuses 'no such volume: write data' "initContainers: [{name: c, volumeMounts: $data}]"
  refuses 'no such volume: write data' "extraContainers: [{name: c, volumeMounts: $data}]"
  refuses 'or name one of data, home, tmp' 'extraVolumeMounts: [{name: tmp-dir, mountPath: /scratch}]'
  takes "{$volume, initContainers: [{name: c, volumeMounts: [{name: data, mountPath: /atlantis-data}, {name: v, mountPath: /v}]}]}"

  say "Paths of Atlantis's pod are refused where they lead nowhere"
  refuses 'change the path /atlantis-data/cache' "$cache_variable"
  refuses 'change the path /atlantis-data/bin' 'extraPath: /plugins:/atlantis-data/bin'
  refuses 'change the path /atlantis-data/hook' 'repoConfig: "repos: [{pre_workflow_hooks: [{run: \"cd\\n/atlantis-data/hook\"}]}]"'
  refuses 'change the mount of /atlantis-data/cache' "{$cache}"
  takes "{$cache, $cache_variable}"
  takes "{$cache, atlantisDataDirectory: /atlantis-data}"
  takes "{$cache_variable, atlantisDataDirectory: /atlantis-data}"
  takes '{repoConfig: "repos: [{id: /atlantis-data/}] # /atlantis-data",
    environment: {A: "s3://atlantis-data/a", B: "${DIR}/atlantis-data", C: /atlantis-database, D: /home/atlantis/in-the-image}}'
  refuses 'write /home/plangate/.aws/credentials for' "{aws: {credentials: c}, $aws_variable}"
  takes "{aws: {credentials: c, directory: /home/atlantis/.aws}, $aws_variable}"
  refuses 'in the mount of /home/atlantis/.ssh' "{$ssh}"
  refuses 'in the mount of /home/atlantis/.ssh' "{$ssh, repoConfig: 'repos: [{pre_workflow_hooks: [{run: cd /home/atlantis; /home/atlantis/hook}]}]'}"
  takes "{$ssh, environment: {GIT_SSH_COMMAND: ssh -i /home/atlantis/.ssh/key}}"
  takes "{$ssh, environment: {HOME: /home/atlantis}}"
}

# notes VALUES: what Helm prints after an install.
notes() {
  helm install plangate "${chart:?}" --dry-run=client "${base[@]}" --values - <<<"$1" | sed -n '/^NOTES:/,$p'
}

# refuses_with_steps VALUES STEP...: the refusal lists these and no others, each known by its first two words.
refuses_with_steps() {
  local found
  found=$(render "$1" 2>&1 | awk '$1 == "-" { sub(/[:,]$/, "", $3); print $2, $3 }') || true
  expect_equal "the steps for $1" "$found" "$(printf '%s\n' "${@:2}")"
}
