# shellcheck shell=bash
# Starts a throw-away Gitea on loopback. Source servers.sh before this file.

# Sets $gitea_url, and $gitea_password for the site admin `admin`.
start_gitea() {
  local port
  port=$(free_port)
  gitea_url=http://127.0.0.1:$port
  gitea_password=$(random_secret)
  gitea_home=${scratch:?}/gitea

  mkdir -p "$gitea_home/custom/conf"
  gitea_settings "$port" >"$gitea_home/custom/conf/app.ini"
  run_logged gitea exec_gitea migrate
  run_logged gitea exec_gitea admin user create --admin --username admin \
    --email admin@example.com --password "$gitea_password" --must-change-password=false
  start_server gitea exec_gitea web
  wait_for gitea "Gitea to start" is_healthy "$gitea_url/api/healthz"
}

# Tells the Rust tests where Gitea is, and gives them an admin's token.
export_gitea() {
  PLANGATE_TEST_GITEA_TOKEN=$(curl --fail --silent --show-error --max-time 60 --user "admin:$gitea_password" \
    --header 'Content-Type: application/json' --data '{"name": "tests", "scopes": ["all"]}' \
    "$gitea_url/api/v1/users/admin/tokens" | jq -r .sha1) || die_with_log gitea "Gitea gave no token"
  export PLANGATE_TEST_GITEA_TOKEN PLANGATE_TEST_GITEA_URL=$gitea_url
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
; Every push signs in with a password. These are random and thrown away, so a slow hash would protect nothing.
PASSWORD_HASH_ALGO = pbkdf2\$16\$32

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
