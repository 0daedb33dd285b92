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

/// Each new job or log can become a run, which is kept for months. After this many, one a second.
const NEWCOMERS: u32 = 2500;
const NEWCOMER: Duration = Duration::from_secs(1);
/// More than a host has at once.
const REMEMBERED: usize = 4096;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("over {NEWCOMERS} new jobs and logs, at more than one a second")]
pub struct TooManyRuns;

pub struct Quota {
    allowance: Allowance,
    spent: Duration,
    /// When all the newcomers so far will have been earned.
    newcomers_earned_by: Duration,
    /// The jobs and logs that were seen lately, and those before them.
    seen: [HashSet<u64>; 2],
    hasher: RandomState,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            allowance: Allowance::new(Duration::ZERO),
            spent: Duration::ZERO,
            newcomers_earned_by: Duration::ZERO,
            seen: Default::default(),
            hasher: RandomState::new(),
        }
    }
}

impl Quota {
    /// How long the link must rest after a message of this many bytes, which held these reports.
    pub fn charge(
        &mut self,
        (bytes, reports): (usize, &[Kind]),
        now: Duration,
    ) -> Result<Duration, TooManyRuns> {
        self.spent += REPORT + BYTE * bytes as u32 + reports.iter().map(cost).sum::<Duration>();
        for report in reports {
            match report {
                Kind::Jobs(all) => {
                    // The others are forgotten when they end, unless they give a batch.
                    for job in all.jobs.iter().filter(|job| job.training || job.group.is_some()) {
                        self.admit((&all.boot_id, job.id), now)?;
                    }
                }
                Kind::Batch(batch) => {
                    let file = batch.cursor.as_ref().map(|it| (&it.path, it.generation));
                    self.admit((file, batch.job), now)?;
                }
                _ => {}
            }
        }
        Ok(self.allowance.rest(self.spent, now))
    }

    fn admit(&mut self, identity: impl Hash, now: Duration) -> Result<(), TooManyRuns> {
        let (key, [lately, before]) = (self.hasher.hash_one(identity), &mut self.seen);
        if !lately.contains(&key) && !before.contains(&key) {
            let earned_by = self.newcomers_earned_by.max(now) + NEWCOMER;
            if earned_by > now + NEWCOMERS * NEWCOMER {
                return Err(TooManyRuns);
            }
            self.newcomers_earned_by = earned_by;
        }
        if lately.insert(key) && lately.len() >= REMEMBERED {
            *before = std::mem::take(lately);
        }
        Ok(())
    }
}

fn cost(report: &Kind) -> Duration {
    let each = |cost: Duration, count: usize| cost * count as u32;
    match report {
        Kind::Reading(_) | Kind::LateReadings(_) | Kind::Slurm(_) | Kind::Hello(_) => READING,
        Kind::Jobs(all) => READING + each(JOB, all.jobs.len()),
        Kind::Batch(it) => REPORT + each(NAME, it.names.len()) + each(POINT, it.samples.len()),
        Kind::CaughtUp(_) => READING,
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
            cursor: Some(Cursor { path: log.to_string(), ..Cursor::default() }),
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
        for second in 0..600 {
            let rest = quota.charge((200_000, &tick), Duration::from_secs(second));
            assert_eq!(rest, Ok(Duration::ZERO));
        }
    }

    #[test]
    fn new_logs_are_refused_past_the_burst_and_known_ones_never() {
        let mut quota = Quota::default();
        let mut takes =
            |log, second| quota.charge((0, &[batch(log, 1)]), Duration::from_secs(second)).is_ok();
        assert_eq!((0..3000).filter(|log| takes(*log, 0)).count(), 2500);
        assert_eq!([takes(7, 0), takes(3000, 1), takes(3001, 1)], [true, true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..ProptestConfig::default() })]

        #[test]
        fn a_flood_gets_its_burst_and_then_its_rate(points in 1000..60_000_usize) {
            let (mut quota, mut now, mut taken) = (Quota::default(), Duration::ZERO, 0);
            let flood = [batch(0, points)];
            while now < Duration::from_secs(100) {
                now += quota.charge((0, &flood), now).unwrap();
                taken += points;
            }
            prop_assert!((7_000_000..8_100_000).contains(&taken), "{taken}");
        }
    }
}
