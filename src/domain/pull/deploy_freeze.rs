//! The deploy freezes that a forge keeps for a repository.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeployFreeze {
    /// Two cron expressions and a time zone. They stay text, because a freeze that cannot be read must still hold.
    Repeating { start: String, end: String, zone: String },
    /// The forge does not show the bot the repository's freezes, so one may hold at any time.
    Hidden,
}
