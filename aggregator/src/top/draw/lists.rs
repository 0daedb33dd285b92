//! The runs and the problems: whole, or the first few for the top of the fleet.

use gpuwatch_model::units;
use gpuwatch_proto::{Outcome, Problem, ProblemKind, Run, RunState, Severity, Word};

use super::{
    page::{Page, opening},
    scene::Scene,
    table::table,
    text::{BOLD, DIM, FAULT, GOOD, Line, PLAIN, Span, WARNING, gap, known, span, wrap},
};
use crate::{
    render::{layout::column, runs},
    top::state::{Stop, View},
};

pub fn runs_page(scene: &Scene) -> Page {
    match shown_runs(scene) {
        runs if runs.is_empty() => {
            scene.nothing("No runs. `aggregator discover HOST` shows what has been looked at.")
        }
        runs => run_table(scene, &runs),
    }
}

pub fn problems_page(scene: &Scene) -> Page {
    let (mut page, summary) = (Page::default(), &scene.state.fleet.summary);
    for problem in shown_problems(scene) {
        let lines = wrap(&sentence(problem), PLAIN, scene.width.saturating_sub(2));
        for (at, line) in lines.into_iter().enumerate() {
            match at {
                0 => page.stops([(stop(problem), marked(problem, &line.to_string()))]),
                _ => page.text([[gap(2)].into_iter().chain(line).collect()]),
            }
        }
    }
    match (summary.total_problems as usize).saturating_sub(summary.problems.len()) {
        0 if page.len() == 0 => return scene.nothing("No problems."),
        0 => {}
        more => {
            page.passage([span(format!("and {more} that the server does not list"), DIM).into()])
        }
    }
    page
}

/// The live ones, in `rows` rows at most under their heading.
pub fn first_runs(scene: &Scene, rows: usize) -> Page {
    let mut runs = shown_runs(scene);
    runs.retain(|run| run.end_time.is_none());
    let rest = shorten(&mut runs, rows, View::Runs, "runs");
    let mut page = run_table(scene, &runs);
    page.stops(rest);
    page
}

pub fn first_problems(scene: &Scene, rows: usize) -> Page {
    let (mut page, mut problems) = (Page::default(), shown_problems(scene));
    let rest = shorten(&mut problems, rows, View::Problems, "problems");

    page.stops(problems.into_iter().map(|it| (stop(it), marked(it, &sentence(it)))));
    page.stops(rest);
    page
}

/// If a list is too long, this gives the row that stands for the rest of it.
fn shorten<T>(list: &mut Vec<T>, rows: usize, view: View, noun: &str) -> Option<(Stop, Line)> {
    let kept = rows.max(2) - 1;
    let rest = list.len().checked_sub(kept).filter(|rest| *rest > 1)?;
    list.truncate(kept);
    Some((opening(view), span(format!("and {rest} more {noun}"), DIM).into()))
}

pub fn shown_runs<'a>(scene: &Scene<'a>) -> Vec<&'a Run> {
    let mut runs = scene.state.fleet.sorted_runs();
    runs.retain(|run| scene.filter.shows_run(run, scene.host(&run.host)));
    runs
}

/// Empty if there are no runs.
pub fn run_table(scene: &Scene, runs: &[&Run]) -> Page {
    let columns = [
        column("RUN"),
        column("HOST").between(14, 40),
        column("GPUS").between(4, 16).spare(3),
        column("USER").between(6, 20),
        column("STATE").between(12, 24),
        column("PROGRESS").between(16, 18).steady().spare(1),
        column("LATEST").between(14, 48).steady().spare(2),
        column("COMMAND").between(24, 200).spare(4),
    ];
    let rows = runs.iter().map(|run| {
        [
            span(&run.id, PLAIN),
            span(runs::hosts(run), PLAIN),
            known(runs::gpus(run)),
            known(run.user.as_ref()),
            state(run),
            progress(scene, run),
            latest(run),
            span(run.command.as_ref().or(run.log.as_ref()).map_or("-", |it| it), DIM),
        ]
        .map(Into::into)
    });
    let (mut page, (heading, lines)) =
        (Page::default(), table(columns, rows.collect(), scene.width));
    if !runs.is_empty() {
        page.heading(heading);
        page.stops(runs.iter().map(|run| opening(View::Run(run.id.clone()))).zip(lines));
    }
    page
}

pub fn state(run: &Run) -> Span {
    let style = match (run.state(), run.outcome()) {
        (RunState::Running, Outcome::Ok | Outcome::Unspecified) => GOOD,
        (RunState::Running | RunState::Stalled, _) => WARNING,
        (RunState::Failed, _) => FAULT,
        (RunState::Finished | RunState::Ended, _) => PLAIN,
        (RunState::Unknown | RunState::Unspecified, _) => DIM,
    };
    span(runs::state(run), style)
}

/// Such as "12%, 3h05m left", which is shorter than the counts.
/// The mark comes first, where a narrow column does not cut it off.
fn latest(run: &Run) -> Span {
    let mark = if run.notes.is_empty() { "" } else { "(note) " };
    known(runs::latest(run).map(|values| format!("{mark}{values}")))
}

fn progress(scene: &Scene, run: &Run) -> Span {
    let progress = run.progress.as_ref();
    let done = progress.map(|it| match it.total.filter(|total| *total > 0) {
        Some(total) => format!("{}%", it.current.saturating_mul(100) / total),
        None => format!("{} {}", it.unit, it.current).trim_start().into(),
    });
    let left = progress.and_then(|it| it.seconds_left).filter(|seconds| *seconds >= 1.0);
    let left = left.map(|seconds| format!("{} left", units::duration(seconds)));
    let parts =
        Vec::from_iter(done.into_iter().chain(run.end_time.map(|it| scene.ago(it)).or(left)));
    known((!parts.is_empty()).then(|| parts.join(", ")))
}

fn shown_problems<'a>(scene: &Scene<'a>) -> Vec<&'a Problem> {
    let fleet = &scene.state.fleet;
    let is_shown = |problem: &&Problem| {
        let host = scene.host(problem.host());
        match (fleet.runs.get(problem.run()), host) {
            (Some(run), _) => scene.filter.shows_run(run, host),
            (None, Some(host)) => scene.filter.shows_host(host),
            (None, None) => true,
        }
    };
    fleet.summary.problems.iter().filter(is_shown).collect()
}

fn stop(problem: &Problem) -> Stop {
    let opens = problem.run.clone().map(View::Run).or(problem.host.clone().map(View::Host));
    // Counted from the far end, away from the GPUs' stops.
    Stop { opens, part: usize::MAX - problem.kind() as usize }
}

fn marked(problem: &Problem, text: &str) -> Line {
    let mark =
        if problem.severity() == Severity::Fault { span("×", FAULT) } else { span("!", WARNING) };
    let (host, rest) = text.split_at(text.find(' ').unwrap_or(0));
    vec![mark, gap(1), span(host, BOLD), span(rest, PLAIN)].into()
}

fn sentence(problem: &Problem) -> String {
    let what = match problem.kind() {
        ProblemKind::Storage => "cannot save".into(),
        ProblemKind::DatabaseLimit => "database near its limit".into(),
        ProblemKind::HostOffline => "is offline".into(),
        ProblemKind::GpuBroken => "is broken".into(),
        ProblemKind::RunFailed => "failed".into(),
        ProblemKind::GpuUnreadable if problem.gpu.is_some() => "cannot be read".into(),
        ProblemKind::GpuUnreadable => "has no GPU readings".into(),
        ProblemKind::RunAiling => "is alive, but its log shows".into(),
        ProblemKind::RunStalled => "has stalled".into(),
        ProblemKind::RunShortOfTime => {
            "will not finish within the time limit of its Slurm job".into()
        }
        ProblemKind::Slurm => "is in doubt".into(),
        ProblemKind::GpuThrottled => "is too hot".into(),
        ProblemKind::DiskFull => "has a full disk".into(),
        ProblemKind::DiskFilling => "has a disk that will soon be full".into(),
        kind => kind.word().unwrap_or_default().replace('_', " "),
    };
    let parts = [
        problem.host.clone().or(Some("Server".into())),
        problem.gpu.map(|index| format!("GPU {index}")),
        problem.run.as_ref().map(|id| format!("run {id}")),
        Some(what),
    ];
    format!("{}: {}", Vec::from_iter(parts.into_iter().flatten()).join(" "), problem.detail)
}
