//! Holds. A pull request that has applied to a state holds that state until it is merged, closed or unlocked, so that
//! no other apply undoes its change.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Queue, Run};
use crate::domain::{
    base::{Login, Repo, SubjectId, SubjectRef},
    rules::{Rules, ServerConfig},
    terraform::{Root, RootId, RulesRoot, StateKey},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub state: StateKey,
    #[serde(rename = "pull")]
    pub holder: SubjectId,
    pub root: RootId,
    /// The root whose rules say who may release the hold.
    #[serde(rename = "governor")]
    pub rules_root: RulesRoot,
    #[serde(rename = "grip")]
    pub hold_state: HoldState,
    pub by: Option<Login>,
    /// When the apply was asked for.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HoldState {
    /// The hold was taken together with the others of its `/apply`, and is released if its own apply never starts.
    Reserved,
    Applied,
}

/// An apply that would wait for ever: it waits for `theirs`, whose holder waits for `ours`.
pub struct Deadlock<'a> {
    pub run: &'a Run,
    pub theirs: &'a Hold,
    pub ours: &'a Hold,
}

impl Hold {
    pub fn rules(&self, config: &ServerConfig) -> Rules {
        config.rules_of(&self.holder.repo, &self.rules_root)
    }

    /// The hold that `run` takes when it applies. An apply of merged code takes none.
    pub fn for_run(run: &Run, hold_state: HoldState) -> Option<Self> {
        if !run.is_apply() {
            return None;
        }
        let state = run.state_key()?.clone();
        Some(Self {
            state,
            holder: run.request.holder.clone()?,
            root: run.root.id.clone(),
            rules_root: run.root.rules_root(),
            hold_state,
            by: run.request.by.clone(),
            since: run.request.at,
        })
    }
}

impl Queue {
    pub fn has_holds_in(&self, repo: &Repo) -> bool {
        self.holds.values().any(|hold| hold.holder.repo == *repo)
    }

    pub fn holds_of<'a>(&'a self, holder: &'a SubjectId) -> impl Iterator<Item = &'a Hold> {
        self.holds.values().filter(move |hold| hold.holder == *holder)
    }

    /// Another subject that has applied to the root's state and still holds it.
    pub fn other_holder(&self, own: &SubjectId, root: &Root) -> Option<SubjectRef> {
        let hold = self
            .holds
            .get(root.state_key()?)
            .filter(|hold| hold.hold_state == HoldState::Applied && hold.holder != *own)?;
        Some(hold.holder.reference_from(own))
    }

    /// Another pull request's hold on the run's state.
    pub fn blocking_hold(&self, run: &Run) -> Option<&Hold> {
        self.holds.get(run.state_key()?).filter(|hold| hold.holder != *run.hold_owner())
    }

    /// The newest waiting apply that closes a cycle of waits, if there is a cycle.
    pub fn deadlock(&self) -> Option<Deadlock<'_>> {
        let waiting = self.runs.values().filter(|run| run.is_apply() && run.lease().is_none());
        let waits: Vec<(&Run, &Hold)> = waiting.filter_map(|run| Some((run, self.blocking_hold(run)?))).collect();
        let mut waits_for: BTreeMap<&SubjectId, BTreeMap<&SubjectId, &Hold>> = BTreeMap::new();
        for (run, hold) in &waits {
            waits_for.entry(run.hold_owner()).or_default().insert(&hold.holder, hold);
        }
        waits.iter().rev().find_map(|(run, theirs)| {
            let mut seen = BTreeSet::new();
            let mut pending = vec![&theirs.holder];
            while let Some(next) = pending.pop() {
                if !seen.insert(next) {
                    continue;
                }
                let holds = waits_for.get(next);
                if let Some(ours) = holds.and_then(|holds| holds.get(run.hold_owner())) {
                    return Some(Deadlock { run, theirs, ours });
                }
                pending.extend(holds.into_iter().flat_map(BTreeMap::keys));
            }
            None
        })
    }
}
