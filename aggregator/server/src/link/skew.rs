//! Moves the times in a host's reports onto the aggregator's clock, which ages and retention go by.

use std::time::Duration;

use gpuwatch_proto::report;

/// A smaller difference could be the time that a report took to arrive.
const LEAST_SECONDS: f64 = 10.0;
/// A new difference must last this long. Reports that were held up only seem to come from the past.
const CONFIRMATION: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Skew {
    /// How far the host's clock is ahead, once a reading has shown it.
    ahead: Option<f64>,
    doubted_since: Option<Duration>,
}

impl Skew {
    /// `wall` and `steady` are the aggregator's own time.
    pub fn correct(&mut self, report: &mut report::Kind, wall: f64, steady: Duration) {
        let sent = match report {
            report::Kind::Reading(reading) => reading.time,
            // It is never held up, as the first reading is behind those from an outage.
            report::Kind::Hello(hello) => Some(hello.time),
            _ => None,
        };
        if let Some(time) = sent.filter(|time| time.is_finite()) {
            self.observe(time - wall, steady);
        }
        let Some(ahead) = self.ahead.filter(|ahead| *ahead != 0.0) else { return };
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

    fn observe(&mut self, difference: f64, now: Duration) {
        let seen = if difference.abs() < LEAST_SECONDS { 0.0 } else { difference.round() };
        match self.ahead {
            Some(ahead) if (seen - ahead).abs() < LEAST_SECONDS / 2.0 => self.doubted_since = None,
            Some(_) if now < *self.doubted_since.get_or_insert(now) + CONFIRMATION => {}
            _ => *self = Self { ahead: Some(seen), doubted_since: None },
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{Hello, Reading};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn after(differences: impl IntoIterator<Item = (u64, f64)>) -> Option<f64> {
        let mut skew = Skew::default();
        for (second, difference) in differences {
            skew.observe(difference, Duration::from_secs(second));
        }
        skew.ahead
    }

    #[test]
    fn a_clock_that_is_set_is_followed_and_reports_that_were_held_up_are_not() {
        assert_eq!(after([(0, 0.1), (1, 3600.2), (11, 3600.1)]), Some(3600.0));
        assert_eq!(after([(0, 3600.0), (1, -0.3), (11, -0.1)]), Some(0.0));
        let held_up = (0..60).map(|second| (60, f64::from(second - 60)));
        assert_eq!(after([(0, 0.1)].into_iter().chain(held_up).chain([(80, -30.0)])), Some(0.0));
    }

    #[test]
    fn a_first_reading_that_waited_behind_a_backlog_is_not_from_a_slow_clock() {
        let mut skew = Skew::default();
        let mut hello = report::Kind::Hello(Hello { time: 1000.0, ..Hello::default() });
        skew.correct(&mut hello, 1000.0, Duration::ZERO);
        let mut first = report::Kind::Reading(Reading { time: Some(1001.0), ..Reading::default() });
        skew.correct(&mut first, 1030.0, Duration::from_secs(30));
        assert_eq!(skew.ahead, Some(0.0));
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
