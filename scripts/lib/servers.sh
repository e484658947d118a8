# shellcheck shell=bash
# Runs throw-away servers, which keep their files in $scratch and end with the script. Source tools.sh before this file.

server_pids=()
server_names=()
temp_folders=()
test_group=

use_scratch() {
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM

  scratch=$(mktemp -d "${TMPDIR:-/tmp}/plangate.XXXXXX")
  scratch=$(cd "$scratch" && pwd -P)
  remove_on_exit "$scratch"

  # A proxy could not reach these servers.
  export no_proxy="127.0.0.1,${no_proxy:-${NO_PROXY:-localhost}}"
  export NO_PROXY=$no_proxy
}

remove_on_exit() {
  temp_folders+=("$1")
}

# Prints a free port. Perl asks the kernel for one, which bash cannot do by itself.
free_port() {
  "${tools:?}/env/bin/perl" -MIO::Socket::INET \
    -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1)->sockport'
}

# start_server NAME COMMAND...: COMMAND is a program, or a function that ends in `exec`.
start_server() {
  local name=$1
  shift
  "$@" </dev/null >>"$scratch/$name.log" 2>&1 &
  server_pids+=($!)
  server_names+=("$name")
}

# keep_restarting COMMAND...: starts COMMAND again three seconds after it has ended. Pass this function to start_server.
keep_restarting() {
  trap 'kill "$!" 2>/dev/null; wait; exit' TERM
  while true; do
    "$@" &
    wait "$!" || true
    sleep 3
  done
}

# Tells the Rust tests where PostgreSQL and the S3 server are.
export_test_servers() {
  export PLANGATE_TEST_POSTGRES=${postgres_url:?}
  export PLANGATE_TEST_S3_URL=${s3_url:?} PLANGATE_TEST_S3_BUCKET=${s3_bucket:?}
  export PLANGATE_TEST_S3_ACCESS_KEY=${s3_access_key:?} PLANGATE_TEST_S3_SECRET_KEY=${s3_secret_key:?}
}

# run_ignored_tests ARGUMENT...: runs tests of tests/conversations that scripts/test leaves out.
run_ignored_tests() {
  have cargo || die "cargo is not on PATH: install Rust first"
  resolve_plangate_bin
  cd "${checkout:?}" || exit
  # With a process group of their own and their files in $scratch, clean_up can end the tests and remove all they leave.
  set -m
  TMPDIR=$scratch cargo test --locked --test conversations -- --ignored "$@" </dev/null &
  test_group=$!
  set +m
  wait "$test_group"
}

stop_tests() {
  local deadline=$((SECONDS + 15))
  kill -- "-$test_group"
  while kill -0 -- "-$test_group" && ((SECONDS < deadline)); do sleep 0.1; done
}

# run_logged NAME COMMAND...: runs COMMAND, and shows its output only if it fails.
run_logged() {
  local name=$1
  shift
  ("$@") >>"$scratch/$name.log" 2>&1 || die_with_log "$name" "$name failed"
}

# wait_until COMMAND...: tries COMMAND until it succeeds, and fails after two minutes.
wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    check_servers
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

# wait_for NAME WHAT COMMAND...: works like wait_until, and exits with the log of server NAME if COMMAND never succeeds.
wait_for() {
  wait_until "${@:3}" || die_with_log "$1" "timed out waiting for $2"
}

is_healthy() {
  curl --fail --silent --max-time 5 --output /dev/null "$1"
}

check_servers() {
  local i
  for i in "${!server_pids[@]}"; do
    is_running "${server_pids[i]}" || die_with_log "${server_names[i]}" "${server_names[i]} has stopped"
  done
}

# This asks the shell's job table, since the id of a process that has ended may belong to another process by now.
is_running() {
  grep -qx "$1" <<<"$(jobs -pr)"
}

die_with_log() {
  {
    echo "The end of $1's log:"
    tail -n 40 "$scratch/$1.log" | sed 's/^/  /'
  } >&2
  die "$2"
}

stop_server() {
  local pid=$1 deadline=$((SECONDS + 15))
  if is_running "$pid"; then kill "$pid"; fi
  while is_running "$pid"; do
    ((SECONDS < deadline)) || kill -KILL "$pid"
    sleep 0.1
  done
}

clean_up() {
  # Neither a failed step nor a second Ctrl-C may leave a server behind.
  set +e
  trap '' HUP INT TERM
  [[ -z $test_group ]] || stop_tests 2>/dev/null
  local i
  # The servers stop in reverse order, since a later server may still be talking to an earlier one.
  for ((i = ${#server_pids[@]} - 1; i >= 0; i--)); do
    stop_server "${server_pids[i]}" 2>/dev/null
  done
  ((${#temp_folders[@]} == 0)) || rm -rf "${temp_folders[@]}"
}
