//! Judging a plan that was stored in format 1, so that its approval outlasts the upgrade.
//!
//! That format's digest of a root's inputs was made by other rules, and so equals none of today. Its plans were also
//! made without submodules and LFS content, and some without the code of other roots.

use std::{borrow::Cow, collections::BTreeSet};

use crate::{
    app::App,
    domain::{
        desk::Halt,
        freshness::Staleness,
        inputs::InputScope,
        plan::Plan,
        policy::CheckoutStrategy,
        queue::Run,
        root::{Fate, Root},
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
    if run.root.input_scope != InputScope::Unrecorded || !run.names(plan) {
        return Ok(Ok(Cow::Borrowed(plan)));
    }
    let (repo, invocation) = (&run.pull().repo, run.invocation());
    let then = fetched.snapshot_of(&plan.source, &invocation).await?;
    let never_fetched = BTreeSet::from_iter(app.submodules_and_lfs_files(repo, &plan.source).await?);
    let partial = run.root.partial_checkout.as_ref();
    if then
        .may_read_any(&run.root.id, |file| never_fetched.contains(file) || partial.is_some_and(|tree| tree.lacks(file)))
    {
        return Ok(Err(Staleness::IncompleteTree));
    }
    if run.root.recipe.workflow != now.recipe.workflow {
        return Ok(Err(Staleness::OtherWorkflow));
    }
    // A deleted root is judged by its own record.
    if run.root.fate == Fate::Removed {
        return Ok(Ok(Cow::Borrowed(plan)));
    }
    let trees = Trees { planned: then, ..fetched.trees(CheckoutStrategy::Merge, &invocation).await? };
    let inputs = trees.renew(&run.root, &plan.args, &app.policy, repo)?.inputs;
    Ok(Ok(Cow::Owned(Plan { inputs, ..plan.clone() })))
}
