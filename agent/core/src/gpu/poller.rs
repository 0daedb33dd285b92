//! Stands between one driver, which can hang, and readings that must go on.

use std::time::Duration;

use gpuwatch_proto::GpuSample;

use super::{
    DriverCall, Output,
    known_gpus::KnownGpus,
    search::{Search, Step, add_once},
    sources::{Driver, Setup, Severity},
};

/// How long an answer may take before the driver is named, and its last answer stops counting.
const PATIENCE: Duration = Duration::from_secs(10);
/// The most that is granted to a driver that is always slow.
const LONGEST_PATIENCE: Duration = Duration::from_secs(90);
/// How long each reading waits for the first answer, and the rest between them.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const FIRST_REST: Duration = Duration::from_millis(250);

pub(super) struct DriverPoller {
    pub driver: &'static Driver,
    search: Search,
    known_gpus: KnownGpus,
    /// What the last round said, apart from the GPUs, and how it failed if it did.
    last: Option<(GpuSample, Option<Severity>)>,
    round: Option<QueryGroup>,
    /// How long the last two rounds took.
    took: [Duration; 2],
    has_called: bool,
}

/// The queries that lead to one answer.
struct QueryGroup {
    began: Duration,
    /// How many calls the one under way has, and how many of those come before the search's own.
    calls: usize,
    preliminary: usize,
}

impl DriverPoller {
    pub fn new(driver: &'static Driver, sources: &[&'static str], setup: Setup<'_>) -> Self {
        Self {
            driver,
            search: Search::new(sources, setup),
            known_gpus: KnownGpus::default(),
            last: None,
            round: None,
            took: Default::default(),
            has_called: false,
        }
    }

    /// The calls that start a round. A driver that hangs is asked once and no more.
    pub fn begin(&mut self, now: Duration) -> Option<Vec<DriverCall>> {
        if self.round.is_some() {
            return None;
        }
        let step = self.search.begin(now);
        self.take(step, now, now)
    }

    /// Returns more calls if the round needs them.
    pub fn read(&mut self, mut outputs: Vec<Output>, now: Duration) -> Option<Vec<DriverCall>> {
        let QueryGroup { began, calls, preliminary } = self.round.take()?;
        outputs.resize(calls, Output::too_long());
        let step = self.search.read(&outputs[preliminary..], now);
        let more = self.take(step, began, now);
        if more.is_none() {
            self.took = [self.took[1], now.saturating_sub(began)];
        }
        more
    }

    /// How long a reading should wait for the answer.
    pub fn wait(&self, interval: Duration, now: Duration) -> Duration {
        let Some(round) = &self.round else { return Duration::ZERO };
        let left = |allowed| (round.began + allowed).saturating_sub(now);
        if self.last.is_some() {
            left(PATIENCE.min(interval / 2))
        } else {
            left(PATIENCE).min(FIRST_WAIT)
        }
    }

    /// When there will be news, whatever the interval: the first answer, or that one is overdue.
    pub fn next_news(&self, now: Duration) -> Option<Duration> {
        let overdue = self.round.as_ref()?.began + self.patience();
        (now < overdue).then_some(if self.last.is_some() { overdue } else { now + FIRST_REST })
    }

    /// With how much its error matters.
    pub fn current(&self, now: Duration) -> (GpuSample, Severity) {
        let (mut sample, mut failure) = self.last.clone().unwrap_or_default();
        let waited = now.saturating_sub(self.round.as_ref().map_or(now, |round| round.began));
        if waited >= self.patience() {
            let (name, seconds) = (self.driver.name, waited.as_secs());
            sample.error = Some(format!(
                "{name} has not answered for {seconds} s. It is hung or very slow: look at `dmesg` on the host"
            ));
            failure = Some(Severity::Failed);
        } else if self.patience() > PATIENCE {
            let slow = format!("{} is slow to answer, so readings lag", self.driver.name);
            add_once(&mut sample.source_reason, Some(&slow), "; ");
        }
        sample.pending = self.last.is_none() && failure.is_none();
        sample.gpus = self.known_gpus.gpus(failure.is_none());
        let matters = failure.filter(|_| sample.gpus.is_empty()).unwrap_or(Severity::Failed);
        (sample, matters)
    }

    /// Without persistence mode, every call can take half a minute.
    fn patience(&self) -> Duration {
        let usual = self.took[0].min(self.took[1]);
        if usual < PATIENCE { PATIENCE } else { (2 * usual).min(LONGEST_PATIENCE) }
    }

    fn take(&mut self, step: Step, began: Duration, now: Duration) -> Option<Vec<DriverCall>> {
        match step {
            Step::Calls(mut calls) => {
                let is_first = !std::mem::replace(&mut self.has_called, true);
                if is_first {
                    calls.insert(0, DriverCall::AwaitStuck);
                }
                self.round =
                    Some(QueryGroup { began, calls: calls.len(), preliminary: is_first.into() });
                return Some(calls);
            }
            Step::Found(mut sample) => {
                self.known_gpus.update(
                    std::mem::take(&mut sample.gpus),
                    sample.error.is_none(),
                    now,
                );
                self.last = Some((sample, None));
            }
            Step::Failed(severity, sample) => self.last = Some((sample, Some(severity))),
        }
        None
    }
}
