//! The requirement `mergeable`.

use crate::domain::{base::Stage, pull::Mergeability, records::Obstacle, rules::StatusSettings};

/// The obstacle that the requirement `mergeable` puts in the way of `stage`, if there is one.
pub fn obstacle(statuses: &StatusSettings, stage: Stage, mergeability: &Mergeability) -> Option<Obstacle> {
    let unmet = match mergeability {
        Mergeability::Mergeable => return None,
        Mergeability::Blocked => return Some(Obstacle::NotMergeable),
        Mergeability::Unknown => return Some(Obstacle::MergeabilityUnknown),
        Mergeability::AwaitsChecks(unmet) => unmet,
    };
    let awaited = unmet.iter().filter(|check| waits_for(statuses, stage, &check.name));
    let (hidden, visible): (Vec<_>, Vec<_>) = awaited.partition(|check| check.is_hidden);
    match (hidden.is_empty(), visible.is_empty()) {
        (true, true) => None,
        (true, false) => Some(Obstacle::NotMergeable),
        (false, _) => Some(Obstacle::ChecksHidden(hidden.into_iter().map(|check| check.name.clone()).collect())),
    }
}

/// A stage cannot wait for a status that only it, or a later stage, will turn green.
fn waits_for(statuses: &StatusSettings, stage: Stage, context: &str) -> bool {
    let overall = context.split_once(": ").map_or(context, |(overall, _)| overall);
    let is_ours = |stage: &str| overall.eq_ignore_ascii_case(&format!("{}/{stage}", statuses.name));
    let comes_later = is_ours("apply")
        || is_ours("approval")
        || (stage == Stage::Plan && ["plan", "checks", "policy_check"].into_iter().any(is_ours));
    let is_ignored = statuses.ignored.iter().any(|name| context.split('/').next() == Some(name));
    !comes_later && !is_ignored
}
