//! The verdicts: is a GPU free, and how is a run doing?

use gpuwatch_core::gpu::free::{self, is_prohibited};
use gpuwatch_proto::{Gpu, GpuState, Outcome, Run, RunState, Stall};

use crate::{settings::Thresholds, store::RunFacts};

/// A log with no known process counts as running for this long after it was written.
const QUIET_SECONDS: f64 = 60.0;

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
    let (utilization_percent, memory_percent) =
        (thresholds.utilization_percent.0, thresholds.memory_percent.0);
    let state = free::state(reading, free::Thresholds { utilization_percent, memory_percent });
    let is_work = |percent| f64::from(percent) >= utilization_percent;
    (gpu.state, gpu.working) = (state.into(), reading.utilization_percent.map(is_work));
}

/// What its past, its claim and its allocation then make of that.
pub fn in_context(gpu: &Gpu, context: Context, thresholds: Thresholds) -> GpuState {
    let Context { is_taken, has_newcomer, may_be_allocated, read_time } = context;
    let has_idled = |since| read_time - since >= thresholds.held_after.0.as_secs_f64();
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

/// The run as clients see it.
pub fn run(facts: &RunFacts, in_contact: bool, stall: Option<Stall>, now: f64) -> Run {
    let mut run = facts.run.clone();
    let is_complete =
        facts.signs.is_done || run.progress.as_ref().is_some_and(|progress| progress.complete);
    let state = match run.outcome() {
        _ if run.end_time.is_none() => {
            let is_active = run.has_job() || now - facts.last_write < QUIET_SECONDS;
            match stall {
                _ if !in_contact || !is_active => RunState::Unknown,
                Some(_) => RunState::Stalled,
                None => RunState::Running,
            }
        }
        Outcome::Ok | Outcome::Unspecified if facts.has_succeeded => RunState::Finished,
        // One that hung after its last step was most likely killed there.
        Outcome::Ok if is_complete && facts.stalled_since.is_none() => RunState::Finished,
        Outcome::Ok | Outcome::Unspecified | Outcome::Cancelled | Outcome::Killed => {
            RunState::Ended
        }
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
