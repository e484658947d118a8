//! Where a unit could get a mock value in place of a dependency's output.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    domain::{
        base::RepoPath,
        terraform::{ANY_KEY, MockPath},
    },
    roots::eval::Value,
};

/// An output's name and the keys that lead into it. An empty list means all outputs.
type Keys = Vec<String>;

#[derive(Default)]
pub struct Mocks {
    pub by_dependency: BTreeMap<RepoPath, BTreeSet<MockPath>>,
    /// The mocks of the dependencies whose directory cannot be evaluated.
    pub elsewhere: BTreeSet<MockPath>,
}

/// A dependency's `mock_outputs_merge_strategy_with_state`.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    NoMerge,
    Shallow,
    Deep,
}

/// Whether the dependency has real outputs to wait for. If not, its mocks are the intended values.
pub fn gives_outputs(dependency: &Value) -> bool {
    dependency.field("enabled").as_bool() != Some(false) && dependency.field("skip_outputs").as_bool() != Some(true)
}

/// Whether Terragrunt fills in what a dependency's real outputs lack from its mocks, which it does without a warning.
pub fn are_merged(dependency: &Value) -> bool {
    Strategy::of(dependency) != Strategy::NoMerge
}

/// The outputs that the unit takes from the dependency `name`. Each reference starts with a dependency's name.
pub fn outputs_used(name: &str, references: &BTreeSet<Vec<String>>) -> Vec<Keys> {
    let is_to_outputs = |path: &&Vec<String>| path.iter().zip([name, "outputs"]).all(|(one, other)| one == other);
    references.iter().filter(is_to_outputs).map(|path| path.iter().skip(2).cloned().collect()).collect()
}

impl Mocks {
    pub fn add(&mut self, dir: Option<RepoPath>, dependency: &Value, used: &[Keys]) {
        let mocks = dependency.field("mock_outputs");
        let strategy = Strategy::of(dependency);
        if !gives_outputs(dependency) || matches!(mocks.decided(), Value::Error | Value::Null) {
            return;
        }
        let mut paths = Vec::new();
        used.iter().for_each(|keys| collect(&mocks, Vec::new(), keys, strategy, &mut paths));
        let paths = paths.iter().map(|keys| MockPath::of(keys));
        match dir {
            Some(_) if paths.len() == 0 => {}
            Some(dir) => self.by_dependency.entry(dir).or_default().extend(paths),
            // Without a merge, Terragrunt itself warns of every mock that it uses.
            None if strategy == Strategy::NoMerge => {}
            None => self.elsewhere.extend(paths),
        }
    }
}

/// Adds to `into` the path of each value in `mock` that a reference reaches. `mock` lies at the path `here`, and `used`
/// has the rest of the reference's keys.
fn collect(mock: &Value, here: Keys, used: &[String], strategy: Strategy, into: &mut Vec<Keys>) {
    let below = |key: &str| [&here[..], &[key.to_owned()]].concat();
    let is_merged_here = here.is_empty() || strategy == Strategy::Deep;
    let may_be_a_map = mock.partial_text().is_none() && mock.items().is_none() && *mock.decided() != Value::Null;
    if !is_merged_here || !may_be_a_map {
        return into.push(here);
    }
    match (used.split_first(), mock.fields()) {
        (Some((key, rest)), Some(fields)) => {
            let named = fields.iter().filter(|(name, _)| **name == **key);
            named.for_each(|(_, inner)| collect(inner, below(key), rest, strategy, into));
        }
        (Some((key, rest)), None) => collect(&Value::Unknown, below(key), rest, strategy, into),
        (None, Some([])) if !here.is_empty() => into.push(here),
        (None, Some(fields)) => fields.iter().for_each(|(key, inner)| collect(inner, below(key), &[], strategy, into)),
        (None, None) if strategy == Strategy::NoMerge => {}
        (None, None) => into.push(below(ANY_KEY)),
    }
}

impl Strategy {
    /// A strategy that cannot be evaluated counts as `Deep`, which merges most.
    fn of(dependency: &Value) -> Self {
        let is_unset = |value: &Value| matches!(value.decided(), Value::Error | Value::Null);
        let named = dependency.field("mock_outputs_merge_strategy_with_state");
        let deprecated = dependency.field("mock_outputs_merge_with_state");
        match named.known_text().as_deref() {
            Some("no_merge") => Self::NoMerge,
            Some("shallow") => Self::Shallow,
            _ if !is_unset(&named) => Self::Deep,
            _ if is_unset(&deprecated) || deprecated.as_bool() == Some(false) => Self::NoMerge,
            _ => Self::Shallow,
        }
    }
}
