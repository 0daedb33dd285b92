//! How a run is doing.

use gpuwatch_proto::{Outcome, Run, RunState, Stall};

use crate::runs::RunFacts;

/// A log with no known process counts as running for this long after it was written.
const QUIET_SECONDS: f64 = 60.0;

/// The run as clients see it.
pub fn run(facts: &RunFacts, in_contact: bool, stall: Option<Stall>, now: f64) -> Run {
    let mut run = facts.run.clone();
    let state = match run.outcome() {
        _ if run.end_time.is_none() => {
            let is_active = run.has_job() || now - facts.last_write < QUIET_SECONDS;
            match stall {
                _ if !in_contact || !is_active => RunState::Unknown,
                Some(_) => RunState::Stalled,
                None => RunState::Running,
            }
        }
        _ if facts.has_finished() => RunState::Finished,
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
