//! What is around every view: the chip and the tabs above, the filter and the keys below.

use gpuwatch_model::units;
use gpuwatch_proto::{Availability, Summary};

use super::{
    page::Page,
    text::{BOLD, DIM, FAULT, GOOD, Line, PLAIN, Span, WARNING, cut, fit, gap, spaced, span, wrap},
};
use crate::top::state::{Focus, State, View};

const HELP: [(&str, &str); 21] = [
    ("↑ ↓ ← →", "Move. So do h j k l, PgUp, PgDn, Home and End"),
    ("Enter", "Open the host, the run, or the run's log"),
    ("Esc", "Clear the filter, or go back"),
    ("Tab", "Go to the next of Fleet, Runs, Problems, Sharing and Usage"),
    ("d", "Fleet: a row for each GPU, a row for each host, or a grid"),
    ("r", "Host and Usage: another range"),
    ("u", "Usage: by user, host, model or label"),
    ("x y s", "Run: time axis, log scale, smoothing"),
    ("q", "Quit"),
    ("", ""),
    ("/", "Filter. Every word must match, and a comma means \"or\""),
    ("text", "A host, command or log. In a run, a curve's name or a line"),
    ("user:ann", "Users whose names start so. user=ann is ann alone"),
    ("@a100", "Hosts with that label. So is label:a100"),
    ("model:h100", "GPUs with that in their name"),
    ("state:free", "GPUs: free, busy, held, claimed, allocated, prohibited, broken…"),
    ("", "Hosts: online, offline. Runs: running, failed, oom, nan…"),
    ("", ""),
    ("○ ▄ z ◐ × -", "A GPU that is free, busy, held, kept for someone, broken, unknown"),
    ("ann×2", "ann has two processes there"),
    ("× !", "A fault, and a warning"),
];

pub fn help() -> Page {
    let mut page = Page::default();
    page.text(
        HELP.map(|(key, use_)| vec![span(format!("{key:12}"), BOLD), span(use_, PLAIN)].into()),
    );
    page
}

/// The bar, and under it a blank line or why everything is stale.
pub fn top(state: &State, width: usize, now: f64) -> Vec<Line> {
    let (fleet, staleness) = (&state.fleet, state.fleet.staleness(now));
    let mut bar = Line::from(vec![chip(&fleet.summary, staleness.is_some()), gap(2)]);
    bar.extend(if state.trail.is_empty() { tabs(state) } else { trail(state) });
    let Some(age) = staleness else {
        let users = fleet.summary.users.iter();
        let users =
            users.map(|it| format!("{} {}", it.name.as_deref().unwrap_or("unknown"), it.gpus));
        let users = listing("GPUs in use:", users.collect(), width.saturating_sub(bar.width() + 3));
        return vec![ends(bar, span(users, DIM).into(), width), Line::default()];
    };
    let age = span(format!("as of {} ago", units::duration(age)), WARNING);
    let why = fleet.lost.as_deref().unwrap_or("the server is not answering");
    let why = wrap(&format!("Reconnecting: {why}"), WARNING, width.saturating_sub(2));
    let why = why.into_iter().map(|line| [gap(1)].into_iter().chain(line).collect());
    [ends(bar, age.into(), width)].into_iter().chain(why.take(3)).collect()
}

fn chip(summary: &Summary, is_stale: bool) -> Span {
    let (free, style) = match summary.availability() {
        Availability::SomeFree if !is_stale => (summary.free_gpus.to_string(), GOOD),
        Availability::NoneFree if !is_stale => (summary.free_gpus.to_string(), WARNING),
        _ => ("-".into(), FAULT),
    };
    span(format!(" Free {free}/{} ", summary.total_gpus), style.bold().reversed())
}

fn tabs(state: &State) -> Line {
    let summary = &state.fleet.summary;
    spaced(View::TABS.map(|tab| {
        let count = match tab {
            View::Runs => format!(" {}", summary.running_runs),
            View::Problems => format!(" {}", summary.total_problems),
            _ => String::new(),
        };
        span(name(&tab) + &count, if tab == state.place.view { BOLD.underlined() } else { PLAIN })
    }))
}

fn trail(state: &State) -> Line {
    let before = state.trail.iter().map(|place| span(name(&place.view) + " › ", DIM));
    before.chain([span(name(&state.place.view), BOLD)]).collect()
}

fn name(view: &View) -> String {
    match view {
        View::Fleet => "Fleet".into(),
        View::Runs => "Runs".into(),
        View::Problems => "Problems".into(),
        View::Sharing => "Sharing".into(),
        View::Usage => "Usage".into(),
        View::Host(name) => name.clone(),
        View::Run(id) => format!("Run {id}"),
        View::Log(_) => "Log".into(),
    }
}

/// As many whole items as fit, and a count of the rest.
pub fn listing(title: &str, items: Vec<String>, width: usize) -> String {
    let texts = (1..=items.len().min(width)).rev().map(|shown| match items.len() - shown {
        0 => format!("{title} {}", items.join(", ")),
        rest => format!("{title} {}, +{rest}", items[..shown].join(", ")),
    });
    texts.into_iter().find(|text| span(text, PLAIN).width() <= width).unwrap_or_default()
}

pub fn bottom(state: &State, width: usize) -> Line {
    let filter = &state.place.filter;
    let keys: &[(&str, &str)] = match (state.focus, &state.place.view) {
        (Focus::Filter, _) => {
            let hint = match state.place.view {
                View::Run(_) | View::Log(_) => "Enter keeps it, Esc clears it",
                _ => "text  user:NAME  @LABEL  model:TEXT  state:WORD",
            };
            // The end is where the typing is.
            let hidden = (filter.chars().count() + 4).saturating_sub(width);
            let typed = span(String::from_iter(filter.chars().skip(hidden)), PLAIN);
            let typed = vec![span(" /", BOLD), typed, span(" ", PLAIN.reversed())];
            return ends(typed.into(), span(hint, DIM).into(), width);
        }
        (Focus::Help, _) => &[("Esc", "back")],
        (_, View::Fleet) => &[("Enter", "open"), ("Tab", "runs"), ("d", "density")],
        (_, View::Runs) => &[("Enter", "open"), ("Tab", "problems")],
        (_, View::Problems) => &[("Enter", "open"), ("Tab", "sharing")],
        (_, View::Sharing) => &[("Enter", "open"), ("Tab", "usage")],
        (_, View::Usage) => &[("Tab", "fleet"), ("r", "range"), ("u", "rows")],
        (_, View::Host(_)) => &[("Enter", "run"), ("Esc", "back"), ("r", "range")],
        (_, View::Run(_)) => {
            &[("Enter", "log"), ("Esc", "back"), ("x", "time"), ("y", "log y"), ("s", "smooth")]
        }
        (_, View::Log(_)) => &[("End", "follow"), ("Esc", "back")],
    };
    let mut line = Line::from(gap(1));
    if !filter.is_empty() {
        line.extend([span(format!("/{filter}"), BOLD.reversed()), gap(2)]);
    }
    let always = [("/", "filter"), ("?", "help"), ("q", "quit")];
    for (key, use_) in keys.iter().chain(always.iter().filter(|_| state.focus == Focus::View)) {
        let hint = [span(key, BOLD), span(format!(" {use_}"), DIM)];
        if line.width() + hint.iter().map(Span::width).sum::<usize>() < width {
            line.extend(hint.into_iter().chain([gap(2)]));
        }
    }
    line.spans.pop();
    let source = if state.is_standalone { "no server" } else { "" };
    ends(line, span(source, DIM).into(), width)
}

/// `right` is left out if there is no room for it.
fn ends(left: Line, right: Line, width: usize) -> Line {
    match width.checked_sub(right.width() + 1).filter(|room| *room > left.width()) {
        Some(room) => fit(left, room).into_iter().chain(right).collect(),
        None => cut(left, width),
    }
}
