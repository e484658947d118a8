//! Calls of the API: opening one as if it were a pull request, and waiting for its answer.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::{
    await_mergeability, gather_evidence,
    survey::{Fetched, Stop},
};
use crate::{
    app::App,
    domain::{
        call::{Call, Purpose, Revision},
        command::Scope,
        docket::Docket,
        names::{Branch, Number, PullId, Repo},
        pull::{PullRequest, PullState},
        report::{Line, Unplannable},
        root::RootId,
        selector::Selector,
    },
    fault::{Fault, persist},
    store::Receipt,
};

const POLL: Duration = Duration::from_millis(200);

pub struct Order {
    pub purpose: Purpose,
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
pub async fn current_pull(app: &App, id: &PullId) -> Result<PullRequest, Fault> {
    let forge = app.forges.of(&id.repo)?;
    if id.number.on_the_forge().is_some() {
        return forge.pull(id).await;
    }
    let cover = app.store.docket(id).await?.cover;
    if id.is_a_watch() {
        return cover.seen.ok_or_else(|| Fault::broken("the watch is not on record"));
    }
    let (call, own) = cover.call.zip(cover.seen).ok_or_else(|| Fault::broken("the call is not on record"))?;
    Ok(match &call.pull {
        Some(linked) => call.following(own, &forge.pull(&linked.id).await?),
        None => own,
    })
}

/// Once this returns, the call goes on whatever becomes of its caller.
pub async fn open(app: &App, order: &Order) -> Result<PullId, Declined> {
    let (call, pull) = look_up(app, order).await?;
    let (policy, invocation) = (&app.policy, Scope::default().invoked_by(None));
    let trees = Fetched::new(app, &pull).await?.trees(policy.checkout_for(&pull.id), &invocation).await?;
    let survey = trees.survey_named(policy, &order.repo, &order.roots).map_err(Stop::Unplannable)?;
    if let Some(asked) = order.roots.iter().find(|asked| !survey.named.iter().any(|root| asked.fits(&root.id))) {
        return Err(Declined::NoSuchRoot(asked.clone()));
    }
    let (found, limit) = (survey.named.len(), policy.planning.max_roots);
    if found > limit {
        return Err(Stop::Unplannable(Unplannable::TooManyRoots { found, limit }).into());
    }
    let mut docket = Docket::new(pull.id.clone());
    docket.cover.call = Some(call.clone());
    let rules = survey.named.iter().map(|root| policy.rules(&order.repo, root)).collect();
    let mut evidence = gather_evidence(app, &pull, &docket, rules, None, None).await?;
    await_mergeability(app.forges.of(&order.repo)?, &pull, &docket, &mut evidence).await?;
    app.store.with_desk(&pull.id, Receipt::None, |desk| desk.open_call(&call, &pull, &survey, &evidence)).await?;
    Ok(pull.id)
}

async fn look_up(app: &App, order: &Order) -> Result<(Call, PullRequest), Declined> {
    let repo = &order.repo;
    if !app.policy.allowlist.allows(repo) {
        return Err(Declined::NotAllowlisted);
    }
    let (forge, mut linked) = (app.forges.of(repo)?, None);
    if let Some(number) = order.pull {
        let pull = forge.pull(&PullId { repo: repo.clone(), number: Number::Pull(number) }).await?;
        if pull.state == PullState::Closed {
            return Err(Declined::Closed);
        }
        linked = Some(Some(pull).filter(|pull| app.policy.trusts_origin(pull)).ok_or(Declined::Fork)?);
    }
    let (default_branch, commit) =
        app.mirrors.of(repo).await?.look_up(&forge.remote(repo).await?, &order.reference).await?;
    let base = linked.as_ref().map(|pull| &pull.base).or(order.base.as_ref()).unwrap_or(&default_branch).clone();
    let deadline = Timestamp::now().checked_add(app.server.plan_timeout).unwrap_or(Timestamp::MAX);
    let call = Call { purpose: order.purpose, deadline, pull: linked };
    let revision = Revision { name: order.reference.to_string(), commit, base, default_branch };
    let pull = call.as_pull(repo.clone(), getrandom::u64().map_err(Fault::outage)?, revision, &forge.account().user);
    Ok((call, pull))
}

/// The last word on each root.
pub async fn await_answer(app: &App, id: &PullId) -> Result<BTreeMap<RootId, Line>, Fault> {
    while !persist(|| app.store.is_at_rest(id)).await? {
        tokio::time::sleep(POLL).await;
    }
    let mut answer = BTreeMap::new();
    for (root, line) in persist(|| app.store.lines(id)).await? {
        // The refusal that follows a failed plan says less than the failure.
        if !matches!(answer.get(&root), Some(Line::PlanFailed { .. } | Line::Unplannable(_))) {
            answer.insert(root, line);
        }
    }
    Ok(answer)
}
