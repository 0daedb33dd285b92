//! Notices that a job may be done with a log, as it is between two trials or folds.

use std::time::Duration;

/// A log grows steadily once it has grown this many times.
const STEADY_GROWTHS: u8 = 3;
/// It is quiet after this many of its usual gaps.
const QUIET_GAPS: u32 = 3;

#[derive(Default)]
pub(super) struct PauseDetector {
    position: u64,
    last_growth: Duration,
    gap: Duration,
    growths: u8,
    is_complete: bool,
    has_paused: bool,
}

impl PauseDetector {
    pub fn note_break(&mut self) {
        self.has_paused = true;
    }

    pub fn note_progress(&mut self, is_complete: bool) {
        self.has_paused |= is_complete && !self.is_complete;
        self.is_complete = is_complete;
    }

    /// Call it at each tick. It tells of each pause once.
    pub fn check(&mut self, position: u64, now: Duration) -> bool {
        let quiet = now.saturating_sub(self.last_growth);
        if std::mem::replace(&mut self.position, position) != position {
            (self.last_growth, self.gap) = (now, quiet);
            self.growths = self.growths.saturating_add(1);
        } else if self.growths >= STEADY_GROWTHS && quiet >= self.gap * QUIET_GAPS {
            (self.growths, self.has_paused) = (0, true);
        }
        std::mem::take(&mut self.has_paused)
    }
}
