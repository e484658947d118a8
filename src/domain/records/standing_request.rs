//! Applies that plangate asks for by itself: for `/apply --when-ready`, for `apply: on_merge` and for `/api/apply`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::{
    base::Login,
    command::Selector,
    terraform::{PLAN_LIFETIME, Plan},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutoApply {
    No,
    /// The gate is asked once for an API request. For a merged pull request, this becomes a standing request.
    #[serde(alias = "after_others")]
    Due,
    Standing(StandingRequest),
}

/// The root is to be applied as soon as the gate lets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingRequest {
    /// `None` if the merge has asked.
    pub by: Option<Login>,
    pub at: Timestamp,
    /// True once a comment has said what the root's plan waits for.
    pub is_announced: bool,
    /// True while the root waits for something of which no webhook tells, such as another program's check.
    pub awaits_the_forge: bool,
    /// True while the root waits for a person. The apply that ends this wait gets a new comment, which notifies them.
    pub awaits_a_person: bool,
}

/// An `/apply --when-ready`, which also holds for the upper layers that are found later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WhenReady {
    pub by: Login,
    pub at: Timestamp,
    pub roots: Selector,
}

/// Why a standing request has ended with roots unapplied. The names are public, as the `reason` of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestEnd {
    /// A push has replaced a plan, or the pull request has a new base.
    PullChanged,
    Closed,
    Failure,
    Expired,
    NoAccess(Login),
    /// Someone has planned again, cancelled or unlocked.
    Command,
}

impl StandingRequest {
    pub fn new(by: Option<Login>, at: Timestamp) -> Self {
        Self { by, at, is_announced: false, awaits_the_forge: false, awaits_a_person: false }
    }

    /// A plan that had expired before the request is made again at its apply, as it is for `/apply`.
    pub fn has_expired(&self, plan: Option<&Plan>, now: Timestamp) -> bool {
        let is_expired_at = |at: Timestamp| plan.is_some_and(|plan| plan.is_expired_at(at));
        now.duration_since(self.at) >= PLAN_LIFETIME || (is_expired_at(now) && !is_expired_at(self.at))
    }
}
