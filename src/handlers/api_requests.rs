//! Starts a request to `/api/plan` or `/api/apply` as a subject of its own, and waits for its results.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use crate::{
    config::LiveConfig,
    domain::{
        base::{Branch, Repo, SubjectId, SubjectNumber},
        command::{PlanScope, Selector},
        pull::{PullRequest, PullState},
        records::{ApiAction, ApiRequest, ResolvedRef, RootLine, SubjectKind, SubjectState, Unplannable},
        terraform::RootId,
    },
    fault::{Failure, Fault, retry_outages},
    forge::Forges,
    lookup::{PullReader, TreeFetcher},
    store::{Acknowledgement, Store},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct ApiRequests {
    pub config: LiveConfig,
    pub forges: Arc<Forges>,
    pub store: Arc<Store>,
    pub pulls: Arc<PullReader>,
    pub fetcher: Arc<TreeFetcher>,
    /// The time from a request's start to its deadline.
    pub timeout: Duration,
}

/// What the client has asked for.
pub struct ApiParams {
    pub action: ApiAction,
    pub repo: Repo,
    pub reference: Branch,
    pub base: Option<Branch>,
    pub pull: Option<u64>,
    pub roots: Vec<Selector>,
}

/// Why a request was not started.
pub enum ApiRefusal {
    NotAllowlisted,
    Fork,
    Closed,
    NoSuchRoot(Selector),
    Unplannable(Unplannable),
}

impl ApiRequests {
    /// Once this returns, the request goes on even if its client disconnects.
    pub async fn start(&self, params: &ApiParams) -> Result<SubjectId, Failure<ApiRefusal>> {
        let Self { store, pulls, fetcher, .. } = self;
        let config = &*self.config.current();
        let unplannable = |why| Failure::User(ApiRefusal::Unplannable(why));
        let (request, pull) = self.resolve(params).await?;
        let invocation = PlanScope::default().invoked_by(None);
        let mut subject = SubjectState::new(pull.id.clone());
        subject.header.kind = SubjectKind::ApiRequest(Box::new(request.clone()));
        let trees = fetcher.fetch(&pull).await?.trees(subject.kind().checkout_strategy(config), &invocation).await;
        let trees = trees.map_err(|failure| failure.map_user(ApiRefusal::Unplannable))?;
        let roots = trees.named_roots(config, &params.repo, &params.roots).map_err(unplannable)?;
        let matches_no_root = |selector: &&Selector| !roots.named.iter().any(|root| selector.matches_id(&root.id));
        if let Some(selector) = params.roots.iter().find(matches_no_root) {
            return Err(Failure::User(ApiRefusal::NoSuchRoot(selector.clone())));
        }
        let limit = config.planning.max_roots;
        if roots.named.len() > limit {
            return Err(unplannable(Unplannable::TooManyRoots { found: roots.named.len(), limit }));
        }

        let rules = roots.named.iter().map(|root| config.rules(&params.repo, root)).collect();
        let mut facts = pulls.review_facts(&pull, &subject, rules, None, None).await?;
        pulls.await_mergeability(&pull, &subject, &mut facts).await?;
        store
            .with_subject(&pull.id, Acknowledgement::None, |tx| tx.start_api_request(&request, &pull, &roots, &facts))
            .await?;
        Ok(pull.id)
    }

    /// Looks up the commit and the pull request that `params` names.
    async fn resolve(&self, params: &ApiParams) -> Result<(ApiRequest, PullRequest), Failure<ApiRefusal>> {
        let repo = &params.repo;
        if !self.config.current().serves(repo) {
            return Err(Failure::User(ApiRefusal::NotAllowlisted));
        }
        let forge = self.forges.of(repo)?;
        let mut linked_pull = None;
        if let Some(number) = params.pull {
            let pull = forge.pull(&SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(number) }).await?;
            if pull.state == PullState::Closed {
                return Err(Failure::User(ApiRefusal::Closed));
            }
            if !self.config.current().trusts_origin(&pull) {
                return Err(Failure::User(ApiRefusal::Fork));
            }
            linked_pull = Some(pull);
        }
        let (default_branch, commit) = self.fetcher.resolve_ref(repo, &params.reference).await?;
        let base = linked_pull.as_ref().map(|pull| &pull.base).or(params.base.as_ref());
        let base = base.unwrap_or(&default_branch).clone();
        let deadline = Timestamp::now().checked_add(self.timeout).unwrap_or(Timestamp::MAX);
        let request = ApiRequest { action: params.action, deadline, linked_pull };
        let resolved = ResolvedRef { name: params.reference.to_string(), commit, base, default_branch };
        let number = getrandom::u64().map_err(Fault::outage)?;
        let pull = request.as_pull(repo.clone(), number, resolved, &forge.account().user);
        Ok((request, pull))
    }

    /// Waits until the request has no work left, and returns the final result of each root.
    pub async fn await_results(&self, id: &SubjectId) -> Result<BTreeMap<RootId, RootLine>, Fault> {
        while !retry_outages(|| self.store.is_idle(id)).await? {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let mut results = BTreeMap::new();
        for (root, line) in retry_outages(|| self.store.lines(id)).await? {
            // A failed plan is kept, because it says more than the refusal to apply that follows it.
            if !matches!(results.get(&root), Some(RootLine::PlanFailed { .. } | RootLine::Unplannable(_))) {
                results.insert(root, line);
            }
        }
        Ok(results)
    }
}
