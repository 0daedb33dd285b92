//! One login's share of the aggregator, so that a flood from it leaves time and room for the rest.
//!
//! A login may send 2 MB a second, in which a report of a log counts 2 kB more than its size and
//! any other 100 kB more.

use std::time::Duration;

use gpuwatch_proto::report::Kind;

const BYTES_A_SECOND: f64 = 2e6;
const BATCH_BYTES: usize = 2000;
const REPORT_BYTES: usize = 100_000;
/// So much may come at once, as a log's past does.
const BURST: Duration = Duration::from_secs(60);
/// Fewer and longer rests cost fewer wake-ups.
const LEAST_REST: Duration = Duration::from_millis(100);

/// A run is kept for months. After this many, a login may start one a second.
const RUNS: u32 = 2500;
const NEW_RUN: Duration = Duration::from_secs(1);
const NEW_LOG: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("over {RUNS} new runs, at more than one a second")]
pub struct TooManyRuns;

/// When all the bytes, and all the new runs and logs, so far will have been earned.
#[derive(Default)]
pub struct Quota {
    bytes_earned_by: Duration,
    runs_earned_by: Duration,
}

impl Quota {
    pub fn charge_bytes(&mut self, bytes: usize, now: Duration) {
        self.bytes_earned_by =
            self.bytes_earned_by.max(now) + Duration::from_secs_f64(bytes as f64 / BYTES_A_SECOND);
    }

    pub fn charge_report(&mut self, report: &Kind, now: Duration) -> Result<(), TooManyRuns> {
        self.charge_bytes(
            if matches!(report, Kind::Batch(_) | Kind::Text(_)) {
                BATCH_BYTES
            } else {
                REPORT_BYTES
            },
            now,
        );
        if self.runs_earned_by < now + RUNS * NEW_RUN { Ok(()) } else { Err(TooManyRuns) }
    }

    /// Only the model can tell what makes a run, so this is charged afterwards.
    pub fn charge_new(&mut self, runs: u32, logs: u32, now: Duration) {
        self.runs_earned_by = self.runs_earned_by.max(now) + NEW_RUN * runs + NEW_LOG * logs;
    }

    /// How long the link must rest.
    pub fn rest(&self, now: Duration) -> Duration {
        match self.bytes_earned_by.saturating_sub(now + BURST) {
            Duration::ZERO => Duration::ZERO,
            rest => rest.max(LEAST_REST),
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{LogBatch, Reading};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_host_with_a_busy_log_for_every_job_is_never_slowed() {
        let batches = std::iter::repeat_n(Kind::Batch(LogBatch::default()), 256);
        let tick = Vec::from_iter(batches.chain([Kind::Reading(Reading::default())]));
        let mut quota = Quota::default();
        for now in (0..600).map(Duration::from_secs) {
            quota.charge_bytes(200_000, now);
            tick.iter().for_each(|report| quota.charge_report(report, now).unwrap());
            assert_eq!(quota.rest(now), Duration::ZERO);
        }
    }

    #[test]
    fn past_the_burst_of_runs_nothing_is_taken_until_the_next_is_earned() {
        let (mut quota, reading) = (Quota::default(), Kind::Reading(Reading::default()));
        let mut starts = |logs, second| {
            let now = Duration::from_secs(second);
            quota.charge_report(&reading, now).map(|()| quota.charge_new(1, logs, now)).is_ok()
        };
        assert_eq!((0..3000).filter(|_| starts(0, 0)).count(), 2500);
        assert_eq!([starts(0, 0), starts(0, 1), starts(0, 1)], [false, true, false]);
        assert!((1..20_000).all(|job| starts(4, 2 * job)), "a sweep is cut off");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..ProptestConfig::default() })]

        #[test]
        fn a_flood_gets_its_burst_and_then_its_rate(bytes in 20_000..600_000_usize) {
            let (mut quota, mut now, mut taken) = (Quota::default(), Duration::ZERO, 0);
            while now < Duration::from_secs(100) {
                quota.charge_bytes(bytes, now);
                now += quota.rest(now);
                taken += bytes;
            }
            prop_assert!((319_000_000..321_000_000).contains(&taken), "{taken}");
        }
    }
}
