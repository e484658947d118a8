//! Getting an apply ready: all that comes before the point of no return, and so may be stopped or repeated.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{
    badge::Badge,
    log, plan,
    restore::{Unrestored, restore},
};
use crate::{
    app::App,
    artifacts::LogPart,
    domain::{
        approval::Evidence,
        board::Retry,
        desk::{Halt, Renewal},
        freshness::{Present, Staleness, staleness},
        gate::Obstacle,
        plan::{Difference, Plan},
        policy::CheckoutStrategy,
        pull::{PullRequest, PullState},
        queue::{Claim, Run},
        report::Setback,
        root::Root,
        status::Stage,
    },
    engine::StepError,
    fault::Fault,
    handlers::{
        current_pull, gather_evidence,
        survey::{Fetched, Stop},
    },
};

/// If getting ready takes longer than this, freshness is judged once more.
const STILL_CURRENT: Duration = Duration::from_secs(2);

/// The plan is in its work directory, and only the gate is left to ask.
pub struct Ready {
    pub pull: PullRequest,
    pub evidence: Evidence,
    pub renewal: Option<Renewal>,
}

struct Look {
    root: Root,
    stale: Option<Staleness>,
}

pub async fn prepare(app: &App, claim: &Claim, named: &Plan) -> Result<Ready, Halt> {
    let Look { root, stale } = look(app, claim, named).await?;
    let looked_at = Instant::now();
    let renewal = match stale {
        None => {
            let workdir = app.workdir(&claim.run.pull().repo, named.id);
            // The gate has not had its last word yet.
            restore(app, claim, named, &Badge::new(app, &claim.run, &claim.run.root, Stage::Plan, &workdir)).await?;
            None
        }
        Some(stale) => {
            let workdir = app.workdir(&claim.run.pull().repo, claim.turn.plan());
            let badge = Badge::new(app, &claim.run, &root, Stage::Plan, &workdir);
            let made =
                log::following(app, claim, LogPart::Plan, &badge, plan::make(app, claim, &root, &named.args, &badge));
            let made = made.await?.map_err(Halt::RenewalFailed)?;
            let difference = Difference::between(&app.store.changes(named.id).await?, &made.changes);
            let renewal = Renewal { stale, made, difference };
            if !renewal.may_stand_in_for(&claim.run.root, named) {
                return Err(Halt::Renewed(Box::new(renewal)));
            }
            Some(renewal)
        }
    };
    let plan = renewal.as_ref().map_or(named, |renewal| &renewal.made.plan);
    if looked_at.elapsed() > STILL_CURRENT && look(app, claim, plan).await?.stale.is_some() {
        return Err(Halt::Again(Retry::Now));
    }
    // Read last, so that the gate sees a push or a withdrawn approval up to the final moment.
    let (id, docket) = (claim.run.pull(), app.store.docket(claim.run.pull()).await?);

    let seen = docket.cover.seen.as_ref().ok_or(Halt::Refused(vec![Obstacle::Moved]))?;
    let (pull, evidence) =
        tokio::try_join!(current_pull(app, id), gather_evidence(app, seen, &docket, Vec::new(), None))?;
    Ok(Ready { pull, evidence, renewal })
}

/// Reads the forge, git and the store to judge whether `plan` is still fresh.
async fn look(app: &App, claim: &Claim, plan: &Plan) -> Result<Look, Halt> {
    let id = claim.run.pull();
    let (pull, docket) = tokio::try_join!(current_pull(app, id), app.store.docket(id))?;
    if !docket.describes(&pull) {
        return Err(Halt::Refused(vec![if pull.state == PullState::Closed {
            Obstacle::Closed
        } else {
            Obstacle::Moved
        }]));
    }
    let root = current_root(app, &pull, &claim.run).await?;
    let state_written = app.store.last_write(plan.state.key()).await?;
    let outputs_changed = app.store.last_output_change(&claim.run.root.sources_of_outputs(&id.repo)).await?;
    let workdir = app.workdirs.of(plan.id);
    let engine = app.toolbox.engines.get(&root.recipe.engine).await.map_err(|text| Setback::Failed { text })?;
    let (now, engine) = (Timestamp::now(), &engine.version);
    let stale = staleness(
        plan,
        &Present { now, inputs: &root.inputs, state_written, outputs_changed, engine, workdir: workdir.path() },
    );
    let stale = stale.or((root.twin != claim.run.root.twin).then_some(Staleness::OtherEnvironment));
    Ok(Look { root, stale })
}

/// The root as it would be planned now.
async fn current_root(app: &App, pull: &PullRequest, run: &Run) -> Result<Root, Halt> {
    let (fetched, invocation) = (Fetched::new(app, pull).await?, run.invocation());
    let renew = async |checkout| {
        let trees = fetched.trees(checkout, &invocation).await?;
        Ok::<_, Halt>(trees.renew(&run.root, &invocation.args, &app.policy, &pull.id.repo)?)
    };
    let merged = renew(CheckoutStrategy::Merge).await?;
    if app.policy.checkout_for(&pull.id) == CheckoutStrategy::Merge {
        return Ok(merged);
    }
    let head = renew(CheckoutStrategy::Branch).await?;
    if head.inputs == merged.inputs { Ok(head) } else { Err(Setback::BehindBase.into()) }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Outage { cause, .. } => Self::Again(Retry::AfterOutage(cause)),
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

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Unplannable(why) => Setback::Unplannable(why).into(),
            Stop::Fault(fault) => fault.into(),
        }
    }
}

impl From<Unrestored> for Halt {
    fn from(error: Unrestored) -> Self {
        match error {
            Unrestored::Artifact(cause) => Setback::Artifact { cause }.into(),
            Unrestored::Step(error) => error.into(),
        }
    }
}
