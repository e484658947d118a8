//! Who runs next: a repository applies one root at a time, and plans only between applies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ids::RunId,
    names::{PullId, Repo},
    queue::{Phase, Queue, Run},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Turn { behind: PullId },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outlook {
    Ready,
    /// Only its own request's runs are ahead, which is not worth a word.
    Soon,
    Waits(Wait),
}

/// The outlook of every run that no worker has, in the order in which ready ones should start.
pub fn outlooks<'a>(queue: &'a Queue, now: Timestamp) -> Vec<(RunId, Outlook)> {
    let mut applying: BTreeMap<&Repo, &Run> = BTreeMap::new();
    let mut running: BTreeMap<&Repo, &Run> = BTreeMap::new();
    for run in queue.runs.values().filter(|run| run.lease().is_some()) {
        running.insert(&run.pull().repo, run);
        if run.is_apply() {
            applying.insert(&run.pull().repo, run);
        }
    }
    let is_due = |run: &&Run| match run.phase {
        Phase::Queued(_) => true,
        Phase::Postponed { until } => until <= now,
        _ => false,
    };
    let mut due: Vec<_> = queue.runs.values().filter(is_due).collect();
    due.sort_by_key(|run| (!run.is_apply(), run.id));
    let outlook = |run: &'a Run| {
        let Run { request, id, .. } = run;
        let repo = &request.pull.repo;
        let ahead = applying.get(repo).or(running.get(repo).filter(|_| run.is_apply())).copied();
        if run.is_apply() {
            applying.entry(repo).or_insert(run);
        }
        let outlook = match ahead {
            None => Outlook::Ready,
            Some(other) if other.request.id == request.id => Outlook::Soon,
            Some(other) => Outlook::Waits(Wait::Turn { behind: other.pull().clone() }),
        };
        (*id, outlook)
    };
    due.into_iter().map(outlook).collect()
}
