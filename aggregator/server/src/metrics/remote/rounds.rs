//! Turns each round of samples into request bodies, and ends the series that it no longer has.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use prost::Message;

use super::queue::Batch;
use crate::metrics::samples::{Labels, Samples};

const SAMPLES_PER_REQUEST: usize = 5000;
/// The NaN that says that a series has ended.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

pub struct Rounds {
    /// For each series that has no label of the same name.
    common: BTreeMap<String, String>,
    /// Its time in milliseconds, and its samples.
    last: Mutex<(i64, Samples)>,
}

#[derive(Debug, thiserror::Error)]
pub enum RoundError {
    #[error("the clock went back, so nothing is sent until it has caught up")]
    ClockWentBack,
    #[error(transparent)]
    Snappy(#[from] snap::Error),
}

impl Rounds {
    pub fn new(mut common: BTreeMap<String, String>) -> Self {
        common.retain(|_, value| !value.is_empty());
        Self { common, last: Mutex::default() }
    }

    pub fn next(
        &self,
        samples: Samples,
        time: f64,
        mut enqueue: impl FnMut(Batch),
    ) -> Result<(), RoundError> {
        let mut last = self.last.lock();
        let timestamp = (time * 1000.0).round() as i64;
        if timestamp <= last.0 {
            return Err(RoundError::ClockWentBack);
        }
        let before = std::mem::replace(&mut *last, (timestamp, samples)).1;
        let ended = before.iter().filter(|(name, labels, _)| !last.1.has(name, labels));
        let mut all = ended.map(|(name, labels, _)| (name, labels, STALE)).chain(last.1.iter());
        loop {
            let series = all.by_ref().take(SAMPLES_PER_REQUEST).map(|(name, labels, value)| {
                let samples = vec![Sample { value, timestamp }];
                TimeSeries { labels: self.labels(name, labels), samples }
            });
            let request = WriteRequest { timeseries: series.collect() };
            if request.timeseries.is_empty() {
                return Ok(());
            }
            let body = snap::raw::Encoder::new().compress_vec(&request.encode_to_vec())?;
            // The encoder leaves room for the worst case, which the queue would keep uncounted.
            let body = body.into_boxed_slice().into();
            enqueue(Batch { body, samples: request.timeseries.len() as u64 });
        }
    }

    /// Sorted by name, as receivers demand.
    fn labels(&self, name: &str, own: &Labels) -> Vec<Label> {
        let common = self.common.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut pairs: Vec<_> = own.iter().chain([("__name__", name)]).chain(common).collect();
        pairs.sort_by_key(|(name, _)| *name);
        pairs.dedup_by_key(|(name, _)| *name);
        pairs
            .iter()
            .map(|&(name, value)| Label { name: name.into(), value: value.into() })
            .collect()
    }
}

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = "1")]
    timeseries: Vec<TimeSeries>,
}

#[derive(Message)]
struct TimeSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    timestamp: i64,
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::metrics::{catalogue::RUN_VALUE, samples::Printed};

    fn send(rounds: &Rounds, samples: Samples, time: f64) -> Result<Vec<WriteRequest>, RoundError> {
        let mut requests = Vec::new();
        rounds.next(samples, time, |batch| {
            let bytes = snap::raw::Decoder::new().decompress_vec(&batch.body).unwrap();
            let request = WriteRequest::decode(&*bytes).unwrap();
            assert_eq!(request.timeseries.len() as u64, batch.samples);
            requests.push(request);
        })?;
        Ok(requests)
    }

    fn curves(values: impl IntoIterator<Item = (String, f64)>) -> Samples {
        let mut samples = Samples::default();
        for (name, value) in values {
            samples.add(RUN_VALUE, &Labels::of("curve", &name), Printed(value));
        }
        samples
    }

    #[test]
    fn labels_are_sorted_and_a_series_own_win() {
        let common = [("curve", "no"), ("Site", "a"), ("job", "b"), ("none", "")];
        let rounds = Rounds::new(common.map(|(name, value)| (name.into(), value.into())).into());
        let requests = send(&rounds, curves([("loss".into(), 1.0)]), 1.0).unwrap();
        let labels = requests[0].timeseries[0].labels.iter().map(|it| (&*it.name, &*it.value));
        assert_eq!(
            labels.collect::<Vec<_>>(),
            [("Site", "a"), ("__name__", "gpuwatch_run_value"), ("curve", "loss"), ("job", "b")]
        );
    }

    #[test]
    fn a_large_round_is_split() {
        let samples = curves((0..=SAMPLES_PER_REQUEST).map(|name| (name.to_string(), 1.0)));
        let requests = send(&Rounds::new(BTreeMap::new()), samples, 1.0).unwrap();
        let sizes: Vec<usize> = requests.iter().map(|it| it.timeseries.len()).collect();
        assert_eq!(sizes, [SAMPLES_PER_REQUEST, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_receiver_holds_exactly_the_last_round_and_time_only_advances(
            steps in prop::collection::vec(
                (-1..4, prop::collection::btree_map("[a-d]", prop_oneof![Just(STALE), -9.0..9.0], 0..4)),
                0..12,
            ),
        ) {
            let (rounds, mut held) = (Rounds::new(BTreeMap::new()), BTreeMap::new());
            let (mut time, mut latest) = (100, 0);
            for (passed, values) in steps {
                time += passed;
                let sent = send(&rounds, curves(values.clone()), time.into());
                prop_assert_eq!(sent.is_ok(), time > latest);
                let Ok(requests) = sent else { continue };
                latest = time;
                for series in requests.iter().flat_map(|request| &request.timeseries) {
                    let (name, sample) = (series.labels[1].value.clone(), &series.samples[0]);
                    prop_assert_eq!(sample.timestamp, i64::from(time) * 1000);
                    if sample.value.to_bits() == STALE.to_bits() {
                        prop_assert!(held.remove(&name).is_some());
                    } else {
                        held.insert(name, sample.value);
                    }
                }
                prop_assert_eq!(format!("{held:?}"), format!("{values:?}"));
            }
        }
    }
}
