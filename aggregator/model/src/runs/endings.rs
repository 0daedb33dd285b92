//! Weighs a run's exit status against what its logs show. The status is the surer.

use gpuwatch_core::{ingest::Echo, redact};
use gpuwatch_proto::{Cause, EventKind, Exit, Outcome, Purpose, Run, signal_name};

/// The signals that a process gets for a fault of its own.
const CRASHES: [&str; 9] =
    ["SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS", "SIGXCPU", "SIGXFSZ"];
const CANCELLATIONS: [&str; 2] = ["SIGINT", "SIGTERM"];
/// How a shell or torchrun says that the signal was SIGHUP, in lower case and before a space.
const HANG_UPS: [&str; 4] = ["sighup ", "hangup ", "received 1 death signal", "got signal: 1 "];
/// How a launcher, a shell or a data loader says that another process got SIGKILL.
const KILLS: [&str; 4] = ["killed", "sigkill", "exitcode: -9)", "code = -9"];

/// What a run's logs and commands show, besides what clients are told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
    /// A log says that training is done.
    pub is_done: bool,
    /// A log shows that a process died of the run's failure.
    pub is_fatal: bool,
    pub purpose: Purpose,
}

/// The exit that tells most of a launch with several parts. Success takes the word of all.
pub fn worst(exits: Vec<Option<Exit>>) -> Option<Exit> {
    let are_all_known = exits.iter().all(Option::is_some);
    let time = exits.iter().flatten().filter_map(|exit| exit.time).reduce(f64::max);
    let weight = |exit: &Exit| {
        let signal = with_status(Run::default(), exit).fatal_signal();
        let is_sent = signal.as_deref().is_some_and(|it| !CRASHES.contains(&it));
        let is_cancelled = signal.as_deref().is_some_and(|it| CANCELLATIONS.contains(&it));
        (exit.code != Some(0), exit.oom_kill, !is_sent, !is_cancelled)
    };
    let worst = exits.into_iter().flatten().rev().max_by_key(weight)?;
    (are_all_known || worst.code != Some(0)).then_some(Exit { time, ..worst })
}

/// Gives a run that is gone its status and its outcome. Returns whether its status shows success.
pub fn judge(run: &mut Run, exit: Option<&Exit>, signs: Signs) -> bool {
    // A script goes on to its next line after a crash, and a pipeline has the status of its `tee`.
    let shows_trouble = run.cause.is_some() || run.is_short_of_its_end();
    let exit = exit.filter(|exit| !(exit.of_shell && exit.code == Some(0) && shows_trouble));
    if let Some(exit) = exit {
        *run = with_status(std::mem::take(run), exit);
    }
    if run.outcome() == Outcome::Cancelled && log_says(run, &HANG_UPS) {
        run.signal.get_or_insert("SIGHUP".into());
        run.set_outcome(Outcome::Killed);
        return false;
    }
    let Some(exit) = exit else { return false };
    if exit.code == Some(0) && !was_hidden(run, signs) {
        if run.outcome() != Outcome::Unspecified {
            run.set_outcome(Outcome::Ok);
        }
        (run.cause, run.evidence) = (None, Vec::new());
        return true;
    }
    if exit.code != Some(0) {
        run.set_outcome(outcome_of_failure(run, exit, signs));
    }
    false
}

/// Takes an error that the job seemed to go on from as the cause of an exit code that has no other.
pub fn blame(run: &mut Run, last_error: Option<Cause>) {
    let Some(cause) = last_error.filter(|_| run.outcome() == Outcome::ExitCode) else { return };
    if cause.outcome().is_printed_error() {
        run.outcome = cause.outcome;
    }
    run.events.retain(|it| it.kind() != EventKind::ErrorSurvived || it.offset != cause.offset);
    let text = redact::text(&cause.text);
    run.cause = Some(Box::new(Cause { text, outcome: run.outcome, time: run.end_time, ..cause }));
}

fn with_status(run: Run, exit: &Exit) -> Run {
    Run { exit_code: exit.code, signal: exit.signal.map(signal_name), ..run }
}

/// Whether the log shows a failure that an exit code of 0 cannot outweigh.
fn was_hidden(run: &Run, signs: Signs) -> bool {
    let is_complete = signs.is_done || run.progress.as_ref().is_some_and(|it| it.complete);
    let has_diverged =
        run.latest.iter().any(|it| it.name.ends_with("loss") && !it.value.is_finite());
    match run.outcome() {
        Outcome::Nan => true,
        Outcome::Cancelled => signs.is_fatal,
        Outcome::Traceback => signs.is_fatal || has_diverged || run.is_short_of_its_end(),
        Outcome::Oom | Outcome::Nccl => signs.is_fatal || has_diverged || !is_complete,
        _ => false,
    }
}

fn outcome_of_failure(run: &Run, exit: &Exit, signs: Signs) -> Outcome {
    use Outcome::*;
    let (in_log, signal) = (run.outcome(), run.fatal_signal());
    let is_kill = signal.as_deref() == Some("SIGKILL");
    if exit.oom_kill && (is_kill || log_says(run, &KILLS)) {
        return Oom;
    }
    let sent = signal.as_deref().filter(|signal| !CRASHES.contains(signal));
    // A launcher sends signals of its own once a rank has failed, and passes on that they had effect.
    let is_echo =
        run.cause.as_ref().is_some_and(|it| Echo::of(&it.text) == Some(Echo::SuddenDeath));
    let had_failed =
        exit.signal.is_none() || signs.is_fatal && !is_echo || is_kill && in_log == Oom;
    match (sent, in_log) {
        (None, Ok | Unspecified) if signal.is_some() => Crash,
        (None, Ok | Unspecified) => ExitCode,
        (None, _) | (_, Cancelled) => in_log,
        _ if in_log.is_printed_error() && had_failed => in_log,
        (Some(signal), _) if CANCELLATIONS.contains(&signal) => Cancelled,
        // That is how an editor restarts a notebook's kernel, or stops its debugger.
        _ if is_kill && signs.purpose == Purpose::Interactive => Cancelled,
        _ => Killed,
    }
}

fn log_says(run: &Run, phrases: &[&str]) -> bool {
    let lines =
        run.evidence.iter().map(|line| &line.text).chain(run.cause.iter().map(|it| &it.text));
    lines
        .map(|line| line.to_lowercase() + " ")
        .any(|line| phrases.iter().any(|it| line.contains(it)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use Outcome::*;
    use gpuwatch_core::{
        ingest::{Clock, Ingest},
        tail::summarize,
    };
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{super::causes, *};

    const HALFWAY: &str = "step 19/40 loss=0.7\nstep 20/40 loss=0.6\n";
    const COMPLETE: &str = "step 39/40 loss=0.5\nstep 40/40 loss=0.4\n";
    const ERROR: &str = "Traceback (most recent call last):\n  \
        File \"train.py\", line 9, in <module>\nValueError: bad shape\n";
    const RANK_FAILED: &str = "failed (exitcode: 1) local_rank: 1 (pid: 7) of binary: python\n";
    const RANK_KILLED: &str = "failed (exitcode: -9) local_rank: 1 (pid: 7) of binary: python\n";
    const HUNG_UP: &str = "Received 1 death signal, shutting down workers\n";

    fn code(code: u32) -> Option<Exit> {
        Some(Exit { code: Some(code), ..Exit::default() })
    }

    fn signal(number: u32) -> Option<Exit> {
        Some(Exit { signal: Some(number), ..Exit::default() })
    }

    fn in_oom(exit: Option<Exit>) -> Option<Exit> {
        exit.map(|exit| Exit { oom_kill: true, ..exit })
    }

    fn of_shell(exit: Option<Exit>) -> Option<Exit> {
        exit.map(|exit| Exit { of_shell: true, ..exit })
    }

    fn judged(log: &str, exit: Option<Exit>) -> (Run, bool) {
        let mut ingest = Ingest::new(Arc::default());
        ingest.feed(log.as_bytes(), Clock { now: 1.8e9, utc_offset: 0 }, &mut |_| {});
        let summary = summarize(ingest.summary());
        let mut run = Run { progress: summary.progress.clone(), ..Run::default() };
        causes::explain(&mut run, [("train.log", &summary)].into_iter());
        let signs = Signs { is_done: summary.done, is_fatal: summary.fatal, ..Signs::default() };
        let has_succeeded = judge(&mut run, exit.as_ref(), signs);
        (run, has_succeeded)
    }

    #[test]
    fn the_status_decides_unless_the_log_shows_what_it_hides() {
        for (log, last_words, exit, expected) in [
            (HALFWAY, "", code(0), Ok),
            (COMPLETE, ERROR, code(0), Ok),
            (HALFWAY, "KeyboardInterrupt\n", code(0), Ok),
            (COMPLETE, "RuntimeError: CUDA out of memory\n", code(0), Ok),
            ("loss=0.7\nloss=0.6\n", ERROR, code(0), Ok),
            (HALFWAY, "step 21/40 loss=nan\n", code(0), Nan),
            (HALFWAY, ERROR, code(0), Traceback),
            (COMPLETE, RANK_FAILED, code(0), Traceback),
            (COMPLETE, "Killed\n", code(0), Traceback),
            (COMPLETE, "", of_shell(code(0)), Ok),
            (COMPLETE, ERROR, of_shell(code(0)), Traceback),
            (COMPLETE, "", of_shell(code(7)), ExitCode),
            (COMPLETE, "", code(7), ExitCode),
            (COMPLETE, ERROR, code(1), Traceback),
            (COMPLETE, "", signal(11), Crash),
            (COMPLETE, "", code(139), Crash),
            (HALFWAY, ERROR, signal(6), Traceback),
            (HALFWAY, "", in_oom(signal(9)), Oom),
            (HALFWAY, RANK_KILLED, in_oom(code(1)), Oom),
            (HALFWAY, ERROR, in_oom(code(1)), Traceback),
            (HALFWAY, "", in_oom(signal(15)), Cancelled),
            (COMPLETE, "", signal(2), Cancelled),
            (HALFWAY, "", code(143), Cancelled),
            (HALFWAY, ERROR, signal(15), Cancelled),
            (HALFWAY, ERROR, code(143), Traceback),
            (HALFWAY, "Received 15 death signal, shutting down workers\n", code(1), Cancelled),
            (COMPLETE, "", signal(9), Killed),
            (HALFWAY, "Killed\n", signal(9), Killed),
            (HALFWAY, RANK_FAILED, signal(9), Traceback),
            (HALFWAY, "", signal(1), Killed),
            (HALFWAY, HUNG_UP, code(1), Killed),
            (HALFWAY, HUNG_UP, None, Killed),
            (HALFWAY, "Killed\n", None, Traceback),
        ] {
            let (run, has_succeeded) = judged(&[log, last_words].concat(), exit.clone());
            let succeeds = expected == Ok;
            assert_eq!(
                (run.outcome(), has_succeeded),
                (expected, succeeds),
                "{last_words} {exit:?}"
            );
        }
        assert_eq!(judged(HUNG_UP, None).0.signal(), "SIGHUP");
    }

    #[test]
    fn of_several_hosts_the_one_that_failed_tells_and_success_takes_all() {
        for (exits, expected) in [
            (vec![code(0), code(0)], code(0)),
            (vec![code(0), None], None),
            (vec![None, signal(15)], signal(15)),
            (vec![signal(15), code(3), signal(9)], code(3)),
            (vec![code(1), in_oom(signal(9))], in_oom(signal(9))),
        ] {
            assert_eq!(worst(exits), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_exit_code_0_is_success(
            lines in prop::collection::vec(prop::sample::select(&[HALFWAY, COMPLETE, ERROR, "Training done\n"][..]), 0..4),
            exit in prop_oneof![(1..256_u32).prop_map(code), (1..65_u32).prop_map(signal)],
        ) {
            let (run, has_succeeded) = judged(&lines.concat(), exit);
            prop_assert!(!has_succeeded && ![Ok, Unspecified].contains(&run.outcome()));
        }
    }
}
