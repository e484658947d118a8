//! Judging a plan that was stored in format 1, so that its approval outlasts the upgrade.
//!
//! That format's digest of a root's inputs was made by other rules, and so equals none of today. Its plans were also
//! made without submodules and LFS content, and some without the code of other roots.

use std::{borrow::Cow, collections::BTreeSet};

use crate::{
    app::App,
    domain::{
        decide::Halt,
        records::{Run, Staleness},
        rules::CheckoutStrategy,
        terraform::{InputScope, Plan, Root, RootChange},
    },
    handlers::survey::Fetched,
    roots::Trees,
};

/// `plan`, with the inputs that today's rules find in the tree that it was made in. A later plan comes back as it is.
/// `now` is the root as it would be planned now.
pub async fn reread<'a>(
    app: &App,
    fetched: &Fetched<'_>,
    run: &Run,
    plan: &'a Plan,
    now: &Root,
) -> Result<Result<Cow<'a, Plan>, Staleness>, Halt> {
    if run.root.input_scope != InputScope::Unrecorded || !run.is_for_plan(plan) {
        return Ok(Ok(Cow::Borrowed(plan)));
    }
    let (repo, invocation) = (&run.subject().repo, run.invocation());
    let then = fetched.snapshot_of(&plan.source, &invocation).await?;
    let never_fetched = BTreeSet::from_iter(app.submodules_and_lfs_files(repo, &plan.source).await?);
    let partial = run.root.partial_checkout.as_ref();
    if then
        .may_read_any(&run.root.id, |file| never_fetched.contains(file) || partial.is_some_and(|tree| tree.lacks(file)))
    {
        return Ok(Err(Staleness::IncompleteTree));
    }
    if run.root.setup.workflow != now.setup.workflow {
        return Ok(Err(Staleness::OtherWorkflow));
    }
    // A deleted root is judged by its own record.
    if run.root.change == RootChange::Removed {
        return Ok(Ok(Cow::Borrowed(plan)));
    }
    let trees = Trees { planned: then, ..fetched.trees(CheckoutStrategy::Merge, &invocation).await? };
    let inputs = trees.current_root(&run.root, &plan.args, &app.config, repo)?.inputs;
    Ok(Ok(Cow::Owned(Plan { inputs, ..plan.clone() })))
}
