//! `list_runs`, and the lines that head every answer about one run.

use std::collections::BTreeMap;

use gpuwatch_model::units;
use gpuwatch_proto::{Outcome, Progress, Run, RunState, StallKind, Word};

use super::{
    answer::{Budget, ToolText, counted, some_of},
    hosts::{HostSnapshot, ranges},
    quote::{label, name},
};
use crate::render;

/// A failure older than this no longer comes before the runs that are going well.
const NEWS_SECONDS: f64 = 3600.0;
const NOTE_MARK: &str = ", has a note (see run_curves)";

/// Which runs are wanted, and whose come first.
#[derive(Debug, Default)]
pub struct RunFilter {
    pub user: Option<String>,
    pub state: Option<RunState>,
    pub me: String,
}

/// The caller's own runs first. Among those and among the rest, trouble first, then the newest.
pub fn runs(snapshot: &HostSnapshot, all: &[Run], filter: &RunFilter, budget: Budget) -> String {
    let mut runs = Vec::from_iter(all.iter().filter(|run| {
        filter.state.is_none_or(|state| run.state() == state)
            && (filter.user.is_none() || run.user == filter.user)
    }));
    let rank = |run: &Run| (run.user() != filter.me, urgency(run, snapshot.now));
    let time = |run: &Run| run.end_time.unwrap_or(run.start_time);
    runs.sort_by(|a, b| rank(a).cmp(&rank(b)).then(time(b).total_cmp(&time(a))));

    let totals = match (runs.len(), all.len()) {
        (_, 0) => "No run is known to be alive, or to have ended in the last day.".into(),
        (0, all) => format!("No run matches, of {all}."),
        (count, _) => format!("{}: {}.", counted(count, "run"), by_state(&runs)),
    };
    let mut answer = ToolText::new(budget);
    answer.line(format!("{totals} {}", snapshot.age()));
    answer.lines(snapshot.caveats());
    let lines = runs.iter().map(|run| {
        let latest = headline(run).map(|latest| format!(", {latest}")).unwrap_or_default();
        run_line(snapshot, run) + &latest + if run.notes.is_empty() { "" } else { NOTE_MARK }
    });
    let rest = runs.len() - answer.list(lines);
    if rest > 0 {
        let rest = counted(rest, "run");
        answer.line(format!("Left out: {rest}. Give a host, user or state, or raise max_tokens."));
    }
    answer.finish()
}

/// The start of an answer about one run. The snapshot has its hosts, if they are still watched.
pub(super) fn heading(answer: &mut ToolText, snapshot: &HostSnapshot, run: &Run) {
    let progress = run.progress_time.filter(|_| run.end_time.is_none());
    let progress =
        progress.map(|time| format!(" Its last progress was {} ago.", snapshot.since(time)));
    answer.line(run_line(snapshot, run));
    answer.line(snapshot.age() + &progress.unwrap_or_default());
    answer.lines(snapshot.caveats());
}

/// Such as `3fa9c2 "resnet" ana gpu1:0-3 running, step 120/1000, 2h05m left`.
fn run_line(snapshot: &HostSnapshot, run: &Run) -> String {
    let gpus = (!run.gpus.is_empty()).then(|| format!(":{}", ranges(run.gpus.iter().copied())));
    let parts = [
        Some(name(&run.id)),
        (!run.name.is_empty()).then(|| label(&run.name)),
        run.user.as_deref().map(name),
        Some(name(&run.host) + &gpus.unwrap_or_default()),
        (run.nodes.len() > 1)
            .then(|| format!("and {}", counted(run.nodes.len() - 1, "other host"))),
        run.slurm.as_ref().map(|job| format!("Slurm job {}", job.id)),
        Some(state(snapshot, run)),
    ];
    let progress = run.progress.as_ref().map(|it| format!(", {}", progress(it)));
    let overrun = run
        .overrun_seconds
        .map(|it| format!(", {} PAST ITS TIME LIMIT at this pace", units::duration(it)));
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
        + &progress.unwrap_or_default()
        + &overrun.unwrap_or_default()
}

fn state(snapshot: &HostSnapshot, run: &Run) -> String {
    let when = match (&run.stall, run.end_time) {
        (_, Some(end)) => format!(" {} ago", snapshot.since(end)),
        (Some(stall), None) => {
            let sign = match stall.kind() {
                StallKind::GpusIdle => " with idle GPUs",
                StallKind::Collective => " with GPUs busy at low power",
                StallKind::Unspecified => "",
            };
            format!(" for {}{sign}", snapshot.since(stall.since))
        }
        (None, None) => String::new(),
    };
    let status = render::runs::further_status(run).map(|it| format!(" {it}")).unwrap_or_default();
    render::runs::state(run) + &status + &when
}

fn progress(progress: &Progress) -> String {
    let is_ours = ["", "step", "epoch", "iter", "iteration", "batch"].contains(&&*progress.unit);
    let unit = if is_ours { progress.unit.clone() } else { label(&progress.unit) };
    render::runs::progress(&Progress { unit, ..progress.clone() })
}

pub(super) fn headline(run: &Run) -> Option<String> {
    let latest = run.latest.iter().find(|it| Some(&it.name) == run.headline.as_ref())?;
    Some(format!("{} {}", label(&latest.name), units::value(latest.value)))
}

fn urgency(run: &Run, now: f64) -> u8 {
    let is_ailing = !matches!(run.outcome(), Outcome::Ok | Outcome::Unspecified);
    match (run.state(), run.end_time) {
        (RunState::Stalled, _) => 0,
        (RunState::Running, _) if is_ailing => 0,
        (RunState::Failed, Some(end)) if now - end < NEWS_SECONDS => 0,
        (RunState::Running, _) => 1,
        _ => 2,
    }
}

fn by_state(runs: &[&Run]) -> String {
    let mut counts = BTreeMap::<RunState, usize>::new();
    runs.iter().for_each(|run| *counts.entry(run.state()).or_default() += 1);
    let word = |state: &RunState| state.word().unwrap_or("unknown".into());
    some_of(counts.iter().map(|(state, count)| format!("{count} {}", word(state))), ", ", 60)
}
