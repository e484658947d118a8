# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# One release, from its install with one pod to replicas and pools, in the words of the demo's steps.sh.

main_pods=app.kubernetes.io/component=server
plan_pods=app.kubernetes.io/component=pool-prod-plan
apply_pods=app.kubernetes.io/component=pool-prod-apply

# Sets $token, $secret, $port and $metrics_port, and writes the values that depend on this run.
prepare_release() {
  add_collaborator plangate admin
  token=$(gitea_token plangate write:repository write:issue read:user read:organization)
  secret=$(random_secret)
  port=$(free_port)
  until metrics_port=$(free_port) && ((metrics_port != port)); do :; done
  gitea_api admin POST "/repos/${repository:?}/hooks" '{
    type: "gitea", active: true, events: ["pull_request", "issue_comment"],
    config: {$url, $secret, content_type: "json"}
  }' --arg url "http://127.0.0.1:$port/events" --arg secret "$secret" >/dev/null

  # The roots keep their state in a folder, which stands in for a backend that every pod can reach.
  mkdir -p "${scratch:?}/volumes/claims"
  ln -s "${state_folder:?}" "$scratch/volumes/claims/state"
  chmod -R a+rwX "$state_folder"
  cat >"$scratch/run.yaml" <<YAML
gitea: {baseUrl: "${gitea_url:?}", token: "$token", secret: "$secret"}
service: {targetPort: $port, metricsPort: $metrics_port}
extraVolumes: &volumes [{name: state, persistentVolumeClaim: {claimName: state}}]
extraVolumeMounts: &mounts [{name: state, mountPath: "$state_folder"}]
YAML
  cat "$scratch/run.yaml" - >"$scratch/run-pools.yaml" <<YAML
workerPools:
  prod-plan: &pool {extraVolumes: *volumes, extraVolumeMounts: *mounts}
  prod-apply: *pool
YAML
  create_secret usual-cloud CLOUD_ROLE=usual
  run_logged kubectl kubectl apply --filename "${fixtures:?}/service-monitors.yaml"
}

# release install|upgrade OPTION...
release() {
  run_logged helm helm "$1" plangate "${chart:?}" --values "$fixtures/single.yaml" "${@:2}"
}

scene_one_pod() {
  local pull first

  say "helm install makes one pod, which a namespace that refuses root admits"
  release install --values "$scratch/run.yaml"
  wait_for controllers "the pod to be admitted" has_pods 1 "$main_pods"
  expect_root_to_be_refused plangate-0
  expect_field service/plangate .spec.publishNotReadyAddresses true
  expect_field pvc/data-plangate-0 .spec.resources.requests.storage 5Gi
  start_pod plangate-0 127.0.0.1

  say "The pod plans a pull request"
  propose_with_witness live/dev/app 3
  expect_success "$pull" plangate/plan
  approve reviewer "$pull"

  say "helm upgrade replaces the pod if, and only if, its settings change"
  release upgrade --values "$scratch/run.yaml"
  expect_field statefulset/plangate .metadata.generation 1
  release upgrade --values "$scratch/run.yaml" --set api.secret=another
  expect_field statefulset/plangate .metadata.generation 2
  first=$(field pod/plangate-0 .metadata.uid)
  release upgrade --values "$scratch/run.yaml" --set api.secret=another \
    --set-file "repoConfig=$fixtures/repos.yaml"
  expect_field statefulset/plangate .metadata.generation 3
  stop_pod plangate-0
  # No pod gets ready here, so the controller would wait for ever.
  run_logged kubectl kubectl delete pod plangate-0 --ignore-not-found
  wait_for controllers "a new pod" is_replaced plangate-0 "$first"
  start_pod plangate-0 127.0.0.1

  say "The new pod applies the plan that the old one left on the volume"
  comment author "$pull" /apply
  expect_success "$pull" plangate/apply
  expect_replicas live/dev/app 3
  expect_witness usual 'from-gitconfig from-netrc from-aws'
  exec_in_pod plangate-0 doctor || die "plangate doctor fails in the pod"
  merge author "$pull"
  stop_pod plangate-0
}

scene_replicas_and_pools() {
  local pull mains applier totals

  say "helm upgrade moves to PostgreSQL, a bucket, two replicas and prod's own pools"
  create_team_secrets
  release upgrade --values "$scratch/run-pools.yaml" --values "$fixtures/team.yaml"
  wait_for controllers "the old pod to go" has_pods 0 statefulset.kubernetes.io/pod-name
  wait_for controllers "the pods to be admitted" has_pods 4 app.kubernetes.io/instance=plangate
  mapfile -t mains < <(pods "$main_pods")
  applier=$(pods "$apply_pods")
  expect_equal "the Service's pods" "$(selected service/plangate .spec.selector)" "$(pods "$main_pods")"
  expect_equal "the budget's pods" "$(selected pdb/plangate .spec.selector.matchLabels)" "$(pods "$main_pods")"
  expect_equal "the pods with metrics" "$(selected service/plangate-pods .spec.selector | wc -l)" 4
  expect_field ingress/plangate '[.spec.rules[].http.paths[].path] | join(" ")' \
    '/.well-known/jwks.json /.well-known/openid-configuration /events'
  expect_field networkpolicy/plangate-prod-apply '[.spec.ingress[].from | length] | tojson' '[1]'
  expect_field "serviceaccount/$(field "pod/$applier" .spec.serviceAccountName)" \
    '.metadata.annotations["example.com/role"]' prod-writer

  start_pod "${mains[0]}" 127.0.0.1
  start_pod "${mains[1]}" 127.0.0.2
  start_pod "$(pods "$plan_pods")" 127.0.0.3
  expect_equal "the published keys" "$(fetch "${mains[1]}" /.well-known/jwks.json | jq '.keys | length')" 2
  expect_equal "the issuer" "$(fetch "${mains[1]}" /.well-known/openid-configuration | jq -r .issuer)" \
    https://plangate.example.com

  say "prod is planned, into the bucket"
  propose_with_witness live/prod/app 5
  expect_success "$pull" plangate/plan
  [[ $(s3_request GET "/${s3_bucket:?}") == *'<Key>artifacts/'* ]] || die "the bucket holds no plan"

  say "Its apply waits for its pool, and runs there with the pool's credentials"
  approve reviewer "$pull"
  comment author "$pull" "/apply -e prod"
  # Time enough for a main pod to take it by mistake.
  sleep 3
  expect_replicas live/prod/app 2
  start_pod "$applier" 127.0.0.4
  expect_success "$pull" plangate/apply
  expect_replicas live/prod/app 5
  expect_witness prod-writer 'from-gitconfig from-netrc'
  exec_in_pod "$applier" doctor || die "plangate doctor fails in the pool's pod"

  say "Prometheus is told the names of environments, and the port behind the ingress is not"
  [[ $(scrape "$applier") == *'environment="prod"'* ]] || die "the pool's metrics do not name prod"
  totals=$(fetch "${mains[0]}" /metrics)
  [[ $totals == *plangate_* && $totals != *environment=* ]] || die "the main port does not give totals: $totals"
  expect_field service/plangate '[.spec.ports[].targetPort] | join(" ")' http
  expect_field networkpolicy/plangate-prod-apply '[.spec.ingress[].ports[].port] | join(" ")' 'http metrics'
}

scene_other_values() {
  say "Kubernetes admits the pods of all other values, and helm uninstall leaves the volume"
  release upgrade --values "$scratch/run-pools.yaml" --values "$fixtures/team.yaml" --values "$fixtures/others.yaml"
  wait_for controllers "a new main pod" has_pods 1 example.com/team=platform
  wait_for controllers "the new pool's pod" has_pods 1 app.kubernetes.io/component=pool-apply
  expect_field deployment/plangate \
    '.spec.template.spec.containers[0].env[] | select(.name == "PLANGATE_GH_APP_ID").value' 12345678
  expect_field configmap/plangate-extra .kind ConfigMap
  run_logged helm helm uninstall plangate
  expect_field pvc/data-plangate-0 .kind PersistentVolumeClaim
}

scene_atlantis_values() {
  local values=(--values "$fixtures/atlantis.yaml" --set 'github.user=bot,vcsSecretName=forge'
    --set 'orgAllowlist=*,ingress.host=example.com,image.repository=plangate,defaultTFVersion=1.9.8')

  say "Atlantis's defaults install once the steps of their refusal are taken"
  run_logged helm helm install atlantis "$chart" "${values[@]}"
  wait_for controllers "the pod to be admitted" has_pods 1 app.kubernetes.io/instance=atlantis
  expect_field pod/atlantis-plangate-0 .spec.terminationGracePeriodSeconds 7200
  expect_field ingress/atlantis-plangate '.spec.rules[].http.paths[] | "\(.path) \(.pathType) \(.backend.service.port.name)"' \
    "/ Prefix $(field service/atlantis-plangate '.spec.ports[].name')"

  say "Common labels reach no field that an upgrade may not change"
  run_logged helm helm upgrade atlantis "$chart" "${values[@]}" --set commonLabels.team=platform,statefulSet.labels.tier=bots
  expect_field statefulset/atlantis-plangate '.metadata.labels | .team + " " + .tier' 'platform bots'
}

create_team_secrets() {
  create_secret forge "gitea_token=$token" "gitea_secret=$secret"
  create_secret database "uri=${postgres_url:?}/postgres"
  create_secret artifact-keys "key=$(openssl rand -base64 32)"
  create_secret bucket "AWS_ENDPOINT=${s3_url:?}" \
    "AWS_ACCESS_KEY_ID=${s3_access_key:?}" "AWS_SECRET_ACCESS_KEY=${s3_secret_key:?}"
  create_secret oidc "new.pem=$(rsa_key)" "old.pem=$(rsa_key)" "unused.pem=$(rsa_key)"
  create_secret prod-cloud CLOUD_ROLE=prod-writer
}

# propose_with_witness ROOT REPLICAS
propose_with_witness() {
  git_as author checkout --quiet main
  sed "s|@STATE_FOLDER@|$state_folder|" "$fixtures/witness.tf" >"${clone:?}/$1/witness.tf"
  git_as author add --all
  propose author "$1" replicas "$2" "Scale $1"
}

# expect_replicas ROOT COUNT: the witness is in the same state, and has none.
expect_replicas() {
  expect_equal "replicas in the state of $1" "$(value_in_state "$1" replicas | grep -vx null)" "$2"
}

# expect_witness ROLE HOME_FILES: any further line is something that the apply should not have seen, or could not do.
expect_witness() {
  expect_equal "what the apply saw" "$(<"$state_folder/witness")" "user 100, role $1"$'\n'"$2"
  rm "$state_folder/witness"
}

# Shows that admission is no formality.
expect_root_to_be_refused() {
  local answer
  answer=$(field "pod/$1" '.metadata = {name: "as-root"} | .spec.securityContext.runAsUser = 0' |
    kubectl create --dry-run=server --filename - 2>&1) || true
  [[ $answer == *'violates PodSecurity "restricted'* ]] || die "the namespace does not refuse root: $answer"
}

# field OBJECT FILTER
field() {
  kubectl get "$1" --output json | jq -r "$2"
}

# expect_field OBJECT FILTER VALUE
expect_field() {
  expect_equal "$2 of $1" "$(field "$1" "$2")" "$3"
}

# selected OBJECT FILTER: prints the pods that match the labels there.
selected() {
  pods "$(field "$1" "$2"' | to_entries | map("\(.key)=\(.value)") | join(",")')"
}

# is_replaced POD UID
is_replaced() {
  local uid
  uid=$(field "pod/$1" .metadata.uid 2>/dev/null) && [[ $uid != "$2" ]]
}

# fetch POD PATH
fetch() {
  curl --fail --silent --show-error --max-time 10 "${pod_urls[$1]:?}$2"
}

# scrape POD: by way of the ServiceMonitor, its Service and the pod's named port, as Prometheus would.
scrape() {
  local name number
  name=$(field servicemonitor/plangate '.spec.endpoints[0].port')
  name=$(field service/plangate-pods ".spec.ports[] | select(.name == \"$name\").targetPort")
  number=$(field "pod/$1" ".spec.containers[0].ports[] | select(.name == \"$name\").containerPort")
  curl --fail --silent --show-error --max-time 10 "${pod_urls[$1]%:*}:$number/metrics"
}
