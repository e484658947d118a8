//! The bot, with in-memory stand-ins for its store, lookups, handlers and workers. Like the real ones, they leave every
//! decision to `decide/`.

use std::{collections::BTreeSet, sync::Arc};

use super::{code::ROOTS, handlers::Handling, store::Store, workers::Step, world::World};
use crate::domain::{
    base::{Sha, Stage},
    decide::{PollMark, ProtectedRoots, TrustedRoot, missed, overall_status},
    pull::{ListedPull, StatusState},
    records::{Claim, Push, RunState},
    rules::ServerConfig,
    samples,
};

pub struct Bot {
    pub store: Store,
    pub protected: Arc<ProtectedRoots>,
    pub deliveries: BTreeSet<u64>,
    pub pushes: Vec<Push>,
    pub handling: Option<Handling>,
    pub tasks: Vec<(Claim, Step)>,
}

impl Bot {
    pub fn new(config: ServerConfig) -> Self {
        let default_branch = ROOTS.iter().map(|model| TrustedRoot {
            rules_root: samples::root_id(model.dir).into(),
            state: Some(samples::state(model.state)),
            in_other_workspaces: Vec::new(),
            roots_in_dir: Vec::new(),
        });
        Self {
            protected: ProtectedRoots::among(default_branch, &config, &samples::pull_id(1).repo).into(),
            store: Store::new(config),
            deliveries: BTreeSet::new(),
            pushes: Vec::new(),
            handling: None,
            tasks: Vec::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        let Store { inbox, unsent, queue, .. } = &self.store;
        let is_postponed = queue.runs.values().any(|run| matches!(run.run_state, RunState::Postponed { .. }));
        inbox.is_empty() && self.handling.is_none() && self.tasks.is_empty() && unsent.is_empty() && !is_postponed
    }

    /// Looks for the changes whose webhooks were lost.
    pub fn poll(&mut self, world: &World) {
        for (number, pull) in &world.pulls {
            let has_ended = pull.facts.has_ended();
            let now = samples::at(world.clock);
            let listed = ListedPull { pull: pull.facts.clone(), updated_at: now, closed_at: has_ended.then_some(now) };
            let last_seen = self.store.subject(*number).header.last_seen;
            if let Some(missed) = missed(&listed, last_seen.as_ref(), Some(&PollMark::default())) {
                self.store.with_subject(*number, |tx| tx.catch_up(&listed.pull, missed));
            }
        }
    }

    /// The head whose `apply` status is a success, if the pull request has one.
    pub fn green_head(&self, number: u64) -> Option<Sha> {
        let subject = self.store.subject(number);
        let status = overall_status(Stage::Apply, &subject, &self.store.queue, &self.store.config)?;
        subject.header.last_seen.filter(|_| status.state() == StatusState::Success).map(|pull| pull.head)
    }
}
