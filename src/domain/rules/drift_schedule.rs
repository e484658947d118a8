//! When an environment is scanned for drift.

use jiff::{Timestamp, tz::TimeZone};

/// The `drift` setting of an environment.
#[derive(Clone, Debug)]
pub struct DriftSchedule {
    pub schedule: Option<croner::Cron>,
    pub zone: TimeZone,
}

impl DriftSchedule {
    /// The last time that a scan was due, and the next time. Returns `None` if scans run only on request.
    pub fn last_and_next(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let schedule = self.schedule.as_ref()?;
        let now = Timestamp::from_second(now.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        let last = schedule.find_previous_occurrence(&now, true).ok()?;
        let next = schedule.find_next_occurrence(&now, false).ok()?;
        Some((last.timestamp(), next.timestamp()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_keeps_to_its_time_zone() {
        let drift = DriftSchedule { schedule: "0 3 * * *".parse().ok(), zone: TimeZone::get("Europe/Berlin").unwrap() };
        let (last, next) = drift.last_and_next("2026-03-28T12:00:00.5Z".parse().unwrap()).unwrap();
        assert_eq!([last.to_string(), next.to_string()], ["2026-03-28T02:00:00Z", "2026-03-29T01:00:00Z"]);
    }
}
