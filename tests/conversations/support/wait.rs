//! Tests wait for conditions, never for a length of time.

use std::time::{Duration, Instant};

use jiff::Timestamp;

/// Only a failing test waits this long, so the deadline can allow for a very busy machine.
const DEADLINE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

/// Calls `look` until it finds something. Returns `None` if the deadline passes first.
pub fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < DEADLINE {
        if let Some(found) = look() {
            return Some(found);
        }
        std::thread::sleep(POLL);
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
