# shellcheck shell=bash
# What people do with the pages, one function a scene. Later scenes build on earlier ones.

# What only a reader of the repository may see.
private_words=(infrastructure live/ orders_db "Upgrade the orders database" "migrated customers")

scene_sign_in() {
  say "reviewer asks for a pull request's page, signs in through Gitea, and lands on that page"
  sign_in reviewer "$(page_of "${risky_pull:?}")"
  ${was_asked_to_consent:?} || fail "Gitea did not ask for consent"
  expect_at "$(page_of "$risky_pull")"
  expect_text header reviewer
  expect_text main terraform_data.orders_db terraform_data.legacy_cache
  expect_text 'main svg' network data app
}

scene_markup_stays_text() {
  say "Markup in a plan stays text, on the page and in the comment"
  visit "$(page_of "${markup_pull:?}")"
  expect_markup_as_text main
  expect_text h1 '<img src=x'
  visit "$(conversation_of "$markup_pull")"
  expect_markup_as_text '.comment:has(a.author[href$=plangate]) .markup'
}

# expect_markup_as_text SELECTOR
expect_markup_as_text() {
  # shellcheck disable=SC2016 # the backticks are the text
  expect_text "$1" '<img src=x onerror=window.hasRun=1>`|@maintainer' '</pre></details><script>window.hasRun=1</script>' \
    '````' '<h1 id=escaped>@maintainer</h1>' '[a link](/escaped)'
  expect_none "$1 :is(img, script:not([src]), [id\$=escaped], a[href\$=escaped], a[href\$=maintainer])"
  holds '!window.hasRun' || fail "a script in the plan ran"
}

scene_search_and_filter() {
  say "Search and the filter each narrow the plans down"
  visit "$(page_of "$risky_pull")"
  expect_resources backups customer_uploads database legacy_cache network orders_db service uploads

  fill_in '[name=q]' uploads
  leave_by press_enter
  expect_resources customer_uploads uploads

  fill_in '[name=q]' ''
  filter_by destroy
  expect_resources legacy_cache uploads

  fill_in '[name=q]' cache
  leave_by press_enter
  expect_resources legacy_cache

  fill_in '[name=q]' '"><img src=x>'
  leave_by press_enter
  expect_resources
  expect_none 'main img'
}

filter_by() {
  click "//select[@name='action']/option[.='$1']"
  leave_by click 'form:has([name=q]) button'
}

# expect_resources NAME...: these and no others, in the order of the alphabet.
expect_resources() {
  local actual
  actual=$(text_of '.resource summary' | jq -Rrs '[scan("terraform_data\\.(\\w+)")[]] | unique | join(" ")')
  [[ $actual == "$*" ]] || fail "the resources are \"$actual\", not \"$*\""
}

# Sets $run_page.
scene_live_log() {
  say "reviewer follows the status of a running apply, and its progress and then its output arrive with no reload"
  approve reviewer "${slow_pull:?}"
  comment author "$slow_pull" /apply
  wait_for plangate "the apply to start" is_applying "$slow_pull"
  visit "$(conversation_of "$slow_pull")"
  leave_by click "//*[@class='commit-status-item'][contains(., 'plangate/apply')]//a"
  expect_at "${site:?}/runs/"
  run_page=$(location)
  run_page=${run_page%%\?*}

  mark_page
  wait_for plangate "the log's first lines" shows '#log' "Provisioning with"
  expect_no_text '#log' "migrated customers"
  touch "${state_folder:?}/go-on"
  wait_for plangate "the log's last lines" shows '#log' "Apply complete"
  holds window.isMarked || fail "the page was loaded again"
  expect_whole_log
  expect_success "$slow_pull" plangate/apply

  say "The log is still there after a restart"
  start_site_with_forge_sign_in
  visit "$run_page"
  wait_for plangate "the log" shows '#log' "Apply complete"
  expect_whole_log
  [[ $(download "$run_page/log") == *"migrated customers"* ]] || fail "$run_page/log is not where the log comes from"
}

expect_whole_log() {
  [[ $(text_of '#log' | grep -o 'migrated [a-z]*' | xargs) == "migrated customers migrated orders" ]] ||
    fail "the log does not have each line once"
  expect_text '#log' '<img src=x onerror=window.hasRun=1>'
  expect_none '#log img'
  expect_no_text '#log' $'\e' '[0m'
  holds 'new Set([...document.querySelectorAll("#log, #log *")].map(part => getComputedStyle(part).color)).size > 1' ||
    fail "the log has no colour"
}

scene_every_page() {
  local page
  say "Every page fits a phone, has a dark side, and loads nothing from elsewhere"
  use_screen 390 844
  console_errors >/dev/null
  for page in "$site/" "$(page_of "$risky_pull")" "$(page_of "$markup_pull")" "$run_page" "$site/audit"; do
    visit "$page"
    expect_at "$page"
    expect_status 200
    expect_self_contained
    evaluate 'document.querySelectorAll("details").forEach(fold => fold.open = true)' >/dev/null
    holds 'document.documentElement.scrollWidth <= 390' || fail "the page is wider than a phone"
    expect_dark_side
  done
  use_screen 1280 800
}

expect_self_contained() {
  local origins errors
  origins=$(evaluate '[...new Set(performance.getEntriesByType("resource").map(load => new URL(load.name).origin))].join()')
  [[ $origins == "$site" ]] || fail "the page loads from \"$origins\""
  # What the content security policy stops shows only here.
  errors=$(console_errors)
  [[ -z $errors ]] || fail "the console has errors: $errors"
}

expect_dark_side() {
  local red='getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]'
  use_colours dark
  holds "$red < 64" || fail "the page is not dark"
  use_colours light
  holds "$red > 192" || fail "the page is not light"
}

scene_keyboard() {
  say "The keyboard alone gets to a pull request, its buttons, its search and its resources"
  visit "$site/audit"
  tab_to 'header a' Environments
  leave_by press_enter
  tab_to "main a[href\$='/$slow_pull']"
  leave_by press_enter
  tab_to button Unlock

  visit "$(page_of "$risky_pull")"
  tab_to '[name=q]'
  press backups
  tab_to '[name=action]'
  tab_to button
  leave_by press_enter
  expect_resources backups
  tab_to '.resource summary' backups
  local was_open
  was_open=$(evaluate document.activeElement.parentElement.open)
  press_enter
  holds "document.activeElement.parentElement.open != $was_open" || fail "Enter does not fold or unfold a resource"
}

scene_stop_switch() {
  say "maintainer, but not reviewer, can stop all applies, and let them go on"
  visit "$site/"
  expect_no_text main "Stop all applies"

  propose author live/stage/network zones 4 "Use four zones in stage"
  sign_in maintainer "$site/"
  tab_to button "Stop all applies"
  leave_by press_enter
  expect_text main stopped maintainer

  expect_success "${pull:?}" plangate/plan
  approve reviewer "$pull"
  comment author "$pull" /apply
  await_reply "$pull" stopped
  expect_state live/stage/network zones 2

  leave_by click "$(button "Resume applies")"
  expect_success "$pull" plangate/apply
  expect_state live/stage/network zones 4
}

scene_unlock() {
  say "maintainer presses Unlock: the hold ends, but only with the page's own token"
  visit "$site/"
  expect_text .note "live/dev/app is applied and not merged"
  visit "$(page_of "$slow_pull")"
  evaluate 'document.querySelector("main [name=token]").value = "stale"' >/dev/null
  leave_by click "$(button Unlock)"
  expect_status 403

  visit "$(page_of "$slow_pull")"
  leave_by click "$(button Unlock)"
  await_reply "$slow_pull" "Released the hold"
  visit "$site/"
  expect_no_text .note live/dev/app
}

scene_audit_trail() {
  say "The audit trail has both, and its filter and export agree"
  visit "$site/audit"
  expect_text 'main tbody' unlock stop author maintainer
  fill_in '[name=by]' maintainer
  leave_by press_enter
  expect_text 'main tbody' unlock stop
  expect_no_text 'main tbody' author

  local exported
  export_link=$(evaluate 'document.querySelector("main a[href*=export]").href')
  exported=$(download "$export_link")
  [[ $exported == *unlock* && $exported != *'"author"'* ]] || fail "the export is not what the filter shows: $exported"
}

# download URL: prints it, as the page that is open would get it.
download() {
  evaluate 'fetch(arguments[0], {redirect: "manual"}).then(answer => answer.text())' "$1"
}

scene_strangers() {
  local page
  say "Someone who cannot read the repository gets nothing"
  sign_in stranger "$site/"
  expect_text header stranger
  for page in "$site/" "$site/audit"; do
    visit "$page"
    expect_status 200
    expect_nothing_private
  done
  for page in "$(page_of "$risky_pull")" "$run_page"; do
    visit "$page"
    expect_status 404
    expect_nothing_private
  done
  expect_private_downloads

  say "Nor does someone who has signed out"
  visit "$site/"
  leave_by click "$(button "Sign out")"
  expect_text main "You are signed out"
  [[ $(download "$site/") != *stranger* ]] || fail "the session goes on"
  forget_cookies
  expect_private_downloads
  for page in "$site/" "$site/audit" "$(page_of "$risky_pull")" "$run_page"; do
    visit "$page"
    expect_at "${gitea_url:?}/user/login"
  done
}

expect_nothing_private() {
  expect_no_text html "${private_words[@]}"
}

expect_private_downloads() {
  local link text word
  for link in "$export_link" "$run_page/log"; do
    text=$(download "$link")
    for word in "${private_words[@]}"; do
      [[ $text != *"$word"* ]] || fail "$link says: $word"
    done
  done
}

scene_oidc() {
  say "With OIDC, reviewer is on the allow list and gets in, and author is refused"
  start_site_with_oidc preferred_username=reviewer
  sign_in reviewer "$(page_of "$risky_pull")"
  expect_text header reviewer
  expect_text main orders_db

  sign_in author "$(page_of "$risky_pull")"
  expect_status 403
  expect_nothing_private
  visit "$(page_of "$risky_pull")"
  expect_nothing_private
}

scene_signed_links() {
  local link page
  say "With no sign-in, a comment's link opens its own page, read-only, and nothing else opens"
  start_site
  # Links are signed only while there is no sign-in.
  comment author "$risky_pull" "/plan -d live/prod/data"
  await_reply "$risky_pull" orders_db
  link=$(replies "$risky_pull" | grep -om1 "$(page_of "$risky_pull")?t=[^)#& ]*") || fail "the comment has no signed link"
  link=${link%%$'\n'*}
  forget_cookies
  visit "$link"
  expect_text main orders_db
  expect_none 'form[method=post]'
  fill_in '[name=q]' cache
  leave_by press_enter
  expect_resources legacy_cache

  for page in "$site/" "$site/audit?${link#*\?}" "${link%\?*}" "${link/t=/t=1}" "$(page_of "$markup_pull")?${link#*\?}"; do
    visit "$page"
    expect_nothing_private
  done
}
