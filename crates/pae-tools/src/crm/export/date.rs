//! Dates as they are written: `2024-01-31T09:30:00Z`, `31/01/2024`, `Jan 31, 2024`, `2024年1月31日`, `45322`.
//!
//! A time zone is ignored: the date is the one that the export shows.

use jiff::{
    Span, Timestamp,
    civil::{Date, date},
    tz::TimeZone,
};
use serde::Deserialize;

use super::{Unread, amount::plain, vocabulary::valued};
use crate::crm::matching::key;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::crm) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

pub(in crate::crm) struct Moment {
    pub date: Date,
    /// `HH:MM:SS`, unless it is midnight.
    pub time: Option<String>,
}

/// The orders that some dates all make sense in.
#[derive(Clone, Copy)]
pub(super) struct Orders([bool; 3]);

impl Orders {
    pub(super) const ANY: Self = Self([true; 3]);

    pub(super) fn narrow(&mut self, text: &str) {
        let text: String = text.chars().map(plain).collect();
        let dates =
            split_time(&text).map(|(day, _)| day).filter(|day| unmistakable(day).is_none()).map(readings);
        if let Some(dates) = dates.filter(|dates| dates.iter().any(Option::is_some)) {
            self.0 = std::array::from_fn(|order| self.0[order] && dates[order].is_some());
        }
    }
}

/// `shown` is asked only about a date that makes sense in several orders. It gives the better evidence first.
pub(super) fn read(
    text: &str,
    stated: Option<DateOrder>,
    shown: impl FnOnce() -> [Orders; 2],
) -> Result<Moment, Unread> {
    let text: String = text.chars().map(plain).collect();
    let (day, time) = split_time(&text).ok_or(Unread::Invalid)?;
    let date = match (serial(day).or_else(|| unmistakable(day)), stated) {
        (Some(date), _) => date,
        (None, Some(order)) => in_order(day, order).ok_or(Unread::Invalid)?,
        (None, None) => choose(day, shown)?,
    };
    Ok(Moment { date, time })
}

fn choose(day: &str, shown: impl FnOnce() -> [Orders; 2]) -> Result<Date, Unread> {
    let only = |dates: [Option<Date>; 3]| {
        let mut dates = dates.into_iter().flatten();
        dates.next().filter(|first| dates.all(|date| date == *first))
    };
    let mut dates = readings(day);
    dates.iter().flatten().next().ok_or(Unread::Invalid)?;
    if only(dates).is_none() {
        for Orders(allowed) in shown() {
            if only(dates).is_none() && allowed.contains(&true) {
                dates = std::array::from_fn(|order| dates[order].filter(|_| allowed[order]));
            } else {
                break;
            }
        }
    }
    // Where dates have dots, the day comes first, unless the file shows otherwise.
    only(dates).or(dates[0].filter(|date| day.contains('.') && !is_far_ahead(*date))).ok_or(Unread::Ambiguous)
}

/// The date with the day, the month and the year first. `31/01/24` is not read as a day of 2031 until that is near.
fn readings(day: &str) -> [Option<Date>; 3] {
    let [dmy, mdy, ymd] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd].map(|order| in_order(day, order));
    let is_plausible =
        |date: &Date| (!day.contains('.') || dmy.is_some_and(is_far_ahead)) && !is_far_ahead(*date);
    // A short year that comes first has a month and a day of two digits after it.
    [dmy, mdy, ymd.filter(|_| numbers(day).all(|part| part.len() == 2)).filter(is_plausible)]
}

fn is_far_ahead(date: Date) -> bool {
    date.year() > TimeZone::UTC.to_datetime(Timestamp::now()).year() + 1
}

fn split_time(text: &str) -> Option<(&str, Option<String>)> {
    let Some((before, after)) = text.split_once(':') else { return Some((text, None)) };
    let day = before.trim_end_matches(|c: char| c.is_ascii_digit());
    let two_digits = |text: &str| text.get(..2)?.parse::<u8>().ok();
    let hour: u8 = before[day.len()..].parse().ok().filter(|hour| *hour < 24)?;
    let minute = two_digits(after)?;
    let second = after[2..].strip_prefix(':').and_then(two_digits).unwrap_or(0);
    let says = |half: &str| after.to_ascii_lowercase().contains(half);
    let hour = match () {
        () if says("pm") || day.contains("下午") => hour % 12 + 12,
        () if says("am") => hour % 12,
        () => hour,
    };
    let time = ((hour, minute, second) != (0, 0, 0)).then(|| format!("{hour:02}:{minute:02}:{second:02}"));
    Some((day.trim_end_matches(['T', ' ', ',']), time))
}

/// Spreadsheets count days. Five digits cover the years 1927 to 2173.
fn serial(text: &str) -> Option<Date> {
    let (days, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let days: u32 = days.parse().ok().filter(|days| (10_000..100_000).contains(days))?;
    fraction
        .bytes()
        .all(|b| b.is_ascii_digit())
        .then(|| date(1899, 12, 30).saturating_add(Span::new().days(days)))
}

/// A date that starts with its year, or that names its month.
fn unmistakable(text: &str) -> Option<Date> {
    let mut parts = numbers(text);
    let month = || text.split(|c: char| !c.is_alphabetic()).filter_map(month_named).next_back();
    match [parts.next(), parts.next(), parts.next(), parts.next()] {
        [Some(all), None, ..] if all.len() == 8 => build(&all[..4], all[4..6].parse().ok()?, &all[6..]),
        [Some(year), Some(month), Some(day), None] if year.len() == 4 => {
            build(year, month.parse().ok()?, day)
        }
        [Some(year), Some(day), None, _] if year.len() == 4 => build(year, month()?, day),
        [Some(day), Some(year), None, _] => build(year, month()?, day),
        _ => None,
    }
}

fn in_order(text: &str, order: DateOrder) -> Option<Date> {
    let mut parts = numbers(text);
    let [Some(a), Some(b), Some(c), None] = [parts.next(), parts.next(), parts.next(), parts.next()] else {
        return None;
    };
    let (year, month, day) = match order {
        DateOrder::Dmy => (c, b, a),
        DateOrder::Mdy => (c, a, b),
        DateOrder::Ymd => (a, b, c),
    };
    build(year, month.parse().ok()?, day)
}

fn numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty())
}

fn build(year: &str, month: i8, day: &str) -> Option<Date> {
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        // As spreadsheets and POSIX agree for these years.
        (2, year @ ..69) => 2000 + year,
        (2, year) => 1900 + year,
        _ => return None,
    };
    Date::new(year, month, day.parse().ok()?).ok()
}

/// English, German, French and Spanish months, whole or shortened.
fn month_named(word: &str) -> Option<i8> {
    let word = Some(key(word)).filter(|word| word.len() >= 3)?;
    let months = valued("month_").filter(|(_, names)| names.iter().any(|name| name.starts_with(&word)));
    months.filter_map(|(month, _)| month.parse().ok()).min()
}
