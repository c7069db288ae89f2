//! The time at which a run started, where its user is.

use std::{fmt, str::FromStr};

use jiff::{Timestamp, civil::DateTime, fmt::temporal::Pieces, tz::Offset};
use serde::{Deserialize, Serialize};

/// A time with its offset from UTC, to the second. It reads and displays as RFC 3339.
///
/// ```
/// let time: pae_core::RunTime = "2026-03-31T09:30:00+02:00".parse()?;
/// assert_eq!((time.today(), time.weekday()), ("2026-03-31".into(), "Tuesday".into()));
/// # Ok::<_, String>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RunTime {
    local: DateTime,
    offset: Offset,
}

impl RunTime {
    /// The date, such as `2026-03-31`.
    pub fn today(&self) -> String {
        self.local.date().to_string()
    }

    /// The day of the week, in English.
    pub fn weekday(&self) -> String {
        self.local.strftime("%A").to_string()
    }
}

impl fmt::Display for RunTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, minutes) =
            (if self.offset.is_negative() { '-' } else { '+' }, self.offset.seconds().abs() / 60);
        write!(f, "{}{sign}{:02}:{:02}", self.local.strftime("%Y-%m-%dT%H:%M:%S"), minutes / 60, minutes % 60)
    }
}

impl FromStr for RunTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let offset = Pieces::parse(text).ok().and_then(|pieces| pieces.to_numeric_offset());
        let (instant, offset) = (text.parse::<Timestamp>().ok().zip(offset))
            .ok_or_else(|| format!("`{text}` is not a time such as 2026-03-31T09:30:00+02:00"))?;
        Ok(Self { local: offset.to_datetime(instant), offset })
    }
}

impl TryFrom<String> for RunTime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RunTime> for String {
    fn from(time: RunTime) -> Self {
        time.to_string()
    }
}
