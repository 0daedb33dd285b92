//! When to commit. A commit writes out the last page of every curve that has grown, so in a large
//! fleet it pays to let each grow by several points first.

use std::{ops::Range, time::Duration};

/// Commits get one part in this many of the store's time,
const PARTS: u32 = 20;
/// and may be this far ahead of that, so that a small fleet's never wait.
const CREDIT: Duration = Duration::from_secs(2);
/// A crash loses no point by this wait: the cursors go back too, and the logs are read again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MAX_WAITING_WRITES: usize = 32_768;

#[derive(Default)]
pub struct Commits {
    /// When the time that they have taken will have been earned.
    earned_by: Duration,
}

impl Commits {
    pub fn note(&mut self, Range { start, end }: Range<Duration>) {
        let earned_by = self.earned_by.max(start) + (end - start) * PARTS;
        self.earned_by = earned_by.min(end + CREDIT + LONGEST_WAIT);
    }

    pub fn wait(&self, now: Duration) -> Duration {
        self.earned_by.saturating_sub(now + CREDIT)
    }

    pub fn is_due(&self, waiting_writes: usize, now: Duration) -> bool {
        self.wait(now).is_zero() || waiting_writes >= MAX_WAITING_WRITES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 writes are committed at once, and the longest wait. Times are in microseconds.
    fn simulate(between_writes: u64, a_commit: u64) -> (usize, Duration) {
        let (mut commits, mut now) = (Commits::default(), Duration::ZERO);
        let (mut made, mut longest) = (0, Duration::ZERO);
        for _ in 0..10_000 {
            now += Duration::from_micros(between_writes);
            if commits.is_due(0, now) {
                let start = now;
                now += Duration::from_micros(a_commit);
                commits.note(start..now);
                made += 1;
            }
            longest = longest.max(commits.wait(now));
        }
        (made, longest)
    }

    #[test]
    fn a_small_fleet_never_waits_and_a_slow_disk_never_makes_it_long() {
        assert_eq!(simulate(10_000, 200), (10_000, Duration::ZERO));
        assert!((20..30).contains(&simulate(500, 15_000).0));
        assert_eq!(simulate(500, 9_000_000).1, LONGEST_WAIT);
    }
}
