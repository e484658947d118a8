# shellcheck shell=bash
# shellcheck disable=SC2016 # the $names in single quotes are jq's
# A headless Chromium, driven over WebDriver. Needs servers.sh.
# ELEMENT is a CSS selector, or an XPath if it starts with a slash or a bracket.

# WebDriver's names for keys.
tab_key='\ue004'
enter_key='\ue007'

start_browser() {
  local port session flags=(
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --hide-scrollbars "--user-data-dir=${scratch:?}/browser/profile"
    # Nothing but loopback can be reached, whatever a page or the browser itself asks for.
    --no-proxy-server '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'
  )
  if ((EUID == 0)); then flags+=(--no-sandbox); fi
  port=$(free_port)
  webdriver_url=http://127.0.0.1:$port

  mkdir -p "$scratch/browser"
  start_server browser run_chromedriver "$port"
  wait_for browser "chromedriver to start" is_healthy "$webdriver_url/status"
  session=$(webdriver POST /session '{capabilities: {alwaysMatch: {
    "goog:chromeOptions": {$binary, args: $ARGS.positional},
    "goog:loggingPrefs": {browser: "SEVERE"},
    timeouts: {implicit: 10000, pageLoad: 30000},
    unhandledPromptBehavior: "dismiss and notify"
  }}}' --arg binary "$(command -v chromium)" --args -- "${flags[@]}" | jq -r .sessionId)
  webdriver_url+=/session/$session
  use_screen 1280 800
}

run_chromedriver() {
  local home=$scratch/browser
  HOME=$home XDG_CONFIG_HOME=$home XDG_CACHE_HOME=$home chromedriver --port="$1" &
  # A signal would end chromedriver and leave Chromium running.
  trap 'curl --silent --max-time 10 "$webdriver_url/shutdown" || kill $!' TERM
  wait || wait
}

# webdriver METHOD PATH [BODY [JQ_OPTION...]]: prints the answer's value. BODY is a jq expression.
webdriver() {
  local method=$1 path=$2 answer
  shift 2
  local request=(--request "$method" "$webdriver_url$path")
  if (($#)); then
    request+=(--header 'Content-Type: application/json' --data "$(jq --null-input "$@")")
  fi
  answer=$(curl --silent --show-error --max-time 60 --write-out '\n%{http_code}' "${request[@]}") || true
  [[ ${answer##*$'\n'} == 200 ]] || die "WebDriver refused $method $path $*: ${answer%%\"stacktrace\"*}"
  jq --raw-output --compact-output .value <<<"${answer%$'\n'*}"
}

# devtools COMMAND PARAMETERS [JQ_OPTION...]: for what WebDriver has no word for.
devtools() {
  webdriver POST /goog/cdp/execute "{cmd: \"$1\", params: ($2)}" "${@:3}"
}

# evaluate EXPRESSION [ARGUMENT...]: prints what the JavaScript comes to. It finds the rest in `arguments`.
evaluate() {
  webdriver POST /execute/sync '{$script, args: $ARGS.positional}' --arg script "return ($1)" --args -- "${@:2}"
}

# holds EXPRESSION [ARGUMENT...]
holds() {
  [[ $(evaluate "!!($1)" "${@:2}") == true ]]
}

# use_screen WIDTH HEIGHT [PIXEL_RATIO]
use_screen() {
  devtools Emulation.setDeviceMetricsOverride \
    "{width: $1, height: $2, deviceScaleFactor: ${3:-1}, mobile: ($1 < 600)}" >/dev/null
}

# use_colours light|dark
use_colours() {
  devtools Emulation.setEmulatedMedia '{features: [{name: "prefers-color-scheme", $value}]}' --arg value "$1" >/dev/null
}

forget_cookies() {
  devtools Network.clearBrowserCookies '{}' >/dev/null
}

visit() {
  webdriver POST /url '{$url}' --arg url "$1" >/dev/null
}

location() {
  webdriver GET /url
}

# find_element ELEMENT: waits for it, and prints its id.
find_element() {
  local using='css selector'
  if [[ $1 == [/\(]* ]]; then using=xpath; fi
  webdriver POST /element '{$using, $value}' --arg using "$using" --arg value "$1" | jq -r '.[]'
}

click() {
  local id
  id=$(find_element "$1") || fail "there is no $1"
  webdriver POST "/element/$id/click" '{}' >/dev/null
}

# fill_in ELEMENT TEXT
fill_in() {
  local id
  id=$(find_element "$1") || fail "there is no $1"
  webdriver POST "/element/$id/clear" '{}' >/dev/null
  webdriver POST "/element/$id/value" '{$text}' --arg text "$2" >/dev/null
}

# press KEYS: types them wherever the focus is. KEYS is the inside of a JSON string.
press() {
  webdriver POST /actions '{actions: [{type: "key", id: "keyboard", actions: [
    $keys | split("")[] | {type: ("keyDown", "keyUp"), value: .}
  ]}]}' --argjson keys "\"$1\"" >/dev/null
}

press_enter() {
  press "$enter_key"
}

# tab_to SELECTOR [TEXT]: moves the focus there with the Tab key alone.
tab_to() {
  local presses
  for ((presses = 0; presses < 60; presses++)); do
    press "$tab_key"
    holds 'document.activeElement.matches(arguments[0]) && document.activeElement.textContent.includes(arguments[1])' \
      "$1" "${2:-}" || continue
    holds 'getComputedStyle(document.activeElement).outlineStyle != "none"' || fail "the focus on $* does not show"
    return
  done
  fail "the Tab key does not reach $*"
}

# leave_by COMMAND...: runs it, and waits for the page that it leads to.
leave_by() {
  mark_page
  "$@"
  wait_for browser "the page after: $*" holds '!window.isMarked && document.readyState == "complete"'
}

# The mark lasts until the browser loads a page.
mark_page() {
  evaluate 'window.isMarked = true' >/dev/null
}

# text_of SELECTOR: prints its text, folded parts too.
text_of() {
  evaluate '[...document.querySelectorAll(arguments[0])].map(element => element.textContent).join("\n")' "$1"
}

# shows SELECTOR TEXT
shows() {
  [[ $(text_of "$1") == *"$2"* ]]
}

# expect_text SELECTOR TEXT...
expect_text() {
  local actual text
  actual=$(text_of "$1")
  for text in "${@:2}"; do
    [[ $actual == *"$text"* ]] || fail "$1 does not say: $text"
  done
}

# expect_no_text SELECTOR TEXT...
expect_no_text() {
  local actual text
  actual=$(text_of "$1")
  [[ -n $actual ]] || fail "there is no $1"
  for text in "${@:2}"; do
    [[ $actual != *"$text"* ]] || fail "$1 says: $text"
  done
}

# expect_none SELECTOR
expect_none() {
  holds '!document.querySelector(arguments[0])' "$1" || fail "there is a $1"
}

# expect_at PREFIX
expect_at() {
  [[ $(location) == "$1"* ]] || fail "the browser is not at $1"
}

# expect_status CODE
expect_status() {
  local actual
  actual=$(evaluate 'performance.getEntriesByType("navigation")[0].responseStatus')
  [[ $actual == "$1" ]] || fail "the page came with status $actual, not $1"
}

# Prints the console's errors since the last call.
console_errors() {
  webdriver POST /se/log '{type: "browser"}' | jq -r '.[].message'
}

fail() {
  {
    echo "The browser is at $(location), and shows:"
    evaluate 'document.body.innerText.slice(0, 3000)' | quote
  } >&2
  die_with_log plangate "$1"
}
