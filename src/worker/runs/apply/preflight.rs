//! Reads the forge, git and the database just before an apply, to learn whether its plan is still fresh.

use std::{sync::Arc, time::Instant};

use super::format_1::Upgraded;
use crate::{
    domain::{
        decide::{Halt, check_not_behind_base, outdated_obstacle, staleness},
        pull::{Mergeability, PullRequest, ReviewFacts},
        records::{Claim, NotStarted, Obstacle, Run, Staleness, SubjectState},
        rules::{CheckoutStrategy, ServerConfig},
        terraform::{Plan, Root},
    },
    engine::EngineTools,
    fault::ShortRetries,
    lookup::{Checkouts, FetchedPull, Freshness, PullReader, TreeFetcher},
    store::Store,
};

pub struct Preflight {
    pub config: Arc<ServerConfig>,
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
        let fetched = if pull == seen { fetched? } else { self.fetcher.fetch(pull).await? };
        let root = self.current_root(&fetched, run, subject.kind().checkout_strategy(&self.config)).await?;
        let engine =
            self.engine_tools.engines.get(&root.setup.engine).await.map_err(|text| NotStarted::Failed { text })?;
        let upgraded = Box::pin(self.upgrade_format_1(&fetched, run, plan, &root)).await?;
        let plan = match upgraded {
            Upgraded::Unchanged => plan,
            Upgraded::Plan(ref upgraded) => &**upgraded,
            Upgraded::Stale(stale) => return Ok(PlanCheck { root, stale: Some(stale), forge }),
        };
        let inputs = self.freshness.inputs(&pull.id.repo, plan, &run.root, &root, &engine.version).await?;
        let stale = staleness(plan, &inputs);
        Ok(PlanCheck { root, stale, forge })
    }

    pub(super) async fn read_forge(&self, subject: &SubjectState) -> Result<ForgeSnapshot, Halt> {
        let seen = subject.header.last_seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::PullChanged]))?;
        let (pull, review_facts) = tokio::try_join!(
            self.pulls.current(&subject.id),
            self.pulls.review_facts(seen, subject, Vec::new(), None, None)
        )?;
        Ok(ForgeSnapshot { pull, review_facts, read_at: Instant::now() })
    }

    /// Returns the root as it would be planned now.
    async fn current_root(
        &self,
        fetched: &FetchedPull<'_>,
        run: &Run,
        strategy: CheckoutStrategy,
    ) -> Result<Root, Halt> {
        let invocation = run.invocation();
        let root_with = async |strategy| {
            let trees = fetched.trees(strategy, &invocation).await?;
            Ok::<_, Halt>(trees.current_root(&run.root, &invocation.args, &self.config, &run.subject().repo)?)
        };
        let merged = root_with(CheckoutStrategy::Merge).await?;
        if strategy == CheckoutStrategy::Merge {
            return Ok(merged);
        }
        Ok(check_not_behind_base(root_with(CheckoutStrategy::Branch).await?, &merged)?)
    }
}
