//! An environment's `windows` and `freezes`.

use jiff::{
    SignedDuration,
    civil::{DateTime, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::rules::{Freeze, Window};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WindowEntry {
    /// As in `[mon, tue]`. Default: all.
    days: Option<Vec<Day>>,
    /// The opening, as in `"09:00"`.
    from: WallClock,
    /// The closing, which may be on the next day.
    to: WallClock,
    /// As in `Europe/Berlin`. Default: UTC.
    timezone: Option<Zone>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FreezeEntry {
    /// The first day, as in `2026-12-24`, or a time, as in `2026-12-24T18:00`.
    from: DateOrTime,
    /// The last day, or a time.
    to: DateOrTime,
    /// Default: UTC.
    timezone: Option<Zone>,
    /// The text that a refused apply shows.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Day(Weekday);

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct WallClock(SignedDuration);

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Zone(TimeZone);

/// A date or a date with a time. A date alone means that whole day.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct DateOrTime {
    start: DateTime,
    end: DateTime,
}

impl WindowEntry {
    pub fn resolve(&self) -> Result<Window, String> {
        let days = self.days.as_ref().map_or(week().collect(), |days| days.iter().map(|day| day.0).collect::<Vec<_>>());
        if days.is_empty() {
            return Err("the window has no days: name some, or leave the key out for all".to_owned());
        }
        if self.from.0 == self.to.0 {
            return Err(
                "the window opens and closes at the same time: for a whole day, write 00:00 to 24:00".to_owned()
            );
        }
        Ok(Window { days, from: self.from.0, to: self.to.0, zone: zone(self.timezone.as_ref()) })
    }
}

impl FreezeEntry {
    pub fn resolve(&self) -> Result<Freeze, String> {
        let zone = zone(self.timezone.as_ref());
        let instant = |at| zone.to_timestamp(at).map_err(|error| error.to_string());
        let (from, until) = (instant(self.from.start)?, instant(self.to.end)?);
        if until <= from {
            return Err("the freeze ends before it begins: check from and to".to_owned());
        }
        Ok(Freeze { from, until, zone, reason: self.reason.clone() })
    }
}

fn week() -> impl Iterator<Item = Weekday> {
    Weekday::Monday.cycle_forward().take(7)
}

fn zone(given: Option<&Zone>) -> TimeZone {
    given.map_or(TimeZone::UTC, |zone| zone.0.clone())
}

impl TryFrom<String> for Day {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_named =
            |day: &Weekday| text.len() >= 3 && format!("{day:?}").to_lowercase().starts_with(&text.to_lowercase());
        week().find(is_named).map(Self).ok_or_else(|| format!("{text} is not a day: write mon, tue and so on"))
    }
}

impl TryFrom<String> for WallClock {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let minutes = || {
            let (hour, minute) = text.split_once(':')?;
            let (hour, minute) = (i64::from(hour.parse::<u8>().ok()?), i64::from(minute.parse::<u8>().ok()?));
            Some(hour * 60 + minute).filter(|minutes| minute < 60 && *minutes <= 24 * 60)
        };
        minutes()
            .map(SignedDuration::from_mins)
            .map(Self)
            .ok_or_else(|| format!("{text} is not a time: write one such as 09:00"))
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        TimeZone::get(&text)
            .map(Self)
            .map_err(|_| format!("{text} is not a time zone: write one such as Europe/Berlin"))
    }
}

impl TryFrom<String> for DateOrTime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            // The parser would silently drop an offset, so it is refused. The `timezone` key gives the zone instead.
            if text.contains(['+', '[']) || text.matches('-').count() != 2 {
                return None;
            }
            let start: DateTime = text.parse().ok()?;
            let has_a_time = text.contains(['T', 't', ' ']);
            Some(Self { start, end: if has_a_time { start } else { start.tomorrow().ok()? } })
        };
        parse().ok_or_else(|| format!("{text} is not a date: write one such as 2026-12-24 or 2026-12-24T18:00"))
    }
}
