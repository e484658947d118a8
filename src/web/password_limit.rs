//! The rate limit on wrong passwords for the pages.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
const MAX_WRONG_PER_WINDOW: u32 = 10;

/// Counts the wrong passwords of all clients together, because behind a proxy they all have the same address.
#[derive(Default)]
pub struct PasswordLimit {
    window_ends: Option<Instant>,
    wrong: u32,
}

impl PasswordLimit {
    /// Counts the attempt if it is wrong. Past the limit, the error is how long to wait. The right password gets that
    /// error too, because a different answer would reveal it.
    pub fn check_attempt(&mut self, is_right: bool, now: Instant) -> Result<(), Duration> {
        if self.window_ends.is_some_and(|end| now >= end) {
            *self = Self::default();
        }
        if let Some(end) = self.window_ends
            && self.wrong >= MAX_WRONG_PER_WINDOW
        {
            return Err(end - now);
        }
        if !is_right {
            self.window_ends.get_or_insert(now + WINDOW);
            self.wrong += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_wrong_guesses_stop_all_guesses_for_the_rest_of_their_minute() {
        let (mut password_limit, start) = (PasswordLimit::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        for minute in [0, 60] {
            assert!((0..100).all(|_| password_limit.check_attempt(true, at(minute)).is_ok()));
            assert!((0..10).all(|second| password_limit.check_attempt(false, at(minute + second)).is_ok()));
            for is_right in [false, true] {
                assert_eq!(password_limit.check_attempt(is_right, at(minute + 45)), Err(Duration::from_secs(15)));
            }
        }
    }
}
