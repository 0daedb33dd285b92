//! Reads curves: from the model's unsaved points, from memory and from the chunks, newest first.

use std::collections::{BTreeMap, HashMap};

use gpuwatch_core::compact;
use gpuwatch_model::{
    changes::{Points, SegmentId, SeriesId},
    runs::{CurvePlan, Part},
};
use gpuwatch_proto::Point;
use rusqlite::{Connection, Result};

use super::{chunks, columns::Column};

pub struct CurveQuery {
    /// Each with the index of the first point that is wanted.
    pub curves: Vec<(CurvePlan, u64)>,
    /// The most points to give of one curve.
    pub limit: usize,
    pub unsaved: BTreeMap<SegmentId, Points>,
}

/// What is still wanted of one series.
struct Want<'a> {
    curve: usize,
    part: &'a Part,
    /// The stored index of the first point that is wanted.
    from: u64,
}

/// For each curve, its points. `in_memory` is oldest first.
pub fn read(
    db: &Connection,
    query: &CurveQuery,
    in_memory: &HashMap<SegmentId, Vec<Column>>,
) -> Result<Vec<Vec<Point>>> {
    let mut segments = BTreeMap::<SegmentId, HashMap<SeriesId, Want<'_>>>::new();
    for (curve, (plan, from)) in query.curves.iter().enumerate() {
        for part in &plan.parts {
            let from = part.stored.start + from.saturating_sub(part.first);
            if from < part.stored.end {
                segments
                    .entry(part.segment)
                    .or_default()
                    .insert(part.series, Want { curve, part, from });
            }
        }
    }
    let mut curves = vec![Vec::new(); query.curves.len()];
    let thin = |points: &mut Vec<Point>, curve: usize| {
        let (plan, from) = &query.curves[curve];
        if plan.count.saturating_sub(*from) > query.limit as u64 {
            compact::thin(points, plan.count, query.limit);
        }
    };
    for (segment, mut wants) in segments {
        let unsaved = query.unsaved.get(&segment).map(Column::all).unwrap_or_default();
        let waiting = [Ok(unsaved), Ok(in_memory.get(&segment).cloned().unwrap_or_default())];
        let stored =
            chunks::newest_first(db, segment)?.into_iter().map(|chunk| chunks::read(db, chunk));
        for columns in waiting.into_iter().chain(stored) {
            let mut finished = Vec::new();
            for column in columns? {
                let Some(Want { curve, part, from }) = wants.get(&column.series) else { continue };
                finished.extend((column.first <= *from).then_some(column.series));
                let mut points = if column.last < *from { Vec::new() } else { column.points()? };
                points.retain(|point| (*from..part.stored.end).contains(&point.index));
                points
                    .iter_mut()
                    .for_each(|it| it.index = it.index - part.stored.start + part.first);
                thin(&mut points, *curve);
                curves[*curve].append(&mut points);
            }
            for series in finished {
                wants.remove(&series);
            }
            if wants.is_empty() {
                break;
            }
        }
    }
    for (curve, points) in curves.iter_mut().enumerate() {
        points.sort_by_key(|point| point.index);
        // Points may have moved on from the model to the store since the model was asked.
        points.dedup_by_key(|point| point.index);
        thin(points, curve);
    }
    Ok(curves)
}

/// The generation and the offset of the point with this stored index or, if that has been thinned
/// away, of the one before it. `waiting` is oldest first.
pub fn place(
    db: &Connection,
    part: &Part,
    index: u64,
    waiting: Vec<Column>,
) -> Result<Option<(u32, u64)>> {
    let stored =
        chunks::newest_first(db, part.segment)?.into_iter().map(|chunk| chunks::read(db, chunk));
    for columns in [Ok(waiting)].into_iter().chain(stored) {
        let columns =
            columns?.into_iter().filter(|it| it.series == part.series && it.first <= index);
        if let Some(column) = columns.max_by_key(|column| column.first) {
            let point = column.points()?.into_iter().rfind(|point| point.index <= index);
            return Ok(point.map(|point| (column.generation, point.offset)));
        }
    }
    Ok(None)
}
