//! One process that starts over in a new log, as for a fold or a trial of a sweep, gives a run for each.

use super::{
    causes::rank_in_path,
    record::{RunRecord, Segment},
    table::{JobKey, Reporter, RunTable},
};
use crate::changes::SegmentId;

/// Files are stamped in whole seconds, and a job's ranks open theirs at about the same time.
const SAME_TIME_SECONDS: i64 = 2;
/// With no birth time to go by, the old log must stay quiet while the new one grows for this long.
const PROOF_SECONDS: i64 = 5;
/// A log with more points than this has shown what it is.
const DECIDED_BY_POINTS: u64 = 64;
const OTHER_PHASES: [&str; 3] = ["eval", "test", "val"];

impl RunTable {
    /// Moves a job on to a new run, if this segment of its shows that it has started over.
    pub(super) fn split_off_trial(
        &mut self,
        (segment, id): &(SegmentId, String),
        from: Reporter<'_>,
        write_time: f64,
        now: f64,
    ) -> Option<()> {
        let run = self.runs.get(id).filter(|run| !run.is_superseded)?;
        let new = run.segment(*segment).filter(|new| begins_trial(new, run))?;
        let (launch, began) = (new.launch, new.began);
        let start_time =
            (write_time - (new.cursor.modified - began) as f64).clamp(run.start_time.min(now), now);
        let seed = format!("{} {}", from.key(new.writer?).seed(from.host_name), new.cursor.path);
        let next_id = self.create(run.host, &seed, start_time, now);

        let run = self.edit(id)?;
        let is_next =
            |it: &mut Segment| it.launch == launch && it.began > began - SAME_TIME_SECONDS;
        let mut segments = Vec::from_iter(run.segments.extract_if(.., is_next));
        for segment in &mut segments {
            segment.round -= run
                .segments
                .iter()
                .filter(|it| it.launch == launch && it.file() == segment.file())
                .count()
                .min(segment.round as usize) as u32;
        }
        let mut attempts =
            Vec::from_iter(run.attempts.iter().filter(|it| it.launch == launch).cloned());
        for attempt in &mut attempts {
            (attempt.first_run_id, attempt.start_time) = (next_id.clone(), start_time);
        }
        for attempt in run.attempts.iter_mut().filter(|it| it.launch == launch) {
            (attempt.alive, attempt.exit) = (false, None);
        }
        (run.is_superseded, run.end_time) = (true, Some(start_time));
        let (gaps, last_write) = (run.gaps, run.last_write);
        let earlier = Vec::from_iter(run.attempts.iter().map(JobKey::of));
        self.run_of_job.retain(|key, _| !earlier.contains(key));

        let next = self.edit(&next_id)?;
        (next.attempts, next.segments, next.gaps, next.last_write) =
            (attempts, segments, gaps, last_write);
        self.index(id);
        self.index(&next_id);
        self.settle(&next_id, now);
        Some(())
    }
}

/// Whether a log takes the place of one that its job has left, and starts again from where that began.
fn begins_trial(new: &Segment, run: &RunRecord) -> bool {
    let Some(lead) = new.series.first().filter(|_| new.round == 0 && new.writer.is_some()) else {
        return false;
    };
    let age = new.cursor.modified.saturating_sub(new.began);
    let is_dated = new.cursor.created.is_some() || age >= PROOF_SECONDS;
    let is_replaced = |old: &Segment| {
        (old.host, old.writer) == (new.host, new.writer)
            && old.began <= new.began.saturating_sub(SAME_TIME_SECONDS)
            && old.cursor.modified <= new.began.saturating_add(1)
            && are_siblings(old, new)
            && old.series.iter().any(|series| {
                let has_no_steps = series.count > 1 && lead.first.compare(series.first).is_none();
                series.name == lead.name
                    && (series.starts_over_at(lead.first) || has_no_steps)
                    && !lead.is_copy_of(series)
            })
    };
    let is_undecided = lead.count <= DECIDED_BY_POINTS || age <= 60;
    is_dated && is_undecided && run.segments.iter().any(is_replaced)
}

/// Such as `0/train.log` and `1/train.log`, or `fold0.csv` and `fold1.csv`. Other logs of one
/// directory count only if the first shows that its training is complete.
fn are_siblings(old: &Segment, new: &Segment) -> bool {
    let [(old_directory, old_name), (directory, name)] =
        [old, new].map(|it| it.cursor.path.rsplit_once('/').unwrap_or_default());
    let letters = |name: &str| String::from_iter(name.chars().filter(|it| !it.is_ascii_digit()));
    let is_complete =
        old.summary.done || old.summary.progress.as_ref().is_some_and(|it| it.complete);
    let is_of_a_kind = old_directory == directory
        && old_name.rsplit('.').next() == name.rsplit('.').next()
        && !OTHER_PHASES.iter().any(|phase| name.contains(phase));
    old.cursor.path != new.cursor.path
        && rank_in_path(&old.cursor.path) == rank_in_path(&new.cursor.path)
        && (letters(old_name) == letters(name) || is_complete && is_of_a_kind)
}
