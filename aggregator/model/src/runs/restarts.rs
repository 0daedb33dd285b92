//! Whether a job that appends to another's log is that job again.

use std::collections::BTreeSet;

use super::{
    facts::RunFacts,
    record::{Attempt, MAX_SERIES, RunRecord},
    series::{Position, Series},
};
use crate::registry::Registry;

/// A job in a loop of crashes begins another run after this many launches.
const MAX_LAUNCHES: usize = 256;
/// Parts of the names of options that say where to resume from. `--checkpoint` is not among
/// them, since a sweep may go through a list of models by that.
const RESUME_WORDS: [&str; 6] =
    ["resume", "restore", "restart", "continue", "ckpt_path", "ckpt-path"];

/// `None` until the run's points can tell.
pub(super) fn continues(run: &RunRecord, earlier: &RunRecord, now: f64) -> Option<bool> {
    let jobs = run.head().zip(earlier.head());
    if jobs.is_some_and(|(new, old)| new.user() != old.user()) || !can_restart(earlier) {
        return Some(false);
    }
    // A worker has its trainer's command, and may do no more than print an error.
    let is_same_job = jobs.is_some_and(|(new, old)| {
        new.job.left_by.is_none() && essential(new.command()) == essential(old.command())
    });
    if is_same_job && !RunFacts::as_ended(earlier, &Registry::default(), now).has_finished() {
        return Some(true);
    }
    let series = |run| Vec::from_iter(all_series(run));
    let (new, old) = (series(run), series(earlier));
    let Some((new, old)) =
        new.iter().find_map(|new| Some((new, old.iter().find(|it| it.name == new.name)?)))
    else {
        return (old.is_empty() || new.iter().any(|it| it.count > 2)).then_some(false);
    };
    match goes_on(new, old) {
        true if new.count < 2 && !is_same_job => None,
        answer => Some(answer),
    }
}

pub(super) fn is_requeue(new: &Attempt, earlier: &RunRecord) -> bool {
    let is_earlier_try = |old: &Attempt| {
        let is_in_queue =
            new.process().from_slurm && old.process().from_slurm && new.host == old.host;
        (new.slurm_id(), new.user(), new.command()) == (old.slurm_id(), old.user(), old.command())
            && !old.alive
            && (new.job.requeues > old.job.requeues || is_in_queue)
    };
    earlier.attempts.iter().any(is_earlier_try)
        && earlier.attempts.iter().all(|attempt| !attempt.alive)
        && can_restart(earlier)
}

fn can_restart(run: &RunRecord) -> bool {
    !run.is_superseded
        && run.segments.iter().map(|it| it.series.len()).sum::<usize>() <= MAX_SERIES / 2
        && BTreeSet::from_iter(run.attempts.iter().map(|attempt| attempt.launch)).len()
            < MAX_LAUNCHES
}

/// The latest segment's first.
fn all_series(run: &RunRecord) -> impl Iterator<Item = &Series> {
    run.segments.iter().rev().flat_map(|segment| &segment.series).take(64)
}

/// Whether `new` begins further on than a fresh start would. A job that reports every 50 steps
/// begins at step 50, so its own stride is what its first step is measured against.
fn goes_on(new: &Series, old: &Series) -> bool {
    let by = |counter: fn(&Position) -> Option<f64>| {
        let (first, last) = (counter(&new.first)?, counter(&new.last)?);
        let stride = (last - first) / (new.count - 1).max(1) as f64;
        // A job that was itself a restart may be restarted from the same checkpoint.
        let is_past_old = first > counter(&old.first)? || old.base > 0;
        Some(first > stride.max(1.0) && is_past_old)
    };
    by(|it| it.step.map(|step| step as f64)) == Some(true) || by(|it| it.epoch) == Some(true)
}

/// A command's words, without the options that resume and their values.
fn essential(command: &str) -> Vec<&str> {
    let mut words = command.split_whitespace().peekable();
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let is_option = word.starts_with('-') || value.is_some();
        if !is_option || !RESUME_WORDS.iter().any(|it| name.to_ascii_lowercase().contains(it)) {
            kept.push(word);
        } else if value.is_none() {
            words.next_if(|next| {
                !next.starts_with('-') && !next.contains('=') && !next.ends_with(".py")
            });
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_options_that_resume_are_ignored() {
        for (command, is_same) in [
            ("python t.py --resume --lr 1", true),
            ("python t.py --lr 1 --resume_from_checkpoint out/checkpoint-500", true),
            ("python t.py --auto-resume=true --lr 1 +ckpt_path=last.ckpt", true),
            ("python t.py --lr 2 --resume a.pt", false),
            ("python t.py --lr 1 --checkpoint b.pt", false),
            ("python resume.py --lr 1", false),
        ] {
            assert_eq!(essential(command) == essential("python t.py --lr 1"), is_same, "{command}");
        }
    }
}
