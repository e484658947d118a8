# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# Stages what is worth a look, and photographs it into $screenshots.

take_screenshots() {
  say "Taking screenshots"
  start_site_with_forge_sign_in
  stage_pull_requests
  sign_in maintainer "${site:?}/"
  photograph_comments
  photograph_pages
}

stage_pull_requests() {
  start_branch one-root
  put_file storage-after.tf live/prod/data/storage.tf
  open_pull author "Move to PostgreSQL 17"
  one_root_pull=${pull:?}
  expect_success "$pull" plangate/plan

  start_branch layers
  set_number live/prod/network zones 3
  put_file storage-after.tf live/prod/data/storage.tf
  set_number live/prod/app replicas 4
  open_pull author "Grow prod, and move to PostgreSQL 17"
  layers_pull=$pull
  expect_success "$pull" plangate/plan

  start_branch failure
  set_number live/stage/network zones 3
  set_number live/stage/app replicas var.replicas
  open_pull author "Make the replicas a setting"
  failed_pull=$pull
  wait_for plangate "the plan to fail" status_is_final "$pull" plangate/plan

  stage_queue
  stage_fifty_roots
}

# The first is applied and holds the root, so the second waits.
stage_queue() {
  local replicas
  for replicas in 5 6; do
    propose author live/stage/app replicas "$replicas" "Run $replicas replicas in stage"
    expect_success "$pull" plangate/plan
    approve reviewer "$pull"
  done
  comment author "$((pull - 1))" /apply
  expect_success "$((pull - 1))" plangate/apply
  comment author "$pull" /apply
  await_reply "$pull" holds
  queued_pull=$pull
}

stage_fifty_roots() {
  local tenant root tenants=(tenant-{01..50})
  git_as admin checkout --quiet main
  for tenant in "${tenants[@]}"; do
    root=live/dev/$tenant
    mkdir "${clone:?}/$root"
    sed "s|@STATE_FOLDER@|${state_folder:?}|; s|@TENANT@|$tenant|" "${fixtures:?}/roots/tenant.tf" >"$clone/$root/main.tf"
    if [[ $tenant == tenant-01 ]]; then
      apply_by_hand "$root"
    else
      cp "$state_folder/tenant-01.tfstate" "$state_folder/$tenant.tfstate"
    fi
  done
  git_as admin add --all
  git_as admin commit --quiet --message "Describe the tenants"
  push_as admin main

  start_branch fifty-roots
  for tenant in "${tenants[@]}"; do
    set_number "live/dev/$tenant" keep_days 30
  done
  set_number live/dev/tenant-37 shards 4
  open_pull author "Keep every tenant's backups for a month"
  fifty_roots_pull=$pull
  expect_success "$pull" plangate/plan
}

photograph_comments() {
  use_screen 1280 800 1.5
  photograph_comment one-root "$one_root_pull"
  photograph_comment layers "$layers_pull"
  photograph_comment fifty-roots "$fifty_roots_pull"
  photograph_comment failure "$failed_pull"
  photograph_comment queue "$queued_pull"
  photograph_comment markup "${markup_pull:?}"
}

# photograph_comment NAME PULL: the bot's last one.
photograph_comment() {
  visit "$(conversation_of "$2")"
  photograph "comment-$1" '[...document.querySelectorAll(".comment:has(a.author[href$=plangate]) .comment-container")].at(-1)'
}

photograph_pages() {
  photograph_page environments "$site/"
  photograph_page pull-request "$(page_of "${risky_pull:?}")"
  photograph_page fifty-roots "$(page_of "$fifty_roots_pull")"
  photograph_page failure "$(page_of "$failed_pull")"
  photograph_page run "${run_page:?}"
  photograph_page audit "$site/audit"
  photograph_page not-found "$(page_of 999)"

  # Narrow, so that it stays legible at half the README's width.
  use_screen 1000 800 1.5
  visit "$(page_of "$layers_pull")"
  photograph pull-request-narrow
}

# photograph_page NAME URL
photograph_page() {
  use_screen 1280 800
  visit "$2"
  photograph "$1-light"
  use_colours dark
  photograph "$1-dark"
  use_colours light
  use_screen 390 844
  photograph "$1-phone"
}

# photograph NAME [EXPRESSION]: the whole page, or the element that the JavaScript finds.
photograph() {
  local clip
  clip=$(evaluate "(box => ({
    x: box.x + scrollX, y: box.y + scrollY, width: box.width, height: Math.min(box.height, 4000), scale: 1
  }))(${2:-document.documentElement}.getBoundingClientRect())")
  devtools Page.captureScreenshot '{$clip, captureBeyondViewport: true}' --argjson clip "$clip" |
    jq -r .data | base64 --decode >"${screenshots:?}/$1.png"
}
