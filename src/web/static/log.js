// Follows a run's log. Any replica can answer, and the page outlasts a restart of them all.
const log = document.getElementById("log");
const rest = document.getElementById("rest");
// A browser slows down with much more, so the rest is left to a link.
const MOST_CHARACTERS = 8e6;
// The last lines are stored just after the run has ended.
let quietPollsLeft = 5;

async function poll() {
  const url = new URL(location.href);
  url.pathname += "/log";
  url.searchParams.set("after", log.dataset.after);
  let pause = 1000;
  try {
    const news = await (await fetch(url, { redirect: "error" })).json();
    const wasAtTheEnd = innerHeight + scrollY >= document.body.scrollHeight - 40;
    log.insertAdjacentHTML("beforeend", news.html);
    log.dataset.after = news.after;
    const state = document.getElementById("state");
    if (state.innerHTML !== news.state) state.innerHTML = news.state;
    if (news.html && news.goes_on && wasAtTheEnd) scrollTo(0, document.body.scrollHeight);

    const next = new URL(location.href);
    next.searchParams.set("after", news.after);
    rest.firstChild.href = next;
    rest.hidden = !news.is_partial && log.textContent.length < MOST_CHARACTERS;
    if (news.is_partial) pause = 0;
    else if (!news.goes_on) quietPollsLeft -= 1;
  } catch {
    pause = 3000;
  }
  if (quietPollsLeft > 0 && log.textContent.length < MOST_CHARACTERS) setTimeout(poll, pause);
}

poll();
