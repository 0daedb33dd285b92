//! What a run's record says of it, in the terms that clients are told.

use std::collections::BTreeMap;

use gpuwatch_core::compact;
use gpuwatch_proto::{EventKind, Job, Outcome, Run, RunEvent};

use super::{
    curves::{CurvePlan, Layout},
    endings::{self, Signs},
    gpu_errors, launches, name, progress_gaps,
    record::{Attempt, RunRecord},
    run_logs, slurm_jobs, summaries,
    table::RunTable,
};
use crate::{
    changes::{Points, SegmentId},
    charts,
    registry::Registry,
};

/// All that is known of a run but its state, which also depends on what its hosts show now.
#[derive(Clone, Debug, Default)]
pub struct RunFacts {
    pub run: Run,
    /// When one of its logs was last written.
    pub last_write: f64,
    /// Every host that it has been on.
    pub hosts: Vec<String>,
    /// Each host that it may be alive on, with the login that reports it there. `None` stands
    /// for whichever reads the host's GPUs.
    pub reporters: Vec<(String, Option<String>)>,
    /// The longest that it pauses while it is well. `None` until its latest attempt has progressed.
    pub usual_gap: Option<f64>,
    /// A log has told of an evaluation, a checkpoint or a compilation since its last step.
    pub is_at_chore: bool,
    /// When the stall began that is on record, if the run has not gone on since.
    pub stalled_since: Option<f64>,
    /// Its exit status or its Slurm job says that it succeeded, or its process went on to the next trial.
    pub has_succeeded: bool,
    /// When it was seen to be gone, if its `end_time` is the earlier time of its exit.
    pub found_time: Option<f64>,
    /// When its latest attempt was first seen on a GPU.
    pub gpu_time: Option<f64>,
    /// Its own account reports it, so more than its command line can be seen.
    pub is_own: bool,
    pub signs: Signs,
    /// How many attempts, segments and curves it has, which is what it costs to work out.
    pub size: usize,
}

impl RunTable {
    /// `None` if the run is not in memory, or is not one to show.
    pub fn facts(&self, id: &str, registry: &Registry) -> Option<RunFacts> {
        let record = self.runs.get(id).filter(|run| run.is_shown())?;
        let mut facts = RunFacts::of(record, record.end_time, registry);
        if facts.reporters.is_empty() {
            let own = record.segments.iter().rfind(|segment| segment.host == record.host);
            let login = own.and_then(|it| self.file(it.host, &it.cursor.path)?.login.clone());
            facts.reporters.push((facts.run.host.clone(), login));
        }
        Some(facts)
    }

    /// Where the points of a run's curves are, with those that the store has yet to be given.
    pub fn curves(
        &self,
        id: &str,
        registry: &Registry,
    ) -> Option<(Vec<CurvePlan>, BTreeMap<SegmentId, Points>)> {
        let run = self.runs.get(id)?;
        let plans = Layout::of(run, registry).curves.into_iter().map(|curve| curve.plan());
        let unsaved = run
            .segments
            .iter()
            .filter_map(|it| Some((it.id, self.unsaved.points.get(&it.id)?.1.clone())));
        Some((plans.collect(), unsaved.collect()))
    }
}

impl RunFacts {
    pub fn last_active(&self, now: f64) -> f64 {
        match self.run.end_time {
            Some(end) => self.found_time.unwrap_or(end).max(self.last_write),
            None if self.run.has_job() => now,
            None => self.run.start_time.max(self.last_write),
        }
    }

    /// Whether a run that has ended got to the end of its training.
    pub fn has_finished(&self) -> bool {
        let is_complete =
            self.signs.is_done || self.run.progress.as_ref().is_some_and(|it| it.complete);
        match self.run.outcome() {
            // One that hung after its last step was most likely killed there.
            Outcome::Ok => self.has_succeeded || is_complete && self.stalled_since.is_none(),
            outcome => outcome == Outcome::Unspecified && self.has_succeeded,
        }
    }

    /// For a run whose job is gone, though some of its logs may still be open.
    pub(super) fn as_ended(record: &RunRecord, registry: &Registry, now: f64) -> Self {
        Self::of(record, record.end_time.or(Some(now)), registry)
    }

    fn of(record: &RunRecord, end_time: Option<f64>, registry: &Registry) -> Self {
        let (parts, head, layout) =
            (record.latest_launch(), record.head(), Layout::of(record, registry));
        let logs = run_logs::of(record, &layout, registry);
        let mut run = Run {
            id: record.id.clone(),
            host: registry.name(record.host).into(),
            start_time: record.start_time,
            end_time,
            latest: layout.curves.iter().map(|curve| curve.latest()).collect(),
            nodes: launches::nodes(&parts, record.host, registry),
            progress_time: record.gaps.map(|gaps| gaps.progress_time),
            events: restarts(record),
            ..Run::default()
        };
        charts::rank(&mut run);
        summaries::add_events(&mut run.events, record.segments.iter().map(|it| &it.summary));
        if let Some(Attempt { job, .. }) = head {
            describe_job(&mut run, job);
        }
        run_logs::describe(&mut run, &logs);
        run.notes.extend(run_logs::sharing_notes(record, registry));
        run.notes.extend(run_logs::gap_notes(record, registry));
        run.notes.extend(compact::left_out_note(layout.left_out));
        run.notes.extend((record.lost_points > 0).then(|| {
            format!("points left out, as there was no room to keep them: {}", record.lost_points)
        }));
        run.name = name::of(&run, head.and_then(|head| head.job.name.as_deref()));

        let mut signs = run_logs::signs(&logs);
        signs.purpose = parts.iter().map(|part| part.job.purpose()).fold(signs.purpose, Ord::max);
        let exit = endings::worst(parts.iter().map(|part| part.exit.clone()).collect());
        // Of a job that was gone before it was found, the log's last write is the last sign.
        let last_sign = head.filter(|head| head.job.is_past).map(|_| record.last_write);
        let exit_time =
            exit.as_ref().and_then(|exit| exit.time).or(last_sign).filter(|it| it.is_finite());
        let mut has_succeeded = record.is_superseded && run.cause.is_none();
        if let Some(end) = end_time {
            // The host's clock may be a few seconds out.
            run.end_time = Some(exit_time.map_or(end, |time| time.max(run.start_time).min(end)));
            has_succeeded |= endings::judge(&mut run, exit.as_ref(), signs);
            endings::blame(&mut run, run_logs::last_error(&logs));
        }
        if !has_succeeded {
            gpu_errors::blame(&mut run, record.gpu_error.as_deref());
        }
        has_succeeded |= slurm_jobs::describe(&mut run, record);
        if let Some(cause) = run.cause.as_mut().filter(|_| run.nodes.is_empty()) {
            cause.host = None;
        }

        let attempt_time =
            head.map_or(0.0, |head| head.start_time) - progress_gaps::START_ERROR_SECONDS;
        let live = parts.iter().filter(|part| part.alive);
        Self {
            last_write: record.last_write,
            hosts: record.hosts().into_iter().map(|host| registry.name(host).into()).collect(),
            reporters: live.map(|it| (registry.name(it.host).into(), it.login.clone())).collect(),
            usual_gap: record
                .gaps
                .filter(|it| head.is_some() && it.progress_time >= attempt_time)
                .map(|it| it.usual_gap()),
            is_at_chore: logs.iter().any(run_logs::Log::is_at_chore),
            stalled_since: record
                .stalled_since
                .filter(|it| *it >= run.progress_time().max(attempt_time)),
            has_succeeded,
            found_time: end_time.filter(|_| exit_time.is_some()),
            gpu_time: parts.iter().filter_map(|part| part.gpu_time).reduce(f64::min),
            is_own: parts.iter().all(|part| part.login.is_some()),
            signs,
            size: record.attempts.len() + record.segments.len() + run.latest.len() / 16,
            run,
        }
    }
}

fn describe_job(run: &mut Run, Job { id, gpus, search, slurm, container, .. }: &Job) {
    run.from_slurm = id.is_some_and(|id| id.from_slurm);
    run.pid = id.filter(|id| !id.from_slurm).map(|id| id.pid);
    run.gpus = run.nodes.first().map_or(gpus, |node| &node.gpus).clone();
    (run.slurm, run.container) = (slurm.clone(), container.clone());
    let search = search.clone().unwrap_or_default();
    (run.user, run.command, run.no_curve_reason) =
        (search.user, Some(search.subject), search.no_curve_reason);
}

/// An event for each launch but the first. Workers that go on without their launcher are no restart.
fn restarts(record: &RunRecord) -> Vec<RunEvent> {
    let mut launches = BTreeMap::new();
    for attempt in record.attempts.iter().filter(|attempt| attempt.job.left_by.is_none()) {
        launches.entry(attempt.launch).or_insert(attempt);
    }
    let event = |attempt: &Attempt| {
        let reached = attempt.step_before.map(|step| format!("it had reached step {step}"));
        let detail = match (reached, &attempt.earlier_ending) {
            (Some(reached), Some(how)) => Some(format!("{reached} when it ended ({how})")),
            (reached, how) => reached.or(how.as_ref().map(|how| format!("it had ended ({how})"))),
        };
        let (kind, time) = (EventKind::RunRestarted.into(), Some(attempt.start_time));
        RunEvent { kind, time, detail, cause: attempt.earlier_cause.clone(), ..RunEvent::default() }
    };
    launches.into_values().skip(1).rev().take(summaries::MAX_EVENTS).map(event).collect()
}
