//! Getting an apply ready: all that comes before the point of no return, and so may be stopped or repeated.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::plan;
use crate::{
    app::App,
    artifacts::digest_file,
    domain::{
        approval::Evidence,
        desk::{Halt, Renewal},
        freshness::{Present, Staleness, staleness},
        gate::Obstacle,
        plan::Plan,
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        queue::Claim,
        report::Setback,
        root::{Root, Source},
    },
    engine::{Session, StepError},
    fault::Fault,
    handlers::{gather_evidence, survey::Fetched},
};

/// If getting ready takes longer than this, the head and the base are read once more.
const STILL_CURRENT: Duration = Duration::from_secs(2);

/// The plan is in its work directory, and only the gate is left to ask.
pub struct Ready {
    pub pull: PullRequest,
    pub evidence: Evidence,
    pub renewal: Option<Renewal>,
}

struct Look {
    pull: PullRequest,
    root: Root,
    stale: Option<Staleness>,
}

pub async fn prepare(app: &App, claim: &Claim, named: &Plan) -> Result<Ready, Halt> {
    let Look { mut pull, root, stale } = look(app, claim, named).await?;
    let looked_at = Instant::now();
    let renewal = match stale {
        None => restore(app, claim, named).await.map(|()| None)?,
        Some(stale) => {
            let made = plan::make(app, claim, &root, &named.args).await?.map_err(Halt::RenewalFailed)?;
            let renewal = Renewal { stale, root, made };
            if !renewal.made.plan.has_same_changes(named) {
                return Err(Halt::Renewed(Box::new(renewal)));
            }
            Some(renewal)
        }
    };
    if looked_at.elapsed() > STILL_CURRENT {
        let again = look(app, claim, renewal.as_ref().map_or(named, |renewal| &renewal.made.plan)).await?;
        pull = again.stale.map_or(Ok(again.pull), |_| Err(Halt::Again(None)))?;
    }
    let evidence = gather_evidence(app, &app.store.docket(&pull.id).await?).await?;
    Ok(Ready { pull, evidence, renewal })
}

/// Reads the forge, git and the store to judge whether `plan` is still fresh.
async fn look(app: &App, claim: &Claim, plan: &Plan) -> Result<Look, Halt> {
    let id = claim.run.pull();
    let (pull, docket) = tokio::try_join!(app.forges.of(&id.repo)?.pull(id), app.store.docket(id))?;
    if !docket.describes(&pull) {
        return Err(Halt::Refused(vec![if pull.state == PullState::Closed {
            Obstacle::Closed
        } else {
            Obstacle::Moved
        }]));
    }
    let root = current_root(app, &pull, claim).await?;
    let state_written = match plan.state.key() {
        Some(state) => app.store.last_write(state).await?,
        None => None,
    };
    let workdir = app.workdirs.of(plan.id);
    let (now, engine) = (Timestamp::now(), &app.engine.version);
    let stale = staleness(plan, &Present { now, inputs: &root.inputs, state_written, engine, workdir: workdir.path() });
    Ok(Look { pull, root, stale })
}

/// The root as it would be planned now.
async fn current_root(app: &App, pull: &PullRequest, claim: &Claim) -> Result<Root, Halt> {
    let fetched = Fetched::new(app, pull).await?;
    let head_alone = app.policy.planning.checkout == CheckoutStrategy::Branch && !pull.is_merged();
    let sources = [fetched.merged()].into_iter().chain(head_alone.then(|| Source::Commit(pull.head.clone()))).collect();
    let indexes = fetched.index(sources).await?.map_err(Setback::Unplannable)?;
    let mut roots = indexes.iter().map(|index| index.root(&claim.run.root.id).ok_or(Setback::RootGone));
    let merged = roots.next().unwrap_or(Err(Setback::RootGone))?;
    match roots.next().transpose()? {
        None => Ok(merged),
        Some(head) if head.inputs == merged.inputs => Ok(head),
        Some(_) => Err(Setback::BehindBase.into()),
    }
}

/// Rebuilds the plan's work directory as it was when the plan was made.
async fn restore(app: &App, claim: &Claim, plan: &Plan) -> Result<(), Halt> {
    let workdir = app.workdirs.of(plan.id);
    plan::check_out(app, &claim.run.pull().repo, &plan.source, &workdir).await?;
    let session = Session::open(&app.engine, &workdir, &claim.run.root.id).await.map_err(Fault::from)?;
    let restored = async {
        app.vault.restore(plan.id, workdir.path().to_owned()).await?;
        digest_file(&workdir.plan_file()).await
    };
    match restored.await.map_err(Fault::from) {
        Ok(digest) if digest == plan.digest => Ok(session.install_providers().await?),
        Ok(_) => Err(Setback::Artifact { cause: "its digest is not the one on record".to_owned() }.into()),
        Err(Fault::Broken(cause)) => Err(Setback::Artifact { cause }.into()),
        Err(outage) => Err(outage.into()),
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Outage { cause, .. } => Self::Again(Some(cause)),
            Fault::Broken(text) => Setback::Failed { text }.into(),
        }
    }
}

impl From<StepError> for Halt {
    fn from(error: StepError) -> Self {
        match error {
            StepError::Failed(text) => Setback::Failed { text }.into(),
            StepError::Fault(fault) => fault.into(),
        }
    }
}
