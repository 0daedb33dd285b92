//! The time. Logic takes it as an argument; only the tasks around it ask here.

use std::{
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

/// Seconds since 1970, to the millisecond.
pub fn wall() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1000.0
}

/// The time since this was first called. It never jumps.
pub fn steady() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}
