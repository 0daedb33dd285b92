//! Whether a GPU is free, as far as one reading of it shows.

use gpuwatch_proto::{ComputeMode, Figure, GpuProcess, GpuReading, GpuState, ProcessKind};

/// What a desktop that the driver doesn't list is taken to hold at most. More is a job that draws.
const MAX_DESKTOP_BYTES: u64 = 2 << 30;
/// A context takes more memory than this, and the driver itself less.
const LEAST_CONTEXT_BYTES: u64 = 200 << 20;

/// A GPU is free under both of these.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub utilization_percent: f64,
    pub memory_percent: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { utilization_percent: 10.0, memory_percent: 5.0 }
    }
}

/// What one figure says.
#[derive(Clone, Copy, PartialEq)]
enum Indication {
    Low,
    High,
    /// The hardware has no such figure.
    Absent,
    Unreadable,
}

pub fn state(gpu: &GpuReading, thresholds: Thresholds) -> GpuState {
    if gpu.fault.is_some() {
        return GpuState::Broken;
    }
    let sign = |figure, percent: Option<f64>, threshold: f64| match (percent, gpu.gap(figure)) {
        (Some(percent), _) if percent < threshold => Indication::Low,
        (Some(_), _) => Indication::High,
        (None, Some(gap)) if gap.error.is_none() => Indication::Absent,
        (None, _) => Indication::Unreadable,
    };
    let total = gpu.memory_total_bytes.filter(|total| *total > 0);
    let used = gpu.memory_used_bytes.map(|used| used.saturating_sub(desktop_bytes(gpu)));
    let memory = used.zip(total).map(|(used, total)| 100.0 * used as f64 / total as f64);
    // Unified memory stays "used" after its process has gone, so it counts only for want of a list.
    let memory = if gpu.unified_memory && !gpu.may_hide_processes {
        Indication::Absent
    } else {
        sign(Figure::Memory, memory, thresholds.memory_percent)
    };
    let signs = [
        sign(
            Figure::Utilization,
            gpu.utilization_percent.map(f64::from),
            thresholds.utilization_percent,
        ),
        memory,
    ];
    let is_exclusive = gpu.compute_mode() == ComputeMode::Exclusive;
    let is_computed_on = gpu.processes.iter().any(GpuProcess::computes) || has_hidden_process(gpu);
    let needs_list = signs.contains(&Indication::Absent);
    if signs.contains(&Indication::Unreadable) {
        GpuState::Unknown
    } else if signs.contains(&Indication::High)
        || is_exclusive && is_computed_on
        || needs_list && gpu.job_processes().next().is_some()
    {
        GpuState::Busy
    } else if (needs_list || is_exclusive) && gpu.gap(Figure::Processes).is_some()
        || gpu.may_hide_processes && memory == Indication::Absent
    {
        GpuState::Unknown
    } else {
        GpuState::Free
    }
}

/// How much of the memory in use is a desktop's.
fn desktop_bytes(gpu: &GpuReading) -> u64 {
    let displays = gpu.processes.iter().filter(|process| process.kind() == ProcessKind::Display);
    let listed = displays.map(GpuProcess::memory_bytes).fold(0, u64::saturating_add);
    if !gpu.has_unlisted_desktop || gpu.gap(Figure::Processes).is_some() {
        return listed;
    }
    let unlisted = gpu.processes.iter().try_fold(gpu.memory_used_bytes(), |rest, process| {
        Some(rest.saturating_sub(process.memory_bytes?))
    });
    let most = MAX_DESKTOP_BYTES.min(gpu.memory_total_bytes() / 4);
    listed.saturating_add(unlisted.unwrap_or(0).min(most))
}

/// Whether the driver or a cgroup keeps this login's jobs off it.
pub fn is_prohibited(gpu: &GpuReading) -> bool {
    gpu.denied || gpu.compute_mode() == ComputeMode::Prohibited
}

/// Whether its memory shows a process that the driver leaves out of a container's list.
pub fn has_hidden_process(gpu: &GpuReading) -> bool {
    gpu.may_hide_processes && !gpu.unified_memory && gpu.unlisted_bytes() >= LEAST_CONTEXT_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A figure, or the error that kept it from being read, if there was one.
    type Read = Result<u32, Option<&'static str>>;
    const ABSENT: Read = Err(None);
    const FAILED: Read = Err(Some("Unknown Error"));

    /// Its memory is 1,000 bytes.
    fn reading(utilization: Read, memory_used: Read, processes: Read) -> GpuReading {
        let figures = [Figure::Utilization, Figure::Memory, Figure::Processes];
        let mut reading = GpuReading {
            utilization_percent: utilization.ok(),
            memory_used_bytes: memory_used.ok().map(u64::from),
            memory_total_bytes: Some(1000),
            processes: vec![GpuProcess::default(); processes.unwrap_or(0) as usize],
            ..GpuReading::default()
        };
        for (figure, read) in figures.into_iter().zip([utilization, memory_used, processes]) {
            match read {
                Ok(_) => {}
                Err(None) => reading.lacks(figure),
                Err(Some(error)) => reading.failed(figure, error),
            }
        }
        reading
    }

    #[test]
    fn a_gpu_is_free_only_on_evidence() {
        use GpuState::*;
        let unified = |reading| GpuReading { unified_memory: true, ..reading };
        let contained = |reading| GpuReading { may_hide_processes: true, ..reading };
        let desktop = |reading| GpuReading { has_unlisted_desktop: true, ..reading };
        let exclusive =
            |reading| GpuReading { compute_mode: ComputeMode::Exclusive.into(), ..reading };
        let with = |kind: ProcessKind, bytes, reading| {
            let process =
                GpuProcess { kind: kind.into(), memory_bytes: Some(bytes), ..Default::default() };
            GpuReading { processes: vec![process], ..reading }
        };
        for (reading, expected) in [
            (exclusive(reading(Ok(0), Ok(0), Ok(0))), Free),
            (exclusive(reading(Ok(0), Ok(1), Ok(1))), Busy),
            (exclusive(reading(Ok(0), Ok(1), FAILED)), Unknown),
            (exclusive(with(ProcessKind::Display, 1, reading(Ok(0), Ok(1), Ok(0)))), Free),
            (with(ProcessKind::Display, 70, reading(Ok(0), Ok(100), Ok(0))), Free),
            (with(ProcessKind::Display, 70, reading(Ok(0), Ok(120), Ok(0))), Busy),
            (with(ProcessKind::Graphics, 70, reading(Ok(0), Ok(100), Ok(0))), Busy),
            (desktop(reading(Ok(0), Ok(200), Ok(0))), Free),
            (desktop(reading(Ok(0), Ok(300), Ok(0))), Busy),
            (desktop(reading(Ok(0), Ok(200), FAILED)), Busy),
            (desktop(reading(Ok(0), Ok(200), Ok(1))), Busy),
            (desktop(with(ProcessKind::Compute, 70, reading(Ok(0), Ok(200), Ok(0)))), Busy),
            (unified(with(ProcessKind::Display, 70, reading(Ok(0), ABSENT, Ok(0)))), Free),
            (contained(unified(reading(Ok(0), Ok(900), Ok(0)))), Busy),
            (contained(unified(reading(Ok(0), Ok(10), Ok(0)))), Free),
            (contained(unified(reading(Ok(0), ABSENT, Ok(0)))), Unknown),
            (reading(Ok(9), Ok(49), Ok(0)), Free),
            (reading(Ok(9), Ok(49), Ok(1)), Free),
            (reading(Ok(9), Ok(49), FAILED), Free),
            (reading(Ok(10), Ok(0), Ok(0)), Busy),
            (reading(Ok(0), Ok(50), Ok(0)), Busy),
            // MIG
            (reading(ABSENT, Ok(10), Ok(0)), Free),
            (reading(ABSENT, Ok(10), Ok(1)), Busy),
            (reading(ABSENT, Ok(900), Ok(0)), Busy),
            (reading(ABSENT, Ok(10), FAILED), Unknown),
            (reading(ABSENT, FAILED, Ok(0)), Unknown),
            // GB10, GH200 and Jetson
            (unified(reading(Ok(0), ABSENT, Ok(0))), Free),
            (unified(reading(Ok(0), ABSENT, Ok(1))), Busy),
            (unified(reading(Ok(0), Ok(900), Ok(0))), Free),
            (unified(reading(Ok(0), Ok(900), Ok(1))), Busy),
            (unified(reading(Ok(50), ABSENT, ABSENT)), Busy),
            (unified(reading(Ok(0), ABSENT, ABSENT)), Unknown),
            (reading(FAILED, Ok(0), Ok(0)), Unknown),
            (GpuReading { memory_total_bytes: Some(0), ..reading(Ok(0), Ok(0), Ok(0)) }, Unknown),
            (GpuReading { fault: Some("lost".into()), ..reading(Ok(0), Ok(0), Ok(0)) }, Broken),
        ] {
            assert_eq!(state(&reading, Thresholds::default()), expected, "{reading:?}");
        }
    }
}
