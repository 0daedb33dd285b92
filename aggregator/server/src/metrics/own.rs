//! The aggregator's own health.

use std::{fs, time::Duration};

use gpuwatch_core::process::ProcStat;
use rustix::process::{Resource, getrlimit};

use super::{
    catalogue::*,
    remote::SampleCounts,
    samples::{Labels, Samples},
};

/// The unit of /proc's times, on every architecture that we run on.
const TICKS_PER_SECOND: f64 = 100.0;

/// What comes from /proc is unknown on a system that has none.
#[derive(Default)]
pub struct ServerFigures {
    fleet_delay: Duration,
    is_saving: bool,
    remote_write: Option<SampleCounts>,
    cpu_seconds: Option<f64>,
    start_time: Option<f64>,
    resident_bytes: Option<f64>,
    open_files: Option<usize>,
    file_limit: Option<u64>,
}

impl ServerFigures {
    pub fn read(
        fleet_delay: Duration,
        is_saving: bool,
        remote_write: Option<SampleCounts>,
    ) -> Self {
        let stat = fs::read_to_string("/proc/self/stat").ok().and_then(|it| ProcStat::parse(&it));
        let (stat, seconds) = (stat.as_ref(), |ticks: u64| ticks as f64 / TICKS_PER_SECOND);
        let start = stat.zip(number_after("btime", "/proc/stat"));
        Self {
            fleet_delay,
            is_saving,
            remote_write,
            cpu_seconds: stat.map(|stat| seconds(stat.cpu_ticks)),
            start_time: start.map(|(stat, boot)| boot + seconds(stat.id.start_ticks)),
            resident_bytes: number_after("VmRSS:", "/proc/self/status").map(|kib| kib * 1024.0),
            open_files: fs::read_dir("/proc/self/fd").ok().map(Iterator::count),
            file_limit: getrlimit(Resource::Nofile).current,
        }
    }
}

fn number_after(key: &str, path: &str) -> Option<f64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// To be added last, when it is known what was omitted.
pub fn add(samples: &mut Samples, health: &ServerFigures, hosts: usize) {
    let none = Labels::default();
    samples.add(BUILD_INFO, &Labels::of("version", env!("CARGO_PKG_VERSION")), true);
    samples.add(HOSTS, &none, hosts);
    samples.add(OMITTED, &none, samples.omitted);
    samples.add(FLEET_DELAY, &none, health.fleet_delay.as_secs_f64());
    samples.add(STORAGE_UP, &none, health.is_saving);
    samples.add(PROCESS_CPU, &none, health.cpu_seconds);
    samples.add(PROCESS_START, &none, health.start_time);
    samples.add(PROCESS_MEMORY, &none, health.resident_bytes);
    samples.add(PROCESS_FILES, &none, health.open_files);
    samples.add(PROCESS_FILE_LIMIT, &none, health.file_limit);

    let Some(counts) = &health.remote_write else { return };
    samples.add(WRITE_SENT, &none, counts.sent);
    samples.add(WRITE_DROPPED, &Labels::of("reason", "queue_full"), counts.crowded_out);
    samples.add(WRITE_DROPPED, &Labels::of("reason", "rejected"), counts.rejected);
    samples.add(WRITE_RETRIES, &none, counts.retries);
    samples.add(WRITE_QUEUED, &none, counts.queued_bytes);
    samples.add(WRITE_CAPACITY, &none, counts.limit_bytes);
}
