//! Figures for `docs/performance.md`. `scripts/bench` runs these one at a time, and nothing here asserts a speed.

mod limits;
mod load;
mod merges;
mod sizes;

use std::time::{Duration, Instant};

use crate::support::{Files, Forge, World, file, root};

/// A measurement that has not ended after this time counts as hung.
const TIME_CAP: Duration = Duration::from_secs(600);

fn roots(count: usize, release: &str) -> Files {
    (0..count).map(|number| root(&format!("live/dev/r{number}"), release)).fold(file("README.md", ""), Files::and)
}

fn timed<T>(action: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (action(), started.elapsed().as_secs_f64())
}

fn percentile(percent: usize, values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent / 100).min(values.len() - 1)]
}

/// Returns the pull request's number and its final `plan` status, with its description.
fn plan(world: &World, files: Files) -> (u64, String) {
    let pr = world.open(files);
    let (number, head, started) = (pr.number, pr.head(), Instant::now());
    // Skips the check that every comment was read.
    std::mem::forget(pr);
    loop {
        let mut statuses = world.forge.statuses(&head).into_iter();
        if let Some(status) = statuses.find(|status| status.context.ends_with("/plan") && status.state != "pending") {
            return (number, format!("{}: {}", status.state, status.description));
        }
        assert!(started.elapsed() < TIME_CAP, "no final status");
        std::thread::sleep(Duration::from_millis(5));
    }
}
