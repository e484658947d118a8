//! Prepares an apply. All of this comes before the plan is used up, and so may be stopped or repeated.

use std::time::Duration;

use super::{Applier, preflight::PlanCheck};
use crate::{
    artifacts::LogPart,
    domain::{
        base::Stage,
        decide::{Halt, Replan, Retry},
        pull::{PullRequest, ReviewFacts},
        records::Claim,
        terraform::{Plan, PlanDiff},
    },
    lookup::Reservation,
    worker::runs::log,
};

/// If the preparation takes longer than this, the plan's freshness is checked once more.
const MAX_FRESHNESS_AGE: Duration = Duration::from_secs(2);
/// The gate must see a push or a withdrawn approval up to the final moment. This is about the time that a request takes
/// to reach the forge.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_millis(100);

/// The plan is in its folder, and only the gate is left to ask.
pub struct PreparedApply {
    pub pull: PullRequest,
    pub review_facts: ReviewFacts,
    pub replan: Option<Replan>,
    pub folder: Reservation,
}

impl Applier {
    pub(super) async fn prepare(&self, claim: &Claim, requested: &Plan) -> Result<PreparedApply, Halt> {
        let Self { runner, preflight, .. } = self;
        let mut folder = runner.reservations.reserve(runner.workdirs.of_plan(requested)).await?;
        // The gate has not yet decided, so this gets only the credentials of a plan.
        let context = runner.sessions.context(claim, &claim.run.root, Stage::Plan, &folder.workdir);
        let (checked, restored) = tokio::join!(
            Box::pin(preflight.check_awaiting_mergeability(claim, requested)),
            Box::pin(runner.restore(&context, requested))
        );
        let PlanCheck { root, stale, mut forge } = checked?;
        let first_wait_timed_out = forge.lacks_mergeability();
        let replan = match stale {
            None => restored.map(|_| None)?,
            Some(stale) => {
                drop(restored);
                // The new plan is usually made in the same folder, so the first reservation must end first.
                folder.release().await;
                folder =
                    runner.reservations.reserve(runner.workdirs.of_root(&claim.run.subject().repo, &root.id)).await?;
                let context = runner.sessions.context(claim, &root, Stage::Plan, &folder.workdir);
                let planning = runner.make_plan(&context, &requested.args);
                let made = log::store_during(&runner.artifacts, &context, LogPart::Plan, planning).await?;
                let difference = PlanDiff::between(&runner.store.changes(requested.id).await?, &made.changes);
                Some(Replan { stale, made, difference }.check_replaces(&claim.run.root, requested)?)
            }
        };
        let plan = replan.as_ref().map_or(requested, |replan| &replan.made.plan);
        if forge.read_at.elapsed() > MAX_FRESHNESS_AGE {
            let again = preflight.check(claim, plan).await?;
            if again.stale.is_some() {
                return Err(Halt::Retry(Retry::Now));
            }
            forge = again.forge;
        }
        if forge.read_at.elapsed() > MAX_SNAPSHOT_AGE {
            forge = preflight.read_forge(&runner.store.subject(claim.run.subject()).await?).await?;
        }
        // Mergeability was known and is unknown again, so the head or the base has changed during this attempt.
        if forge.lacks_mergeability() && !first_wait_timed_out {
            return Err(Halt::Retry(Retry::Now));
        }
        Ok(PreparedApply { pull: forge.pull, review_facts: forge.review_facts, replan, folder })
    }
}
