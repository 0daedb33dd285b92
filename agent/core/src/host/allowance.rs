//! Caps the processor time that a flood of log lines can take from the host.

use std::time::Duration;

/// In the long run the agent takes one part in this many of a core,
const PARTS: u32 = 20;
/// and it may be this far ahead of that, so that a log's past is read at full speed.
const BURST: Duration = Duration::from_secs(3);
/// Fewer and longer rests cost fewer wake-ups.
const LEAST_REST: Duration = Duration::from_millis(100);

pub struct Allowance {
    used: Duration,
    /// When all that has been used will have been earned.
    earned_by: Duration,
}

impl Allowance {
    /// What the process has `used` before is not held against it.
    pub fn new(used: Duration) -> Self {
        Self { used, earned_by: Duration::ZERO }
    }

    /// How long to put off whatever can wait, given all the processor time `used` so far.
    pub fn rest(&mut self, used: Duration, now: Duration) -> Duration {
        let spent = used.saturating_sub(std::mem::replace(&mut self.used, used));
        self.earned_by = self.earned_by.max(now) + spent * PARTS;
        match self.earned_by.saturating_sub(now + BURST * PARTS) {
            Duration::ZERO => Duration::ZERO,
            rest => rest.max(LEAST_REST),
        }
    }
}
