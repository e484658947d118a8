//! Plans again during an apply's attempt: to replace a stale plan, or to check one that is in doubt.

use super::Applier;
use crate::{
    artifacts::LogPart,
    domain::{
        base::Stage,
        decide::{Doubt, Halt, PlanFailure, Replan},
        records::{Claim, NotStarted, Staleness},
        terraform::{NewPlan, Plan, PlanDiff, Root},
    },
    fault::{Fault, split},
    lookup::Reservation,
    worker::runs::log,
};

impl Applier {
    /// Checks a doubted plan against a new one, and then restores it or replaces it. `merged` is the root on top of the
    /// base's tip, if the doubt is about the base.
    pub(super) async fn check_doubted_plan(
        &self,
        doubt: Doubt,
        claim: &Claim,
        requested: &Plan,
        (root, merged): (&Root, Option<&Root>),
        folder: Reservation,
    ) -> Result<(Reservation, Option<Replan>), Halt> {
        if !doubt.exists() {
            return Ok((folder, None));
        }
        let runner = &self.runner;
        let (folder, check) = self.plan_again(claim, merged.unwrap_or(root), requested, folder).await?;
        // A check that fails says nothing against the reviewed plan, which stays.
        let check = check.map_err(|failure| NotStarted::Failed { text: failure.text().to_owned() })?;
        match doubt.resolve(&claim.run.root, requested, &check) {
            // The head alone is planned, so a plan of the merge cannot take the reviewed plan's place.
            Some(_) if check.plan.source != root.source => Err(NotStarted::BehindBase.into()),
            Some(stale) => Ok((folder, Some(self.replace(claim, requested, stale, check).await?))),
            None => {
                folder.release().await;
                let folder = runner.reservations.reserve(runner.workdirs.of_plan(requested)).await?;
                runner
                    .restore(&runner.sessions.context(claim, &claim.run.root, Stage::Plan, &folder.workdir), requested)
                    .await?;
                Ok((folder, None))
            }
        }
    }

    pub(super) async fn plan_again(
        &self,
        claim: &Claim,
        root: &Root,
        requested: &Plan,
        folder: Reservation,
    ) -> Result<(Reservation, Result<NewPlan, PlanFailure>), Fault> {
        let runner = &self.runner;
        // The new plan is usually made in the same folder, so the first reservation must end first.
        folder.release().await;
        let folder = runner.reservations.reserve(runner.workdirs.of_root(&claim.run.subject().repo, &root.id)).await?;
        let context = runner.sessions.context(claim, root, Stage::Plan, &folder.workdir);
        let planning = Box::pin(runner.make_plan(&context, &requested.args));
        let made = split(log::store_during(&runner.artifacts, &context, LogPart::Plan, planning).await)?;
        drop(context);
        Ok((folder, made))
    }

    pub(super) async fn replace(
        &self,
        claim: &Claim,
        requested: &Plan,
        stale: Staleness,
        made: NewPlan,
    ) -> Result<Replan, Halt> {
        let difference = PlanDiff::between(&self.runner.store.changes(requested.id).await?, &made.changes);
        Replan { stale, made, difference }.check_replaces(&claim.run.root, requested)
    }
}
