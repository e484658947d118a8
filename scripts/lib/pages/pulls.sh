# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# The demo's repository, made private, and the pull requests that the scenes look at.

create_private_repository() {
  create_repository
  gitea_api admin PATCH "/repos/${repository:?}" '{private: true}' >/dev/null
  add_gitea_user stranger

  put_file storage-before.tf live/prod/data/storage.tf
  apply_by_hand live/prod/data
  git_as admin add --all
  git_as admin commit --quiet --message "Describe prod's storage"
  push_as admin main
}

# Sets $risky_pull, $markup_pull and $slow_pull.
# shellcheck disable=SC2034 # for the scenes
open_pull_requests() {
  start_branch upgrade
  put_file storage-after.tf live/prod/data/storage.tf
  set_number live/stage/network zones 3
  set_number live/stage/data storage_gb 50
  set_number live/stage/app replicas 4
  set_number live/prod/app replicas 4
  open_pull author "Upgrade the orders database"
  risky_pull=$pull

  start_branch banner
  put_file markup.tf live/dev/network/banner.tf
  open_pull author 'Show a banner <img src=x onerror=window.hasRun=1>'
  markup_pull=$pull

  start_branch migration
  put_file migration.tf live/dev/app/migration.tf
  open_pull author "Migrate the shop's tables"
  slow_pull=$pull

  for pull in "$risky_pull" "$markup_pull" "$slow_pull"; do
    expect_success "$pull" plangate/plan
  done
}

start_branch() {
  git_as admin checkout --quiet -b "$1" main
}

# put_file FIXTURE PATH
put_file() {
  local source
  source=$(<"${fixtures:?}/roots/$1")
  echo "${source//@STATE_FOLDER@/${state_folder:?}}" >"${clone:?}/$2"
}

# set_number ROOT SETTING VALUE
set_number() {
  local file=$clone/$1/main.tf source
  source=$(sed -E "s/^( *$2 *= ).*/\\1$3/" "$file")
  echo "$source" >"$file"
}

# open_pull LOGIN TITLE: for all that has changed in the clone. Sets $pull.
open_pull() {
  local branch
  branch=$(git_as "$1" branch --show-current)
  git_as "$1" add --all
  git_as "$1" commit --quiet --message "$2"
  push_as "$1" "$branch"
  pull=$(gitea_api "$1" POST "/repos/$repository/pulls" '{$title, $head, base: "main"}' \
    --arg title "$2" --arg head "$branch" | jq .number)
}

# status_field PULL CONTEXT FIELD
status_field() {
  local head
  head=$(gitea_api admin GET "/repos/$repository/pulls/$1" | jq -r .head.sha)
  gitea_api admin GET "/repos/$repository/commits/$head/status" |
    jq -r --arg context "$2" --arg field "$3" '.statuses[]? | select(.context == $context)[$field]'
}

is_applying() {
  [[ $(status_field "$1" plangate/apply description) == Applying* ]]
}

# await_reply PULL PATTERN
await_reply() {
  wait_for plangate "a reply with \"$2\"" has_replied "$1" "$2"
}
