// Keeps an open page up to date. It reads the same page again and swaps the parts that are marked `data-live`, and it
// appends to a run's log. Any replica can answer, so this goes on working when the servers restart.

const PAGE_PAUSE = 4000;
const LOG_PAUSE = 1000;
const DEADLINE = 20_000;
// A browser slows down with a much longer log, so the rest is behind a link.
const MAX_LOG_CHARACTERS = 8e6;
// The last lines are stored just after the run has ended.
const LAST_LOG_POLLS = 5;

/** @typedef {{ html: string, after: string, state: string, goes_on: boolean, is_partial: boolean }} LogExcerpt */

/** The server has answered with a notice in place of what was asked for. */
class Refusal extends Error {
  /** @param {Element} notice */
  constructor(notice) {
    super();
    this.notice = notice;
  }
}

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter(found => found instanceof HTMLElement);
/** @type {(html: string) => Document} */
const parse = html => new DOMParser().parseFromString(html, "text/html");
/** @type {(milliseconds: number) => Promise<void>} */
const pause = milliseconds => new Promise(resolve => setTimeout(resolve, milliseconds));

/** Each part's HTML as the server last sent it, which a reader's folding or typing does not change. */
const received = new Map(all("[data-live]").map(part => [part.id, part.innerHTML]));

/** @param {URL | string} url */
async function read(url) {
  const versions = all("[data-version]").map(part => part.dataset.version).join(" ") || "none";
  const answer = await fetch(url, { headers: { "x-shown-versions": versions }, redirect: "error", signal: AbortSignal.timeout(DEADLINE) });
  if (answer.ok) return answer.text();
  const notice = parse(await answer.text()).querySelector(".notice");
  throw notice ? new Refusal(notice) : new Error(answer.statusText);
}

/**
 * Runs one update, and shows or takes away the reason why the page is out of date.
 * @param {() => Promise<void>} update
 */
async function attempt(update) {
  const [banner] = all("#outdated");
  try {
    await update();
    banner.hidden = true;
  } catch (error) {
    const notice = error instanceof Refusal ? error.notice : undefined;
    const why = notice ? all("h1, p", notice).map(part => part.textContent).join(". ") : "The server cannot be reached. The page keeps trying.";
    const text = `This page is out of date. ${why} `;
    if (banner.firstChild?.textContent !== text) banner.replaceChildren(text, ...(notice ? all("a", notice) : []));
    banner.hidden = false;
  }
}

/**
 * Swaps a part's content, and keeps what the reader has typed, where they have scrolled, and the focus.
 * @param {HTMLElement} part
 * @param {string} html
 */
function swap(part, html) {
  if (received.get(part.id) === html) return;
  received.set(part.id, html);
  const describe = (/** @type {Element} */ element) =>
    `${element.tagName} ${element.getAttribute("href") ?? ["name", "value", "aria-label"].map(name => element.getAttribute(name))}`;
  const fields = () => all("[name]", part).filter(field => field instanceof HTMLInputElement || field instanceof HTMLSelectElement).filter(field => field.type !== "hidden");
  const focused = document.activeElement && part.contains(document.activeElement) ? describe(document.activeElement) : undefined;
  const typed = new Map(fields().map(field => [field.name, field.value]));
  const scrolled = all(".scroll", part).map(box => ({ top: box.scrollTop, left: box.scrollLeft }));
  part.innerHTML = html;
  for (const field of fields()) field.value = typed.get(field.name) ?? field.value;
  all(".scroll", part).forEach((box, index) => box.scrollTo(scrolled[index] ?? {}));
  if (focused) all("a, button, input, select, summary, [tabindex]", part).find(element => describe(element) === focused)?.focus({ preventScroll: true });
}

async function updatePage() {
  const page = parse(await read(location.href));
  const selection = getSelection();
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const isSelected = selection !== null && !selection.isCollapsed && selection.containsNode(part, true);
    // The server leaves out the content of a part whose version the page has.
    if (!fresh || isSelected || (fresh.dataset.version && fresh.dataset.version === part.dataset.version)) continue;
    swap(part, fresh.innerHTML);
    if (fresh.dataset.version) part.dataset.version = fresh.dataset.version;
  }
}

/** @param {HTMLElement} log */
async function followLog(log) {
  const [[state], [rest]] = [all("#state"), all("#rest")];
  const wasRunning = all("[data-goes-on]").length > 0;
  // The page scrolls along with a running log until the reader scrolls up, and again once they are back at the end.
  let isAtTheEnd = wasRunning;
  let lastTop = scrollY;
  addEventListener("scroll", () => {
    const isDown = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
    isAtTheEnd = wasRunning && (isDown || (isAtTheEnd && scrollY >= lastTop));
    lastTop = scrollY;
  });

  let pollsLeft = LAST_LOG_POLLS;
  while (pollsLeft > 0 && (log.textContent ?? "").length < MAX_LOG_CHARACTERS) {
    let hasMore = false;
    await attempt(async () => {
      const url = new URL(location.href);
      url.searchParams.set("after", log.dataset.after ?? "");
      /** @type {LogExcerpt} */
      const excerpt = JSON.parse(await read(`${url.pathname}/log${url.search}`));
      log.insertAdjacentHTML("beforeend", excerpt.html);
      log.dataset.after = excerpt.after;
      swap(state, excerpt.state);
      url.searchParams.set("after", excerpt.after);
      all("a", rest)[0].setAttribute("href", url.href);
      rest.hidden = !excerpt.is_partial && (log.textContent ?? "").length < MAX_LOG_CHARACTERS;
      if (isAtTheEnd) scrollTo(0, document.documentElement.scrollHeight);
      hasMore = excerpt.is_partial;
      if (!hasMore && !excerpt.goes_on) pollsLeft -= 1;
    });
    if (!hasMore) await pause(LOG_PAUSE);
  }
}

// Going back must not show a page from the browser's memory, since the session may have ended.
addEventListener("pageshow", event => event.persisted && location.reload());

for (const log of all("#log")) await followLog(log);
while (received.size > 0) {
  await pause(PAGE_PAUSE);
  if (!document.hidden) await attempt(updatePage);
}

export {};
