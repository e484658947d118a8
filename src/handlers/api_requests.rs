//! Calls of the API: opening one as if it were a pull request, and waiting for its answer.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{
    await_mergeability, fetch_review_facts,
    survey::{Fetched, Stop},
};
use crate::{
    app::App,
    domain::{
        base::{Branch, Repo, SubjectId, SubjectNumber},
        command::{PlanScope, Selector},
        pull::{PullRequest, PullState},
        records::{ApiAction, ApiRequest, ResolvedRef, RootLine, SubjectKind, SubjectState, Unplannable},
        terraform::RootId,
    },
    fault::{Fault, persist},
    store::Acknowledgement,
};

const POLL: Duration = Duration::from_millis(200);

pub struct Order {
    pub purpose: ApiAction,
    pub repo: Repo,
    pub reference: Branch,
    pub base: Option<Branch>,
    pub pull: Option<u64>,
    pub roots: Vec<Selector>,
}

pub enum Declined {
    NotAllowlisted,
    Fork,
    Closed,
    NoSuchRoot(Selector),
    Stopped(Stop),
}

impl<E: Into<Stop>> From<E> for Declined {
    fn from(stop: E) -> Self {
        Self::Stopped(stop.into())
    }
}

/// As the forge has it now. A call changes only with the pull request that it names, and a watch with a `/plan`.
pub async fn current_pull(app: &App, id: &SubjectId) -> Result<PullRequest, Fault> {
    let forge = app.forges.of(&id.repo)?;
    if id.number.pull_number().is_some() {
        return forge.pull(id).await;
    }
    let header = app.store.subject(id).await?.header;
    let own = header.last_seen.ok_or_else(|| Fault::broken("the API request or drift monitor is not on record"))?;
    if let SubjectKind::ApiRequest(request) = &header.kind
        && let Some(linked) = &request.linked_pull
    {
        return Ok(request.updated_by(own, &forge.pull(&linked.id).await?));
    }
    Ok(own)
}

/// Once this returns, the call goes on whatever becomes of its caller.
pub async fn open(app: &App, order: &Order) -> Result<SubjectId, Declined> {
    let (call, pull) = look_up(app, order).await?;
    let (config, invocation) = (&app.config, PlanScope::default().invoked_by(None));
    let mut subject = SubjectState::new(pull.id.clone());
    subject.header.kind = SubjectKind::ApiRequest(Box::new(call.clone()));
    let trees = Fetched::new(app, &pull).await?.trees(subject.kind().checkout_strategy(config), &invocation).await?;
    let survey = trees.named_roots(config, &order.repo, &order.roots).map_err(Stop::Unplannable)?;
    if let Some(asked) = order.roots.iter().find(|asked| !survey.named.iter().any(|root| asked.matches_id(&root.id))) {
        return Err(Declined::NoSuchRoot(asked.clone()));
    }
    let (found, limit) = (survey.named.len(), config.planning.max_roots);
    if found > limit {
        return Err(Stop::Unplannable(Unplannable::TooManyRoots { found, limit }).into());
    }
    let rules = survey.named.iter().map(|root| config.rules(&order.repo, root)).collect();
    let mut review_facts = fetch_review_facts(app, &pull, &subject, rules, None, None).await?;
    await_mergeability(app.forges.of(&order.repo)?, &pull, &subject, &mut review_facts).await?;
    app.store
        .with_subject(&pull.id, Acknowledgement::None, |tx| tx.start_api_request(&call, &pull, &survey, &review_facts))
        .await?;
    Ok(pull.id)
}

async fn look_up(app: &App, order: &Order) -> Result<(ApiRequest, PullRequest), Declined> {
    let repo = &order.repo;
    if !app.config.allowlist.allows(repo) {
        return Err(Declined::NotAllowlisted);
    }
    let (forge, mut linked) = (app.forges.of(repo)?, None);
    if let Some(number) = order.pull {
        let pull = forge.pull(&SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(number) }).await?;
        if pull.state == PullState::Closed {
            return Err(Declined::Closed);
        }
        linked = Some(Some(pull).filter(|pull| app.config.trusts_origin(pull)).ok_or(Declined::Fork)?);
    }
    let (default_branch, commit) =
        app.mirrors.of(repo).await?.look_up(&forge.remote(repo).await?, &order.reference).await?;
    let base = linked.as_ref().map(|pull| &pull.base).or(order.base.as_ref()).unwrap_or(&default_branch).clone();
    let deadline = Timestamp::now().checked_add(app.server.plan_timeout).unwrap_or(Timestamp::MAX);
    let call = ApiRequest { action: order.purpose, deadline, linked_pull: linked };
    let revision = ResolvedRef { name: order.reference.to_string(), commit, base, default_branch };
    let pull = call.as_pull(repo.clone(), getrandom::u64().map_err(Fault::outage)?, revision, &forge.account().user);
    Ok((call, pull))
}

/// The last word on each root.
pub async fn await_answer(app: &App, id: &SubjectId) -> Result<BTreeMap<RootId, RootLine>, Fault> {
    while !persist(|| app.store.is_idle(id)).await? {
        tokio::time::sleep(POLL).await;
    }
    let mut answer = BTreeMap::new();
    for (root, line) in persist(|| app.store.lines(id)).await? {
        // The refusal that follows a failed plan says less than the failure.
        if !matches!(answer.get(&root), Some(RootLine::PlanFailed { .. } | RootLine::Unplannable(_))) {
            answer.insert(root, line);
        }
    }
    Ok(answer)
}
