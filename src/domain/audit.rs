//! The audit trail's records. `plangate audit` prints them as they are, so their JSON is a public format.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    command::Verb,
    environment::{Approver, EnvName, Trigger},
    gate::Obstacle,
    ids::{PlanId, RunId},
    names::{Login, Number, PullId, Repo, Sha},
    plan::{Digest, Plan, Tally},
    policy::Covers,
    root::RootId,
    rules::Rules,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    pub at: Timestamp,
    #[serde(flatten)]
    pub deed: Deed,
    /// `None` when the bot acted by itself, or for the API.
    pub by: Option<Login>,
    pub repo: Option<Repo>,
    /// `None` for a call of the API, and on a drift issue.
    pub pull: Option<u64>,
    pub through: Channel,
    pub root: Option<RootId>,
    pub rules: Option<RulesInForce>,
}

#[derive(Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Deed {
    ApplyRequested {
        run: RunId,
        plan: PlanFacts,
    },
    ApplyRefused {
        reasons: Vec<&'static str>,
    },
    /// It left the queue without starting.
    ApplyDropped {
        run: RunId,
    },
    ApplyStarted {
        run: RunId,
        plan: PlanFacts,
        reviewed_plan: PlanId,
        approved_by: Vec<Login>,
    },
    ApplyFinished {
        run: RunId,
        plan: PlanFacts,
        result: &'static str,
    },
    InterruptRequested {
        run: RunId,
    },
    Skipped {
        commit: Sha,
    },
    PolicyWaived {
        policy_set: String,
        plan: PlanFacts,
    },
    WaiversCleared,
    ButtonPressed {
        command: Verb,
        refused: bool,
    },
    AppliesStopped,
    AppliesAllowed,
    HoldReleased,
    Resumed {
        run: RunId,
    },
    ForceUnlocked {
        lock: String,
        succeeded: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlanFacts {
    id: PlanId,
    commit: Sha,
    digest: Option<Digest>,
    engine: String,
    args: Vec<String>,
    changes: Tally,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RulesInForce {
    environment: Option<EnvName>,
    protected: bool,
    approvals: usize,
    approvers: Vec<Approver>,
    approval_covers: Covers,
    apply: Trigger,
    group: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    PullRequest,
    Api,
    DriftIssue,
    Page,
}

impl Record {
    pub fn new(at: Timestamp, pull: &PullId, root: &RootId, rules: &Rules, by: Option<&Login>, deed: Deed) -> Self {
        let rules = RulesInForce {
            environment: rules.environment().cloned(),
            protected: rules.is_protected(),
            approvals: rules.approvals,
            approvers: rules.approvers().to_vec(),
            approval_covers: rules.covers,
            apply: rules.trigger(),
            group: rules.group.to_string(),
        };
        Self {
            at,
            deed,
            by: by.cloned(),
            repo: Some(pull.repo.clone()),
            pull: pull.number.on_the_forge(),
            through: match pull.number {
                Number::Pull(_) => Channel::PullRequest,
                Number::Call(_) => Channel::Api,
                Number::Watch(_) => Channel::DriftIssue,
            },
            root: Some(root.clone()),
            rules: Some(rules),
        }
    }

    /// For what is done on the web pages.
    pub fn of_no_root(at: Timestamp, pull: Option<&PullId>, by: &Login, deed: Deed) -> Self {
        let (repo, pull) = (pull.map(|pull| pull.repo.clone()), pull.and_then(|pull| pull.number.on_the_forge()));
        Self { at, deed, by: Some(by.clone()), repo, pull, through: Channel::Page, root: None, rules: None }
    }
}

impl Deed {
    pub fn refused(obstacles: &[Obstacle]) -> Self {
        Self::ApplyRefused { reasons: obstacles.iter().map(Into::into).collect() }
    }
}

impl From<&Plan> for PlanFacts {
    fn from(plan: &Plan) -> Self {
        Self {
            id: plan.id,
            commit: plan.head.clone(),
            digest: plan.digest.clone(),
            engine: plan.engine.to_string(),
            args: plan.args.in_full(),
            changes: plan.tally.clone().unwrap_or_default(),
        }
    }
}
