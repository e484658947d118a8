//! Reads the forge, git and the database just before an apply, to learn whether its plan is still fresh.

use std::{sync::Arc, time::Instant};

use super::format_1::Upgraded;
use crate::{
    config::LiveConfig,
    domain::{
        base::BranchPosition,
        command::PlanScope,
        decide::{
            Halt, PromotionFacts, check_not_behind_base, may_matter, needs_new_search, outdated_in_merge,
            outdated_obstacle, staleness,
        },
        pull::{Mergeability, PullRequest, ReviewFacts},
        records::{Claim, NotStarted, Obstacle, Run, Staleness, SubjectState},
        rules::CheckoutStrategy,
        terraform::{Plan, Root, RootChange},
    },
    engine::EngineTools,
    fault::{Fault, ShortRetries},
    lookup::{Checkouts, FetchedPull, Freshness, PullReader, TreeFetcher},
    roots::Trees,
    store::Store,
};

pub struct Preflight {
    pub config: LiveConfig,
    pub store: Arc<Store>,
    pub engine_tools: Arc<EngineTools>,
    pub pulls: Arc<PullReader>,
    pub fetcher: Arc<TreeFetcher>,
    pub freshness: Arc<Freshness>,
    pub checkouts: Arc<Checkouts>,
}

pub(super) struct PlanCheck {
    /// The root as it would be planned now.
    pub root: Root,
    /// Why the plan is stale, if it is.
    pub stale: Option<Staleness>,
    /// The root on top of the base's tip, if the base has gained a change that is not among its inputs and may matter.
    pub doubted: Option<Root>,
    /// How much of the default branch the root has been compared with.
    pub position: Option<BranchPosition>,
    pub promotion: PromotionFacts,
    pub forge: ForgeSnapshot,
}

/// The pull request and its reviews, as the forge had them at one time.
pub(super) struct ForgeSnapshot {
    pub pull: PullRequest,
    pub review_facts: ReviewFacts,
    pub read_at: Instant,
}

impl ForgeSnapshot {
    pub fn lacks_mergeability(&self) -> bool {
        self.review_facts.mergeability == Mergeability::Unknown
    }
}

impl Preflight {
    /// Like [`Self::check`], but waits a few seconds for a forge that is still working out whether the pull request can
    /// be merged, as it does after the merge that has released a hold. Each try reads everything again, so that nothing
    /// is old by the end.
    pub(super) async fn check_awaiting_mergeability(&self, claim: &Claim, plan: &Plan) -> Result<PlanCheck, Halt> {
        let mut retries = ShortRetries::default();
        loop {
            let check = self.check(claim, plan).await?;
            if !check.forge.lacks_mergeability() || !retries.pause().await {
                return Ok(check);
            }
        }
    }

    pub(super) async fn check(&self, claim: &Claim, plan: &Plan) -> Result<PlanCheck, Halt> {
        let run = &claim.run;
        let subject = self.store.subject(run.subject()).await?;
        let seen = subject.header.last_seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::PullChanged]))?;
        let (forge, fetched) = tokio::join!(self.read_forge(&subject), self.fetcher.fetch(seen));
        let forge = forge?;
        let pull = &forge.pull;
        if let Some(obstacle) = outdated_obstacle(&subject, pull) {
            return Err(Halt::Refused(vec![obstacle]));
        }
        // If the pull request has just been merged, the branches may have been fetched before the merge.
        let fetched = if pull.as_stored() == *seen { fetched? } else { self.fetcher.fetch(pull).await? };
        let (repo, invocation) = (&pull.id.repo, run.invocation());
        let trees = fetched.trees(CheckoutStrategy::Merge, &invocation).await?;
        let merged = trees.current_root(&run.root, &invocation.args, &self.config.current(), repo)?;
        let root = match subject.kind().checkout_strategy(&self.config.current()) {
            CheckoutStrategy::Merge => merged.clone(),
            CheckoutStrategy::Branch => {
                let trees = fetched.trees(CheckoutStrategy::Branch, &invocation).await?;
                check_not_behind_base(
                    trees.current_root(&run.root, &invocation.args, &self.config.current(), repo)?,
                    &merged,
                )?
            }
        };
        let stale = self.staleness(&fetched, run, plan, &root).await?;
        let is_doubted = stale.is_none()
            && may_matter(&run.root, &merged)
            && (merged.change == RootChange::Removed || !fetched.have_same_files(&plan.source, &merged.source).await?);
        let position = trees.position;
        let promotion = Box::pin(self.promotion(&fetched, &subject, &root, trees)).await?;
        Ok(PlanCheck { root, stale, doubted: is_doubted.then_some(merged), position, promotion, forge })
    }

    async fn staleness(
        &self,
        fetched: &FetchedPull<'_>,
        run: &Run,
        plan: &Plan,
        root: &Root,
    ) -> Result<Option<Staleness>, Halt> {
        let engine =
            self.engine_tools.engines.get(&root.setup.engine).await.map_err(|text| NotStarted::Failed { text })?;
        let upgraded = Box::pin(self.upgrade_format_1(fetched, run, plan, root)).await?;
        let plan = match upgraded {
            Upgraded::Unchanged => plan,
            Upgraded::Plan(ref upgraded) => &**upgraded,
            Upgraded::Stale(stale) => return Ok(Some(stale)),
        };
        Ok(staleness(plan, &self.freshness.inputs(&run.subject().repo, plan, &run.root, root, &engine.version).await?))
    }

    /// The base may have gained a root of an earlier environment since the pull request's last event, so this searches too.
    async fn promotion(
        &self,
        fetched: &FetchedPull<'_>,
        subject: &SubjectState,
        root: &Root,
        trees: Trees,
    ) -> Result<PromotionFacts, Halt> {
        if self.config.current().rules(&subject.id.repo, root).after().is_empty() {
            return Ok(PromotionFacts::default());
        }
        let mut facts = fetched.promotion_facts(subject, &[root], Some(&trees)).await?;
        if subject.header.last_seen.as_ref().is_some_and(|seen| subject.follows_the_base(seen)) {
            let writes = self.store.state_writes(&subject.matched_states()).await?;
            if needs_new_search(subject, Some(fetched.base_tip()), &writes) {
                let found = fetched.search(trees, subject, &PlanScope::default()).await?;
                facts.outdated = outdated_in_merge(
                    subject,
                    &found,
                    &writes,
                    subject.kind().checkout_strategy(&self.config.current()),
                );
            }
        }
        Ok(facts)
    }

    pub(super) async fn read_forge(&self, subject: &SubjectState) -> Result<ForgeSnapshot, Halt> {
        let seen = subject.header.last_seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::PullChanged]))?;
        let read = tokio::try_join!(
            self.pulls.current(&subject.id),
            self.pulls.review_facts(seen, subject, Vec::new(), None, None)
        );
        // The forge has given these answers when the apply was asked for, so a refusal now only means "not yet".
        let (pull, review_facts) = read.map_err(Fault::outage)?;
        Ok(ForgeSnapshot { pull, review_facts, read_at: Instant::now() })
    }
}
