//! A run's curves, kept within the bounds that `gpuwatch_core::compact` sets.

use std::cmp::Ordering;

use gpuwatch_core::{
    compact::{self, Admission, MAX_POINTS},
    redact,
    tail::estimated_times,
};
use gpuwatch_proto::{Curve, LatestValue, LogBatch, Point, PointId, Sample};
use rusqlite::{Connection, Result};

use super::rivals::Rivals;
use crate::store::{
    Seen,
    db::sql::Sql,
    runs::{joining, run_logs::NAME},
};

/// Thinning is done in bulk, once a curve has this many. Reading thins the rest of the way.
const MAX_STORED: u64 = (MAX_POINTS + MAX_POINTS / 4) as u64;
const MAX_NAME_BYTES: usize = 512;

/// The file that points come from.
#[derive(Clone, Copy)]
pub struct Source {
    pub log: i64,
    pub generation: u32,
    /// Other hosts read it too, and may have given its points already.
    pub is_shared: bool,
}

/// Where a point's line starts.
pub struct Place {
    /// As the run lists it.
    pub log: String,
    pub generation: u32,
    pub offset: u64,
}

#[derive(Default)]
struct Head {
    id: i64,
    name: String,
    log: i64,
    generation: u32,
    replaying: u64,
    count: u64,
    stored: u64,
    last: Sample,
    last_offset: i64,
    changed: bool,
}

pub fn append(
    db: &Connection,
    run: &str,
    source: Source,
    batch: &LogBatch,
    now: f64,
) -> Result<()> {
    if batch.samples.is_empty() {
        return Ok(());
    }
    let mut heads = heads(db, run)?;
    let mut rivals = Rivals::of(db, run, source.log)?;
    for (sample, estimate) in batch.samples.iter().zip(estimated_times(batch)) {
        let Some(name) = batch.names.get(sample.name as usize) else { continue };
        let Some(mut at) = find_or_add(db, run, name, source, &mut heads)? else { continue };
        if let Some(suffix) = rivals.suffix_against(heads[at].log) {
            let own_name = format!("{name} ({suffix})");
            let has_own = heads.iter().any(|head| head.name == own_name);
            if !has_own && rivals.is_echo(db, heads[at].id, sample)? {
                continue;
            }
            let Some(own) = find_or_add(db, run, &own_name, source, &mut heads)? else { continue };
            at = own;
        }
        let head = &mut heads[at];
        let offset = sample.offset.cast_signed();
        let is_old = (source.generation, offset) <= (head.generation, head.last_offset);
        if source.is_shared && head.log == source.log && is_old {
            continue;
        }
        (head.changed, head.last_offset) = (true, offset);
        if is_replayed(db, head, source, sample)? {
            continue;
        }
        db.run(
            "INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                head.id,
                head.count.cast_signed(),
                source.log,
                source.generation,
                offset,
                sample.value,
                sample.step.map(u64::cast_signed),
                sample.epoch,
                sample.time.or(estimate).filter(|time| time.is_finite()).unwrap_or(now),
            ),
        )?;
        (head.count, head.stored) = (head.count + 1, head.stored + 1);
        (head.log, head.last) = (source.log, *sample);
    }
    for head in heads.iter_mut().filter(|head| head.changed) {
        if head.stored >= MAX_STORED {
            thin(db, head)?;
        }
        let Sample { value, step, epoch, .. } = head.last;
        db.run(
            "UPDATE curves SET log_id = ?, generation = ?, replaying = ?, count = ?, stored = ?,
                 last_value = ?, last_step = ?, last_epoch = ?, last_offset = ? WHERE id = ?",
            (
                head.log,
                head.generation,
                head.replaying.cast_signed(),
                head.count.cast_signed(),
                head.stored.cast_signed(),
                value,
                step.map(u64::cast_signed),
                epoch,
                head.last_offset,
                head.id,
            ),
        )?;
    }
    Ok(())
}

pub fn read(
    db: &Connection,
    run: &str,
    names: &[String],
    limit: usize,
    seen: &mut Seen,
) -> Result<Vec<Curve>> {
    let mut curves = Vec::new();
    let before = std::mem::take(seen);
    for head in shown_heads(db, run)?.filter(|head| names.is_empty() || names.contains(&head.name))
    {
        let from = match before.get(&head.name) {
            Some(&(id, count)) if id.is_none_or(|id| id == head.id) && count <= head.count => count,
            _ => 0,
        };
        seen.insert(head.name.clone(), (Some(head.id), head.count));
        if from < head.count {
            let mut points = points(db, head.id, from)?;
            if from == 0 || points.len() > limit {
                compact::thin(&mut points, head.count, limit);
            }
            let (name, count, restarts) =
                (head.name, head.count, joining::marks(db, head.id, head.count)?);
            curves.push(Curve { name, points, count, restarts, ..Curve::default() });
        }
    }
    Ok(curves)
}

/// Of the point with this index or, if that has been thinned away, of the one before it.
pub fn place(db: &Connection, run: &str, point: &PointId) -> Result<Option<Place>> {
    let sql = format!(
        "SELECT {NAME}, points.generation, offset
         FROM readable_points AS points JOIN logs ON logs.id = points.log_id JOIN runs ON runs.id = ?1
         WHERE curve_id = (SELECT id FROM curves WHERE run_id = ?1 AND name = ?2 AND count > ?3)
             AND position <= ?3
         ORDER BY position DESC LIMIT 1"
    );
    db.first(&sql, (run, &point.curve, point.index.cast_signed()), |row| {
        let offset = row.get::<_, i64>(2)?.cast_unsigned();
        Ok(Place { log: row.get(0)?, generation: row.get(1)?, offset })
    })
}

pub fn latest(db: &Connection, run: &str) -> Result<Vec<LatestValue>> {
    let latest = |head: Head| LatestValue {
        rank: 0,
        name: head.name,
        value: head.last.value,
        step: head.last.step,
        count: head.count,
    };
    Ok(shown_heads(db, run)?.map(latest).collect())
}

/// Leaves out numbers under a secret's name, which an earlier version may have stored.
fn shown_heads(db: &Connection, run: &str) -> Result<impl Iterator<Item = Head>> {
    let heads = heads(db, run)?.into_iter();
    Ok(heads.filter(|head| !redact::is_secret_number(&head.name, head.last.value)))
}

/// The batch's first position against where the same curve of the run left off.
pub fn compare_steps(db: &Connection, run: &str, batch: &LogBatch) -> Result<Option<Ordering>> {
    let heads = heads(db, run)?;
    Ok(batch.samples.iter().find_map(|sample| {
        let name = batch.names.get(sample.name as usize)?;
        let last = heads.iter().find(|head| head.name == *name)?.last;
        let epochs = sample.epoch.zip(last.epoch).map(|(new, old)| new.total_cmp(&old));
        let steps = sample.step.zip(last.step).map(|(new, old)| new.cmp(&old));
        epochs.filter(|order| order.is_ne()).or(steps)
    }))
}

fn heads(db: &Connection, run: &str) -> Result<Vec<Head>> {
    let sql = "SELECT id, name, log_id, count, stored, last_value, last_step, last_epoch,
                   generation, replaying, last_offset
               FROM curves WHERE run_id = ?";
    let mut heads = db.all(sql, [run], |row| {
        Ok(Head {
            id: row.get(0)?,
            name: row.get(1)?,
            log: row.get(2)?,
            count: row.get::<_, i64>(3)?.cast_unsigned(),
            stored: row.get::<_, i64>(4)?.cast_unsigned(),
            last: Sample {
                value: row.get::<_, Option<f64>>(5)?.unwrap_or(f64::NAN),
                step: row.get::<_, Option<i64>>(6)?.map(i64::cast_unsigned),
                epoch: row.get(7)?,
                ..Sample::default()
            },
            generation: row.get(8)?,
            replaying: row.get::<_, i64>(9)?.cast_unsigned(),
            last_offset: row.get(10)?,
            changed: false,
        })
    })?;
    // SQLite's sorter costs more to set up than the rest of the query.
    heads.sort_by_key(|head| head.id);
    Ok(heads)
}

/// Some loggers write their whole file out again, to add a row or a column. A new
/// generation that begins with the curve's first point is such a copy.
fn is_replayed(db: &Connection, head: &mut Head, source: Source, sample: &Sample) -> Result<bool> {
    let is_new_file =
        std::mem::replace(&mut head.generation, source.generation) != source.generation;
    if is_new_file && head.log == source.log {
        let first = db.first(
            "SELECT 1 FROM readable_points WHERE curve_id = ?1 AND position = 0
                 AND value IS ?2 AND step IS ?3 AND epoch IS ?4
                 AND (?3 NOTNULL OR ?4 NOTNULL)",
            (head.id, sample.value, sample.step.map(u64::cast_signed), sample.epoch),
            |_| Ok(()),
        )?;
        head.replaying = if first.is_some() { head.count } else { 0 };
    }
    let is_replayed = head.replaying > 0;
    head.replaying = head.replaying.saturating_sub(1);
    Ok(is_replayed)
}

/// The curve's place among `heads`, unless there is no room for it.
fn find_or_add(
    db: &Connection,
    run: &str,
    name: &str,
    Source { log, generation, .. }: Source,
    heads: &mut Vec<Head>,
) -> Result<Option<usize>> {
    if let Some(at) = heads.iter().position(|head| head.name == name) {
        return Ok(Some(at));
    }
    match compact::admit(name, heads.iter().map(|head| (head.name.as_str(), head.count))) {
        _ if name.len() > MAX_NAME_BYTES => return Ok(None),
        Admission::Refuse => return Ok(None),
        Admission::Replace(at) => {
            db.run("DELETE FROM curves WHERE id = ?", [heads.remove(at).id])?;
        }
        Admission::Admit => {}
    }
    db.run(
        "INSERT INTO curves (run_id, name, log_id, generation, replaying, count, stored)
         VALUES (?, ?, ?, ?, 0, 0, 0)",
        (run, name, log, generation),
    )?;
    heads.push(Head {
        id: db.last_insert_rowid(),
        name: name.into(),
        log,
        generation,
        last_offset: -1,
        ..Head::default()
    });
    Ok(Some(heads.len() - 1))
}

fn thin(db: &Connection, head: &mut Head) -> Result<()> {
    let mut kept = points(db, head.id, 0)?;
    compact::thin(&mut kept, head.count, MAX_POINTS);
    for pair in kept.windows(2).filter(|pair| pair[0].index + 1 < pair[1].index) {
        db.run(
            "DELETE FROM points WHERE curve_id = ? AND position > ? AND position < ?",
            (head.id, pair[0].index.cast_signed(), pair[1].index.cast_signed()),
        )?;
    }
    head.stored = kept.len() as u64;
    Ok(())
}

fn points(db: &Connection, curve: i64, from: u64) -> Result<Vec<Point>> {
    let sql = "SELECT value, step, epoch, time, offset, position FROM readable_points
               WHERE curve_id = ? AND position >= ? ORDER BY position";
    db.all(sql, (curve, from.cast_signed()), |row| {
        Ok(Point {
            value: row.get::<_, Option<f64>>(0)?.unwrap_or(f64::NAN),
            step: row.get::<_, Option<i64>>(1)?.map(i64::cast_unsigned),
            epoch: row.get(2)?,
            time: row.get(3)?,
            offset: row.get::<_, i64>(4)?.cast_unsigned(),
            index: row.get::<_, i64>(5)?.cast_unsigned(),
        })
    })
}
