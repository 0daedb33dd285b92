//! One login's share of the aggregator, so that a flood from it leaves time and room for the rest.

use std::{
    collections::HashSet,
    hash::{BuildHasher, Hash, RandomState},
    time::Duration,
};

use gpuwatch_core::host::Allowance;
use gpuwatch_proto::report::Kind;

/// Roughly what each costs the aggregator. The allowance is a twentieth of a core, which makes
/// 20 readings, 50,000 points or 1.6 MB a second.
const READING: Duration = Duration::from_micros(2500);
const REPORT: Duration = Duration::from_micros(50);
const JOB: Duration = Duration::from_micros(20);
const NAME: Duration = Duration::from_micros(5);
const POINT: Duration = Duration::from_micros(1);
const BYTE: Duration = Duration::from_nanos(30);
/// Those prices can be gamed, so the store's real time is limited too, to this many allowances.
const STORE_ALLOWANCES: u32 = 5;

/// A run is kept for months. After this many, a login may start one a second.
const RUNS: u32 = 2500;
const NEW_RUN: Duration = Duration::from_secs(1);
const NEW_LOG: Duration = Duration::from_millis(100);
/// More runs and logs than a host has at once.
const REMEMBERED: usize = 4096;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("over {RUNS} new runs, at more than one a second")]
pub struct TooManyRuns;

pub struct Quota {
    priced: Allowance,
    spent: Duration,
    measured: Allowance,
    /// When all the new runs and logs so far will have been earned.
    newcomers_earned_by: Duration,
    /// The runs and logs that were seen lately, and those before them.
    seen: [HashSet<u64>; 2],
    hasher: RandomState,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            priced: Allowance::new(Duration::ZERO),
            spent: Duration::ZERO,
            measured: Allowance::new(Duration::ZERO),
            newcomers_earned_by: Duration::ZERO,
            seen: Default::default(),
            hasher: RandomState::new(),
        }
    }
}

impl Quota {
    pub fn charge_message(&mut self, bytes: usize) {
        self.spent += REPORT + BYTE * bytes as u32;
    }

    pub fn charge_report(&mut self, report: &Kind, now: Duration) -> Result<(), TooManyRuns> {
        if self.newcomers_earned_by >= now + RUNS * NEW_RUN {
            return Err(TooManyRuns);
        }
        if let Kind::Batch(batch) = report {
            self.welcome(batch.cursor.as_ref().map(|it| &it.path), NEW_LOG, now);
        }
        self.spent += price(report);
        Ok(())
    }

    /// Only the store can tell what makes a run, so this is charged afterwards.
    pub fn charge_run(&mut self, id: &str, now: Duration) {
        self.welcome(id, NEW_RUN, now);
    }

    /// How long the link must rest, given all the time that the store has worked for it.
    pub fn rest(&mut self, store_time: Duration, now: Duration) -> Duration {
        let measured = self.measured.rest(store_time / STORE_ALLOWANCES, now);
        self.priced.rest(self.spent, now).max(measured)
    }

    fn welcome(&mut self, identity: impl Hash, price: Duration, now: Duration) {
        let (key, [lately, before]) = (self.hasher.hash_one(identity), &mut self.seen);
        if !lately.contains(&key) && !before.contains(&key) {
            self.newcomers_earned_by = self.newcomers_earned_by.max(now) + price;
        }
        if lately.insert(key) && lately.len() >= REMEMBERED {
            *before = std::mem::take(lately);
        }
    }
}

fn price(report: &Kind) -> Duration {
    let each = |price: Duration, count: usize| price * count as u32;
    match report {
        Kind::Reading(_) | Kind::LateReadings(_) | Kind::Hello(_) | Kind::CaughtUp(_) => READING,
        Kind::Jobs(all) => READING + each(JOB, all.jobs.len()),
        Kind::Slurm(all) => READING + each(JOB, all.jobs.len() + all.nodes.len()),
        Kind::Batch(it) => REPORT + each(NAME, it.names.len()) + each(POINT, it.samples.len()),
        Kind::Text(_) => REPORT,
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::{Cursor, LogBatch, Reading, Sample};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn batch(log: usize, points: usize) -> Kind {
        Kind::Batch(LogBatch {
            cursor: Some(Cursor { path: format!("/{log}"), ..Cursor::default() }),
            names: vec![String::new(); 3],
            samples: vec![Sample::default(); points],
            ..LogBatch::default()
        })
    }

    #[test]
    fn a_host_with_a_busy_log_for_every_job_is_never_slowed() {
        let batches = (0..256).map(|log| batch(log, 30));
        let tick = Vec::from_iter(batches.chain([Kind::Reading(Reading::default())]));
        let mut quota = Quota::default();
        for now in (0..600).map(Duration::from_secs) {
            quota.charge_message(200_000);
            tick.iter().for_each(|report| quota.charge_report(report, now).unwrap());
            assert_eq!(quota.rest(now / 10, now), Duration::ZERO);
        }
    }

    #[test]
    fn a_sweep_of_a_job_with_four_logs_every_two_seconds_is_never_cut_off() {
        let mut quota = Quota::default();
        for job in 0..20_000 {
            let now = Duration::from_secs(2 * job as u64);
            (0..4).for_each(|log| quota.charge_report(&batch(4 * job + log, 1), now).unwrap());
            quota.charge_run(&job.to_string(), now);
        }
        assert_eq!(quota.newcomers_earned_by, Duration::from_millis(39_999_400));
    }

    #[test]
    fn past_the_burst_of_runs_nothing_is_taken_until_the_next_is_earned() {
        let (mut quota, reading) = (Quota::default(), Kind::Reading(Reading::default()));
        let mut starts = |run: usize, second| {
            let now = Duration::from_secs(second);
            let charged = quota.charge_report(&reading, now);
            charged.map(|()| quota.charge_run(&run.to_string(), now)).is_ok()
        };
        assert_eq!((0..3000).filter(|run| starts(*run, 0)).count(), 2500);
        let later = [starts(7, 0), starts(7, 1), starts(3000, 1), starts(3001, 1)];
        assert_eq!(later, [false, true, true, false]);
    }

    #[test]
    fn what_is_cheap_by_its_price_gets_a_quarter_of_the_store_at_most() {
        let (mut quota, mut now, mut worked) = (Quota::default(), Duration::ZERO, Duration::ZERO);
        while now < Duration::from_secs(1000) {
            worked += Duration::from_secs(1);
            now += Duration::from_secs(1);
            now += quota.rest(worked, now);
        }
        assert_eq!(worked.as_secs(), 265);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..ProptestConfig::default() })]

        #[test]
        fn a_flood_gets_its_burst_and_then_its_rate(points in 2000..60_000_usize) {
            let (mut quota, mut now, mut taken) = (Quota::default(), Duration::ZERO, 0);
            let flood = batch(0, points);
            while now < Duration::from_secs(100) {
                quota.charge_report(&flood, now).unwrap();
                now += quota.rest(Duration::ZERO, now);
                taken += points;
            }
            prop_assert!((7_000_000..8_100_000).contains(&taken), "{taken}");
        }
    }
}
