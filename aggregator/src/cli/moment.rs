//! A time, as people give one on the command line.

use std::str::FromStr;

use gpuwatch_proto::TimeRange;
use gpuwatch_server::{clock::wall, settings::Span};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    SecondsAgo(f64),
    At(f64),
}

pub fn range(since: Moment, until: Option<Moment>) -> TimeRange {
    let now = wall();
    TimeRange { since: Some(since.time(now)), until: until.map(|it| it.time(now)) }
}

/// For a duration that people think of in minutes or days, where a bare number is no safe guess.
pub fn with_unit(text: &str) -> Result<Span, String> {
    match text.trim().parse::<f64>() {
        Ok(number) if number > 0.0 => {
            Err(format!("it needs a unit, as in {number}m, {number}h or {number}d"))
        }
        _ => text.parse(),
    }
}

impl Moment {
    fn time(self, now: f64) -> f64 {
        match self {
            Self::SecondsAgo(seconds) => (now - seconds).max(0.0),
            Self::At(time) => time,
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let time = text.strip_prefix('@').map_or_else(
            || Some(text.parse::<Timestamp>().ok().or_else(local)?.as_duration().as_secs_f64()),
            |seconds| seconds.parse().ok(),
        );
        let ago = || match text {
            "now" => Some(Self::SecondsAgo(0.0)),
            _ => with_unit(text).ok().map(|span| Self::SecondsAgo(span.seconds())),
        };
        time.map(Self::At).or_else(ago).ok_or_else(|| {
            format!("{text:?} is not a time such as 6h, 30d, '2026-03-01 22:00' or @1772402400")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_an_age_or_a_date() {
        for (text, moment) in [
            ("6h", Moment::SecondsAgo(21_600.0)),
            ("now", Moment::SecondsAgo(0.0)),
            ("2026-03-01T23:00+01:00", Moment::At(1_772_402_400.0)),
            ("@1772402400", Moment::At(1_772_402_400.0)),
        ] {
            assert_eq!(text.parse(), Ok(moment));
        }
        let local = |text: &str| text.parse::<Moment>().unwrap().time(0.0);
        assert_eq!(local("2026-01-10 22:00") - local("2026-01-10"), 22.0 * 3600.0);
        assert!(["yesterday", "30"].iter().all(|text| text.parse::<Moment>().is_err()));
    }
}
