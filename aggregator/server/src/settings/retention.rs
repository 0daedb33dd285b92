//! The `[history]` table: how long each kind of record is kept, and how large the database may grow.

use std::{str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

use super::values::{ByteSize, Span, deserialize_by_parsing};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub every_reading: Kept,
    pub ten_seconds: Kept,
    pub one_minute: Kept,
    /// Also who held which GPU, and usage.
    pub hourly: Kept,
    pub events: Kept,
    #[serde(deserialize_with = "a_day_or_more")]
    pub runs: Kept,
    #[serde(deserialize_with = "a_workable_size")]
    pub max_size: ByteSize,
}

#[derive(Clone, Copy, Debug)]
pub struct Kept(Duration);

impl Default for Retention {
    fn default() -> Self {
        let [every_reading, ten_seconds, one_minute, hourly, events, runs] =
            [HOUR, 2 * DAY, 30 * DAY, 731 * DAY, 90 * DAY, 90 * DAY]
                .map(|seconds| Kept(Duration::from_secs(seconds)));
        Self {
            every_reading,
            ten_seconds,
            one_minute,
            hourly,
            events,
            runs,
            max_size: ByteSize(100_000_000_000),
        }
    }
}

impl From<Retention> for gpuwatch_store::Retention {
    fn from(kept: Retention) -> Self {
        let seconds = |Kept(time)| time.as_secs_f64();
        Self {
            tiers: [kept.every_reading, kept.ten_seconds, kept.one_minute, kept.hourly]
                .map(seconds),
            events: seconds(kept.events),
            runs: seconds(kept.runs),
            max_bytes: kept.max_size.0,
        }
    }
}

impl FromStr for Kept {
    type Err = String;

    /// To take days for seconds, or months for minutes, would delete history.
    fn from_str(text: &str) -> Result<Self, String> {
        let Span(time) = text.parse()?;
        let mut units = text.split(|char: char| !char.is_alphabetic());
        let is_unclear =
            text.trim().parse::<f64>().is_ok() || units.any(|it| ["m", "M"].contains(&it));
        if is_unclear && !time.is_zero() {
            return Err(format!(
                "{text:?} is ambiguous. Give a unit such as s, min, h, d or months"
            ));
        }
        Ok(Self(time))
    }
}

deserialize_by_parsing!(Kept);

fn a_day_or_more<'de, D: Deserializer<'de>>(from: D) -> Result<Kept, D::Error> {
    let kept = Some(Kept::deserialize(from)?).filter(|kept| kept.0.as_secs() >= DAY);
    kept.ok_or_else(|| D::Error::custom("runs are listed for a day, so keep them for 1d or more"))
}

fn a_workable_size<'de, D: Deserializer<'de>>(from: D) -> Result<ByteSize, D::Error> {
    let size = ByteSize::deserialize(from)?;
    Some(size)
        .filter(|size| size.0 >= 1_000_000)
        .ok_or_else(|| D::Error::custom("give the database 1MB or more"))
}
