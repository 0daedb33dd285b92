//! The one estimate of a host's clock. It tells which readings were held up on their way, and
//! moves the times in a host's reports onto the aggregator's clock, which ages and retention go by.

use std::time::Duration;

use gpuwatch_proto::report;

/// A reading that is older than this, and than an interval, has a newer one behind it.
const LEAST_DELAY_SECONDS: f64 = 1.5;
/// Readings that were held up come in a burst. If they keep coming, the host's clock has been set.
const LONGEST_BURST: Duration = Duration::from_secs(3);
/// A smaller difference could be the time that a report took to arrive, so no time is moved by it.
const LEAST_SECONDS: f64 = 10.0;
/// A new difference must last this long before times are moved by it.
const CONFIRMATION: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct ClockEstimate {
    pub interval: Duration,
    /// How far it is ahead, by the last reading that was not held up.
    ahead: f64,
    burst_began: Option<Duration>,
    /// The same in whole seconds and kept steady, so that jitter never moves a job's start.
    shift: Option<f64>,
    doubted_since: Option<Duration>,
}

impl ClockEstimate {
    /// Takes a time that is known to be fresh. `wall` and `steady` are the aggregator's own.
    pub fn set(&mut self, theirs: f64, wall: f64, steady: Duration) {
        (self.ahead, self.burst_began) = (theirs - wall, None);
        let seen = if self.ahead.abs() < LEAST_SECONDS { 0.0 } else { self.ahead.round() };
        match self.shift {
            Some(shift) if (seen - shift).abs() < LEAST_SECONDS / 2.0 => self.doubted_since = None,
            Some(_) if steady < *self.doubted_since.get_or_insert(steady) + CONFIRMATION => {}
            _ => (self.shift, self.doubted_since) = (Some(seen), None),
        }
    }

    /// Whether a reading that was sent as new has waited in the network. If not, it sets the clock.
    pub fn was_held_up(&mut self, taken: f64, wall: f64, steady: Duration) -> bool {
        let delay = wall - self.our_time(taken);
        let is_late = self.shift.is_some()
            && delay > LEAST_DELAY_SECONDS.max(self.interval.as_secs_f64())
            && steady < *self.burst_began.get_or_insert(steady) + LONGEST_BURST;
        if !is_late && taken.is_finite() {
            self.set(taken, wall, steady);
        }
        is_late
    }

    /// To a fraction of a second, since late readings have to meet those that were dated on arrival.
    pub fn our_time(&self, theirs: f64) -> f64 {
        theirs - self.ahead
    }

    pub fn correct(&self, report: &mut report::Kind) {
        let Some(ahead) = self.shift.filter(|ahead| *ahead != 0.0) else { return };
        let correct = |time: &mut Option<f64>| *time = time.map(|time| time - ahead);
        match report {
            report::Kind::Reading(reading) => {
                reading.load.get_or_insert_default().clock_ahead_seconds = Some(ahead);
                let gpus = reading.gpus.iter_mut().flat_map(|sample| &mut sample.gpus);
                for gpu in gpus {
                    gpu.processes.iter_mut().for_each(|process| correct(&mut process.start_time));
                    gpu.xids.iter_mut().for_each(|xid| correct(&mut xid.time));
                }
            }
            report::Kind::Jobs(jobs) => {
                jobs.jobs.iter_mut().for_each(|job| correct(&mut job.start_time));
                jobs.exits.iter_mut().for_each(|exit| correct(&mut exit.time));
            }
            report::Kind::Slurm(slurm) => {
                slurm
                    .jobs
                    .iter_mut()
                    .flat_map(|job| [&mut job.submit_time, &mut job.end_time])
                    .for_each(correct);
            }
            report::Kind::Batch(batch) => {
                batch.samples.iter_mut().for_each(|sample| correct(&mut sample.time));
                if let Some(backlog) = &mut batch.backlog {
                    correct(&mut backlog.start_time);
                    correct(&mut backlog.end_time);
                }
                if let Some(summary) = &mut batch.summary {
                    summary.events.iter_mut().for_each(|event| correct(&mut event.time));
                    summary.cause.iter_mut().for_each(|cause| correct(&mut cause.time));
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn after(differences: impl IntoIterator<Item = (u64, f64)>) -> Option<f64> {
        let mut clock = ClockEstimate::default();
        for (second, difference) in differences {
            clock.was_held_up(1e6 + difference, 1e6, Duration::from_secs(second));
        }
        clock.shift
    }

    #[test]
    fn a_clock_that_is_set_is_followed_and_reports_that_were_held_up_are_not() {
        assert_eq!(after([(0, 0.1), (1, 3600.2), (11, 3600.1)]), Some(3600.0));
        assert_eq!(after([(0, 3600.0), (1, -0.3), (4, -0.2), (14, -0.1)]), Some(0.0));
        let held_up = (0..60).map(|second| (60, f64::from(second - 60)));
        assert_eq!(after([(0, 0.1)].into_iter().chain(held_up).chain([(80, -30.0)])), Some(0.0));
    }

    #[test]
    fn a_first_reading_that_waited_behind_a_backlog_is_not_from_a_slow_clock() {
        let mut clock = ClockEstimate::default();
        clock.set(1000.0, 1000.0, Duration::ZERO);
        assert!(clock.was_held_up(1001.0, 1030.0, Duration::from_secs(30)));
        assert_eq!(clock.shift, Some(0.0));
    }

    #[test]
    fn a_burst_after_a_stall_is_late_and_a_clock_that_is_set_back_is_soon_followed() {
        let mut clock =
            ClockEstimate { interval: Duration::from_secs(1), ..ClockEstimate::default() };
        clock.set(0.0, 0.0, Duration::ZERO);
        let mut arrives = |taken, now: u32| {
            clock.was_held_up(taken, f64::from(now), Duration::from_secs(now.into()))
        };
        assert_eq!(
            [1.0, 8.0, 9.0, 10.0].map(|taken| arrives(taken, 10)),
            [true, true, false, false]
        );
        let set_back = [11, 12, 13, 14, 15].map(|now| arrives(f64::from(now) - 600.0, now));
        assert_eq!(set_back, [true, true, true, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn jitter_never_moves_a_time(ahead in 20..100_000, delays in prop::collection::vec(0.0..3.0, 1..50)) {
            let seen = || (0..).step_by(5).zip(delays.iter().map(|delay| f64::from(ahead) - delay));
            prop_assert_eq!(after(seen()), after(seen().take(1)));
        }
    }
}
