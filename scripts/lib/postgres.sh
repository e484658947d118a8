# shellcheck shell=bash
# Starts a throw-away PostgreSQL on loopback. Source servers.sh before this file.

# start_postgres [WRAPPER]: sets $postgres_url, which names no database.
# The URL's user needs no password and may create databases.
# shellcheck disable=SC2120 # Most callers need no wrapper.
start_postgres() {
  local port
  port=$(free_port)
  postgres_url=postgres://plangate@127.0.0.1:$port
  postgres_home=${scratch:?}
  postgres_programs=${tools:?}/env/bin
  if ((EUID == 0)); then hand_postgres_to_nobody; fi

  run_logged postgres exec_postgres initdb --pgdata postgres \
    --username plangate --auth trust --encoding UTF8 --no-locale --no-sync
  # The server has no socket file, since a socket's path must be short. It skips fsync, since the data is thrown away.
  start_server postgres "$@" exec_postgres postgres -D postgres -h 127.0.0.1 -p "$port" \
    -c unix_socket_directories= -c fsync=off -c max_connections=300
  wait_for postgres "PostgreSQL to start" pg_isready --quiet --dbname "$postgres_url/postgres"
}

# PostgreSQL refuses to run as root, and both the checkout and TMPDIR may be closed to other users.
hand_postgres_to_nobody() {
  postgres_home=$(mktemp -d /tmp/plangate-postgres.XXXXXX)
  remove_on_exit "$postgres_home"
  if ! (exec_postgres postgres --version) >/dev/null 2>&1; then
    # Copying .tools would not do: the path of the time zone files is built into the program.
    install_packages "$postgres_home/env" --copy "${postgres_pin:?}"
    postgres_programs=$postgres_home/env/bin
  fi
  chown -hR nobody "$postgres_home"
}

# exec_postgres PROGRAM ARGUMENT...
exec_postgres() {
  local program=$postgres_programs/$1
  shift
  cd "$postgres_home" || exit
  # On macOS the server does not start without a valid locale.
  export LC_ALL=C
  if ((EUID != 0)); then
    exec "$program" "$@"
  elif have setpriv; then
    exec setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$program" "$@"
  else
    exec sudo -u nobody LC_ALL=C "$program" "$@"
  fi
}
