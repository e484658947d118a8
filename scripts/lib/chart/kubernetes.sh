# shellcheck shell=bash
# A throw-away Kubernetes on loopback. Its controllers make pods, but it has no node to run them. Needs servers.sh.

namespace=bots

# Points kubectl and helm at it, in a namespace that enforces the "restricted" standard.
start_kubernetes() {
  local home=${scratch:?}/kubernetes etcd_url peer_url port token
  etcd_url=http://127.0.0.1:$(free_port)
  mkdir -p "$home"
  peer_url=http://127.0.0.1:$(free_port)
  start_server etcd env -i "${tools:?}/bin/etcd" --data-dir "$home/etcd" \
    --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" --listen-peer-urls "$peer_url" \
    --initial-advertise-peer-urls "$peer_url" --initial-cluster "default=$peer_url"
  wait_for etcd "etcd to start" is_healthy "$etcd_url/health"

  port=$(free_port)
  token=$(random_secret)
  echo "$token,admin,admin,system:masters" >"$home/tokens.csv"
  rsa_key >"$home/accounts.pem"
  start_server kube-apiserver kube-apiserver --etcd-servers "$etcd_url" --cert-dir "$home" \
    --bind-address 127.0.0.1 --secure-port "$port" --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --token-auth-file "$home/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
    --service-account-issuer "https://127.0.0.1:$port" \
    --service-account-key-file "$home/accounts.pem" --service-account-signing-key-file "$home/accounts.pem"
  cat >"$KUBECONFIG" <<YAML
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin, namespace: $namespace}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$home/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
YAML
  wait_for kube-apiserver "Kubernetes to start" quietly kubectl get --raw /readyz

  start_server controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --secure-port 0 --leader-elect=false \
    --controllers deployment,replicaset,statefulset,garbagecollector
  run_logged kubectl kubectl create namespace "$namespace"
  run_logged kubectl kubectl label namespace "$namespace" pod-security.kubernetes.io/enforce=restricted
}

# The user's own cluster, plugins and settings stay out of it.
forget_own_cluster() {
  # shellcheck disable=SC2086 # names of variables
  unset ${!HELM_*} ${!KUBE*}
  export KUBECONFIG=$scratch/kubeconfig KUBECACHEDIR=$scratch/kube-cache KUBERC=off
  export HELM_CACHE_HOME=$scratch/helm HELM_CONFIG_HOME=$scratch/helm HELM_DATA_HOME=$scratch/helm
  (umask 077 && : >"$KUBECONFIG")
}

quietly() {
  "$@" >/dev/null 2>&1
}

rsa_key() {
  openssl genrsa 2048 2>/dev/null
}

# create_secret NAME KEY=VALUE...
create_secret() {
  local name=$1
  shift
  run_logged kubectl kubectl create secret generic "$name" "${@/#/--from-literal=}"
}

# pods SELECTOR: prints their names.
pods() {
  kubectl get pods --selector "$1" --output json | jq -r '.items[].metadata.name'
}

# has_pods COUNT SELECTOR
has_pods() {
  (($(pods "$2" | wc -l) == $1))
}
