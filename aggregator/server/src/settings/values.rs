//! Values that are checked the same way in the settings and on the command line.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    ops::RangeInclusive,
    str::FromStr,
    time::Duration,
};

use gpuwatch_core::{discover::check_pattern, gpu::SOURCES};
use gpuwatch_proto::{SlurmRole, Transport};
use serde::Deserialize;

use crate::names::{HostName, Label};

const INTERVALS: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(300);
const DELAYS: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(30 * 86_400);

/// The time between readings.
#[derive(Clone, Copy, Debug)]
pub struct Interval(pub Duration);

#[derive(Clone, Copy, Debug)]
pub struct Delay(pub Duration);

/// Any length of time.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub Duration);

#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteSize(pub u64);

/// Where to listen.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub SocketAddr);

#[derive(Clone, Copy, Debug, Default)]
pub struct TransportName(pub Transport);

#[derive(Clone, Copy, Debug, Default)]
pub struct SlurmRoleName(pub SlurmRole);

/// The name of an environment variable.
#[derive(Clone, Debug)]
pub struct Variable(pub String);

/// With 0 or "none" there is no limit.
#[derive(Clone, Copy, Debug)]
pub struct Timeout(pub Option<Duration>);

#[derive(Clone, Copy, Debug)]
pub struct Retries(pub u32);

/// A path or glob on a host.
#[derive(Clone, Debug)]
pub struct LogPath(pub String);

#[derive(Clone, Debug)]
pub struct GpuSource(pub String);

/// Where a push agent reaches this aggregator.
#[derive(Clone, Debug)]
pub struct PushUrl(pub String);

impl FromStr for PushUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(gpuwatch_uplink::address_of(text).map(|_| Self(text.into()))?)
    }
}

impl FromStr for GpuSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = SOURCES.contains(&text).then(|| Self(text.into()));
        known.ok_or_else(|| format!("{text:?} is not one of {}", SOURCES.join(", ")))
    }
}

impl FromStr for Interval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let interval = Some(duration(text)?).filter(|interval| INTERVALS.contains(interval));
        interval.map(Self).ok_or_else(|| "the interval must be from 0.5s to 5m".into())
    }
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let delay = Some(duration(text)?).filter(|delay| DELAYS.contains(delay));
        delay.map(Self).ok_or_else(|| "the delay must be from 1s to 30d".into())
    }
}

impl Span {
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        duration(text).map(Self)
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percent = text.trim_end_matches(['%', ' ']).parse().ok();
        let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
        percent.map(Self).ok_or_else(|| "a percentage must be from 0 to 100".into())
    }
}

impl FromStr for ByteSize {
    type Err = String;

    /// G is a power of ten, so that a card that is sold as "80GB" has 80G.
    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let factor = match unit.trim().to_lowercase().trim_end_matches('b') {
            "m" => 1e6,
            "g" => 1e9,
            "t" => 1e12,
            "mi" => 1024.0 * 1024.0,
            "gi" => 1024.0 * 1024.0 * 1024.0,
            _ => f64::NAN,
        };
        let bytes = number.trim().parse::<f64>().ok().map(|it| it * factor).filter(|it| *it >= 0.0);
        bytes
            .map(|it| Self(it as u64))
            .ok_or_else(|| format!("{text:?} is not a size in M, G or T, such as 40G or 500MiB"))
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let addresses = match text.trim_start_matches(':').parse::<u16>() {
            Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
            Err(_) => text.to_socket_addrs(),
        };
        let address = addresses.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        address
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not an address such as 127.0.0.1:7610"))
    }
}

impl FromStr for TransportName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self(Transport::Unspecified)),
            "builtin" => Ok(Self(Transport::Builtin)),
            "system" => Ok(Self(Transport::System)),
            _ => Err(format!("{text:?} is not one of auto, builtin, system")),
        }
    }
}

impl FromStr for SlurmRoleName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self(SlurmRole::Unspecified)),
            "login" => Ok(Self(SlurmRole::Login)),
            "off" => Ok(Self(SlurmRole::Off)),
            _ => Err(format!("{text:?} is not one of auto, login, off")),
        }
    }
}

impl FromStr for Variable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_allowed = |char: char| char.is_ascii_alphanumeric() || char == '_';
        if text.is_empty() || !text.chars().all(is_allowed) {
            // It may be the password itself, so it is not repeated.
            return Err("give the name of an environment variable, such as LAB_PASSWORD".into());
        }
        Ok(Self(text.into()))
    }
}

impl FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = if text == "none" { Duration::ZERO } else { duration(text)? };
        Ok(Self(Some(time).filter(|time| !time.is_zero())))
    }
}

impl FromStr for Retries {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let retries = text.parse().ok().filter(|retries| *retries <= 10);
        retries.map(Self).ok_or_else(|| "the retries must be a whole number from 0 to 10".into())
    }
}

impl FromStr for LogPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match check_pattern(text) {
            Ok(()) if text.is_empty() => Err("a log's path cannot be empty".into()),
            Ok(()) => Ok(Self(text.into())),
            Err(error) => Err(format!(
                "{text:?} is not a path or glob: {}. Write a plain [ as [[]",
                error.msg
            )),
        }
    }
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 5s or 2min"))
}

/// In the settings, any of these may be written with or without quotes where TOML allows.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, or text in quotes")]
pub enum Scalar {
    Text(String),
    Number(f64),
}

macro_rules! deserialize_by_parsing {
    ($($kind:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                use $crate::settings::values::Scalar;
                match Scalar::deserialize(from)? {
                    Scalar::Text(text) => text.parse(),
                    Scalar::Number(number) => number.to_string().parse(),
                }
                .map_err(serde::de::Error::custom)
            }
        }
    )*};
}
pub(super) use deserialize_by_parsing;

deserialize_by_parsing!(Interval, ByteSize, Delay, Percent, Address, HostName, LogPath, GpuSource);
deserialize_by_parsing!(Label, TransportName, Variable, Timeout, Retries, PushUrl, SlurmRoleName);
