//! Each `NAME.log` under `tests/logs` must read as its `NAME.expected` says.

use std::fs;

use gpuwatch_ingest::{Cause, Event};

use crate::support::{OwnedPoint, Reading, case_logs};

/// Of a longer curve, this many points are shown at each end.
const SHOWN_AT_EACH_END: usize = 3;

#[test]
fn every_log_reads_as_expected() {
    let mut differing = Vec::new();
    for (path, log) in case_logs() {
        let (path, actual) = (path.with_extension("expected"), describe(&Reading::of(log)));
        if std::env::var_os("UPDATE_EXPECTED").is_some() {
            fs::write(&path, &actual).unwrap();
        }
        let expected = fs::read_to_string(&path).unwrap_or_default();
        if actual != expected {
            eprintln!("--- {}\n{expected}--- but it reads as\n{actual}", path.display());
            differing.push(path);
        }
    }
    assert!(differing.is_empty(), "if intended, run again with UPDATE_EXPECTED=1: {differing:#?}");
}

fn describe(reading: &Reading) -> String {
    let summary = reading.summary();
    let mut lines = vec![format!("outcome: {:?}", summary.outcome)];
    lines.extend(summary.evidence.iter().map(|line| format!("evidence: {}", line.text)));
    lines.extend(summary.cause.as_ref().map(describe_cause));
    let flags = [(summary.fatal, "fatal"), (summary.done, "done")];
    lines.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_string()));
    lines.extend(summary.purpose.map(|purpose| format!("purpose: {purpose:?}")));
    lines.extend(summary.events.iter().map(describe_event));
    lines.extend(summary.progress.map(|progress| {
        let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
        let complete = if progress.complete { ", complete" } else { "" };
        format!("progress: {} {}{total}{complete}", progress.unit, progress.current)
    }));
    let mut curves: Vec<Vec<&OwnedPoint>> = Vec::new();
    for point in &reading.points {
        match curves.iter_mut().find(|curve| curve[0].name == point.name) {
            Some(curve) => curve.push(point),
            None => curves.push(vec![point]),
        }
    }
    lines.extend(curves.iter().map(|curve| describe_curve(curve)));
    lines.join("\n") + "\n"
}

fn describe_cause(cause: &Cause) -> String {
    let rank = cause.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
    let source = cause.source.as_ref().map(|it| format!(", {}:{}", it.file, it.line));
    let timed = if cause.time.is_some() { ", timed" } else { "" };
    format!(
        "cause ({:?}{rank}{}{timed}): {}",
        cause.outcome,
        source.unwrap_or_default(),
        cause.text
    )
}

fn describe_event(event: &Event) -> String {
    let step = event.step.map(|step| format!(" s{step}")).unwrap_or_default();
    format!("event ({:?}{step}): {}", event.kind, event.detail)
}

fn describe_curve(curve: &[&OwnedPoint]) -> String {
    let mut points: Vec<String> = curve.iter().map(|point| describe_point(point)).collect();
    if points.len() > 2 * SHOWN_AT_EACH_END {
        points.splice(SHOWN_AT_EACH_END..points.len() - SHOWN_AT_EACH_END, ["…".to_owned()]);
    }
    let timed = if curve.iter().all(|point| point.time.is_some()) { ", timed" } else { "" };
    format!("{} ({}{timed}): {}", curve[0].name, curve.len(), points.join(", "))
}

fn describe_point(point: &OwnedPoint) -> String {
    let epoch = point.epoch.map(|epoch| format!(" e{epoch}")).unwrap_or_default();
    let step = point.step.map(|step| format!(" s{step}")).unwrap_or_default();
    format!("{}{epoch}{step}", point.value)
}
