//! What the first line of a log's new file shows: a rotation, a rewrite, or a gap.

use std::cmp::Ordering;

use gpuwatch_proto::{Cursor, LogBatch, Sample};

use super::{
    record::{RunRecord, Segment},
    series::{Position, Series, places_of},
};

const MAX_NOTED_GAPS: usize = 4;

/// Readies a segment for the first batch of a new file that has points.
pub(super) fn enter(segment: &mut Segment, cursor: &Cursor, batch: &LogBatch) {
    let line = first_line(segment, batch);
    let is_rewritten = is_rewritten(&line, cursor);
    let densest = line.iter().max_by_key(|(_, series)| series.count);
    let gap = densest.and_then(|(sample, series)| series.step_before_gap(sample));
    segment.steps_before_gaps.extend(gap);
    segment.steps_before_gaps.truncate(MAX_NOTED_GAPS);
    for series in &mut segment.series {
        series.replaying = if is_rewritten { series.count } else { 0 };
    }
}

/// With no process to go by, the steps tell a rotation from a new run.
pub(super) fn is_rotation(
    run: &RunRecord,
    segment: &Segment,
    cursor: &Cursor,
    batch: &LogBatch,
) -> bool {
    let line = first_line(segment, batch);
    match line.iter().find_map(|(sample, series)| Position::of(sample).compare(series.last)) {
        Some(Ordering::Greater) => true,
        Some(Ordering::Less) => false,
        _ => cursor.follows_rotation || run.attempts.is_empty(),
    }
}

/// Each sample on a batch's first line, with the segment's series of the same name.
fn first_line<'a>(segment: &'a Segment, batch: &'a LogBatch) -> Vec<(&'a Sample, &'a Series)> {
    let places = places_of(&batch.names, &segment.series);
    let line = batch.samples.chunk_by(|a, b| a.offset == b.offset).next().unwrap_or_default();
    let with_series =
        |it: &'a Sample| Some((it, &segment.series[(*places.get(it.name as usize)?)?]));
    line.iter().filter_map(with_series).collect()
}

/// Some loggers write their whole file out again, to add a row or a column. A flat curve also
/// begins a new file with its first point, so something on the line must have gone back.
fn is_rewritten(line: &[(&Sample, &Series)], cursor: &Cursor) -> bool {
    let goes_back = |(sample, series): &(&Sample, &Series)| {
        let is_first_again = series.count == 1 || series.last_value != sample.value;
        series.has_advanced() || is_first_again && !cursor.follows_rotation
    };
    line.iter().all(|(sample, series)| series.begins_with(sample)) && line.iter().any(goes_back)
}
