//! What a run's logs say of it, taken together.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use gpuwatch_core::{
    discover::{log_notes, no_curve_in_log},
    tail::PANE_PREFIX,
};
use gpuwatch_proto::{Cause, LogSummary, Run};

use super::{
    causes,
    curves::Layout,
    endings::Signs,
    record::{RunRecord, Segment},
};
use crate::registry::Registry;

const OWN_LOG: &str =
    "Give each job a log of its own, as with `>run1.log 2>&1`, or start it with `aggregator run`";

pub(super) struct Log<'a> {
    name: String,
    /// `None` for a file that several hosts read.
    host: Option<&'a str>,
    /// Its latest.
    segment: &'a Segment,
    curves: usize,
    /// Those that earlier segments of it had to leave unread.
    skipped: (u64, u64),
}

impl Log<'_> {
    pub fn is_at_chore(&self) -> bool {
        self.segment.summary.at_chore
            && (self.curves > 0 || self.segment.summary.progress.is_some())
    }
}

/// What a log is called in its run: its path, after its host if that is not the run's.
pub(super) fn name(run: &RunRecord, segment: &Segment, registry: &Registry) -> String {
    match segment.host == run.host {
        true => segment.cursor.path.clone(),
        false => format!("{}:{}", registry.name(segment.host), segment.cursor.path),
    }
}

/// Those of the latest launch first, and of these the richest first.
pub(super) fn of<'a>(
    run: &'a RunRecord,
    layout: &Layout<'a>,
    registry: &'a Registry,
) -> Vec<Log<'a>> {
    let mut curves = HashMap::new();
    layout.curves.iter().for_each(|curve| *curves.entry(curve.segment().file()).or_insert(0) += 1);
    let reach = |it: &Segment| (it.launch, it.round, it.cursor.generation, it.cursor.offset);
    let mut logs = BTreeMap::<_, Log<'_>>::new();
    for segment in &run.segments {
        // A file on a shared disk is listed once, and says what the host that has read furthest has found.
        let is_same_file = |it: &&Segment| {
            it.cursor.path == segment.cursor.path
                && it.cursor.inode.is_some()
                && it.cursor.inode == segment.cursor.inode
        };
        let first =
            layout.originals.get(&segment.id).copied().filter(is_same_file).unwrap_or(segment);
        let log = logs.entry((first.host != run.host, first.file())).or_insert_with(|| Log {
            name: name(run, first, registry),
            host: Some(registry.name(first.host)),
            segment,
            curves: curves.get(&first.file()).copied().unwrap_or(0),
            skipped: (0, 0),
        });
        log.host.take_if(|_| first.host != segment.host);
        log.skipped = (
            log.skipped.0.max(segment.summary.skipped_bytes),
            log.skipped.1.max(segment.summary.skipped_lines),
        );
        if reach(segment) >= reach(log.segment)
            && (first.id == segment.id || segment.summary.error.is_none())
        {
            log.segment = segment;
        }
    }
    let mut logs = Vec::from_iter(logs.into_values());
    logs.sort_by_key(|log| {
        Reverse((log.segment.launch, log.segment.summary.error.is_none(), log.curves))
    });
    logs
}

/// Those of the latest launch. `logs`, here and below, are as [`of`] gives them.
fn current<'a>(logs: &'a [Log<'a>]) -> impl Iterator<Item = &'a Log<'a>> {
    logs.iter().take_while(|log| log.segment.launch == logs[0].segment.launch)
}

/// What the current logs say that is surely of this run, and not of another job that shares one.
fn own<'a>(logs: &'a [Log<'a>]) -> impl Iterator<Item = (&'a str, &'a LogSummary)> {
    current(logs)
        .filter(|log| !log.segment.is_shared())
        .map(|log| (&*log.name, &log.segment.summary))
}

pub(super) fn signs(logs: &[Log<'_>]) -> Signs {
    Signs {
        is_done: own(logs).any(|(_, log)| log.done),
        is_fatal: own(logs).any(|(_, log)| log.fatal),
        purpose: own(logs).map(|(_, log)| log.purpose()).max().unwrap_or_default(),
    }
}

/// An error in a shared log is a job's only if that job then exits with a failure.
pub(super) fn last_error(logs: &[Log<'_>]) -> Option<Cause> {
    current(logs).find_map(|Log { name, host, segment, .. }| {
        let shared = segment.summary.cause.as_ref().filter(|_| segment.is_shared());
        let error = shared.or(segment.summary.last_error.as_ref())?.clone();
        Some(Cause { log: Some(name.clone()), host: host.map(Into::into), ..*error })
    })
}

pub(super) fn sharing_notes(run: &RunRecord, registry: &Registry) -> BTreeSet<String> {
    let note = |segment: &Segment| {
        format!(
            "{}: another job wrote to it at the same time. Their lines cannot be told apart, so those gave no points. {OWN_LOG}",
            name(run, segment, registry)
        )
    };
    run.segments.iter().filter(|segment| segment.is_shared()).map(note).collect()
}

pub(super) fn gap_notes(run: &RunRecord, registry: &Registry) -> impl Iterator<Item = String> {
    let with_gaps = run.segments.iter().filter(|it| !it.steps_before_gaps.is_empty());
    with_gaps.map(move |segment| {
        let steps = Vec::from_iter(segment.steps_before_gaps.iter().map(u64::to_string));
        format!(
            "{}: points may be missing after step {}, where it was truncated or rotated before all of it was read",
            name(run, segment, registry),
            steps.join(", after step ")
        )
    })
}

pub(super) fn describe(run: &mut Run, logs: &[Log<'_>]) {
    run.no_curve_reason.take_if(|_| !run.latest.is_empty());
    let Some(main) = logs.first() else { return };
    let progress = own(logs).filter_map(|(_, log)| log.progress.as_ref());
    run.progress = progress.min_by_key(|progress| progress.total.is_none()).cloned();
    run.progress.iter_mut().for_each(|progress| progress.complete |= signs(logs).is_done);
    causes::explain(run, own(logs));
    if let Some(cause) = &mut run.cause {
        cause.host = current(logs)
            .find(|log| log.name == cause.log())
            .and_then(|it| it.host.map(Into::into));
    }
    // The host's advice is from while the job lived, and from before its last lines were read.
    let is_stale = !run.has_job() || run.end_time.is_some() && main.segment.summary.error.is_none();
    let is_empty = |Log { segment, .. }: &Log<'_>| {
        (segment.cursor.generation, segment.cursor.offset) == (0, segment.start)
    };
    run.no_curve_reason = match () {
        _ if !run.latest.is_empty() => None,
        _ if current(logs).any(|log| log.segment.is_shared()) => Some(format!(
            "it shares its log with another job, and their lines cannot be told apart. {OWN_LOG}"
        )),
        _ if run.cause.is_some() && run.has_job() => {
            Some("it stopped before it printed a metric".into())
        }
        _ if !is_stale => run.no_curve_reason.take(),
        _ if run.has_job() && current(logs).all(is_empty) => {
            Some("it wrote nothing to its log".into())
        }
        _ => Some(no_curve_in_log(&main.segment.summary)),
    };
    run.log = Some(main.name.clone());
    for Log { name, segment, skipped: (skipped_bytes, skipped_lines), .. } in logs {
        let (unread_bytes, error) = (segment.summary.unread_bytes, segment.summary.error.clone());
        let gaps = LogSummary {
            skipped_bytes: *skipped_bytes,
            skipped_lines: *skipped_lines,
            unread_bytes,
            error,
            ..LogSummary::default()
        };
        run.notes.extend(log_notes(&gaps).into_iter().map(|note| format!("{name}: {note}")));
        if name.starts_with(PANE_PREFIX) {
            run.notes
                .push(format!("{name}: a pane is read as best effort, so lines can be missed"));
        }
        run.logs.push(name.clone());
    }
}
