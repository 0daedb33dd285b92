//! The time, in the form that the shared logic takes it.

use std::{
    sync::LazyLock,
    thread,
    time::{Duration, Instant, SystemTime},
};

use gpuwatch_core::{host::parse_utc_offset, ingest::Clock, machine::Now};
use rustix::time::{ClockId, clock_gettime};

use crate::local::command;

/// Often enough to follow daylight saving.
const ZONE_PERIOD: Duration = Duration::from_secs(600);

/// The time since this was first called.
pub fn steady() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// How much the whole process has used.
pub fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Returns whether it came true in time.
pub fn wait_until(patience: Duration, is_true: &dyn Fn() -> bool) -> bool {
    let deadline = steady() + patience;
    while !is_true() {
        if steady() >= deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Seconds since 1970.
pub fn wall() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The host's clock and time zone. `date` knows the zone, which saves carrying a reader for it.
#[derive(Default)]
pub struct HostClock {
    utc_offset: i32,
    next_zone_check: Duration,
}

impl HostClock {
    pub fn now(&mut self) -> Now {
        if steady() >= self.next_zone_check {
            let offset = command::quick(&["date", "+%z"]).and_then(|text| parse_utc_offset(&text));
            self.utc_offset = offset.unwrap_or(self.utc_offset);
            self.next_zone_check = steady() + ZONE_PERIOD;
        }
        Now { steady: steady(), clock: Clock { now: wall(), utc_offset: self.utc_offset } }
    }
}
