# shellcheck shell=bash
# Starts SeaweedFS as a throw-away S3 server on loopback. Source servers.sh before this file, and call use_s3_tools first.

# Sets $s3_url, $s3_bucket, $s3_access_key and $s3_secret_key. Clients must use path-style addresses.
# For its first 15 seconds the server warms up, and may keep a write waiting until then.
start_s3() {
  local part port taken=' ' ports=()
  for part in {master,volume,filer,s3}.port{.grpc,}; do
    # Nothing holds a port until the server starts, so the kernel may offer the same port twice.
    until port=$(free_port) && [[ $taken != *" $port "* ]]; do :; done
    taken+="$port "
    ports+=("-$part=$port")
    # SeaweedFS always puts its gRPC sockets in /tmp.
    if [[ $part == *.grpc ]]; then remove_on_exit "/tmp/seaweedfs-${part%%.*}-grpc-$port.sock"; fi
  done
  s3_url=http://127.0.0.1:$port
  s3_bucket=plangate
  s3_access_key=dummy-access-key
  s3_secret_key=$(random_secret)
  s3_home=${scratch:?}/s3

  mkdir -p "$s3_home"
  # Without an identity, the server would let anyone in.
  jq --null-input --arg access "$s3_access_key" --arg secret "$s3_secret_key" '{identities: [{
    name: "plangate", actions: ["Admin"], credentials: [{accessKey: $access, secretKey: $secret}]
  }]}' >"$s3_home/identities.json"
  start_server s3 run_weed "${ports[@]}"
  wait_for s3 "the S3 server to start" is_healthy "$s3_url/healthz"
  wait_for s3 "a bucket" create_s3_bucket
}

# s3_request METHOD PATH [CURL_OPTION...]: prints the answer.
s3_request() {
  local method=$1 path=$2
  shift 2
  curl --fail --silent --show-error --max-time 30 --request "$method" "$s3_url$path" \
    --aws-sigv4 aws:amz:us-east-1:s3 --user "$s3_access_key:$s3_secret_key" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

create_s3_bucket() {
  s3_request PUT "/$s3_bucket" >>"$scratch/s3.log" 2>&1
}

run_weed() {
  cd "$s3_home" || exit
  # SeaweedFS gets an empty environment, since it would take the user's AWS_* variables for one more identity.
  env -i HOME="$s3_home" TMPDIR="$s3_home" "${tools:?}/bin/weed" -logtostderr server "$@" \
    -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=64 -volume.max=64 -volume.minFreeSpace=0 -volume.preStopSeconds=0 \
    -filer -filer.localSocket=filer.sock \
    -s3 -s3.config=identities.json -s3.localSocket=s3.sock -s3.ip.bind=127.0.0.1 -s3.port.iceberg=0 &
  # The server is killed, since an orderly stop takes over 15 seconds and the data is thrown away.
  trap 'kill -KILL $!' TERM
  wait || wait
}
