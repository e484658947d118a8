# shellcheck shell=bash
# What Helm says of good and bad values, with no cluster.

check_values() {
  local base=(--values "${fixtures:?}/single.yaml" --set 'gitea.baseUrl=http://gitea,gitea.token=t,gitea.secret=s')
  local team=(--values "$fixtures/team.yaml") as_team=(--set 'gitea.token=,gitea.secret=')

  say "helm lint"
  run_logged helm helm lint --strict "${chart:?}" "${base[@]}"
  run_logged helm helm lint --strict "$chart" "${base[@]}" "${team[@]}" "${as_team[@]}"
  run_logged helm helm lint --strict "$chart" "${base[@]}" "${team[@]}" "${as_team[@]}" --values "$fixtures/others.yaml"

  say "Bad values are refused"
  refuses 'more than one replica needs' 'replicaCount: 2'
  refuses 'more than one replica needs' '{replicaCount: 2, database: {secretName: d}}'
  refuses 'more than one replica needs' '{replicaCount: 2, artifacts: {url: "s3://b", keySecretName: k}}'
  refuses 'worker pools need' 'workerPools: {apply: {duties: [apply]}}'
  refuses "'replicas' not allowed" 'replicas: 1'
  refuses "'hostname' not allowed" 'ingress: {hostname: a}'
  refuses 'a folder outside /home' 'atlantisDataDirectory: /home/plangate/data'
  refuses 'set orgAllowlist' 'orgAllowlist: ""'
  refuses $'either github.token or vcsSecretName\n' 'github: {user: bot, secret: s}'
  refuses 'or vcsSecretName, not both' 'vcsSecretName: forge'
  refuses 'either artifacts.key or' 'artifacts: {url: "s3://b"}'
  refuses 'either basicAuth.password or' 'basicAuth: {username: team}'
  refuses 'set service.metricsPort' 'service: {targetPort: 4142}'
  refuses 'needs an address' 'oidc: {secretName: oidc}'
  refuses 'repoConfig is not YAML' 'repoConfig: "repos: ["'

  base+=("${team[@]}" "${as_team[@]}")
  refuses 'nothing would plan in stage' 'workerPools: {more: {duties: [apply], environments: [stage]}}'
  refuses 'nothing would apply in stage' 'workerPools: {more: {duties: [plan], environments: [stage]}}'
  refuses 'would both apply in prod' 'workerPools: {more: {duties: [apply], environments: [PRD]}}'
  refuses 'prdo, which is no environment' 'workerPools: {prod-apply: {environments: [prdo]}}'
  refuses "'/workerPools/prod-apply/duties/1'" 'workerPools: {prod-apply: {duties: [apply, events]}}'
  refuses "'environmets' not allowed" 'workerPools: {prod-apply: {environmets: [prod]}}'
  refuses "share the main pods' service account" 'workerPools: {prod-apply: {serviceAccount: {name: plangate}}}'
  refuses 'has no service account' 'workerPools: {prod-apply: {serviceAccount: {create: false}}}'
  refuses 'plangate-prod-apply mount keys, but have no such volume' \
    '{extraVolumes: [{name: keys, emptyDir: {}}], workerPools: {prod-apply: {extraVolumeMounts: [{name: keys, mountPath: /keys}]}}}'
  refuses 'use the value workerPools' 'extraArgs: [--except-environments=dev]'
  refuses 'use the value workerPools' 'config: "only-environments: prod"'
  refuses 'use the value workerPools' 'workerPools: {prod-apply: {environment: {PLANGATE_DUTIES: events}}}'

  say "Pools take their work away from the main pods"
  shares '{}' 'events,plan,apply except prod' 'apply only production' 'plan only prod'
  shares 'workerPools: {rest: {duties: [apply]}}' \
    'events,plan except prod' 'apply only production' 'plan only prod' 'apply except prod'
  shares '{repoConfig: "repos: [{environments: [{name: EU}]}]", workerPools: {eu: {duties: [plan, apply], environments: [eu]}}}' \
    'events,plan,apply except eu,prod' 'plan,apply only eu' 'apply only production' 'plan only prod'
}

# render VALUES: on top of the caller's $base.
render() {
  helm template plangate "$chart" "${base[@]}" --values - <<<"$1"
}

# takes VALUES
takes() {
  render "$1" >/dev/null || die "the chart refuses $1"
}

# refuses WORDS VALUES
refuses() {
  local answer
  if answer=$(render "$2" 2>&1); then die "the chart takes $2"; fi
  [[ $answer == *"$1"* ]] || die "the chart refuses $2 without saying \"$1\": $answer"
}

# gives VALUES FILTER WORDS: what jq's FILTER finds in all objects, on one line.
gives() {
  local found
  found=$(render "$1" | kubectl annotate --local --filename - --output json rendered=true | jq -r "$2" | paste -sd ' ')
  expect_equal "$2 with $1" "$found" "$3"
}

# shares VALUES DUTY...: those of the main pods, and then of each pool.
shares() {
  local values=$1 found
  shift
  found=$(render "$values" | awk '
    name == "PLANGATE_DUTIES" { printf "%s%s", (servers++ ? "\n" : ""), $2 }
    name == "PLANGATE_EXCEPT_ENVIRONMENTS" { printf " except %s", $2 }
    name == "PLANGATE_ONLY_ENVIRONMENTS" { printf " only %s", $2 }
    { name = $3 }')
  expect_equal "the duties with $values" "$found" "$(printf '%s\n' "$@")"
}

# expect_equal WHAT FOUND EXPECTED
expect_equal() {
  [[ $2 == "$3" ]] || die "$1: expected"$'\n'"$3"$'\n'"but found"$'\n'"$2"
}
