//! Checks a plan that was stored in format 1, so that its approval outlasts the upgrade.
//!
//! That format's digest of a root's inputs was made by other rules, and so equals no digest of today. Its plans were
//! also made without submodules and LFS content, and some without the code of other roots.

use std::collections::BTreeSet;

use super::Preflight;
use crate::{
    domain::{
        decide::Halt,
        records::{Run, Staleness},
        rules::CheckoutStrategy,
        terraform::{InputScope, Plan, Root, RootChange},
    },
    lookup::FetchedPull,
    roots::Trees,
};

pub(super) enum Upgraded {
    /// The plan can be checked for staleness as it is stored.
    Unchanged,
    /// This copy of the plan is checked in its place.
    Plan(Box<Plan>),
    Stale(Staleness),
}

impl Preflight {
    /// Gives `plan` the inputs that today's rules find in the tree that it was made in. A plan of a later format is
    /// unchanged. `current` is the root as it would be planned now.
    pub(super) async fn upgrade_format_1(
        &self,
        fetched: &FetchedPull<'_>,
        run: &Run,
        plan: &Plan,
        current: &Root,
    ) -> Result<Upgraded, Halt> {
        if run.root.input_scope != InputScope::Unrecorded || !run.is_for_plan(plan) {
            return Ok(Upgraded::Unchanged);
        }
        let repo = &run.subject().repo;
        let invocation = run.invocation();
        let planned = fetched.snapshot_of(&plan.source, &invocation).await?;
        let never_fetched = BTreeSet::from_iter(self.checkouts.submodules_and_lfs_files(repo, &plan.source).await?);
        let partial = run.root.partial_checkout.as_ref();
        if planned.may_read_any(&run.root.id, |file| {
            never_fetched.contains(file) || partial.is_some_and(|tree| tree.lacks(file))
        }) {
            return Ok(Upgraded::Stale(Staleness::IncompleteTree));
        }
        if run.root.setup.workflow != current.setup.workflow {
            return Ok(Upgraded::Stale(Staleness::OtherWorkflow));
        }
        // A deleted root is in no current tree, so its stored inputs are the ones that count.
        if run.root.change == RootChange::Removed {
            return Ok(Upgraded::Unchanged);
        }
        let trees = Trees { planned, ..fetched.trees(CheckoutStrategy::Merge, &invocation).await? };
        let inputs = trees.current_root(&run.root, &plan.args, &self.config.current(), repo)?.inputs;
        Ok(Upgraded::Plan(Box::new(Plan { inputs, ..plan.clone() })))
    }
}
