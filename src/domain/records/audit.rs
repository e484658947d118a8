//! The audit trail's records. `plangate audit` prints them as they are, so their JSON is a public format.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Obstacle;
use crate::domain::{
    base::{Approver, Digest, EnvName, Login, PlanId, Repo, RunId, Sha, SubjectId, SubjectNumber},
    command::CommandName,
    rules::{ApplyTrigger, ApprovalCovers, Rules},
    terraform::{ChangeCounts, Plan, RootId},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditRecord {
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: AuditEvent,
    /// `None` when the bot acted by itself or for an API request.
    pub by: Option<Login>,
    pub repo: Option<Repo>,
    /// The pull request's number. `None` for an API request and for a drift issue.
    pub pull: Option<u64>,
    pub through: AuditChannel,
    pub root: Option<RootId>,
    pub rules: Option<AuditedRules>,
}

/// An event's fields share one JSON object with the record's and the signature's, so each needs a name of its own.
#[derive(Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditEvent {
    ApplyRequested {
        run: RunId,
        plan: AuditedPlan,
    },
    ApplyRefused {
        reasons: Vec<&'static str>,
    },
    /// The apply left the queue without starting. The record's `by` is the person whose command did that.
    ApplyDropped {
        run: RunId,
        requested_by: Option<Login>,
        reason: &'static str,
    },
    ApplyStarted {
        run: RunId,
        plan: AuditedPlan,
        reviewed_plan: PlanId,
        approved_by: Vec<Login>,
        /// The reason, if this is an emergency apply.
        #[serde(skip_serializing_if = "Option::is_none")]
        emergency: Option<String>,
    },
    /// Someone has declared an emergency. The next record says whether the apply was queued.
    EmergencyRequested {
        reason: String,
    },
    /// A standing request has been made for the root, by `/apply --when-ready` or by the merge.
    WhenReadyRequested {
        commit: Sha,
    },
    /// The standing request has ended with the root unapplied.
    WhenReadyEnded {
        reason: &'static str,
    },
    RulesChanged {
        rules_digest: Digest,
        previous_rules_digest: Digest,
    },
    ApplyFinished {
        run: RunId,
        plan: AuditedPlan,
        result: &'static str,
    },
    InterruptRequested {
        run: RunId,
    },
    Skipped {
        commit: Sha,
        /// Set if the skip also covers the commits without a pull request that the base had at this tip.
        #[serde(skip_serializing_if = "Option::is_none")]
        pushes_up_to: Option<Sha>,
    },
    PolicyWaived {
        policy_set: String,
        plan: AuditedPlan,
    },
    WaiversCleared,
    ButtonPressed {
        command: CommandName,
        refused: bool,
        result: ButtonResult,
    },
    /// The first signed record of a trail that already had unsigned ones. Its `previous` covers them all.
    SigningBegan,
    /// The server has found that the database no longer has the last record that this server had written.
    RecordsLost {
        witness: Witness,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ButtonResult {
    Done,
    NothingToDo,
    Refused,
}

/// The number and digest of a record. A copy that is kept outside the database shows if the trail is cut or rewritten.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub number: i64,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditedPlan {
    id: PlanId,
    commit: Sha,
    /// Set if the plan has stood after a push, and is applied with the files of the earlier commit that was approved.
    #[serde(skip_serializing_if = "Option::is_none")]
    files_of: Option<Sha>,
    digest: Option<Digest>,
    engine: String,
    args: Vec<String>,
    changes: ChangeCounts,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditedRules {
    environment: Option<EnvName>,
    protected: bool,
    approvals: usize,
    approvers: Vec<Approver>,
    approval_covers: ApprovalCovers,
    apply: ApplyTrigger,
    group: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditChannel {
    PullRequest,
    Api,
    DriftIssue,
    Page,
    Server,
}

impl AuditRecord {
    pub fn new(
        at: Timestamp,
        subject: &SubjectId,
        root: Option<&RootId>,
        rules: &Rules,
        by: Option<&Login>,
        event: AuditEvent,
    ) -> Self {
        let rules = AuditedRules {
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
            event,
            by: by.cloned(),
            repo: Some(subject.repo.clone()),
            pull: subject.number.pull_number(),
            through: match subject.number {
                SubjectNumber::Pull(_) => AuditChannel::PullRequest,
                SubjectNumber::ApiRequest(_) => AuditChannel::Api,
                SubjectNumber::DriftMonitor(_) => AuditChannel::DriftIssue,
            },
            root: root.cloned(),
            rules: Some(rules),
        }
    }

    pub fn for_the_server(at: Timestamp, event: AuditEvent) -> Self {
        Self { at, event, by: None, repo: None, pull: None, through: AuditChannel::Server, root: None, rules: None }
    }

    /// A record of something that a person did on the web pages.
    pub fn for_web_action(at: Timestamp, subject: Option<&SubjectId>, by: &Login, event: AuditEvent) -> Self {
        let repo = subject.map(|id| id.repo.clone());
        let pull = subject.and_then(|id| id.number.pull_number());
        Self { at, event, by: Some(by.clone()), repo, pull, through: AuditChannel::Page, root: None, rules: None }
    }
}

impl AuditEvent {
    pub fn refused(obstacles: &[Obstacle]) -> Self {
        Self::ApplyRefused { reasons: obstacles.iter().map(Into::into).collect() }
    }

    pub fn button_pressed(command: CommandName, result: ButtonResult) -> Self {
        Self::ButtonPressed { command, refused: result == ButtonResult::Refused, result }
    }
}

impl From<&Plan> for AuditedPlan {
    fn from(plan: &Plan) -> Self {
        Self {
            id: plan.id,
            commit: plan.head.clone(),
            files_of: Some(plan.head_of_files()).filter(|head| **head != plan.head).cloned(),
            digest: plan.file.digest().cloned(),
            engine: plan.engine.to_string(),
            args: plan.args.with_command(),
            changes: plan.counts().clone(),
        }
    }
}

impl fmt::Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.number, self.digest.as_str())
    }
}

impl FromStr for Witness {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed =
            |(number, digest): (&str, &str)| Some(Self { number: number.parse().ok()?, digest: digest.parse().ok()? });
        text.trim()
            .split_once(':')
            .and_then(parsed)
            .ok_or("write NUMBER:DIGEST, as the last line of an apply's comment has it")
    }
}
