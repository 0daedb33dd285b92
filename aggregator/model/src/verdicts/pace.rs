//! Estimates a run's rate from when its progress arrives, for logs that carry no times.

use gpuwatch_proto::Progress;

/// Progress that arrives this soon after the first is backfill, and says nothing of the rate.
const SETTLING_SECONDS: f64 = 3.0;
const LEAST_SPAN_SECONDS: f64 = 2.0;

#[derive(Default)]
pub struct Pace {
    first_seen: f64,
    /// Times at which the counter was seen to move, with its new value.
    first: Option<(f64, u64)>,
    last: Option<(f64, u64)>,
    unit: String,
}

impl Pace {
    pub fn observe(&mut self, progress: &Progress, now: f64) {
        let before = self.last.map(|(_, count)| count).filter(|_| self.unit == progress.unit);
        let moved = Some((now, progress.current));
        if before.is_none_or(|before| progress.current < before) {
            *self = Self { first_seen: now, first: None, last: moved, unit: progress.unit.clone() };
        } else if before != Some(progress.current) {
            self.last = moved;
            if now >= self.first_seen + SETTLING_SECONDS {
                self.first = self.first.or(moved);
            }
        }
    }

    /// Fills in what the log did not say.
    pub fn complete(&self, progress: &mut Progress) {
        let (Some((start, from)), Some((end, to))) = (self.first, self.last) else { return };
        if progress.per_second.is_none() && end - start >= LEAST_SPAN_SECONDS {
            let rate = (to - from) as f64 / (end - start);
            progress.per_second = Some(rate);
            progress.seconds_left =
                progress.total.map(|total| total.saturating_sub(to) as f64 / rate);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(seen: &[(f64, u64)]) -> (Option<f64>, Option<f64>) {
        let mut pace = Pace::default();
        let mut progress = Progress { total: Some(1000), ..Progress::default() };
        for &(now, current) in seen {
            progress.current = current;
            pace.observe(&progress, now);
        }
        pace.complete(&mut progress);
        (progress.per_second, progress.seconds_left)
    }

    #[test]
    fn backfill_does_not_count_as_speed() {
        assert_eq!(estimate(&[(0.0, 1), (1.0, 500)]), (None, None));
        assert_eq!(
            estimate(&[(0.0, 1), (1.0, 500), (10.0, 520), (20.0, 540)]),
            (Some(2.0), Some(230.0))
        );
    }

    #[test]
    fn a_counter_that_restarts_is_measured_afresh() {
        assert_eq!(estimate(&[(0.0, 1), (10.0, 20), (20.0, 40), (30.0, 5)]), (None, None));
    }
}
