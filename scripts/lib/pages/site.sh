# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# plangate with its pages, each way to sign in to them, and people who do.

# Sets $site, and tells Gitea about the bot, its webhook and its OAuth2 application.
register_site() {
  site=http://127.0.0.1:$(free_port)
  webhook_secret=$(random_secret)

  add_collaborator plangate admin
  bot_token=$(gitea_token plangate write:repository write:issue read:user read:organization)
  gitea_api admin POST "/repos/${repository:?}/hooks" '{
    type: "gitea", active: true, events: ["pull_request", "issue_comment"],
    config: {$url, $secret, content_type: "json"}
  }' --arg url "$site/events" --arg secret "$webhook_secret" >/dev/null
  register_application plangate
}

# register_application NAME: sets $client_id and $client_secret.
register_application() {
  local application
  application=$(gitea_api admin POST /user/applications/oauth2 \
    '{$name, confidential_client: true, redirect_uris: [$uri]}' --arg name "$1" --arg uri "$site/auth/callback")
  client_id=$(jq -r .client_id <<<"$application")
  client_secret=$(jq -r .client_secret <<<"$application")
}

# start_site [FLAG...]: in place of the one that runs, with the same data.
# shellcheck disable=SC2154 # the lists are those of servers.sh
start_site() {
  if [[ ${server_names[*]} == *plangate ]]; then
    local last=$((${#server_pids[@]} - 1))
    stop_server "${server_pids[last]}"
    unset "server_pids[last]" "server_names[last]"
  fi
  PLANGATE_GITEA_TOKEN=$bot_token PLANGATE_GITEA_WEBHOOK_SECRET=$webhook_secret PLANGATE_TF_DOWNLOAD=false \
    start_server plangate "${plangate:?}" server \
    --bind 127.0.0.1 --port "${site##*:}" --atlantis-url "$site" --data-dir "${scratch:?}/plangate" \
    --gitea-base-url "${gitea_url:?}" --gitea-user plangate \
    --repo-allowlist '*' --repo-config "${fixtures:?}/repos.yaml" \
    --default-tf-distribution opentofu "$@"
  wait_for plangate "plangate to start" is_healthy "$site/healthz"
}

# start_site_with_forge_sign_in [FLAG...]
start_site_with_forge_sign_in() {
  PLANGATE_WEB_CLIENT_SECRET=$client_secret start_site --web-client-id "$client_id" --web-admins maintainer "$@"
}

# start_site_with_oidc CLAIM=VALUE
start_site_with_oidc() {
  local client_id client_secret
  # Gitea keeps the scopes that a person first granted an application, and those have no `openid`.
  register_application "plangate over OIDC"
  start_site_with_forge_sign_in --web-oidc-login-claim preferred_username --web-oidc-issuer "$gitea_url" --web-oidc-allow "$1"
}

# sign_in LOGIN URL: asks for URL in a browser that knows nobody, and goes through Gitea's pages.
# Sets $was_asked_to_consent.
# shellcheck disable=SC2034 # for the scene
sign_in() {
  forget_cookies
  visit "$2"
  expect_at "$gitea_url/user/login"
  fill_in '#user_name' "$1"
  fill_in '#password' "${gitea_password:?}"
  leave_by press_enter
  was_asked_to_consent=false
  if [[ $(location) == "$gitea_url/login/oauth/authorize"* ]]; then
    was_asked_to_consent=true
    leave_by click '#authorize-app'
  fi
  expect_at "$site/"
}

# page_of PULL
page_of() {
  echo "$site/pulls/127.0.0.1/$repository/$1"
}

# conversation_of PULL
conversation_of() {
  echo "$gitea_url/$repository/pulls/$1"
}

# button TEXT: prints an ELEMENT.
button() {
  echo "//button[starts-with(normalize-space(), '$1')]"
}
