# shellcheck shell=bash
# Starts a throw-away Kubernetes on loopback. Its controllers create pods, but it has no node to run them.
# Source servers.sh before this file, and call use_chart_tools first.

# Sets $kubeconfig, the file with which a client signs in as the cluster's admin.
start_kubernetes() {
  local home=${scratch:?}/kubernetes etcd_url peer_url port token
  kubeconfig=$home/kubeconfig
  mkdir -p "$home"

  etcd_url=http://127.0.0.1:$(free_port)
  peer_url=http://127.0.0.1:$(free_port)
  start_server etcd env -i "${tools:?}/bin/etcd" --data-dir "$home/etcd" \
    --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" --listen-peer-urls "$peer_url" \
    --initial-advertise-peer-urls "$peer_url" --initial-cluster "default=$peer_url"
  wait_for etcd "etcd to start" is_healthy "$etcd_url/health"

  port=$(free_port)
  token=$(random_secret)
  echo "$token,admin,admin,system:masters" >"$home/tokens.csv"
  run_logged openssl openssl genrsa -out "$home/accounts.pem" 2048
  start_server kube-apiserver env -i "$tools/bin/kube-apiserver" --etcd-servers "$etcd_url" --cert-dir "$home" \
    --bind-address 127.0.0.1 --secure-port "$port" --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --token-auth-file "$home/tokens.csv" --authorization-mode RBAC --service-cluster-ip-range 10.0.0.0/24 \
    --service-account-issuer "https://127.0.0.1:$port" \
    --service-account-key-file "$home/accounts.pem" --service-account-signing-key-file "$home/accounts.pem"
  install -m 600 /dev/stdin "$kubeconfig" <<YAML
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$home/apiserver.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
YAML
  wait_for kube-apiserver "Kubernetes to start" curl --fail --silent --max-time 5 --output /dev/null \
    --cacert "$home/apiserver.crt" --oauth2-bearer "$token" "https://127.0.0.1:$port/readyz"

  start_server controllers env -i "$tools/bin/kube-controller-manager" --kubeconfig "$kubeconfig" \
    --secure-port 0 --leader-elect=false --controllers deployment,replicaset,statefulset,garbagecollector
}
