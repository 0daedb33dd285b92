//! Runs, and the searches for their logs.

use console::{Style, Term, style, truncate_str};
use gpuwatch_model::phrases::{exit_status, overrun};
use gpuwatch_model::units;
use gpuwatch_proto::{Evidence, LogSummary, Outcome, Progress, Run, RunState, Search, Word};
use gpuwatch_server::words::harmless_line;

use super::{
    fleet::container,
    slurm,
    table::{Cell, Table},
};

const SHOWN_VALUES: usize = 3;
const NAME_WIDTH: usize = 40;
const COMMAND_WIDTH: usize = 100;

pub fn runs(runs: &[Run]) -> String {
    if runs.is_empty() {
        return "No runs. `aggregator discover HOST` shows what has been looked at.\n".into();
    }
    let mut table =
        Table::new(&["RUN", "NAME", "HOST", "GPUS", "USER", "STATE", "PROGRESS", "LATEST", "LOG"]);
    let (live, ended): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| run.end_time.is_none());
    for run in live.iter().chain(&ended) {
        table.push([
            run.id.as_str().into(),
            truncate_str(&run.name, NAME_WIDTH, "…").as_ref().into(),
            hosts(run).as_str().into(),
            gpus(run).into(),
            run.user.as_ref().into(),
            Cell::styled(&state(run), &colour(run.state())),
            run.progress.as_ref().map(progress).into(),
            latest(run).into(),
            run.log.as_ref().into(),
        ]);
    }
    let remarks = |run: &&Run| {
        let stall = run.stall.as_ref().map(|stall| format!("has stalled: {}", stall.detail));
        let no_curve = run.no_curve_reason.as_ref().map(|why| format!("has no curve: {why}"));
        let id = run.id.clone();
        let overrun = overrun(run).map(|why| format!("is short of time: {why}"));
        stall
            .into_iter()
            .chain(overrun)
            .chain(no_curve)
            .map(move |what| harmless_line(&format!("{id} {what}")) + "\n")
    };
    let note = |run: &&Run| {
        Some(harmless_line(&format!("{} note: {}", run.id, notes(run, 1).pop()?)) + "\n")
    };
    let notes = live.iter().chain(&ended).filter_map(note);
    let reasons: String = live.iter().flat_map(remarks).chain(notes).collect();
    // In a pipe, a run stays on one line.
    let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let table = table.render_within(width);
    if reasons.is_empty() { table } else { format!("{table}\n{reasons}") }
}

/// What stands above a run's curves.
pub fn run_heading(run: &Run) -> String {
    let place = |(host, gpus): (&String, &[u32])| match indexes(gpus) {
        Some(gpus) => format!("{host}, GPU {gpus}"),
        None => host.clone(),
    };
    let places = Vec::from_iter(run.places().map(place)).join(" and ");
    let parts = [
        Some(run.name.clone()),
        Some(places),
        run.user.clone(),
        Some(state(run)),
        further_status(run),
        run.progress.as_ref().map(progress),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let command =
        run.command.iter().map(|command| truncate_str(command, COMMAND_WIDTH, "…").into_owned());
    let no_curve = run.no_curve_reason.iter().map(|why| format!("No curve: {why}"));
    let overrun = overrun(run).map(|why| format!("Short of time: {why}"));
    let details = command
        .chain(origin(run))
        .chain(overrun)
        .chain(run.logs.iter().chain(&run.notes).cloned())
        .chain(no_curve);
    let details: String = details.map(|detail| harmless_line(&detail) + "\n").collect();
    format!(
        "{}  {}\n{details}{}",
        style(harmless_line(&run.id)).bold(),
        harmless_line(&parts.join(", ")),
        quotes(&run.evidence)
    )
}

/// What stands above a file's curves.
pub fn log_heading(summary: &LogSummary, no_curve_reason: Option<String>) -> String {
    let lines = [
        summary.progress.as_ref().map(|it| format!("Progress: {}", progress(it))),
        no_curve_reason.map(|why| format!("No curve: {why}")),
        summary.outcome().word().map(|outcome| format!("Outcome: {outcome}")),
    ];
    lines.into_iter().flatten().map(|text| harmless_line(&text) + "\n").collect::<String>()
        + &quotes(&summary.evidence)
}

pub fn searches(searches: &[Search]) -> String {
    if searches.is_empty() {
        return "No GPU process, no Python process of this account, and no --log path.\n".into();
    }
    let blocks = searches.iter().map(|search| {
        let subject = truncate_str(&search.subject, COMMAND_WIDTH, "…");
        let heading = match (search.pid, search.slurm_job_id) {
            (Some(pid), _) => format!("pid {pid}, {}: {subject}", search.user()),
            (_, Some(job)) => format!("Slurm job {job}, {}: {subject}", search.user()),
            _ => format!("--log {subject}"),
        };
        let candidates = search.candidates.iter().map(|it| match &it.rejection {
            None => format!("followed  {}: {}", it.path, it.reason),
            Some(why) => format!("skipped   {}: {}, but {why}", it.path, it.reason),
        });
        let no_curve = search.no_curve_reason.iter().map(|why| format!("no curve: {why}"));
        let details: String = candidates
            .chain(no_curve)
            .map(|text| format!("  {}\n", harmless_line(&text)))
            .collect();
        format!("{}\n{details}", style(harmless_line(&heading)).bold())
    });
    blocks.collect::<Vec<_>>().join("\n")
}

/// Such as "failed (oom)" or, where the exit status is all that is known, "failed (exit code 7)".
pub fn state(run: &Run) -> String {
    let state = run.state().word().unwrap_or("unknown".into());
    let trouble = match run.outcome() {
        Outcome::Ok | Outcome::Unspecified => None,
        outcome if outcome.is_more_than_a_status() => outcome.word(),
        _ => run.exit_status(),
    };
    trouble.map_or(state.clone(), |trouble| format!("{state} ({trouble})"))
}

/// The [`exit_status`], unless the [`state`] says as much.
pub fn further_status(run: &Run) -> Option<String> {
    let is_said = run.outcome() > Outcome::Ok && !run.outcome().is_more_than_a_status();
    exit_status(run).filter(|_| !is_said)
}

fn colour(state: RunState) -> Style {
    match state {
        RunState::Running => Style::new().green(),
        RunState::Failed => Style::new().red(),
        RunState::Stalled | RunState::Unknown | RunState::Unspecified => Style::new().yellow(),
        RunState::Finished | RunState::Ended => Style::new(),
    }
}

/// Its Slurm job and its container.
pub fn origin(run: &Run) -> Option<String> {
    let job = run.slurm.as_ref().map(|job| {
        let nodes =
            job.nodes.as_ref().filter(|_| run.from_slurm).map(|nodes| format!(" on {nodes}"));
        let state = job.state.as_ref().filter(|_| !job.is_live()).map(|state| format!(", {state}"));
        slurm::job(job.id, job.name.as_deref())
            + &nodes.unwrap_or_default()
            + &state.unwrap_or_default()
    });
    job.into_iter()
        .chain(run.container.as_deref().map(container))
        .reduce(|a, b| format!("{a}, in {b}"))
}

/// Such as "gpu1", "gpu1+3" for a job on four hosts, or "login1 (Slurm 812)".
pub fn hosts(run: &Run) -> String {
    match run.nodes.len() {
        _ if run.from_slurm => {
            format!("{} (Slurm {})", run.host, run.slurm.as_ref().map_or(0, |job| job.id))
        }
        0 | 1 => run.host.clone(),
        nodes => format!("{}+{}", run.host, nodes - 1),
    }
}

pub fn gpus(run: &Run) -> Option<String> {
    indexes(&run.gpus)
}

fn indexes(gpus: &[u32]) -> Option<String> {
    let indexes: Vec<String> = gpus.iter().map(u32::to_string).collect();
    (!indexes.is_empty()).then(|| indexes.join(","))
}

pub fn progress(progress: &Progress) -> String {
    let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
    let left = progress.seconds_left.filter(|seconds| *seconds >= 1.0);
    let left =
        left.map(|seconds| format!(", {} left", units::duration(seconds))).unwrap_or_default();
    format!("{} {}{total}{left}", progress.unit, progress.current).trim_start().into()
}

pub fn latest(run: &Run) -> Option<String> {
    let values = run.ranked();
    let shown = values
        .iter()
        .take(SHOWN_VALUES)
        .map(|it| format!("{}={}", it.name, units::value(it.value)));
    let more = (values.len() > SHOWN_VALUES).then(|| format!("+{}", values.len() - SHOWN_VALUES));
    (!values.is_empty()).then(|| shown.chain(more).collect::<Vec<_>>().join(" "))
}

/// The first `most` of a run's notes, and how many more there are.
pub fn notes(run: &Run, most: usize) -> Vec<String> {
    let mut notes = Vec::from_iter(run.notes.iter().take(most).cloned());
    if let (Some(last), more @ 1..) = (notes.last_mut(), run.notes.len().saturating_sub(most)) {
        *last += &format!(" (and {more} more: see `aggregator curves {}`)", run.id);
    }
    notes
}

fn quotes(evidence: &[Evidence]) -> String {
    evidence.iter().map(|evidence| format!("  > {}\n", harmless_line(&evidence.text))).collect()
}
