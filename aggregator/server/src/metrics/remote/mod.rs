//! Remote write 1.0: a round of samples at each interval, queued, and sent one request at a time,
//! which keeps every series in order.

mod queue;
mod receiver;
mod rounds;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use gpuwatch_deploy::Backoff;
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

pub use self::queue::{QueueView, SampleCounts};
use self::{queue::Queue, receiver::Receiver, rounds::Rounds};
use super::{Metrics, Naming, samples::Samples};
use crate::{
    clock::wall, http::DeliveryResult, link::Watchers, names::own_name, settings::Settings,
};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// How long a shutdown waits for the queue to empty.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct RemoteWrite {
    receiver: Receiver,
    interval: Duration,
    names: &'static [Naming],
    rounds: Arc<Rounds>,
    queue: watch::Sender<Queue>,
}

impl RemoteWrite {
    /// `None` if the settings ask for none. What is wrong with them is found here, at the start.
    pub fn prepare(settings: &Settings) -> Result<Option<Self>> {
        let Some(wanted) = &settings.remote_write else { return Ok(None) };
        // Aggregators that share a settings file, or a machine, must not write the same series.
        let instance = match (settings.group.name(), own_name()) {
            (Some(group), machine) => format!("{group}@{machine}"),
            (None, machine) => machine,
        };
        let ours = [("job".into(), "gpuwatch".into()), ("instance".into(), instance)];
        let given = wanted.labels.iter().map(|(name, value)| (name.0.clone(), value.clone()));
        Ok(Some(Self {
            receiver: Receiver::new(wanted)?,
            interval: wanted.interval.0,
            names: if wanted.dcgm {
                &[Naming::Gpuwatch, Naming::Dcgm]
            } else {
                &[Naming::Gpuwatch]
            },
            rounds: Arc::new(Rounds::new(ours.into_iter().chain(given).collect())),
            queue: watch::Sender::new(Queue::new(wanted.queue_megabytes.bytes())),
        }))
    }

    /// It counts as somebody watching, all the time. If it is dropped, nothing queued is lost.
    pub async fn run(&self, metrics: &Metrics, audience: &Watchers) -> Infallible {
        let _presence = audience.join();
        metrics.queue.attach(&self.queue);
        tracing::info!("remote write: sending to {} every {:?}", self.receiver, self.interval);
        tokio::select! {
            never = self.keep_sampling(metrics) => never,
            never = self.keep_sending() => never,
        }
    }

    /// Ends every series, so that no query shows a stopped aggregator's last values as current.
    pub async fn finish(&self) {
        self.enqueue(Samples::default, wall()).await;
        let send_all = async {
            while let Some(DeliveryResult::Taken | DeliveryResult::Rejected(_)) =
                self.send_next().await
            {}
        };
        let _ = timeout(FAREWELL, send_all).await;
        let unsent = self.queue.borrow().samples();
        if unsent > 0 {
            tracing::warn!("remote write: {unsent} samples were still queued, and are lost");
        }
    }

    async fn keep_sampling(&self, metrics: &Metrics) -> Infallible {
        let mut ticks = interval(self.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut was_full = false;
        loop {
            ticks.tick().await;
            let Ok(measurement) = metrics.measure().await else { continue };
            let (names, time) = (self.names, measurement.time);
            let dropped = self.queue.borrow().counts().crowded_out;
            self.enqueue(move || measurement.samples(names), time).await;
            let is_full = self.queue.borrow().counts().crowded_out > dropped;
            if is_full && !was_full {
                tracing::warn!(
                    "remote write: the queue is full, so the oldest samples are being dropped. `queue_megabytes` sets its size"
                );
            }
            was_full = is_full;
        }
    }

    async fn enqueue(&self, samples: impl FnOnce() -> Samples + Send + 'static, time: f64) {
        let (rounds, queue) = (self.rounds.clone(), self.queue.clone());
        let work = move || rounds.next(samples(), time, |it| queue.send_modify(|all| all.push(it)));
        match spawn_blocking(work).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!("remote write: {error}"),
            Err(error) => tracing::error!("remote write: {error}"),
        }
    }

    async fn keep_sending(&self) -> Infallible {
        let (mut backoff, mut last) =
            (Backoff::new(FIRST_RETRY, LAST_RETRY), DeliveryResult::Taken);
        let mut changes = self.queue.subscribe();
        loop {
            let Some(answer) = self.send_next().await else {
                let _ = changes.changed().await;
                continue;
            };
            if !answer.is_like(&last) {
                self.log(&answer);
            }
            match &answer {
                DeliveryResult::Failed { wait, .. } => sleep(backoff.next_delay().max(*wait)).await,
                DeliveryResult::Taken | DeliveryResult::Rejected(_) => backoff.reset(),
            }
            last = answer;
        }
    }

    /// `None` if nothing is queued.
    async fn send_next(&self) -> Option<DeliveryResult> {
        let mut body = None;
        self.queue.send_if_modified(|queue| {
            body = queue.next();
            false
        });
        let answer = self.receiver.send(body?).await;
        self.queue.send_modify(|queue| queue.settle(&answer));
        Some(answer)
    }

    fn log(&self, answer: &DeliveryResult) {
        let to = &self.receiver;
        match answer {
            DeliveryResult::Taken => tracing::info!("remote write: {to} is taking samples again"),
            DeliveryResult::Failed { why, .. } => {
                tracing::warn!("remote write: cannot send to {to}, so samples are queued: {why}");
            }
            DeliveryResult::Rejected(why) => {
                tracing::error!("remote write: {to} rejects samples, which are dropped: {why}");
            }
        }
    }
}
