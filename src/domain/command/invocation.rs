//! The record of a command that hooks and custom steps run for.

use serde::{Deserialize, Serialize};

use super::CommandName;
use crate::domain::{base::Login, terraform::PlanArgs};

/// The details of a command that hooks and custom steps get as environment variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    #[serde(rename = "verb")]
    pub command: CommandName,
    /// The commenter, or `None` if a push started the run.
    pub by: Option<Login>,
    pub args: PlanArgs,
    pub project: Option<String>,
}
