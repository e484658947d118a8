//! What checks have found.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckMode, CheckName, Cost};
use crate::domain::base::{Digest, RepoPath};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub rule: String,
    pub message: String,
    pub file: Option<RepoPath>,
    pub line: Option<u32>,
    pub resource: Option<String>,
    /// The message before it was truncated, filtered or redacted. It is never shown or stored.
    #[serde(skip)]
    pub full_message: String,
}

impl Finding {
    pub fn new(severity: Severity, rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            severity,
            rule: rule.into(),
            message: message.into(),
            file: None,
            line: None,
            resource: None,
            full_message: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CheckOutcome {
    Found(Vec<Finding>),
    /// The amount by which the plan changes the monthly cost.
    Priced(Cost),
    /// The tool is missing or has crashed, or its output cannot be read.
    Broken(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: CheckName,
    #[serde(rename = "grade")]
    pub summary: CheckSummary,
    /// The most severe findings come first.
    pub findings: Vec<Finding>,
    pub total: usize,
    /// The tool's output if the check is broken, and otherwise empty.
    pub output: String,
}

/// The part of a result that the gate needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckSummary {
    /// Only a check in `block` mode ignores the tool's settings in the pull request.
    pub mode: CheckMode,
    #[serde(rename = "mark")]
    pub verdict: CheckVerdict,
    pub cost: Option<Cost>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckVerdict {
    Passed,
    /// Holds the digests of the failed items, which a sticky waiver is bound to.
    Failed(Vec<Digest>),
    Broken,
}

/// The progress of a root's checks for one target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckProgress<T> {
    Running,
    Stopped,
    Done(Vec<T>),
}
