//! What the findings may mean. A guess is made only where it fits how the run ended.

use gpuwatch_proto::{Finding, FindingKind, Outcome, Run, RunState};

/// A GPU's error that a job outlives by more than this is not what ended it.
const DYING_SECONDS: f64 = 60.0;

/// The likeliest first.
pub fn of(run: &Run, findings: &[Finding], earliest_end_time: Option<f64>) -> Vec<String> {
    use FindingKind::*;
    let has = |kind| findings.iter().any(|it| it.kind() == kind);
    let stalled = run.stall.as_ref().map(|stall| stall.since);
    let moment = earliest_end_time.or(run.end_time).or(stalled).unwrap_or(f64::INFINITY);
    let gpu_failed = findings
        .iter()
        .any(|it| [Xid, GpuBroken].contains(&it.kind()) && it.time >= moment - DYING_SECONDS);
    let guesses = match (run.state(), run.outcome()) {
        (RunState::Ended, Outcome::Killed) => vec![
            (gpu_failed, "it was killed because it hung on the GPU that had the error"),
            (true, usual_sender(&run.fatal_signal().unwrap_or_default())),
        ],
        (RunState::Failed, Outcome::ExitCode | Outcome::Crash) => vec![
            (gpu_failed, "it followed from the GPU's error"),
            (has(DiskFull), "it could not write to the full disk, not even its error"),
        ],
        (RunState::Failed, Outcome::Oom)
            if run.fatal_signal().is_some_and(|it| it == "SIGKILL") =>
        {
            vec![(
                true,
                "the kernel's out-of-memory killer: the host or the job's cgroup ran out of memory",
            )]
        }
        (RunState::Ended, Outcome::Ok | Outcome::Unspecified) => vec![
            (has(Reboot), "the reboot ended it"),
            (gpu_failed, "the GPU's error ended it"),
            (has(HostMemory), "the kernel's out-of-memory killer. `dmesg` on the host would say"),
            (has(DiskFull), "it could not write to the full disk, not even its error"),
        ],
        (RunState::Failed, Outcome::Oom) => {
            vec![(has(Neighbour) && !has(HostMemory), "a neighbour had the memory that it needed")]
        }
        (RunState::Failed, Outcome::Traceback | Outcome::Nccl) => vec![
            (gpu_failed, "the error in the log followed from the GPU's"),
            (has(Reboot) && run.outcome() == Outcome::Nccl, "the reboot took a rank away"),
        ],
        (RunState::Stalled, _) => vec![
            (gpu_failed, "it hangs on the GPU that had the error"),
            (has(HostMemory), "the host is swapping"),
            (has(DiskFull), "it is at work, but cannot write its log"),
        ],
        _ => Vec::new(),
    };
    guesses.into_iter().filter(|(fits, _)| *fits).map(|(_, guess)| guess.into()).collect()
}

fn usual_sender(signal: &str) -> &'static str {
    match signal {
        "SIGHUP" => {
            "its terminal or SSH session was closed, which sends SIGHUP. torchrun heeds that even \
             under `nohup`, so start it in tmux or with `setsid`"
        }
        "SIGKILL" => {
            "SIGKILL usually comes from `kill -9`, from a scheduler or a container that is \
             stopping, or from a watchdog of memory such as earlyoom or systemd-oomd"
        }
        "SIGPIPE" => "the program that read its output had gone, which sends SIGPIPE",
        "SIGQUIT" => "someone pressed Ctrl-\\ at its terminal, which sends SIGQUIT",
        _ => "a scheduler or a person sent that signal, and the job had no handler for it",
    }
}
