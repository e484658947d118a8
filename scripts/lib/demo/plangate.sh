# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# The demo's bot: its binary, its account and its webhook.

# find_or_build_plangate [release]: sets $plangate.
find_or_build_plangate() {
  local kind=${1:-debug}
  if [[ -n ${PLANGATE_BIN:-} ]]; then
    plangate=$(command -v "$PLANGATE_BIN") || die "PLANGATE_BIN is not a program: $PLANGATE_BIN"
  else
    have cargo || die "cargo is not on PATH: install Rust first"
    echo "Building plangate" >&2
    cd "${checkout:?}" || exit
    cargo build --locked --profile "${kind/debug/dev}"
    plangate=${CARGO_TARGET_DIR:-$checkout/target}/$kind/plangate
  fi
}

# Settings meant for a real installation must not point the demo at its database or its state.
forget_own_settings() {
  # shellcheck disable=SC2086 # names of variables
  unset ${!PLANGATE_*} ${!ATLANTIS_*} ${!TF_*} ${!GIT_*}
  export TF_CLI_CONFIG_FILE=${scratch:?}/empty.tfrc
  : >"$TF_CLI_CONFIG_FILE"
}

start_plangate() {
  local port token secret
  port=$(free_port)
  secret=$(random_secret)

  # Gitea tells who may write to a repository only to that repository's admins.
  add_collaborator plangate admin
  token=$(gitea_token plangate write:repository write:issue read:user read:organization)

  PLANGATE_GITEA_TOKEN=$token PLANGATE_GITEA_WEBHOOK_SECRET=$secret PLANGATE_TF_DOWNLOAD=false \
    start_server plangate "$plangate" server \
    --bind 127.0.0.1 --port "$port" --data-dir "$scratch/plangate" \
    --gitea-base-url "${gitea_url:?}" --gitea-user plangate \
    --repo-allowlist '*' --repo-config "$checkout/scripts/lib/demo/repos.yaml" \
    --default-tf-distribution opentofu
  wait_for plangate "plangate to start" is_healthy "http://127.0.0.1:$port/healthz"

  gitea_api admin POST "/repos/${repository:?}/hooks" '{
    type: "gitea", active: true, events: ["pull_request", "issue_comment"],
    config: {$url, $secret, content_type: "json"}
  }' --arg url "http://127.0.0.1:$port/events" --arg secret "$secret" >/dev/null
}
