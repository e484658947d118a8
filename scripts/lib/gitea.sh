# shellcheck shell=bash
# shellcheck disable=SC2016 # The $names in single quotes are jq's variables.
# Starts a throw-away Gitea on loopback. Source servers.sh before this file.

# Sets $gitea_url, and $gitea_password, which all users share. The site admin is `admin`.
start_gitea() {
  local port
  port=$(free_port)
  gitea_url=http://127.0.0.1:$port
  gitea_password=$(random_secret)
  gitea_home=${scratch:?}/gitea

  mkdir -p "$gitea_home/custom/conf"
  gitea_settings "$port" >"$gitea_home/custom/conf/app.ini"
  run_logged gitea exec_gitea migrate
  add_gitea_user admin --admin
  start_server gitea exec_gitea web
  wait_for gitea "Gitea to start" is_healthy "$gitea_url/api/healthz"
}

# add_gitea_user LOGIN [--admin]
add_gitea_user() {
  run_logged gitea exec_gitea admin user create --username "$@" \
    --email "$1@example.com" --password "$gitea_password" --must-change-password=false
}

# gitea_token LOGIN SCOPE...: prints a new access token.
gitea_token() {
  local login=$1
  shift
  gitea_api "$login" POST "/users/$login/tokens" '{name: "scripts", scopes: ($ARGS.positional)}' --args "$@" |
    jq -r .sha1
}

# gitea_api LOGIN METHOD PATH [BODY [JQ_OPTION...]]: prints the answer. BODY is a jq expression.
gitea_api() {
  local login=$1 method=$2 path=$3 answer
  shift 3
  local request=(--user "$login:$gitea_password" --request "$method" "$gitea_url/api/v1$path")
  if (($#)); then
    request+=(--header 'Content-Type: application/json' --data "$(jq --null-input "$@")")
  fi
  answer=$(curl --silent --show-error --max-time 60 --write-out '\n%{http_code}' "${request[@]}") || true
  [[ ${answer##*$'\n'} == 2?? ]] || die_with_log gitea "$method $path as $login: $answer"
  echo "${answer%$'\n'*}"
}

exec_gitea() {
  # A HOME of its own keeps Gitea away from the user's git and SSH settings.
  HOME=$gitea_home exec gitea --work-path "$gitea_home" --custom-path "$gitea_home/custom" "$@"
}

gitea_settings() {
  if ((EUID == 0)); then echo 'I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true'; fi
  cat <<INI
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = $1
ROOT_URL = $gitea_url/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
; An open browser tab would hold up the shutdown for a minute.
GRACEFUL_HAMMER_TIME = 1s

[database]
DB_TYPE = sqlite3
; Many tests write at the same time.
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000

[security]
INSTALL_LOCK = true

[service]
DISABLE_REGISTRATION = true

[repository]
DEFAULT_BRANCH = main

[webhook]
ALLOWED_HOST_LIST = loopback

[actions]
ENABLED = false

[cron.update_checker]
ENABLED = false
INI
}
