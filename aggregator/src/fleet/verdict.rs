//! The verdicts: is a GPU free, and how is a run doing?

use gpuwatch_proto::{
    ComputeMode, Figure, Gpu, GpuProcess, GpuReading, GpuState, Outcome, ProcessKind, Run,
    RunState, Stall,
};

use super::arrivals::has_hidden_process;
use crate::{settings::Thresholds, store::RunFacts};

/// A log with no known process counts as running for this long after it was written.
const QUIET_SECONDS: f64 = 60.0;
/// What a desktop that the driver doesn't list is taken to hold at most. More is a job that draws.
const MAX_DESKTOP_BYTES: u64 = 2 << 30;

/// What one figure says.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Low,
    High,
    /// The hardware has no such figure.
    Absent,
    Unreadable,
}

/// What is known of a GPU besides what clients are told.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The job that a claim waited for has appeared on it.
    pub is_taken: bool,
    /// A job has just started on it, and may still be loading its data.
    pub has_newcomer: bool,
    pub may_be_allocated: bool,
    pub read_time: f64,
}

/// Gives a GPU the state that its reading alone shows.
pub fn by_reading(gpu: &mut Gpu, thresholds: Thresholds) {
    let Some(reading) = &gpu.reading else { return };
    let is_work = |percent| f64::from(percent) >= thresholds.utilization_percent.0;
    (gpu.state, gpu.working) =
        (self::gpu(reading, thresholds).into(), reading.utilization_percent.map(is_work));
}

/// What its past, its claim and its allocation then make of that.
pub fn in_context(gpu: &Gpu, context: Context, thresholds: Thresholds) -> GpuState {
    let Context { is_taken, has_newcomer, may_be_allocated, read_time } = context;
    let has_idled = |since| read_time - since >= thresholds.held_after.0.as_secs_f64();
    let is_prohibited = |it: &GpuReading| it.denied || it.compute_mode() == ComputeMode::Prohibited;
    match gpu.state() {
        GpuState::Busy if gpu.idle_since.is_some_and(has_idled) => GpuState::Held,
        GpuState::Free if has_newcomer => GpuState::Busy,
        GpuState::Free if gpu.allocation.is_some() => GpuState::Allocated,
        GpuState::Free if gpu.reading.as_ref().is_some_and(is_prohibited) => GpuState::Prohibited,
        GpuState::Free if is_taken => GpuState::Busy,
        GpuState::Free if may_be_allocated => GpuState::Unknown,
        GpuState::Free if gpu.claim.is_some() => GpuState::Claimed,
        state => state,
    }
}

fn gpu(gpu: &GpuReading, thresholds: Thresholds) -> GpuState {
    if gpu.fault.is_some() {
        return GpuState::Broken;
    }
    let sign = |figure, percent: Option<f64>, threshold: f64| match (percent, gpu.gap(figure)) {
        (Some(percent), _) if percent < threshold => Sign::Low,
        (Some(_), _) => Sign::High,
        (None, Some(gap)) if gap.error.is_none() => Sign::Absent,
        (None, _) => Sign::Unreadable,
    };
    let total = gpu.memory_total_bytes.filter(|total| *total > 0);
    let used = gpu.memory_used_bytes.map(|used| used.saturating_sub(desktop_bytes(gpu)));
    let memory = used.zip(total).map(|(used, total)| 100.0 * used as f64 / total as f64);
    // Unified memory stays "used" after its process has gone, so it counts only for want of a list.
    let memory = if gpu.unified_memory && !gpu.may_hide_processes {
        Sign::Absent
    } else {
        sign(Figure::Memory, memory, thresholds.memory_percent.0)
    };
    let signs = [
        sign(
            Figure::Utilization,
            gpu.utilization_percent.map(f64::from),
            thresholds.utilization_percent.0,
        ),
        memory,
    ];
    let is_exclusive = gpu.compute_mode() == ComputeMode::Exclusive;
    let is_computed_on = gpu.processes.iter().any(GpuProcess::computes) || has_hidden_process(gpu);
    let needs_list = signs.contains(&Sign::Absent);
    if signs.contains(&Sign::Unreadable) {
        GpuState::Unknown
    } else if signs.contains(&Sign::High)
        || is_exclusive && is_computed_on
        || needs_list && gpu.job_processes().next().is_some()
    {
        GpuState::Busy
    } else if (needs_list || is_exclusive) && gpu.gap(Figure::Processes).is_some()
        || gpu.may_hide_processes && memory == Sign::Absent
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

/// The run as clients see it.
pub fn run(facts: &RunFacts, in_contact: bool, stall: Option<Stall>, now: f64) -> Run {
    let mut run = facts.run.clone();
    let is_complete = run.progress.as_ref().is_some_and(|progress| progress.complete);
    let state = match run.outcome() {
        _ if run.end_time.is_none() => {
            let is_active = run.has_job() || now - facts.last_write < QUIET_SECONDS;
            match stall {
                _ if !in_contact || !is_active => RunState::Unknown,
                Some(_) => RunState::Stalled,
                None => RunState::Running,
            }
        }
        Outcome::Ok | Outcome::Unspecified if facts.has_completed => RunState::Finished,
        Outcome::Ok if is_complete => RunState::Finished,
        Outcome::Ok | Outcome::Cancelled | Outcome::Unspecified => RunState::Ended,
        _ => RunState::Failed,
    };
    run.set_state(state);
    run.stall = stall.filter(|_| state == RunState::Stalled);
    if let Some(progress) = run.progress.as_mut().filter(|_| state != RunState::Running) {
        progress.seconds_left = None;
    }
    run
}

/// How much longer than its Slurm job's limit a run needs, rounded up to whole minutes.
pub fn overrun(run: &Run) -> Option<f64> {
    let limit = run.slurm.as_ref().filter(|job| job.is_live())?.end_time?;
    let end = run.progress_time? + run.progress.as_ref()?.seconds_left?;
    (end > limit).then(|| ((end - limit) / 60.0).ceil() * 60.0)
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Progress;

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
            assert_eq!(gpu(&reading, Thresholds::default()), expected, "{reading:?}");
        }
    }

    #[test]
    fn a_run_fails_or_finishes_only_on_evidence() {
        use {Outcome::*, RunState::*};
        for (ended, in_contact, outcome, complete, expected) in [
            (false, true, Ok, false, Running),
            (false, true, Traceback, false, Running),
            (false, false, Oom, false, Unknown),
            (true, true, Ok, false, Ended),
            (true, true, Cancelled, false, Ended),
            (true, false, Ok, true, Finished),
            (true, true, Traceback, true, Failed),
            (true, true, Nan, true, Failed),
        ] {
            let known = Run {
                pid: Some(1),
                end_time: ended.then_some(5.0),
                outcome: outcome.into(),
                progress: Some(Progress { complete, ..Progress::default() }),
                ..Run::default()
            };
            let facts = RunFacts { run: known, ..RunFacts::default() };
            assert_eq!(run(&facts, in_contact, None, 1000.0).state(), expected, "{facts:?}");
        }
    }

    #[test]
    fn a_log_with_no_process_is_unknown_once_quiet() {
        let facts = RunFacts { last_write: 100.0, ..RunFacts::default() };
        assert_eq!(run(&facts, true, None, 159.0).state(), RunState::Running);
        assert_eq!(run(&facts, true, None, 160.0).state(), RunState::Unknown);
    }
}
