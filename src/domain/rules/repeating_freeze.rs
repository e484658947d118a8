//! When one of the forge's deploy freezes holds.

use croner::Cron;
use jiff::{Timestamp, tz::TimeZone};

use super::ClosedBy;
use crate::domain::pull::DeployFreeze;

pub(super) struct RepeatingFreeze {
    start: Cron,
    end: Cron,
    pub zone: TimeZone,
}

impl RepeatingFreeze {
    /// The error says why nobody can tell when the freeze holds.
    pub fn parse(freeze: &DeployFreeze) -> Result<Self, ClosedBy> {
        let DeployFreeze::Repeating { start, end, zone } = freeze else { return Err(ClosedBy::HiddenDeployFreezes) };
        let parsed =
            || Some(Self { start: start.parse().ok()?, end: end.parse().ok()?, zone: TimeZone::get(zone).ok()? });
        parsed().ok_or_else(|| ClosedBy::UnreadableDeployFreeze(format!("{start} to {end} ({zone})")))
    }

    /// The first second after the freeze that `at` lies in, or `None` if it lies in none. As in GitLab, a freeze lasts
    /// from its latest start to the first end after that, and includes both.
    pub fn end_after(&self, at: Timestamp) -> Option<Timestamp> {
        let second = Timestamp::from_second(at.as_second()).ok()?.to_zoned_datetime(self.zone.clone());
        let start = self.start.find_previous_occurrence(&second, true).ok()?;
        let Ok(end) = self.end.find_next_occurrence(&start, false) else { return Some(Timestamp::MAX) };
        Timestamp::from_second(end.timestamp().as_second() + 1).ok().filter(|after| at < *after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::rules::Calendar;

    fn freeze(start: &str, end: &str) -> DeployFreeze {
        DeployFreeze::Repeating { start: start.into(), end: end.into(), zone: "Europe/Berlin".into() }
    }

    #[test]
    fn a_freeze_lasts_from_its_latest_start_to_the_next_end() {
        let freezes = [freeze("0 23 * * 5", "0 7 * * 1"), freeze("0 0 11 JAN *", "0 12 12 JAN *")];
        for (now, opens) in [
            ("2027-01-01T22:59:59+01", None),
            ("2027-01-01T23:00:00+01", Some("Mon 2027-01-04 07:00 Europe/Berlin")),
            ("2027-01-04T07:00:00+01", Some("Mon 2027-01-04 07:00 Europe/Berlin")),
            ("2027-01-04T07:00:01+01", None),
            ("2027-01-09T12:00:00+01", Some("Tue 2027-01-12 12:00 Europe/Berlin")),
        ] {
            let closed = Calendar::default().closed_period(now.parse().unwrap(), &freezes);
            assert_eq!(closed.map(|closed| closed.opens.unwrap()).as_deref(), opens, "{now}");
        }
    }

    #[test]
    fn a_freeze_that_cannot_be_read_always_holds() {
        let closed = Calendar::default().closed_period(Timestamp::UNIX_EPOCH, &[freeze("now and then", "0 7 * * 1")]);
        let text = "now and then to 0 7 * * 1 (Europe/Berlin)".to_owned();
        assert_eq!(closed.unwrap().cause, ClosedBy::UnreadableDeployFreeze(text));
    }
}
