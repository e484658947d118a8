//! Tests wait for conditions, never for a length of time.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use jiff::Timestamp;

const MAX_PAUSE: Duration = Duration::from_millis(500);

thread_local! {
    /// Only a failing test waits this long, so the deadline can allow for a very busy machine.
    static DEADLINE: Cell<Duration> = const { Cell::new(Duration::from_secs(60)) };
    static POLL: Cell<Duration> = const { Cell::new(Duration::from_millis(25)) };
}

/// From now on this test waits longer, and looks less often so that it leaves the cores to the runs.
pub fn expect_slow_runs() {
    DEADLINE.set(Duration::from_secs(600));
    POLL.set(MAX_PAUSE);
}

/// Calls `look` until it finds something. Returns `None` if the deadline passes first.
pub fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < DEADLINE.get() {
        if let Some(found) = look() {
            return Some(found);
        }
        // `look` may start a process, so the pause grows as the wait goes on.
        std::thread::sleep(POLL.get().max(started.elapsed() / 10).min(MAX_PAUSE));
    }
    None
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(|| holds().then_some(())).is_some(), "gave up waiting until {what}");
}

/// Waits for the next second to begin. Gitea runs on this machine, so it has the same clock.
pub fn next_second() {
    let second = Timestamp::now().as_second();
    eventually("the next second", || Timestamp::now().as_second() > second);
}
