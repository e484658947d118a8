# shellcheck shell=bash
# Starts moto, an emulator of AWS, on loopback. Source servers.sh before this file, and call use_stack_tools first.

# Sets $moto_url.
start_moto() {
  local port
  port=$(free_port)
  moto_url=http://127.0.0.1:$port
  start_server moto exec_moto "$port"
  wait_for moto "moto to start" is_healthy "$moto_url/moto-api/"
}

exec_moto() {
  mkdir -p "${scratch:?}/moto"
  cd "$scratch/moto" || exit
  # moto gets an empty environment and a home of its own, so that it finds none of the user's AWS settings.
  exec env -i HOME="$PWD" TMPDIR="$PWD" AWS_EC2_METADATA_DISABLED=true MOTO_EC2_LOAD_DEFAULT_AMIS=false \
    "${tools:?}/moto/bin/moto_server" --host 127.0.0.1 --port "$1"
}
