//! When an environment allows applies: inside its windows, and outside its freezes.

use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::{Date, Weekday},
    tz::TimeZone,
};
use serde::{Deserialize, Serialize};

use super::repeating_freeze::RepeatingFreeze;
use crate::domain::{base::Approver, pull::DeployFreeze};

/// The search for the next opening gives up after this many windows and freezes.
const MAX_LOOKAHEAD: usize = 1000;

#[derive(Debug, Default)]
pub struct Calendar {
    /// An empty list means that applies are allowed at any time outside a freeze.
    pub windows: Vec<Window>,
    pub freezes: Vec<Freeze>,
}

#[derive(Debug)]
pub struct Window {
    /// The days on which the window opens.
    pub days: Vec<Weekday>,
    /// Wall-clock times since midnight. If `to` is not after `from`, the window closes on the next day.
    pub from: SignedDuration,
    pub to: SignedDuration,
    pub zone: TimeZone,
}

#[derive(Debug)]
pub struct Freeze {
    pub from: Timestamp,
    pub until: Timestamp,
    pub zone: TimeZone,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClosedPeriod {
    pub cause: ClosedBy,
    /// When applies are next allowed, in the time zone of the rule that ends last. `None` if no opening was found.
    pub opens: Option<String>,
    /// The people who may apply all the same, in an emergency.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emergency_by: Vec<Approver>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClosedBy {
    Window,
    Freeze {
        reason: Option<String>,
    },
    /// One of the forge's own deploy freezes.
    DeployFreeze,
    /// A deploy freeze of the forge, as text, of which plangate cannot tell when it holds.
    UnreadableDeployFreeze(String),
    HiddenDeployFreezes,
}

impl Calendar {
    /// Why applies are not allowed at `now`, and until when. Returns `None` if they are allowed. `deploy_freezes` are
    /// the forge's own, which hold beside this calendar's.
    pub fn closed_period(&self, now: Timestamp, deploy_freezes: &[DeployFreeze]) -> Option<ClosedPeriod> {
        let repeating: Vec<_> = match deploy_freezes.iter().map(RepeatingFreeze::parse).collect() {
            Ok(repeating) => repeating,
            Err(cause) => return Some(ClosedPeriod { cause, opens: None, emergency_by: Vec::new() }),
        };
        let deploy_freeze_at = |at| repeating.iter().find_map(|freeze| Some((freeze.end_after(at)?, &freeze.zone)));
        let closed_until = |at| self.closed_until(at).or_else(|| deploy_freeze_at(at));
        let first = closed_until(now)?;
        let cause = match self.freeze_at(now) {
            Some(freeze) => ClosedBy::Freeze { reason: freeze.reason.clone() },
            None if deploy_freeze_at(now).is_some() => ClosedBy::DeployFreeze,
            None => ClosedBy::Window,
        };
        let ends = std::iter::successors(Some(first), |(at, _)| closed_until(*at));
        let opening = ends.take(MAX_LOOKAHEAD).last().filter(|(at, _)| closed_until(*at).is_none());
        let opens =
            opening.map(|(at, zone)| at.to_zoned_datetime(zone.clone()).strftime("%a %Y-%m-%d %H:%M %Q").to_string());
        Some(ClosedPeriod { cause, opens, emergency_by: Vec::new() })
    }

    fn freeze_at(&self, at: Timestamp) -> Option<&Freeze> {
        self.freezes.iter().find(|freeze| (freeze.from..freeze.until).contains(&at))
    }

    /// The end of the freeze, or of the gap between windows, that `at` lies in. Returns `None` if the calendar is open
    /// at `at`.
    fn closed_until(&self, at: Timestamp) -> Option<(Timestamp, &TimeZone)> {
        if let Some(freeze) = self.freeze_at(at) {
            return Some((freeze.until, &freeze.zone));
        }
        let openings = self.windows.iter().filter_map(|window| Some((window.next_opening(at)?, &window.zone)));
        openings.min_by_key(|(opens, _)| *opens).filter(|(opens, _)| *opens > at)
    }
}

impl Window {
    /// The start of this window's first occurrence that has not ended by `at`.
    fn next_opening(&self, at: Timestamp) -> Option<Timestamp> {
        let yesterday = self.zone.to_datetime(at).date().yesterday().ok()?;
        let days = yesterday.series(1.day()).take(16).filter(|day| self.days.contains(&day.weekday()));
        let to = if self.to > self.from { self.to } else { self.to + SignedDuration::from_hours(24) };
        let occurrences = days.filter_map(|day| Some((self.instant(day, self.from)?, self.instant(day, to)?)));
        occurrences.into_iter().find(|(opens, closes)| at < *closes && opens < closes).map(|(opens, _)| opens)
    }

    fn instant(&self, day: Date, wall_clock: SignedDuration) -> Option<Timestamp> {
        self.zone.to_timestamp(day.at(0, 0, 0, 0).checked_add(wall_clock).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::get("Europe/Berlin").unwrap()
    }

    fn local(text: &str) -> Timestamp {
        berlin().to_timestamp(text.parse().unwrap()).unwrap()
    }

    fn window(day: Weekday, from: i64, to: i64) -> Window {
        Window {
            days: vec![day],
            from: SignedDuration::from_hours(from),
            to: SignedDuration::from_hours(to),
            zone: berlin(),
        }
    }

    #[test]
    fn a_closed_calendar_gives_its_next_opening() {
        let freeze = Freeze { from: local("2026-12-24"), until: local("2027-01-03"), zone: berlin(), reason: None };
        let windows = vec![window(Weekday::Monday, 9, 17), window(Weekday::Friday, 22, 2)];
        let calendar = Calendar { windows, freezes: vec![freeze] };
        for (now, opens) in [
            ("2026-03-23T09:00", None),
            ("2026-03-23T16:59:59", None),
            ("2026-03-23T08:59:59", Some("Mon 2026-03-23 09:00")),
            ("2026-03-23T17:00", Some("Fri 2026-03-27 22:00")),
            ("2026-03-28T01:00", None),
            // Summer time begins on the Sunday between these two dates.
            ("2026-03-28T02:00", Some("Mon 2026-03-30 09:00")),
            ("2026-03-30T09:30", None),
            ("2026-12-22T12:00", Some("Mon 2027-01-04 09:00")),
            ("2026-12-28T12:00", Some("Mon 2027-01-04 09:00")),
        ] {
            let expected = opens.map(|opens| Some(format!("{opens} Europe/Berlin")));
            assert_eq!(calendar.closed_period(local(now), &[]).map(|closed| closed.opens), expected, "{now}");
        }
    }

    #[test]
    fn an_empty_calendar_is_open() {
        assert_eq!(Calendar::default().closed_period(local("2026-12-25"), &[]), None);
    }
}
