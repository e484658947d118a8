//! Turns. Repositories share the free places, and so do the subjects of each, so that a large round delays no small one.

use std::{collections::HashMap, hash::Hash};

use crate::domain::records::{Queue, Run};

/// What one repository or subject has had of the places.
#[derive(Clone, Copy, Default)]
struct Share {
    /// The places that it has now, or has been given earlier in the order.
    places: usize,
    /// The counter's value when it last got a place, or asked for one.
    served_at: i64,
}

/// Reorders `waiting`, which all compete for the same kind of place. The runs of one subject keep their order.
pub fn take_turns<'a, T>(queue: &'a Queue, waiting: &mut [T], run_of: impl Fn(&T) -> &'a Run) {
    let Some(first) = waiting.first().map(&run_of) else { return };
    if waiting.iter().all(|other| run_of(other).subject() == first.subject()) {
        return;
    }
    let rivals = queue.runs.values().filter(|run| run.writes() == first.writes());
    sort_by_share(rivals.clone(), waiting, &run_of, Run::subject);
    sort_by_share(rivals, waiting, &run_of, |run| &run.subject().repo);
}

/// The owner with the fewest places goes next, and among equals the one that has waited longest.
fn sort_by_share<'a, T, K: Eq + Hash>(
    rivals: impl Iterator<Item = &'a Run>,
    waiting: &mut [T],
    run_of: impl Fn(&T) -> &'a Run,
    owner_of: impl Fn(&'a Run) -> K,
) {
    let mut shares = HashMap::<K, Share>::new();
    for run in rivals {
        let share = shares.entry(owner_of(run)).or_insert(Share { places: 0, served_at: run.request.id.0 });
        share.places += usize::from(run.lease().is_some());
        share.served_at = share.served_at.max(run.previous_claim.map_or(0, |attempt| attempt.0));
    }
    waiting.sort_by_cached_key(|next| {
        let share = shares.entry(owner_of(run_of(next))).or_default();
        share.places += 1;
        (share.places, share.served_at)
    });
}
