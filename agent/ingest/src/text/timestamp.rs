//! Dates and times as loggers print them.

use super::{skip_spaces, take_while};
use crate::Clock;

const DAY: f64 = 86_400.0;
const MEAN_YEAR: f64 = 365.2425 * DAY;
/// A stamp without a date may lie this far after the clock and still be from today.
const CLOCK_SKEW: f64 = 3_600.0;
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

#[derive(Clone, Copy)]
struct Date {
    year: Option<i64>,
    month: i64,
    day: i64,
}

/// Reads the timestamp that `text` starts with, as Unix seconds, and gives the rest.
/// A missing year or date is the latest that does not put the stamp in the future.
pub fn read_timestamp(text: &str, clock: Clock) -> Option<(f64, &str)> {
    let date = read_iso_date(text).or_else(|| read_numeric_date(text));
    let (mut date, rest) = match date.or_else(|| read_worded_date(text)) {
        Some((date, rest)) => (
            Some(date),
            take_while(rest, |byte| matches!(byte, b' ' | b'T' | b'_' | b'-' | b':' | b',')).1,
        ),
        None => (None, text),
    };
    let (time_of_day, rest) = read_time_of_day(rest, date.is_some())?;
    let (zone, mut rest) = read_zone(rest).unwrap_or((clock.utc_offset.into(), rest));
    if let Some(Date { year: year @ None, .. }) = &mut date
        && let Some((late_year @ 1970..2200, after)) =
            rest.strip_prefix(' ').and_then(|r| field(r, 4, 4))
        && !after.starts_with(|c: char| c.is_ascii_digit())
        && text.starts_with(char::is_alphabetic)
    {
        (*year, rest) = (Some(late_year), after);
    }
    let since_midnight = time_of_day - zone as f64;
    let on = |year, date: Date| days_since_1970(year, date) as f64 * DAY + since_midnight;
    let time = match date {
        Some(date @ Date { year: Some(year), .. }) => on(year, date),
        Some(date) => {
            let this_year = 1970 + i64::from((clock.now / MEAN_YEAR) as i16);
            let candidates = [1, 0, -1].map(|shift| on(this_year + shift, date));
            candidates.into_iter().find(|&time| time <= clock.now + DAY)?
        }
        None => ((clock.now + CLOCK_SKEW - since_midnight) / DAY).floor() * DAY + since_midnight,
    };
    Some((time, rest))
}

/// The time that a number stands for, if it is plausible as Unix seconds or milliseconds.
pub fn unix_time(value: f64) -> Option<f64> {
    [value, value / 1e3].into_iter().find(|seconds| (1e9..4e9).contains(seconds))
}

#[inline]
fn field(text: &str, min_digits: usize, max_digits: usize) -> Option<(i64, &str)> {
    let (mut value, mut digits) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = text.as_bytes().get(digits) {
        if digits == max_digits {
            return None;
        }
        (value, digits) = (value * 10 + i64::from(digit - b'0'), digits + 1);
    }
    (digits >= min_digits).then(|| (value, &text[digits..]))
}

/// The number that these bytes spell, if all are digits.
#[inline(always)]
fn fixed<const N: usize>(digits: [u8; N]) -> Option<i64> {
    let value = digits.iter().fold(0, |value, digit| value * 10 + i64::from(digit & 0xf));
    digits.iter().all(u8::is_ascii_digit).then_some(value)
}

/// A short cut for the commonest date, `2026-03-02`.
fn read_iso_date(text: &str) -> Option<(Date, &str)> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, b' ' | b'T', ..] = text.as_bytes() else {
        return None;
    };
    let (year, month, day) = (fixed([y1, y2, y3, y4])?, fixed([m1, m2])?, fixed([d1, d2])?);
    let valid = (1..=12).contains(&month) && (1..=31).contains(&day);
    valid.then(|| (Date { year: Some(year), month, day }, &text[10..]))
}

fn read_numeric_date(text: &str) -> Option<(Date, &str)> {
    let (first, rest) = field(text, 1, 8)?;
    let digits = text.len() - rest.len();
    let next = |text| field(str::strip_prefix(text, ['-', '/', '.', '年', '月'])?, 1, 4);
    let (year, month, day, rest) = match (digits, next(rest)) {
        (8, _) => (Some(first / 10_000), first / 100 % 100, first % 100, rest),
        (4, None) => (None, first / 100, first % 100, rest),
        (_, None) => return None,
        (_, Some((second, after))) => match next(after) {
            Some((third, after)) if digits == 4 => (Some(first), second, third, after),
            Some((year @ 1000.., after)) if first > 12 || rest.starts_with('.') => {
                (Some(year), second, first, after)
            }
            Some((year @ 1000.., after)) => (Some(year), first, second, after),
            Some((third, after)) if first > 12 => (Some(2000 + first), second, third, after),
            Some((year, after)) => (Some(2000 + year), first, second, after),
            None => (None, first, second, after),
        },
    };
    let valid = (1..=12).contains(&month) && (1..=31).contains(&day);
    valid.then(|| (Date { year, month, day }, rest.strip_prefix('日').unwrap_or(rest)))
}

/// `Fri Dec 25`, `Dec 25`, `25/Dec/2026` or `Fri, 25 Dec 2026`.
fn read_worded_date(text: &str) -> Option<(Date, &str)> {
    fn name<'a>(names: &[&str], text: &'a str) -> Option<(i64, &'a str)> {
        let (word, rest) = text.split_at_checked(3)?;
        let index = names.iter().position(|name| *name == word)?;
        Some((index as i64 + 1, rest.trim_start_matches([' ', ',', '/', '-'])))
    }
    let text = name(&WEEKDAYS, text).map_or(text, |(_, rest)| rest);
    if let Some((month, rest)) = name(&MONTHS, text) {
        let (day, rest) = field(rest, 1, 2)?;
        return Some((Date { year: None, month, day }, rest));
    }
    let (day, rest) = field(text, 1, 2)?;
    let (month, rest) = name(&MONTHS, rest.strip_prefix([' ', '/', '-'])?)?;
    let (year, after_year) = field(rest, 4, 4).unzip();
    Some((Date { year, month, day }, after_year.unwrap_or(rest)))
}

/// Without a date before it, `0:01:02` or `01:02` is more likely a duration.
fn read_time_of_day(text: &str, has_date: bool) -> Option<(f64, &str)> {
    let (mut hour, rest) = field(text, if has_date { 1 } else { 2 }, 2)?;
    let (minute, rest) = field(rest.strip_prefix(':')?, 2, 2)?;
    let seconds = rest.strip_prefix(':').and_then(|rest| field(rest, 2, 2));
    let (second, mut rest) = seconds.or(has_date.then_some((0, rest)))?;
    let mut fraction = 0.0;
    if let Some(digits) = rest.strip_prefix(['.', ','])
        && let Some((value, after)) = field(digits, 1, 9)
    {
        fraction = value as f64 / 10_u32.pow((digits.len() - after.len()) as u32) as f64;
        rest = after;
    }
    for (suffix, shift) in [(" AM", 0), (" PM", 12)] {
        if let Some(after) = rest.strip_prefix(suffix) {
            (hour, rest) = (hour % 12 + shift, after);
        }
    }
    let valid = hour < 24 && minute < 60 && second <= 60;
    valid.then_some(((hour * 3600 + minute * 60 + second) as f64 + fraction, rest))
}

fn read_zone(text: &str) -> Option<(i64, &str)> {
    if let Some(rest) = text.strip_prefix('Z').or_else(|| text.strip_prefix(" UTC")) {
        return Some((0, rest));
    }
    let text = skip_spaces(text);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let digits = text.strip_prefix(['+', '-'])?;
    let (hours, minutes, rest) = match field(digits, 4, 4) {
        Some((both, rest)) => (both / 100, both % 100, rest),
        None => {
            let (hours, rest) = field(digits, 2, 2)?;
            let (minutes, rest) = field(rest.strip_prefix(':')?, 2, 2)?;
            (hours, minutes, rest)
        }
    };
    (hours <= 14 && minutes < 60).then_some((sign * (hours * 3600 + minutes * 60), rest))
}

fn days_since_1970(year: i64, date: Date) -> i64 {
    const DAYS_BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
    let leap_days_through = |year: i64| year / 4 - year / 100 + year / 400;
    let leap_days = leap_days_through(year - i64::from(date.month <= 2)) - leap_days_through(1969);
    (year - 1970) * 365 + leap_days + DAYS_BEFORE_MONTH[date.month as usize - 1] + date.day - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-03-01 12:00:00 UTC, just after a leap day.
    const NOON: f64 = 1_709_294_400.0;

    fn seconds_after_noon(text: &str) -> Option<f64> {
        let clock = Clock { now: NOON + 60.0, utc_offset: 3600 };
        let (time, rest) = read_timestamp(text, clock)?;
        assert_eq!(rest, "", "{text}");
        Some(time - NOON)
    }

    #[test]
    fn every_spelling_gives_the_same_time() {
        for text in [
            "2024-03-01T12:00:00Z",
            "2024-03-01T07:00:00-05:00",
            "2024-03-01 13:00:00,000",
            "2024/3/1 13:00",
            "2024年03月01日 13:00:00",
            "20240301 13:00:00",
            "24-03-01 13:00:00.000",
            "03/01/2024 01:00:00 PM",
            "01.03.2024 13:00:00",
            "01/Mar/2024:14:00:00 +0200",
            "Fri Mar  1 13:00:00 2024",
            "Mar 1 13:00:00",
            "1 Mar 13:00",
            "03/01 13:00:00",
            "0301 13:00:00",
            "13:00:00",
        ] {
            assert_eq!(seconds_after_noon(text), Some(0.0), "{text}");
        }
    }

    #[test]
    fn incomplete_stamps_lie_in_the_past() {
        assert_eq!(seconds_after_noon("23:00:00.25"), Some(-14.0 * 3600.0 + 0.25));
        assert_eq!(seconds_after_noon("12/31 13:00:00"), Some(-61.0 * DAY));
    }

    #[test]
    fn durations_and_fractions_are_not_stamps() {
        for text in ["0:01:02", "01:02", "3/10 loss", "25:00:00", "2024-13-01 10:00:00"] {
            assert_eq!(seconds_after_noon(text), None, "{text}");
        }
    }
}
