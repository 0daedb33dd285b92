//! The units that a printer switches between as a value grows.

use serde::{Deserialize, Serialize};

/// How large a unit is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scale {
    Nanoseconds(u64),
    Bytes(u64),
}

impl Scale {
    /// Of a rate such as `ms/step`, the part before the slash.
    pub fn of(unit: &str) -> Option<Self> {
        const SECOND: u64 = 1_000_000_000;
        Some(match unit.split('/').next()? {
            "ns" => Self::Nanoseconds(1),
            "us" | "µs" => Self::Nanoseconds(1000),
            "ms" => Self::Nanoseconds(1_000_000),
            "s" | "sec" | "secs" | "seconds" | "秒" => Self::Nanoseconds(SECOND),
            "min" | "mins" | "minutes" => Self::Nanoseconds(60 * SECOND),
            "h" | "hours" => Self::Nanoseconds(3600 * SECOND),
            "kB" | "KB" => Self::Bytes(1000),
            "MB" => Self::Bytes(1_000_000),
            "GB" => Self::Bytes(1_000_000_000),
            "TB" => Self::Bytes(1_000_000_000_000),
            "KiB" => Self::Bytes(1 << 10),
            "MiB" => Self::Bytes(1 << 20),
            "GiB" => Self::Bytes(1 << 30),
            "TiB" => Self::Bytes(1 << 40),
            _ => return None,
        })
    }

    /// A value of this unit in another, if they measure the same thing.
    pub fn convert(self, value: f64, to: Self) -> Option<f64> {
        let (from, to) = match (self, to) {
            (Self::Nanoseconds(from), Self::Nanoseconds(to))
            | (Self::Bytes(from), Self::Bytes(to)) => (from as f64, to as f64),
            _ => return None,
        };
        // Counting in millionths keeps 1.1 s from becoming 1100.0000000000002 ms.
        let millionths = (value * 1e6).round();
        Some(match millionths / 1e6 == value {
            true => millionths * from / (1e6 * to),
            false => value * from / to,
        })
    }
}
