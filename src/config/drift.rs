//! An environment's `drift`.

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::yaml::{LineError, Spanned};
use crate::domain::rules::DriftSchedule;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DriftEntry {
    /// A cron expression. Without a schedule, scans run only on request.
    schedule: Option<Spanned<String>>,
    /// Default: UTC.
    timezone: Option<Spanned<String>>,
}

impl DriftEntry {
    pub fn resolve(&self) -> Result<DriftSchedule, LineError> {
        let zone = |name: &String| {
            TimeZone::get(name).map_err(|_| format!("{name:?} is not a time zone, such as Europe/Berlin"))
        };
        let zone = LineError::check_optional(&self.timezone, zone)?.unwrap_or(TimeZone::UTC);
        let drift = |text: &String| {
            let schedule =
                text.parse().map_err(|error| format!("{text:?} is not a schedule, such as \"0 3 * * *\": {error}"))?;
            let drift = DriftSchedule { schedule: Some(schedule), zone: zone.clone() };
            drift
                .last_and_next(Timestamp::UNIX_EPOCH)
                .map(|_| drift)
                .ok_or_else(|| format!("the schedule {text:?} never comes: fix its day and month"))
        };
        let scheduled = LineError::check_optional(&self.schedule, drift)?;
        Ok(scheduled.unwrap_or(DriftSchedule { schedule: None, zone }))
    }
}
