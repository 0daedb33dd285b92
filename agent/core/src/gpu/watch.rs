//! Reads each vendor's GPUs apart from the other's, and joins the answers.

use std::time::Duration;

use gpuwatch_proto::{GpuReading, GpuSample, Start};

use super::{
    DriverCall, GpuQuery, Output,
    poller::DriverPoller,
    search::add_once,
    sources::{AMD, NVIDIA, OWN, Setup, Severity},
};

const NO_GPU: &str = "no GPU found: this login sees no NVIDIA or AMD driver or tool. \
    If there is one, add its directory to the host's `path` setting";
/// Beside NVIDIA's GPUs, an AMD one with no more memory than this is the processor's own graphics.
const DISPLAY_ADAPTER_BYTES: u64 = 2 << 30;

pub struct GpuWatch {
    pollers: Vec<DriverPoller>,
    is_forced: bool,
}

impl GpuWatch {
    /// Only the agent `has_helper`.
    pub fn new(start: &Start, has_helper: bool) -> Self {
        let setup = Setup { has_helper, command: start.gpu_command.as_deref() };
        let forced = start.gpu_source.as_deref().or(setup.command.map(|_| "command"));
        let pollers = [&NVIDIA, &AMD, &OWN].into_iter().filter_map(|driver| {
            let mut sources = driver.sources.to_vec();
            sources
                .retain(|source| forced.map_or(*source != "command", |forced| *source == forced));
            (!sources.is_empty()).then(|| DriverPoller::new(driver, &sources, setup))
        });
        Self { pollers: pollers.collect(), is_forced: forced.is_some() }
    }

    /// The mark of each poller's queries.
    pub fn marks(&self) -> impl Iterator<Item = &'static str> {
        self.pollers.iter().map(|poller| poller.driver.mark)
    }

    /// The queries that start a reading, for the pollers that are not still busy with one.
    pub fn begin(&mut self, now: Duration) -> Vec<GpuQuery> {
        let pollers = self.pollers.iter_mut().enumerate();
        pollers
            .filter_map(|(at, poller)| poller.begin(now).map(|calls| query(at, poller, calls)))
            .collect()
    }

    /// Takes the output of each of a query's calls. Another query may follow from them.
    pub fn finish(&mut self, at: usize, outputs: Vec<Output>, now: Duration) -> Option<GpuQuery> {
        let poller = self.pollers.get_mut(at)?;
        poller.read(outputs, now).map(|calls| query(at, poller, calls))
    }

    /// How long a reading that began at `now` should wait for the queries that are still under way.
    pub fn wait(&self, interval: Duration, now: Duration) -> Duration {
        self.pollers.iter().map(|poller| poller.wait(interval, now)).max().unwrap_or_default()
    }

    /// When to take the next reading: as `planned`, or sooner if there will be news.
    pub fn next_reading(&self, planned: Duration, now: Duration) -> Duration {
        self.pollers.iter().filter_map(|poller| poller.next_news(now)).fold(planned, Duration::min)
    }

    pub fn current(&self, now: Duration) -> GpuSample {
        let mut parts: Vec<_> = self.pollers.iter().map(|poller| poller.current(now)).collect();
        if let [(nvidia, Severity::Empty | Severity::Failed), (amd, severity)] = &mut parts[..] {
            put_after(&nvidia.gpus, &mut amd.gpus);
            if amd.gpus.is_empty() && amd.error.is_none() && !amd.pending {
                *severity = Severity::Absent;
            }
        }
        // That one vendor's driver is missing is no news while the other's has something to say.
        let worst = parts.iter().map(|(_, severity)| *severity).max();
        let mut all = GpuSample::default();
        for (mut part, _) in parts.into_iter().filter(|(_, severity)| Some(*severity) == worst) {
            if !part.gpus.is_empty() || part.error.is_some() {
                add_once(&mut all.source, part.source.as_deref(), "+");
                add_once(&mut all.source_reason, part.source_reason.as_deref(), "; ");
            }
            add_once(&mut all.error, part.error.as_deref(), "; ");
            all.gpus.append(&mut part.gpus);
            all.pending |= part.pending;
        }
        if self.is_forced && all.source.is_some() {
            add_once(&mut all.source_reason, Some("chosen in the settings"), "; ");
        } else if !self.is_forced && worst == Some(Severity::Absent) {
            all.source_reason = all.error.replace(NO_GPU.into());
        }
        all
    }
}

fn query(at: usize, poller: &DriverPoller, calls: Vec<DriverCall>) -> GpuQuery {
    GpuQuery { poller: at, mark: poller.driver.mark, calls }
}

/// Keeps an index naming one GPU.
fn put_after(nvidia: &[GpuReading], amd: &mut Vec<GpuReading>) {
    amd.retain(|gpu| gpu.memory_total_bytes.is_none_or(|bytes| bytes > DISPLAY_ADAPTER_BYTES));
    let Some(last) = nvidia.iter().filter_map(|gpu| gpu.index).max() else { return };
    for index in amd.iter_mut().flat_map(|gpu| &mut gpu.index) {
        *index = index.saturating_add(last).saturating_add(1);
    }
}
