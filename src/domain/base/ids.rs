//! Identifiers drawn from one counter, so that any two of them also tell which came first.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A reading of the counter.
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
    /// One command or push, and all the runs that it asked for.
    RequestId
);
serial_id!(RunId);
serial_id!(
    /// One comment of the bot.
    ReportId
);
serial_id!(
    /// One worker's go at a run. It is the fencing token: a result under another turn is ignored.
    AttemptId
);
serial_id!(PlanId);

impl AttemptId {
    /// A turn makes at most one plan, which takes its number.
    pub fn plan_id(self) -> PlanId {
        PlanId(self.0)
    }
}
