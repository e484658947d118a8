//! Getting an apply ready: all that comes before the point of no return, and so may be stopped or repeated.

use std::time::{Duration, Instant};

use super::{
    credentials::RunCredentials,
    format_1, log, plan,
    restore::{Unrestored, restore},
};
use crate::{
    app::{App, Reservation},
    artifacts::LogPart,
    domain::{
        base::Stage,
        decide::{Halt, Replan, Retry, check_not_behind_base, outdated_obstacle, staleness},
        pull::{Mergeability, PullRequest, ReviewFacts},
        records::{Claim, NotStarted, Obstacle, Run, Staleness, SubjectState},
        rules::CheckoutStrategy,
        terraform::{Plan, PlanDiff, Root},
    },
    engine::Workdir,
    fault::{Failure, Fault, ShortRetries},
    handlers::{
        current_pull, fetch_review_facts,
        freshness::freshness_inputs,
        survey::{Fetched, Stop},
    },
};

/// If getting ready takes longer than this, freshness is judged once more.
const STILL_CURRENT: Duration = Duration::from_secs(2);
/// The gate must see a push or a withdrawn approval up to the final moment. This is about what a call takes to arrive.
const JUST_NOW: Duration = Duration::from_millis(100);

/// The plan is in its work directory, and only the gate is left to ask.
pub struct Ready {
    pub pull: PullRequest,
    pub review_facts: ReviewFacts,
    pub replan: Option<Replan>,
    pub folder: Reservation,
}

struct Look {
    root: Root,
    stale: Option<Staleness>,
    word: Word,
}

/// What the forge says of the pull request and its reviews.
struct Word {
    pull: PullRequest,
    review_facts: ReviewFacts,
    heard_at: Instant,
}

impl Word {
    fn lacks_mergeability(&self) -> bool {
        self.review_facts.mergeability == Mergeability::Unknown
    }
}

pub async fn prepare(app: &App, claim: &Claim, named: &Plan) -> Result<Ready, Halt> {
    let mut folder = reserve(app, app.workdirs.of_plan(named)).await?;
    // The gate has not had its last word yet.
    let credentials = RunCredentials::new(app, &claim.run, &claim.run.root, Stage::Plan, &folder.workdir);
    let (looked, restored) =
        tokio::join!(Box::pin(first_look(app, claim, named)), Box::pin(restore(app, claim, named, &credentials)));
    let Look { root, stale, mut word } = looked?;
    let has_waited_in_vain = word.lacks_mergeability();
    let replan = match stale {
        None => restored.map(|_| None)?,
        Some(stale) => {
            drop(restored);
            // The new plan is as a rule made in the same folder, so the first turn there must end first.
            folder.release().await;
            folder = reserve(app, app.workdirs.of_root(&claim.run.subject().repo, &root.id)).await?;
            let credentials = RunCredentials::new(app, &claim.run, &root, Stage::Plan, &folder.workdir);
            let made = log::following(
                app,
                claim,
                LogPart::Plan,
                &folder.workdir,
                plan::make(app, claim, &root, &named.args, &credentials),
            );
            let made = made.await?.map_err(Halt::ReplanFailed)?;
            let difference = PlanDiff::between(&app.store.changes(named.id).await?, &made.changes);
            Some(Replan { stale, made, difference }.check_replaces(&claim.run.root, named)?)
        }
    };
    let plan = replan.as_ref().map_or(named, |replan| &replan.made.plan);
    if word.heard_at.elapsed() > STILL_CURRENT {
        word = Some(look(app, claim, plan).await?)
            .filter(|look| look.stale.is_none())
            .ok_or(Halt::Retry(Retry::Now))?
            .word;
    }
    if word.heard_at.elapsed() > JUST_NOW {
        word = hear(app, &app.store.subject(claim.run.subject()).await?).await?;
    }
    // The forge has begun to check the pull request anew, so its head or its base has moved during this turn.
    if word.lacks_mergeability() && !has_waited_in_vain {
        return Err(Halt::Retry(Retry::Now));
    }
    Ok(Ready { pull: word.pull, review_facts: word.review_facts, replan, folder })
}

async fn reserve(app: &App, workdir: Workdir) -> Result<Reservation, Fault> {
    let reserved = app.reservations.reserve(workdir).await;
    reserved.map_err(|error| Fault::outage(format!("cannot make the run's folder: {error}")))
}

async fn hear(app: &App, subject: &SubjectState) -> Result<Word, Halt> {
    let seen = subject.header.last_seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::Moved]))?;
    let (pull, review_facts) = tokio::try_join!(
        current_pull(app, &subject.id),
        fetch_review_facts(app, seen, subject, Vec::new(), None, None)
    )?;
    Ok(Word { pull, review_facts, heard_at: Instant::now() })
}

/// Waits a few seconds for a forge that is still working out whether the pull request can be merged, as it does after
/// the merge that has released a hold. Everything is read again each time, so that nothing is old by the end.
async fn first_look(app: &App, claim: &Claim, plan: &Plan) -> Result<Look, Halt> {
    let mut retries = ShortRetries::default();
    loop {
        let look = look(app, claim, plan).await?;
        if !look.word.lacks_mergeability() || !retries.pause().await {
            return Ok(look);
        }
    }
}

/// Reads the forge, git and the store to judge whether `plan` is still fresh.
async fn look(app: &App, claim: &Claim, plan: &Plan) -> Result<Look, Halt> {
    let subject = app.store.subject(claim.run.subject()).await?;
    let seen = subject.header.last_seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::Moved]))?;
    let (word, fetched) = tokio::join!(hear(app, &subject), Fetched::new(app, seen));
    let word = word?;
    let pull = &word.pull;
    if let Some(obstacle) = outdated_obstacle(&subject, pull) {
        return Err(Halt::Refused(vec![obstacle]));
    }
    // After a merge, the branches may have been read just before it.
    let fetched = if pull == seen { fetched? } else { Fetched::new(app, pull).await? };
    let root = current_root(app, &fetched, &claim.run, subject.kind().checkout_strategy(&app.config)).await?;
    let engine = app.engine_tools.engines.get(&root.setup.engine).await.map_err(|text| NotStarted::Failed { text })?;
    let stale = match Box::pin(format_1::reread(app, &fetched, &claim.run, plan, &root)).await? {
        Ok(plan) => {
            let present = freshness_inputs(app, &pull.id.repo, &plan, &claim.run.root, &root, &engine.version).await?;
            staleness(&plan, &present)
        }
        Err(stale) => Some(stale),
    };
    Ok(Look { root, stale, word })
}

/// The root as it would be planned now.
async fn current_root(app: &App, fetched: &Fetched<'_>, run: &Run, strategy: CheckoutStrategy) -> Result<Root, Halt> {
    let (pull, invocation) = (run.subject(), run.invocation());
    let renew = async |checkout| {
        let trees = fetched.trees(checkout, &invocation).await?;
        Ok::<_, Halt>(trees.current_root(&run.root, &invocation.args, &app.config, &pull.repo)?)
    };
    let merged = renew(CheckoutStrategy::Merge).await?;
    if strategy == CheckoutStrategy::Merge {
        return Ok(merged);
    }
    Ok(check_not_behind_base(renew(CheckoutStrategy::Branch).await?, &merged)?)
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Outage { cause, .. } => Self::Retry(Retry::AfterOutage(cause)),
            Fault::Broken(text) => NotStarted::Failed { text }.into(),
        }
    }
}

impl From<Failure> for Halt {
    fn from(error: Failure) -> Self {
        match error {
            Failure::User(text) => NotStarted::Failed { text }.into(),
            Failure::Fault(fault) => fault.into(),
        }
    }
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Unplannable(why) => NotStarted::Unplannable(why).into(),
            Stop::Fault(fault) => fault.into(),
        }
    }
}

impl From<Unrestored> for Halt {
    fn from(error: Unrestored) -> Self {
        match error {
            Unrestored::Artifact(cause) => NotStarted::Artifact { cause }.into(),
            Unrestored::Step(error) => error.into(),
        }
    }
}
