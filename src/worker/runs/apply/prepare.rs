//! Prepares an apply. All of this comes before the plan is used up, and so may be stopped or repeated.

use std::time::Duration;

use super::{Applier, preflight::PlanCheck};
use crate::{
    domain::{
        base::Stage,
        decide::{Doubt, Halt, Retry, StartFacts, reads_parameters_of_layers},
        records::Claim,
        terraform::Plan,
    },
    lookup::Reservation,
};

/// If the preparation takes longer than this, the plan's freshness is checked once more.
const MAX_FRESHNESS_AGE: Duration = Duration::from_secs(2);
/// The gate must see a push or a withdrawn approval up to the final moment. This is about the time that a request takes
/// to reach the forge.
const MAX_SNAPSHOT_AGE: Duration = Duration::from_millis(100);

/// The plan is in its folder, and only the gate is left to ask.
pub struct PreparedApply {
    pub facts: StartFacts,
    pub folder: Reservation,
}

impl Applier {
    pub(super) async fn prepare(&self, claim: &Claim, requested: &Plan) -> Result<PreparedApply, Halt> {
        let Self { runner, preflight, .. } = self;
        let folder = runner.reservations.reserve(runner.workdirs.of_plan(requested)).await?;
        let (checked, restored) = tokio::join!(
            Box::pin(preflight.check_awaiting_mergeability(claim, requested)),
            Box::pin(self.restore_and_confirm_outputs(claim, requested, &folder))
        );
        let PlanCheck { root, stale, doubted, position, mut promotion, mut forge } = checked?;
        let first_wait_timed_out = forge.lacks_mergeability();
        let (folder, replan) = match stale {
            Some(stale) => {
                let (folder, made) = self.plan_again(claim, &root, requested, folder).await?;
                (folder, Some(self.replace(claim, requested, stale, made?).await?))
            }
            None => {
                let doubt = Doubt { about_the_base: doubted.is_some(), about_layers: !restored? };
                Box::pin(self.check_doubted_plan(doubt, claim, requested, (&root, doubted.as_ref()), folder)).await?
            }
        };
        let plan = replan.as_ref().map_or(requested, |replan| &replan.made.plan);
        if forge.read_at.elapsed() > MAX_FRESHNESS_AGE {
            let again = preflight.check(claim, plan).await?;
            if again.stale.is_some() {
                return Err(Halt::Retry(Retry::Now));
            }
            (promotion, forge) = (again.promotion, again.forge);
        }
        if forge.read_at.elapsed() > MAX_SNAPSHOT_AGE {
            forge = preflight.read_forge(&runner.store.subject(claim.run.subject()).await?).await?;
        }
        // Mergeability was known and is unknown again, so the head or the base has changed during this attempt.
        if forge.lacks_mergeability() && !first_wait_timed_out {
            return Err(Halt::Retry(Retry::Now));
        }
        let facts = StartFacts { pull: forge.pull, review_facts: forge.review_facts, promotion, position, replan };
        Ok(PreparedApply { facts, folder })
    }

    /// Returns whether the layers below are known to have the values that the plan has read.
    async fn restore_and_confirm_outputs(
        &self,
        claim: &Claim,
        requested: &Plan,
        folder: &Reservation,
    ) -> Result<bool, Halt> {
        let root = &claim.run.root;
        // The gate has not yet decided, so this gets only the credentials of a plan.
        let context = self.runner.sessions.context(claim, root, Stage::Plan, &folder.workdir);
        let (_, session) = self.runner.restore(&context, requested).await?;
        let reads_others = root.reported.as_ref().is_some_and(|reported| reported.values_read.is_some());
        Ok(!reads_others || (!reads_parameters_of_layers(root) && session.confirm_outputs_read().await))
    }
}
