# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# The demo's repository, made from scripts/demo-repo/, and the state of its roots.

repository=demo/infrastructure

# Sets $clone and $state_folder.
create_repository() {
  clone=${scratch:?}/clone
  # Outside every checkout, where state would be lost.
  state_folder=$scratch/state

  gitea_api admin POST /orgs '{$username}' --arg username "${repository%/*}" >/dev/null
  gitea_api admin POST "/orgs/${repository%/*}/repos" '{$name}' --arg name "${repository#*/}" >/dev/null
  add_collaborator author write
  add_collaborator reviewer write
  add_collaborator maintainer write

  write_and_apply_sources
  git_as admin init --quiet --initial-branch main
  git_as admin add --all
  git_as admin commit --quiet --message "Describe three environments"
  push_as admin main
  # Gitea takes in a push a moment later, and refuses pull requests until then.
  wait_for gitea "Gitea to see the first push" repository_has_commits
}

repository_has_commits() {
  [[ $(gitea_api admin GET "/repos/$repository" | jq .empty) == false ]]
}

# add_collaborator LOGIN PERMISSION
add_collaborator() {
  add_gitea_user "$1"
  gitea_api admin PUT "/repos/$repository/collaborators/$1" '{$permission}' --arg permission "$2" >/dev/null
}

write_and_apply_sources() {
  local templates=${checkout:?}/scripts/demo-repo environment layer source
  mkdir -p "$clone" "$state_folder"
  cp -R "$templates/modules" "$templates/README.md" "$clone"
  echo .terraform/ >"$clone/.gitignore"

  for environment in dev stage prod; do
    # From the bottom up, as each layer reads the state of the one before.
    for layer in network data app; do
      source=$(<"$templates/layers/$layer.tf.in")
      source=${source//@ENVIRONMENT@/$environment}
      source=${source//@STATE_FOLDER@/$state_folder}
      mkdir -p "$clone/live/$environment/$layer"
      echo "$source" >"$clone/live/$environment/$layer/main.tf"
      apply_by_hand "live/$environment/$layer"
    done
  done
}

apply_by_hand() {
  run_logged tofu tofu -chdir="$clone/$1" init -input=false -no-color
  run_logged tofu tofu -chdir="$clone/$1" apply -input=false -no-color -auto-approve
}

# value_in_state ROOT SETTING: prints the setting as it was last applied.
value_in_state() {
  jq -r --arg setting "$2" \
    '.resources[] | select(.type == "terraform_data").instances[].attributes.input.value[$setting]' \
    "$state_folder/${1#live/}.tfstate"
}

# git_as LOGIN ARGUMENT...: git in the clone, without the user's own hooks, signing or credential helper.
git_as() {
  local login=$1
  shift
  HOME=$scratch XDG_CONFIG_HOME=$scratch GIT_CONFIG_NOSYSTEM=1 GIT_TERMINAL_PROMPT=0 \
    git -C "$clone" -c user.name="$login" -c user.email="$login@example.com" "$@"
}

# push_as LOGIN BRANCH
push_as() {
  local url=${gitea_url:?}/$repository.git
  run_logged git git_as "$1" push "http://$1:${gitea_password:?}@${url#http://}" "$2"
}
