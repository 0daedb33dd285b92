//! `run_curves`: enough of each curve to tell whether a run is learning.

use gpuwatch_model::units;
use gpuwatch_proto::{Curve, LatestValue, Point, Run};

use super::{
    answer::{Budget, ToolText, counted, some_of},
    hosts::HostSnapshot,
    quote::{label, quoted},
    runs::heading,
    trend::{outline, trend},
};
use crate::render::curves::thinning;

/// No curve's line is shorter, so a budget bounds how many are worth fetching.
const SHORTEST_LINE_TOKENS: usize = 40;
const MOST_CURVES: usize = 64;
const NOTE_TOKENS: usize = 60;
const OUTLINE_PARTS: usize = 6;
const LOWER_IS_BETTER: [&str; 8] =
    ["损失", "ppl", "perplexity", "error", "mse", "mae", "rmse", "wer"];
const HIGHER_IS_BETTER: [&str; 8] =
    ["acc", "accuracy", "reward", "f1", "map", "auc", "bleu", "iou"];

/// The curves to fetch, the most telling first: those whose names hold one of `wanted`, or any.
pub fn choose_curves(run: &Run, wanted: &[String], budget: Budget) -> Vec<String> {
    let is_wanted = |curve: &&LatestValue| {
        let name = curve.name.to_lowercase();
        wanted.is_empty() || wanted.iter().any(|part| name.contains(&part.to_lowercase()))
    };
    let mut curves = Vec::from_iter(run.latest.iter().filter(is_wanted));
    curves.sort_by_key(|curve| (!wanted.contains(&curve.name), curve.rank));
    let most = (budget.tokens() / SHORTEST_LINE_TOKENS).min(MOST_CURVES);
    curves.iter().take(most).map(|curve| curve.name.clone()).collect()
}

/// The curves are shown in the order given, and the run's others are named.
pub fn curves(snapshot: &HostSnapshot, run: &Run, curves: &[Curve], budget: Budget) -> String {
    let mut answer = ToolText::new(budget);
    heading(&mut answer, snapshot, run);
    answer.lines(run.notes.first().map(|note| {
        let more = (run.notes.len() > 1).then(|| format!(" and {} more", run.notes.len() - 1));
        format!("Note: {}{}", quoted(note, NOTE_TOKENS), more.unwrap_or_default())
    }));
    if run.latest.is_empty() {
        let why = run.no_curve_reason.as_ref().map(|why| format!(": {}", quoted(why, 80)));
        answer.line(format!("It has no curve{}", why.unwrap_or(".".into())));
        return answer.finish();
    }
    if curves.is_empty() {
        answer.line("No curve has such a name.".into());
    }
    let shown = &curves[..answer.list(curves.iter().map(curve_line))];
    let rest =
        run.ranked().into_iter().filter(|it| shown.iter().all(|curve| curve.name != it.name));
    let rest = Vec::from_iter(rest.map(|curve| label(&curve.name)));
    if !rest.is_empty() {
        let tokens = if curves.is_empty() { budget.tokens() / 4 } else { 20 };
        let rest = some_of(rest, ", ", tokens);
        answer.line(format!("Left out: {rest}. Give names, or raise max_tokens."));
    }
    answer.finish()
}

fn curve_line(curve: &Curve) -> String {
    let (name, points) = (label(&curve.name), &curve.points);
    let (first, latest) = match &points[..] {
        [] => return format!("{name}: no points"),
        [only] => return format!("{name}: once, {}", placed(only)),
        [first, .., latest] => (first, latest),
    };
    let (finite, broken): (Vec<&Point>, Vec<&Point>) =
        points.iter().partition(|point| point.value.is_finite());
    let values = Vec::from_iter(finite.iter().map(|point| point.value));
    let count = thinning(curve).unwrap_or_else(|| counted(curve.count as usize, "point"));
    let heading = format!("{name}, {count}");
    if broken.is_empty() && values.iter().all(|value| *value == first.value) {
        return format!("{heading}: always {}", units::value(first.value));
    }
    // Thinning keeps the first such value of each stretch, but not all.
    let at_least = if curve.is_thinned() { "at least " } else { "" };
    let before = if latest.value.is_finite() { "" } else { "before that " };
    let facts = [
        Some(format!("first {}, latest {}", units::value(first.value), placed(latest))),
        extremes(&curve.name, &finite),
        broken
            .first()
            .map(|it| format!("{at_least}{} NON-FINITE, first {}", broken.len(), placed(it))),
        trend(&values).map(|trend| format!("{before}{trend}")),
        (!curve.restarts.is_empty()).then(|| counted(curve.restarts.len(), "restart")),
        (values.len() > 2).then(|| course(&values)),
    ];
    format!("{heading}: {}", Vec::from_iter(facts.into_iter().flatten()).join("; "))
}

/// The best point if the name says which way is better, and else the range.
fn extremes(name: &str, points: &[&Point]) -> Option<String> {
    let lowest = points.iter().min_by(|a, b| a.value.total_cmp(&b.value))?;
    let highest = points.iter().rev().max_by(|a, b| a.value.total_cmp(&b.value))?;
    let name = name.to_lowercase();
    let has = |words: &[&str]| {
        name.split(|char: char| !char.is_alphanumeric()).any(|word| words.contains(&word))
    };
    Some(match (name.contains("loss") || has(&LOWER_IS_BETTER), has(&HIGHER_IS_BETTER)) {
        (true, false) if !has(&["scale", "weight"]) => format!("best {}", placed(lowest)),
        (false, true) => format!("best {}", placed(highest)),
        _ => format!("range {} to {}", units::value(lowest.value), units::value(highest.value)),
    })
}

fn course(values: &[f64]) -> String {
    let title = if values.len() > OUTLINE_PARTS { "medians in order" } else { "in order" };
    // Three digits show a shape, in fewer tokens.
    let rounded = |value: f64| units::value(format!("{value:.2e}").parse().unwrap_or(value));
    let outline = Vec::from_iter(outline(values, OUTLINE_PARTS).into_iter().map(rounded));
    format!("{title} {}", outline.join(" "))
}

fn placed(point: &Point) -> String {
    let place = match (point.step, point.epoch) {
        (Some(step), _) => format!("step {step}"),
        (None, Some(epoch)) => format!("epoch {}", units::value(epoch)),
        (None, None) => format!("point {}", point.index.saturating_add(1)),
    };
    format!("{} at {place}", units::value(point.value))
}
