//! Why a comment that addresses the bot is not a valid command.

use serde::{Deserialize, Serialize};

use super::CommandName;
use crate::domain::terraform::ArgError;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandError {
    TooLong,
    UnclosedQuote,
    #[serde(rename = "unknown_verb")]
    UnknownCommand(String),
    Unexpected {
        #[serde(rename = "verb")]
        command: CommandName,
        word: String,
    },
    Repeated {
        flag: String,
    },
    MissingValue {
        flag: String,
    },
    Incomplete(CommandName),
    NotAllowed(CommandName),
    ApplyNeedsAName,
    EmergencyNeedsAReason,
    EmergencyIsNotStanding,
    BadValue {
        flag: String,
        value: String,
        expected: String,
    },
    Args(ArgError),
}

impl From<ArgError> for CommandError {
    fn from(error: ArgError) -> Self {
        Self::Args(error)
    }
}
