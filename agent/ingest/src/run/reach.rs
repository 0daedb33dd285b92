//! How far a loop gets within an epoch. A log that prints every 50th batch never shows the last
//! one, so earlier epochs have to say where an epoch ends.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct EpochCounts {
    /// The count before this epoch, which is 0 for a loop that restarts.
    start: u64,
    latest: u64,
    /// The least that any earlier epoch added to the count.
    before: Option<u64>,
}

impl EpochCounts {
    pub fn note(&mut self, count: u64, is_new_epoch: bool, restarts: bool) {
        if is_new_epoch || restarts {
            // A bar's first frame may still show the name of the epoch before.
            let reached = Some(self.in_epoch()).filter(|&reached| reached > 0);
            self.before = self.before.into_iter().chain(reached).min();
            self.start = if restarts { 0 } else { self.latest };
        }
        self.latest = count;
    }

    pub fn in_epoch(self) -> u64 {
        self.latest.saturating_sub(self.start)
    }

    pub fn before(self) -> Option<u64> {
        self.before
    }

    pub fn is_as_far_as_before(self) -> bool {
        self.before.is_some_and(|before| self.in_epoch() >= before)
    }

    /// Whether the count went on from one epoch into the next.
    pub fn has_crossed_epochs(self) -> bool {
        self.start > 0
    }
}
