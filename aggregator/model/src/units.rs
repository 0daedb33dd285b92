//! Numbers as people read them.

use std::time::Duration;

pub const GIBIBYTE: f64 = (1_u64 << 30) as f64;

/// A file's size.
pub fn size(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ ..1e9 => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} GB", bytes / 1e9),
    }
}

/// Such as "19.4/79.6 GiB".
pub fn memory(used: Option<u64>, total: Option<u64>) -> Option<String> {
    // Whole numbers print several times faster than floats do, and a fleet has thousands.
    let gibibytes = |bytes: u64| {
        let tenths = (10.0 * bytes as f64 / GIBIBYTE).round_ties_even() as u64;
        format!("{}.{}", tenths / 10, tenths % 10)
    };
    Some(format!("{}/{} GiB", used.map_or("-".into(), gibibytes), gibibytes(total?)))
}

/// In its two largest units, such as "3h05m".
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Exactly, such as "10s" or "1h 30m".
pub fn step(seconds: u32) -> String {
    humantime::format_duration(Duration::from_secs(seconds.into())).to_string()
}

/// A metric, to five significant digits.
pub fn value(value: f64) -> String {
    let rounded: f64 = format!("{value:.4e}").parse().unwrap_or(value);
    match value.abs() {
        _ if value.is_nan() => "nan".into(),
        0.0 | 1e-3..1e5 | f64::INFINITY => rounded.to_string(),
        1e5..1e9 => format!("{value:.0}"),
        _ => format!("{rounded:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_short_and_keep_their_meaning() {
        let values =
            [0.0, 2.144_953, -0.5, 3e-4, 1_234_567.8, 6.02e23, f64::NAN, f64::NEG_INFINITY];
        assert_eq!(
            values.map(value),
            ["0", "2.145", "-0.5", "3e-4", "1234568", "6.02e23", "nan", "-inf"]
        );
    }

    #[test]
    fn durations_keep_two_units() {
        assert_eq!(
            [59.4, 59.6, 11_100.0, 90_000.0].map(duration),
            ["59s", "1m00s", "3h05m", "1d01h"]
        );
    }
}
