//! The readings that the aggregator may not have yet.
//!
//! Every reading leaves by way of this, and in order: the newest as it is, and any older ones
//! packed. So an outage and a link that is merely slow are the same case.

use std::{collections::VecDeque, time::Duration};

use gpuwatch_proto::{LateReadings, Reading, report};
use prost::Message;

use crate::late::{self, MAX_READINGS};

const KEPT: Duration = Duration::from_secs(3600);
const MAX_PACKED_BYTES: usize = 16 << 20;
const MAX_LOOSE_BYTES: usize = 256 << 10;
/// An aggregator that crashes loses what it has received but not yet saved.
const KEPT_ONCE_RECEIVED: Duration = Duration::from_secs(10);

/// Both queues have the oldest first, and all that is packed is older than all that is loose.
#[derive(Default)]
pub struct Backlog {
    packed: VecDeque<ReadingBlock<LateReadings>>,
    /// Encoded, which takes a third of the room.
    loose: VecDeque<ReadingBlock<Vec<u8>>>,
    /// The number of the last reading that was taken, sent on this connection, and received.
    taken: u64,
    sent: u64,
    received: u64,
    dropped: u64,
    /// The last that was taken before this connection, and so is no news.
    stale: u64,
}

/// The readings whose numbers are above `after`, up to `last`, which was taken at `time`.
struct ReadingBlock<T> {
    after: u64,
    last: u64,
    time: Duration,
    readings: T,
}

impl Backlog {
    /// `now` is by any steady clock.
    pub fn push(&mut self, reading: Reading, now: Duration) {
        let loose_bytes: usize = self.loose.iter().map(|held| held.readings.len()).sum();
        if self.loose.len() >= MAX_READINGS || loose_bytes >= MAX_LOOSE_BYTES {
            self.pack_loose();
        }
        let (after, last) = (self.taken, self.taken + 1);
        let readings = Reading { number: last, ..reading }.encode_to_vec();
        self.loose.push_back(ReadingBlock { after, last, time: now, readings });
        self.taken = last;

        let mut bytes: usize = self.packed.iter().map(|held| held.readings.packed.len()).sum();
        while let Some(lost) =
            self.packed.pop_front_if(|held| held.time + KEPT < now || bytes > MAX_PACKED_BYTES)
        {
            bytes -= lost.readings.packed.len();
            self.dropped += lost.last.saturating_sub(lost.after.max(self.received));
        }
    }

    /// For a new connection, on which nothing has been sent.
    pub fn rewind(&mut self) {
        (self.sent, self.stale) = (0, self.taken);
    }

    /// What to send now, if anything.
    pub fn take_next(&mut self) -> Option<report::Kind> {
        if let Some(held) = self.packed.iter().find(|held| held.last > self.sent) {
            self.sent = held.last;
            return Some(report::Kind::LateReadings(held.readings.clone()));
        }
        let unsent = self.loose.iter().filter(|held| held.last > self.sent);
        let mut unsent: Vec<Reading> = unsent.filter_map(decode).collect();
        let news = unsent.pop_if(|newest| newest.number > self.stale);
        self.sent = unsent.last().or(news.as_ref())?.number;
        match unsent.is_empty() {
            true => news.map(report::Kind::Reading),
            false => Some(report::Kind::LateReadings(late::pack(unsent))),
        }
    }

    /// The aggregator has all readings up to this one.
    pub fn acknowledge(&mut self, number: u64, now: Duration) {
        self.received = number.min(self.sent).max(self.received);
        let is_safe = |last, time| last <= self.received && time + KEPT_ONCE_RECEIVED < now;
        self.packed.retain(|held| !is_safe(held.last, held.time));
        self.loose.retain(|held| !is_safe(held.last, held.time));
    }

    /// How many readings were let go that the aggregator was not known to have.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    fn pack_loose(&mut self) {
        let (Some(first), Some(last)) = (self.loose.front(), self.loose.back()) else { return };
        let readings = late::pack(self.loose.iter().filter_map(decode));
        let held = ReadingBlock { after: first.after, last: last.last, time: last.time, readings };
        self.packed.push_back(held);
        self.loose.clear();
    }
}

fn decode(held: &ReadingBlock<Vec<u8>>) -> Option<Reading> {
    Reading::decode(&held.readings[..]).ok()
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, iter};

    use gpuwatch_proto::{GpuProcess, GpuReading, GpuSample};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn unpack(readings: &LateReadings) -> Option<Vec<Reading>> {
        late::unpack(readings, |bytes| Reading::decode(bytes).ok())
    }

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn numbers(report: report::Kind) -> Vec<u64> {
        match report {
            report::Kind::Reading(reading) => vec![reading.number],
            report::Kind::LateReadings(it) => {
                unpack(&it).unwrap().iter().map(|it| it.number).collect()
            }
            other => panic!("{other:?}"),
        }
    }

    fn drain(backlog: &mut Backlog) -> Vec<u64> {
        iter::from_fn(|| backlog.take_next()).flat_map(numbers).collect()
    }

    /// Eight GPUs whose figures never repeat, each with a job whose command is long.
    fn busy(second: u64) -> Reading {
        let gpu = |index: u64| {
            let noise = (second * 8 + index).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            let command = format!("python train.py --rank {index} {}", "--flag value ".repeat(300));
            GpuReading {
                uuid: Some(format!("GPU-{:032x}", (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15))),
                utilization_percent: Some(noise as u32 % 100),
                memory_used_bytes: Some(noise),
                power_watts: Some((noise % 700_000) as f64 / 1000.0),
                processes: vec![GpuProcess { command: Some(command), ..GpuProcess::default() }],
                ..GpuReading::default()
            }
        };
        let gpus = GpuSample { gpus: (0..8).map(gpu).collect(), ..GpuSample::default() };
        Reading { gpus: Some(gpus), time: Some(second as f64), ..Reading::default() }
    }

    #[test]
    fn an_hour_of_eight_busy_gpus_is_kept_whole_in_a_megabyte() {
        let mut backlog = Backlog::default();
        (1..=3600).for_each(|second| backlog.push(busy(second), at(second)));
        let bytes: usize = backlog.packed.iter().map(|held| held.readings.packed.len()).sum();
        assert!(bytes < 1_100_000, "{bytes}");
        assert_eq!((drain(&mut backlog), backlog.dropped()), (Vec::from_iter(1..=3600), 0));
    }

    #[test]
    fn a_longer_outage_costs_its_oldest_readings_and_they_are_counted() {
        let mut backlog = Backlog::default();
        (1..=5).for_each(|second| backlog.push(Reading::default(), at(second)));
        drain(&mut backlog);
        backlog.acknowledge(5, at(5));
        (6..=7200).for_each(|second| backlog.push(Reading::default(), at(second)));
        backlog.rewind();
        assert_eq!(drain(&mut backlog), Vec::from_iter(3541..=7200));
        assert_eq!(backlog.dropped(), 3540 - 5);
    }

    #[test]
    fn an_agent_that_is_heard_holds_a_few_seconds_and_packs_nothing() {
        let mut backlog = Backlog::default();
        for second in 1..=200 {
            backlog.push(Reading::default(), at(second));
            assert!(matches!(backlog.take_next(), Some(report::Kind::Reading(_))));
            backlog.acknowledge(second - second % 5, at(second));
            assert!(backlog.packed.is_empty() && backlog.loose.len() <= 11);
        }
    }

    #[test]
    fn a_reading_from_before_the_connection_is_never_sent_as_new() {
        let mut backlog = Backlog::default();
        backlog.push(Reading::default(), at(1));
        backlog.rewind();
        assert!(matches!(backlog.take_next(), Some(report::Kind::LateReadings(_))));
        assert_eq!(backlog.take_next(), None);
    }

    #[test]
    fn packed_readings_that_are_damaged_or_too_many_are_refused() {
        assert_eq!(unpack(&LateReadings { packed: b"junk".into() }), None);
        assert_eq!(unpack(&late::pack(vec![Reading::default(); 61])), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn each_reading_arrives_in_order_or_is_counted(
            steps in prop::collection::vec((0..150_u64, 0..3_usize, any::<bool>()), 0..12),
        ) {
            let (mut backlog, mut now, mut arrived) = (Backlog::default(), 0, BTreeSet::new());
            for (readings, reports, is_cut) in steps.into_iter().chain([(0, usize::MAX, false)]) {
                for _ in 0..readings {
                    now += 30;
                    backlog.push(Reading::default(), at(now));
                }
                let sent = iter::from_fn(|| backlog.take_next()).take(reports).flat_map(numbers);
                let sent: Vec<u64> = sent.collect();
                if is_cut {
                    backlog.rewind();
                    continue;
                }
                for number in sent {
                    prop_assert!(arrived.contains(&number) || arrived.last() < Some(&number));
                    arrived.insert(number);
                }
                backlog.acknowledge(arrived.last().copied().unwrap_or(0), at(now));
            }
            prop_assert_eq!(arrived.len() as u64 + backlog.dropped(), backlog.taken);
        }
    }
}
