//! Where a run's user is, which decides what `${run.today}` is.

use std::str::FromStr;

use jiff::{Timestamp, civil::DateTime, tz};
use pae_core::RunTime;
use serde::Deserialize;

/// A time zone by its IANA name, such as `Europe/Berlin`. The default is the machine's.
///
/// ```
/// let berlin: pae_exec::TimeZone = "Europe/Berlin".parse()?;
/// assert_eq!(berlin.read("2026-03-31T09:30:00")?.to_string(), "2026-03-31T09:30:00+02:00");
/// assert_eq!(berlin.read("2026-01-31")?.to_string(), "2026-01-31T00:00:00+01:00");
/// assert_eq!(berlin.read("2026-03-31T23:30:00-05:00")?.today(), "2026-03-31");
/// assert!(berlin.read("31.03.2026").is_err() && "Berlin".parse::<pae_exec::TimeZone>().is_err());
/// # Ok::<_, String>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeZone(Option<tz::TimeZone>);

impl TimeZone {
    /// Reads a date, or a date and time. Without an offset of its own, it is in this zone.
    pub fn read(&self, text: &str) -> Result<RunTime, String> {
        text.parse().or_else(|_| {
            let instant = text.parse::<DateTime>().and_then(|local| self.zone().to_timestamp(local));
            instant.ok().and_then(|instant| self.at(instant)).ok_or_else(|| {
                format!("`{text}` is not a time; write 2026-03-31, 2026-03-31T09:30:00 or 2026-03-31T09:30:00+02:00")
            })
        })
    }

    pub(crate) fn now(&self) -> Option<RunTime> {
        self.at(Timestamp::now())
    }

    fn at(&self, instant: Timestamp) -> Option<RunTime> {
        format!("{:.0}", instant.display_with_offset(self.zone().to_offset(instant))).parse().ok()
    }

    fn zone(&self) -> tz::TimeZone {
        self.0.clone().unwrap_or_else(tz::TimeZone::system)
    }
}

impl FromStr for TimeZone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown =
            |_| format!("this machine's time zone database has no `{name}`; a name looks like Europe/Berlin");
        tz::TimeZone::get(name).map(|zone| Self(Some(zone))).map_err(unknown)
    }
}

impl TryFrom<String> for TimeZone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}
