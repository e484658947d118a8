//! Identifiers that come from one counter, so that comparing any two tells which came first.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One value of the counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Serial(pub i64);

macro_rules! serial_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl From<Serial> for $name {
            fn from(serial: Serial) -> Self {
                Self(serial.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

serial_id!(
    /// Identifies one command or push, together with all the runs that it started.
    RequestId
);
serial_id!(RunId);
serial_id!(
    /// Identifies one comment of the bot.
    ReportId
);
serial_id!(
    /// Identifies one worker's attempt at a run. It is the fencing token: a result from any other attempt is ignored.
    AttemptId
);
serial_id!(PlanId);

impl AttemptId {
    /// An attempt makes at most one plan, so the plan gets the attempt's number.
    pub fn plan_id(self) -> PlanId {
        PlanId(self.0)
    }
}
