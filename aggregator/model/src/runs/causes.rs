//! Finds the cause of a run's failure among its logs, of which each rank may have its own.

use std::cmp::Reverse;

use gpuwatch_core::ingest::Echo;
use gpuwatch_proto::{Cause, Evidence, LogSummary, Outcome, Run};

/// How near an error is likely to be to the root of a failure, the nearest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RootLikelihood {
    OwnError,
    SuddenDeath,
    Loss,
    Collective,
    Signal,
    LostPeer,
    Report,
}

struct CandidateCause<'a> {
    cause: Cause,
    nearness: RootLikelihood,
    log: &'a LogSummary,
}

/// Gives `run` the outcome, evidence and cause that its present attempt's `logs` show, by path.
pub fn explain<'a>(run: &mut Run, logs: impl Iterator<Item = (&'a str, &'a LogSummary)>) {
    let logs: Vec<_> =
        logs.filter(|(_, log)| log.error.is_none() || !run.latest.is_empty()).collect();
    let suspects = logs.iter().filter_map(|&(path, log)| CandidateCause::of(path, log));
    if let Some(CandidateCause { cause, log, .. }) = choose(suspects.collect()) {
        run.outcome = cause.outcome;
        run.evidence = match log.outcome == cause.outcome {
            true => log.evidence.clone(),
            false => vec![Evidence { offset: cause.offset(), text: cause.text.clone() }],
        };
        run.cause = Some(Box::new(cause));
    } else if let Some((_, worst)) = logs.iter().min_by_key(|(_, log)| Reverse(log.outcome)) {
        (run.outcome, run.evidence) = (worst.outcome, worst.evidence.clone());
    }
}

impl<'a> CandidateCause<'a> {
    fn of(path: &str, log: &'a LogSummary) -> Option<Self> {
        let mut cause = log.cause.clone()?;
        cause.log = Some(path.into());
        cause.rank = cause.rank.or_else(|| rank_in_path(path));
        let nearness = match (cause.outcome(), Echo::of(&cause.text)) {
            (Outcome::Nan, _) => RootLikelihood::Loss,
            (Outcome::Nccl, _) => RootLikelihood::Collective,
            (Outcome::Cancelled, _) => RootLikelihood::Signal,
            (Outcome::Traceback, Some(Echo::SuddenDeath)) => RootLikelihood::SuddenDeath,
            (Outcome::Traceback, Some(Echo::LostPeer)) => RootLikelihood::LostPeer,
            (Outcome::Traceback, Some(Echo::Report)) => RootLikelihood::Report,
            (Outcome::Traceback | Outcome::Oom, _) => RootLikelihood::OwnError,
            // Hosts are not trusted to speak for the GPU, or to give a cause to no failure.
            _ => return None,
        };
        Some(CandidateCause { cause: *cause, nearness, log })
    }
}

fn choose(mut suspects: Vec<CandidateCause>) -> Option<CandidateCause> {
    let report = suspects.iter().find(|it| it.nearness == RootLikelihood::Report);
    let reported_rank = report.and_then(|report| report.cause.rank);
    // A job that someone stops for its loss ends as cancelled, as it does with one log.
    if report.is_none() && suspects.iter().any(|it| it.nearness == RootLikelihood::Signal) {
        suspects.retain(|it| it.nearness != RootLikelihood::Loss);
    }
    let nearest = suspects.iter().map(|it| it.nearness).min()?;
    suspects.retain(|it| it.nearness == nearest);
    let are_timed = suspects.iter().all(|it| it.cause.time.is_some());
    suspects.into_iter().min_by_key(|CandidateCause { cause, .. }| {
        let microseconds = are_timed.then(|| (cause.time() * 1e6) as i64);
        let is_reported = reported_rank.is_some() && cause.rank == reported_rank;
        // A scheduler's note of a memory limit has no time, and explains what the ranks print.
        (microseconds, Reverse(cause.outcome), !is_reported, cause.file.is_none())
    })
}

/// `rank3.log`, `rank_3/out.txt`, or torchrun's `attempt_0/3/stderr.log`.
pub(super) fn rank_in_path(path: &str) -> Option<u32> {
    let parts: Vec<&str> = path.rsplit('/').take(3).collect();
    if let [_, rank, attempt] = parts[..]
        && attempt.starts_with("attempt_")
    {
        return rank.parse().ok();
    }
    // A folder such as `lora_rank8` names a setting.
    let folder = parts.get(1).filter(|folder| folder.starts_with("rank"));
    parts.first().into_iter().chain(folder).find_map(|part| {
        let part = part.to_ascii_lowercase();
        let (before, after) = part.rsplit_once("rank")?;
        let digits = after.trim_start_matches(['_', '-', '.']);
        let digits = digits.split(|c: char| !c.is_ascii_digit()).next()?;
        let is_word = !before.ends_with(char::is_alphabetic) && !before.contains("lora");
        digits.parse().ok().filter(|_| is_word)
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use gpuwatch_core::{
        ingest::{Clock, Ingest},
        tail::summarize,
    };

    use super::*;

    const TIMEOUT: &str = "[Rank 0] Watchdog caught collective operation timeout\n";
    const BAD_SHAPE: &str = "Traceback (most recent call last):\n  \
        File \"train.py\", line 9, in main\nValueError: bad shape\n";
    const LOST_PEER: &str = "RuntimeError: Connection closed by peer [10.0.0.2]:4711\n";
    const REPORT: &str = "failed (exitcode: 1) local_rank: 2 (pid: 7) of binary: python\n";
    const KILLED: &str = "failed (exitcode: -9) local_rank: 2 (pid: 7) of binary: python\n";
    const STOPPED: &str = "received SIGTERM\n";
    const NAN: &str = "step=1 loss=nan\n";

    fn run_with(logs: &[(&str, &str)]) -> Run {
        let read = |text: &str| {
            let mut ingest = Ingest::new(Arc::default());
            ingest.feed(text.as_bytes(), Clock { now: 1.8e9, utc_offset: 0 }, &mut |_| {});
            summarize(ingest.summary())
        };
        let logs: Vec<_> = logs.iter().map(|&(path, text)| (path, read(text))).collect();
        let mut run = Run::default();
        explain(&mut run, logs.iter().map(|(path, log)| (*path, log)));
        run
    }

    #[test]
    fn the_rank_with_an_error_of_its_own_gives_the_outcome() {
        let run = run_with(&[("/l/rank0.log", TIMEOUT), ("/l/rank3.log", BAD_SHAPE)]);
        assert_eq!(run.outcome(), Outcome::Traceback);
        assert_eq!(run.evidence[0].text, "ValueError: bad shape");
        let cause = run.cause.unwrap();
        assert_eq!((cause.log(), cause.rank), ("/l/rank3.log", Some(3)));
        assert_eq!((cause.file(), cause.line), ("train.py", Some(9)));
    }

    #[test]
    fn so_it_does_in_a_shared_log() {
        let run = run_with(&[("all.log", &[BAD_SHAPE, TIMEOUT].concat())]);
        assert_eq!(run.outcome(), Outcome::Traceback);
        assert_eq!(run.evidence[0].text, "ValueError: bad shape");
    }

    #[test]
    fn the_nearer_error_is_chosen_in_either_order() {
        for (near, far) in [
            (BAD_SHAPE, LOST_PEER),
            (BAD_SHAPE, REPORT),
            (BAD_SHAPE, KILLED),
            (BAD_SHAPE, STOPPED),
            (BAD_SHAPE, NAN),
            (KILLED, TIMEOUT),
            (NAN, TIMEOUT),
            (NAN, "srun: error: node1: task 2: Exited with exit code 3\n"),
            (STOPPED, NAN),
            (TIMEOUT, REPORT),
            ("MemoryError: no room\n", BAD_SHAPE),
            ("09:00:01 KeyError: 'x'\n", "09:00:02 MemoryError: no room\n"),
        ] {
            for logs in [[("near", near), ("far", far)], [("far", far), ("near", near)]] {
                assert_eq!(run_with(&logs).cause.unwrap().log(), "near", "{near} and {far}");
            }
        }
    }

    #[test]
    fn without_times_the_launcher_says_who_was_first() {
        let logs = [("rank1.log", BAD_SHAPE), ("rank2.log", BAD_SHAPE), ("job.log", REPORT)];
        assert_eq!(run_with(&logs).cause.unwrap().rank, Some(2));
    }

    #[test]
    fn healthy_logs_give_no_cause() {
        let run = run_with(&[("train.log", "step=1 loss=2\n")]);
        assert_eq!((run.outcome(), run.cause), (Outcome::Ok, None));
    }

    #[test]
    fn a_path_may_name_the_rank() {
        for (path, rank) in [
            ("/l/rank3.log", Some(3)),
            ("/l/train_RANK-12.txt", Some(12)),
            ("/l/log.txt.rank1", Some(1)),
            ("/l/rank_2/out.txt", Some(2)),
            ("/l/none_x/attempt_0/3/stderr.log", Some(3)),
            ("/l/lora_rank8/train.log", None),
            ("/l/lora_rank8.log", None),
            ("/home/frank2/rerank5.log", None),
            ("/l/3/train.log", None),
        ] {
            assert_eq!(rank_in_path(path), rank, "{path}");
        }
    }
}
