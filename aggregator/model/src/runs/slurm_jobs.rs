//! What Slurm says of the jobs that runs are in. It can explain an end that the log does not.

use gpuwatch_proto::{Cause, Outcome, Run, SlurmJob};

use super::record::RunRecord;

/// A job that lives on for longer than this after a process has gone on to other work.
pub const JOB_END_SLACK_SECONDS: f64 = 10.0;
/// What Slurm adds to its line of cancellation in a job's output, where the job has failed.
const STOP_REASONS: [(&str, Outcome); 2] =
    [("DUE TO TIME LIMIT", Outcome::TimeLimit), ("DUE TO NODE FAILURE", Outcome::JobFailed)];

/// Completes `run.slurm`, and lets its end count. Returns whether the run completed with its job.
pub(super) fn describe(run: &mut Run, record: &RunRecord) -> bool {
    let Some(id) = run.slurm.as_deref().map(|job| job.id) else { return false };
    let launch = record.attempts.iter().map(|attempt| attempt.launch).max();
    let latest = record.attempts.iter().filter(|attempt| Some(attempt.launch) == launch);
    let told = latest.filter_map(|attempt| attempt.slurm.as_deref()).filter(|job| job.id == id);
    // One node of several may have been told of the end.
    told.min_by_key(|job| job.is_live()).is_some_and(|job| judge(run, job.clone()))
}

fn judge(run: &mut Run, mut job: SlurmJob) -> bool {
    use Outcome::*;
    let ended_with_it =
        |end| !job.is_live() && (run.from_slurm || end >= job.end_time() - JOB_END_SLACK_SECONDS);
    let state = if run.end_time.is_some_and(ended_with_it) { job.state() } else { "" };
    let is_complete = run.progress.as_ref().is_some_and(|progress| progress.complete);
    // A script may fail after its training has succeeded, and a job may stop cleanly when it is told to.
    let has_succeeded = run.exit_code == Some(0);
    let known = Some(run.outcome()).filter(|outcome| outcome.is_more_than_a_status());
    // However Slurm stops a job, its log says that it was cancelled.
    let outcome = match (state, known) {
        _ if has_succeeded && (is_complete || state == "FAILED") => None,
        ("OUT_OF_MEMORY", None | Some(Cancelled | Traceback)) => Some(Oom),
        ("TIMEOUT" | "DEADLINE", None | Some(Cancelled)) => Some(TimeLimit),
        ("NODE_FAIL" | "BOOT_FAIL", None | Some(Cancelled)) => Some(JobFailed),
        ("FAILED", None) if run.signal.is_none() => Some(JobFailed),
        ("CANCELLED" | "PREEMPTED", None) if !is_complete || run.signal.is_some() => {
            Some(Cancelled)
        }
        _ => None,
    };
    // Of a job on other nodes, only its script's status is known.
    if run.from_slurm && ["COMPLETED", "FAILED"].contains(&state) {
        run.exit_code = job.exit_code;
    }
    if let Some(outcome) = outcome {
        let code = job
            .exit_code
            .filter(|_| state == "FAILED")
            .map(|code| format!(", with exit code {code}"));
        let text = format!("Slurm job {} ended as {state}{}", job.id, code.unwrap_or_default());
        run.set_outcome(outcome);
        run.cause = Some(Box::new(Cause {
            text,
            time: job.end_time,
            outcome: outcome.into(),
            ..Cause::default()
        }));
    }
    // Slurm may have forgotten the job by now, but it wrote in the log why it stopped it.
    if state.is_empty()
        && run.outcome() == Cancelled
        && let Some(cause) = &mut run.cause
        && let Some((_, outcome)) = STOP_REASONS.iter().find(|it| cause.text.contains(it.0))
    {
        (cause.outcome, run.outcome) = ((*outcome).into(), (*outcome).into());
    }
    let has_completed = state == "COMPLETED";
    // Slurm forgets a job a few minutes after its end, so that may never have been told.
    if run.end_time.is_some() && job.is_live() {
        (job.state, job.end_time) = (None, None);
    }
    run.slurm = Some(Box::new(job));
    has_completed
}

#[cfg(test)]
mod tests {
    use Outcome::*;

    use super::*;

    fn judged(state: &str, outcome: Outcome, end_time: f64) -> (Outcome, bool) {
        let mut run = Run { outcome: outcome.into(), end_time: Some(end_time), ..Run::default() };
        let job =
            SlurmJob { state: Some(state.into()), end_time: Some(100.0), ..SlurmJob::default() };
        let has_completed = judge(&mut run, job);
        (run.outcome(), has_completed)
    }

    #[test]
    fn a_jobs_end_explains_only_what_the_log_does_not() {
        for (state, in_log, expected) in [
            ("COMPLETED", Traceback, Traceback),
            ("FAILED", Ok, JobFailed),
            ("FAILED", Nan, Nan),
            ("FAILED", Cancelled, Cancelled),
            ("TIMEOUT", Cancelled, TimeLimit),
            ("TIMEOUT", Nccl, Nccl),
            ("OUT_OF_MEMORY", Traceback, Oom),
            ("NODE_FAIL", Cancelled, JobFailed),
            ("PREEMPTED", Unspecified, Cancelled),
            ("COMPLETING", Ok, Ok),
        ] {
            assert_eq!(judged(state, in_log, 99.0), (expected, state == "COMPLETED"), "{state}");
        }
    }

    #[test]
    fn a_job_whose_end_slurm_never_told_is_judged_by_slurms_line_in_its_log() {
        for (why, expected) in [
            ("DUE TO TIME LIMIT ", TimeLimit),
            ("DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ", JobFailed),
            ("DUE TO PREEMPTION ", Cancelled),
            ("", Cancelled),
        ] {
            let text = format!("*** JOB 12 ON node1 CANCELLED AT 2026-03-02T12:00:00 {why}***");
            let cause = Some(Cause { text, ..Cause::default() });
            let mut run = Run {
                outcome: Cancelled.into(),
                cause: cause.map(Box::new),
                end_time: Some(99.0),
                ..Run::default()
            };
            judge(&mut run, SlurmJob { state: Some("RUNNING".into()), ..SlurmJob::default() });
            assert_eq!(run.outcome(), expected, "{why}");
        }
    }

    #[test]
    fn a_run_that_ended_long_before_its_job_is_not_judged_by_that() {
        assert_eq!([judged("TIMEOUT", Ok, 50.0), judged("COMPLETED", Ok, 50.0)], [(Ok, false); 2]);
    }
}
