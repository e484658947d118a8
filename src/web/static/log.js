// Polls a run's log. Any replica can answer, so the page keeps working when the servers restart.
const log = document.getElementById("log");
const rest = document.getElementById("rest");
// A browser slows down with a much longer log, so the rest is behind a link.
const MAX_CHARACTERS = 8e6;
// The last lines are stored just after the run has ended.
let quietPollsLeft = 5;

async function poll() {
  const url = new URL(location.href);
  url.pathname += "/log";
  url.searchParams.set("after", log.dataset.after);
  let pause = 1000;
  try {
    const chunk = await (await fetch(url, { redirect: "error" })).json();
    const wasAtTheEnd = innerHeight + scrollY >= document.body.scrollHeight - 40;
    log.insertAdjacentHTML("beforeend", chunk.html);
    log.dataset.after = chunk.after;
    const state = document.getElementById("state");
    if (state.innerHTML !== chunk.state) state.innerHTML = chunk.state;
    if (chunk.html && chunk.goes_on && wasAtTheEnd) scrollTo(0, document.body.scrollHeight);

    const next = new URL(location.href);
    next.searchParams.set("after", chunk.after);
    rest.firstChild.href = next;
    rest.hidden = !chunk.is_partial && log.textContent.length < MAX_CHARACTERS;
    if (chunk.is_partial) pause = 0;
    else if (!chunk.goes_on) quietPollsLeft -= 1;
  } catch {
    pause = 3000;
  }
  if (quietPollsLeft > 0 && log.textContent.length < MAX_CHARACTERS) setTimeout(poll, pause);
}

poll();
