# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# Runs $plangate as a kubelet would run a pod's container: with its arguments, variables, files and user.

declare -A pod_pids=() pod_urls=()

# start_pod NAME ADDRESS: waits until its probes pass. Its log is plangate's, whichever pod it is.
start_pod() {
  local name=$1 ip=$2 spec=${scratch:?}/$1.json path
  kubectl get pods,secrets,configmaps --output json |
    jq --arg name "$name" --arg ip "$ip" --from-file "${checkout:?}/scripts/lib/chart/pod.jq" >"$spec"
  start_server plangate exec_container "$spec"
  pod_pids[$name]=$!
  pod_urls[$name]=http://$ip:$(jq .port "$spec")
  for path in $(jq -r '.probes[]' "$spec"); do
    wait_for plangate "$name to answer $path" is_healthy "${pod_urls[$name]}$path"
  done
}

# stop_pod NAME: it must end well on SIGTERM.
stop_pod() {
  local pid=${pod_pids[$1]} i
  stop_server "$pid"
  wait "$pid" || die_with_log plangate "$1 ended with status $?"
  for i in "${!server_pids[@]}"; do
    [[ ${server_pids[i]} != "$pid" ]] || unset 'server_pids[i]' 'server_names[i]'
  done
  server_pids=("${server_pids[@]}")
  server_names=("${server_names[@]}")
}

# exec_in_pod NAME ARGUMENT...: as `kubectl exec NAME -- plangate ARGUMENT...`.
exec_in_pod() {
  local spec=$scratch/$1.json
  shift
  jq '.args = $ARGS.positional' "$spec" --args -- "$@" >"$spec.exec"
  (exec_container "$spec.exec")
}

exec_container() {
  local options=(--mount)
  ((EUID == 0)) || options+=(--map-root-user)
  exec unshare "${options[@]}" "$checkout/scripts/lib/chart/container" "$1" "$scratch/volumes" "${plangate:?}" "$EUID"
}
