//! When one of the forge's deploy freezes holds.

use croner::{Cron, parser::CronParser};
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
            || Some(Self { start: parse_cron(start)?, end: parse_cron(end)?, zone: TimeZone::get(zone).ok()? });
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

/// GitLab also takes `1/2` for `1-23/2`, and a range such as `22-2` or `fri-mon` that goes past the field's end.
fn parse_cron(text: &str) -> Option<Cron> {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    const DAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
    const FIELDS: [(usize, usize, &[&str]); 5] =
        [(0, 59, &[]), (0, 23, &[]), (1, 31, &[]), (1, 12, &MONTHS), (0, 6, &DAYS)];
    let split_ranges = |(field, (first, last, names)): (&str, (usize, usize, &[&str]))| {
        let number = |word: &str| {
            word.parse().ok().or_else(|| Some(first + names.iter().position(|name| name.eq_ignore_ascii_case(word))?))
        };
        let split = |item: &str| match item.split_once('-').and_then(|(from, to)| number(from).zip(number(to))) {
            Some((from, to)) if to < from && from <= last => format!("{from}-{last},{first}-{to}"),
            _ => item.to_owned(),
        };
        field.split(',').map(split).collect::<Vec<_>>().join(",")
    };
    let fields: Vec<_> = text.split_whitespace().collect();
    let text = if fields.len() == FIELDS.len() {
        fields.into_iter().zip(FIELDS).map(split_ranges).collect::<Vec<_>>().join(" ")
    } else {
        text.to_owned()
    };
    CronParser::builder().sloppy_ranges(true).build().parse(&text).ok()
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

    #[test]
    fn a_range_may_go_past_the_end_of_its_field() {
        let friday: Timestamp = "2026-03-27T12:00Z".parse().unwrap();
        for (text, next) in [
            ("0 0 * * fri-mon", "03-28 00"),
            ("0 22-2 * * *", "03-27 22"),
            ("0 1/2 * * *", "03-27 13"),
            ("0 0 1 nov-feb *", "11-01 00"),
        ] {
            let found = parse_cron(text)
                .unwrap()
                .find_next_occurrence(&friday.to_zoned_datetime(TimeZone::UTC), false)
                .unwrap();
            assert_eq!(found.strftime("%m-%d %H").to_string(), next, "{text}");
        }
    }
}
