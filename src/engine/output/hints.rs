//! What a plan's JSON suggests to a reviewer: why something is replaced, and what may only have been renamed.

use serde_json::Value;

use crate::domain::terraform::ReplaceReason;

/// Renames are not searched among more pairs than this, because nobody renames so many resources by hand.
const MAX_PAIRS: usize = 250_000;

/// A resource that a plan only creates, or only destroys.
pub struct RenameCandidate {
    pub address: String,
    pub kind: String,
    pub values: Value,
}

pub fn replace_reason(action_reason: Option<&str>, paths: &[Vec<Value>]) -> ReplaceReason {
    // Only the first step of each path is shown, because a deeper step could be a key of a sensitive map.
    let mut names: Vec<_> = paths.iter().filter_map(|path| Some(path.first()?.as_str()?.to_owned())).collect();
    names.dedup();
    match action_reason {
        _ if !names.is_empty() => ReplaceReason::Attributes(names),
        Some("replace_because_tainted") => ReplaceReason::Tainted,
        Some("replace_by_request") => ReplaceReason::Requested,
        Some("replace_by_triggers") => ReplaceReason::Triggered,
        _ => ReplaceReason::Unknown,
    }
}

/// Pairs a destroyed resource with a created one if each matches the other and no third resource.
pub fn renames(destroyed: &[RenameCandidate], created: &[RenameCandidate]) -> Vec<(String, String)> {
    if destroyed.len() * created.len() > MAX_PAIRS {
        return Vec::new();
    }
    let matches =
        |old: &RenameCandidate, new: &RenameCandidate| old.kind == new.kind && has_all_of(&old.values, &new.values);
    let pair = |old: &RenameCandidate| {
        let new = only(created.iter().filter(|new| matches(old, new)))?;
        only(destroyed.iter().filter(|rival| matches(rival, new))).map(|_| (old.address.clone(), new.address.clone()))
    };
    destroyed.iter().filter_map(pair).collect()
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}

/// Whether `old` has every value that `new` sets. An attribute that is unset or unknown in `new` matches anything.
fn has_all_of(old: &Value, new: &Value) -> bool {
    match new {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(name, value)| has_all_of(&old[name], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| has_all_of(&old[index], item)),
        plain => old == plain,
    }
}
