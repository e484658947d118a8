# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# The words that scenes are written in: what people do on Gitea, and what must follow.
# PULL is a pull request's number.

say() {
  if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
    printf '\n\033[1m==> %s\033[0m\n' "$*"
  else
    printf '\n==> %s\n' "$*"
  fi
}

# propose LOGIN ROOT SETTING VALUE TITLE: opens a pull request that changes one number, and sets $pull.
propose() {
  local login=$1 root=$2 setting=$3 value=$4 title=$5 source
  local branch=${root//\//-}-$setting-$value file=${clone:?}/$root/main.tf

  git_as "$login" checkout --quiet -b "$branch" main
  source=$(sed -E "s/^( *$setting *= ).*/\\1$value/" "$file")
  echo "$source" >"$file"
  git_as "$login" commit --quiet --all --message "$title"
  push_as "$login" "$branch"
  # shellcheck disable=SC2034 # for the scene
  pull=$(gitea_api "$login" POST "/repos/${repository:?}/pulls" '{$title, $head, base: "main"}' \
    --arg title "$title" --arg head "$branch" | jq .number)
}

# comment LOGIN PULL TEXT
comment() {
  gitea_api "$1" POST "/repos/$repository/issues/$2/comments" '{$body}' --arg body "$3" >/dev/null
}

# approve LOGIN PULL
approve() {
  # An approval counts only if it is from a later second than the plan.
  sleep 1.1
  gitea_api "$1" POST "/repos/$repository/pulls/$2/reviews" '{event: "APPROVED"}' >/dev/null
}

# merge LOGIN PULL
merge() {
  # Gitea checks for conflicts in the background, and refuses to merge until then.
  wait_for gitea "#$2 to be mergeable" is_mergeable "$2"
  gitea_api "$1" POST "/repos/$repository/pulls/$2/merge" '{Do: "merge"}' >/dev/null
}

# expect_success PULL CONTEXT: waits for that commit status to be final.
expect_success() {
  # A refused command leaves the status as it was, and only the reply says why.
  if ! wait_until status_is_final "$1" "$2" || [[ $(status_of "$1" "$2") != success ]]; then
    replies "$1" | quote
    die_with_log plangate "the status $2 is not a success"
  fi
}

# expect_reply PULL PATTERN: waits for the bot to say so, and prints all that it replied.
expect_reply() {
  wait_for plangate "a reply with \"$2\"" has_replied "$1" "$2"
  replies "$1" | quote
}

# expect_state ROOT SETTING VALUE
expect_state() {
  local actual
  actual=$(value_in_state "$1" "$2")
  [[ $actual == "$3" ]] || die_with_log plangate "the state of $1 has $2 = $actual, not $3"
  echo "The state of $1 has $2 = $3."
}

is_mergeable() {
  [[ $(gitea_api admin GET "/repos/$repository/pulls/$1" | jq .mergeable) == true ]]
}

status_of() {
  local head
  head=$(gitea_api admin GET "/repos/$repository/pulls/$1" | jq -r .head.sha)
  gitea_api admin GET "/repos/$repository/commits/$head/status" |
    jq -r --arg context "$2" '.statuses[]? | select(.context == $context).status'
}

status_is_final() {
  [[ $(status_of "$1" "$2") =~ success|failure|error ]]
}

# Prints what the bot has written since a person last commented, less its hidden markers.
replies() {
  gitea_api admin GET "/repos/$repository/issues/$1/comments" | jq -r '
    (map(select(.user.login != "plangate").id) | max // 0) as $asked
    | .[] | select(.id > $asked).body | gsub("<!-- plangate:.*?-->\n?"; "")'
}

has_replied() {
  grep -qiE -- "$2" <<<"$(replies "$1")"
}

quote() {
  echo
  sed 's/^/    | /'
  echo
}
