//! The requests that wait for the receiver. When they outgrow the limit, the oldest go.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use hyper::body::Bytes;
use tokio::sync::watch;

use crate::http::DeliveryResult;

/// One request's body.
#[derive(Debug)]
pub struct Batch {
    pub body: Bytes,
    pub samples: u64,
}

/// What has become of the samples so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleCounts {
    pub sent: u64,
    pub rejected: u64,
    pub crowded_out: u64,
    /// Of requests.
    pub retries: u64,
    pub queued_bytes: usize,
    pub limit_bytes: usize,
}

pub struct Queue {
    waiting: VecDeque<Batch>,
    /// It is not dropped to make room, since the receiver may be taking it at that very moment.
    in_hand: Option<Batch>,
    counts: SampleCounts,
}

impl Queue {
    pub fn new(limit_bytes: usize) -> Self {
        let counts = SampleCounts { limit_bytes, ..SampleCounts::default() };
        Self { waiting: VecDeque::new(), in_hand: None, counts }
    }

    pub fn push(&mut self, batch: Batch) {
        self.counts.queued_bytes += batch.body.len();
        self.waiting.push_back(batch);
        while self.counts.queued_bytes > self.counts.limit_bytes
            && let Some(oldest) = self.waiting.pop_front()
        {
            self.counts.queued_bytes -= oldest.body.len();
            self.counts.crowded_out += oldest.samples;
        }
    }

    /// What to send now. It stays the same until an answer settles it.
    pub fn next(&mut self) -> Option<Bytes> {
        self.in_hand = self.in_hand.take().or_else(|| self.waiting.pop_front());
        Some(self.in_hand.as_ref()?.body.clone())
    }

    pub fn settle(&mut self, answer: &DeliveryResult) {
        let count = match answer {
            DeliveryResult::Taken => &mut self.counts.sent,
            DeliveryResult::Rejected(_) => &mut self.counts.rejected,
            DeliveryResult::Failed { .. } => return self.counts.retries += 1,
        };
        if let Some(batch) = self.in_hand.take() {
            *count += batch.samples;
            self.counts.queued_bytes -= batch.body.len();
        }
    }

    pub fn samples(&self) -> u64 {
        self.in_hand.iter().chain(&self.waiting).map(|batch| batch.samples).sum()
    }

    pub fn counts(&self) -> SampleCounts {
        self.counts
    }
}

/// A view of the queue, if there is one, for the aggregator's own metrics.
#[derive(Clone, Default)]
pub struct QueueView(Arc<OnceLock<watch::Receiver<Queue>>>);

impl QueueView {
    pub fn attach(&self, queue: &watch::Sender<Queue>) {
        self.0.get_or_init(|| queue.subscribe());
    }

    pub fn counts(&self) -> Option<SampleCounts> {
        Some(self.0.get()?.borrow().counts())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const LIMIT: usize = 100;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// A batch's bytes are its number, so that the order can be seen.
        #[test]
        fn every_sample_is_accounted_for_in_order_and_within_the_limit(
            steps in prop::collection::vec((0..8, 1..=LIMIT / 2), 0..200),
        ) {
            let (mut queue, mut pushed, mut settled, mut offered) = (Queue::new(LIMIT), 0, None, None);
            for (number, (action, size)) in steps.into_iter().enumerate() {
                if action < 4 {
                    pushed += size as u64;
                    queue.push(Batch { body: vec![number as u8; size].into(), samples: size as u64 });
                    prop_assert_eq!(queue.waiting.back().map(|it| it.body[0]), Some(number as u8));
                } else if let Some(body) = queue.next() {
                    prop_assert!(Some(body[0]) > settled);
                    prop_assert_eq!(*offered.get_or_insert(body[0]), body[0]);
                    match action {
                        4 => queue.settle(&DeliveryResult::Taken),
                        5 => queue.settle(&DeliveryResult::Rejected(String::new())),
                        6 => queue.settle(&DeliveryResult::Failed { why: String::new(), wait: Duration::ZERO }),
                        _ => {}
                    }
                    if action < 6 {
                        settled = offered.take();
                    }
                }
                let SampleCounts { sent, rejected, crowded_out, queued_bytes, .. } = queue.counts();
                prop_assert_eq!(sent + rejected + crowded_out + queue.samples(), pushed);
                prop_assert_eq!(queued_bytes as u64, queue.samples());
                prop_assert!(queued_bytes <= LIMIT);
            }
        }
    }
}
