//! Past readings. Each one is merged into its bucket in every tier, so a query
//! reads one tier, and neither a crash nor a late reading leaves a tier behind.

use std::collections::{BTreeMap, HashMap};

use gpuwatch_proto::GetHistoryResponse;
use rusqlite::{Connection, Error, Result, Row, types::Type};

use super::hosts;
use crate::{
    history::{Bucket, Cell, Columns, Covered, Millis, Query, Refusal, TIERS, millis, seconds},
    store::db::sql::Sql,
};

const TIME_BITS: u32 = 43;
const TIER_BITS: u32 = 2;
const LAST_TIME: Millis = (1 << TIME_BITS) - 1;

/// `gpus` has the row of each GPU that the cells refer to.
pub fn add(
    db: &Connection,
    host: i64,
    gpus: &[Option<u32>],
    tiers: &[BTreeMap<Millis, Bucket>],
) -> Result<()> {
    let by_row = |cell: &Cell| match cell.gpu {
        Some(gpu) => Some(Cell { gpu: Some(gpus[gpu as usize]?), ..*cell }),
        None => Some(*cell),
    };
    for (tier, buckets) in tiers.iter().enumerate() {
        for (&start, Bucket { since, cells }) in buckets {
            let key = key(host, tier, start);
            let mut bucket =
                Bucket { since: *since, cells: cells.iter().filter_map(by_row).collect() };
            let sql = "SELECT key, lead, cells FROM readings WHERE key = ?";
            if let Some((_, mut earlier)) = db.first(sql, [key], decode)? {
                earlier.merge(&bucket);
                bucket = earlier;
            }
            let cells = postcard::to_stdvec(&bucket.cells)
                .map_err(|error| Error::ToSqlConversionFailure(error.into()))?;
            db.run(
                "INSERT INTO readings VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET lead = ?2, cells = ?3",
                (key, start - bucket.since, cells),
            )?;
        }
    }
    Ok(())
}

pub fn read(
    db: &Connection,
    host: Option<i64>,
    query: &Query,
) -> Result<Result<GetHistoryResponse, Refusal>> {
    // No host has this row, so all that follows finds nothing.
    let host = host.unwrap_or(0);
    let first = db.first(
        "SELECT time FROM readings WHERE key BETWEEN ? AND ? ORDER BY key LIMIT 1",
        [0, LAST_TIME].map(|time| key(host, TIERS.len() - 1, time)),
        |row| row.get(0),
    )?;
    let plan = match query.plan(first, whole_since(db)?) {
        Ok(plan) => plan,
        Err(refusal) => return Ok(Err(refusal)),
    };

    let mut columns = Columns::new(query, plan);
    let mut statement = db
        .prepare("SELECT key, lead, cells FROM readings WHERE key >= ? AND key < ? ORDER BY key")?;
    let keys = [plan.since, plan.until].map(|time| key(host, plan.tier, time));
    for row in statement.query_map(keys, decode)? {
        let (start, bucket) = row?;
        if let Err(refusal) = columns.add(start, bucket) {
            return Ok(Err(refusal));
        }
    }
    let sql = format!("SELECT {}, id FROM gpus WHERE host_id = ?", hosts::GPU_COLUMNS);
    let gpus =
        db.all(&sql, [host], |row| Ok((row.get(4)?, hosts::gpu(row)?.unwrap_or_default())))?;
    Ok(columns.finish(&HashMap::from_iter(gpus)))
}

/// The time that is on record from `since` to `until`, by the finest tier that still has it all.
pub fn covered(db: &Connection, host: i64, (since, until): (f64, f64)) -> Result<Covered> {
    let tier = whole_since(db)?.iter().position(|it| *it <= since).unwrap_or(TIERS.len() - 1);
    let mut statement = db.prepare(
        "SELECT key, lead, cells FROM readings WHERE key <= ?3 AND key >=
             (SELECT coalesce(max(key), ?1) FROM readings WHERE key BETWEEN ?1 AND ?2) ORDER BY key",
    )?;
    let keys = [0, millis(since) - 1, LAST_TIME].map(|time| key(host, tier, time));
    let mut covered = Covered::default();
    for row in statement.query_map(keys, decode)? {
        let (_, bucket) = row?;
        if bucket.since > millis(until) {
            break;
        }
        covered.add_bucket(&bucket);
    }
    Ok(covered)
}

/// When the newest was taken or, if its detail has expired, when its bucket began.
pub fn last_time(db: &Connection, host: i64) -> Result<Option<f64>> {
    let sql = "SELECT key FROM readings WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1";
    let mut last = None;
    for tier in 0..TIERS.len() {
        let keys = [0, LAST_TIME].map(|time| key(host, tier, time));
        last = last.max(db.first(sql, keys, |row| Ok(row.get::<_, i64>(0)? & LAST_TIME))?);
    }
    Ok(last.map(seconds))
}

/// Deletes a tier's buckets that ended before `cutoff`.
pub fn expire(db: &Connection, host: i64, tier: usize, cutoff: f64) -> Result<()> {
    let keys = [0, millis(cutoff.max(0.0)) - TIERS[tier]].map(|time| key(host, tier, time));
    if db.run("DELETE FROM readings WHERE key >= ? AND key < ?", keys)? > 0 {
        db.run("INSERT OR REPLACE INTO tiers VALUES (?, ?)", (tier as i64, cutoff))?;
    }
    Ok(())
}

/// The time after which each tier has lost nothing.
fn whole_since(db: &Connection) -> Result<[f64; TIERS.len()]> {
    let mut times = [0.0; TIERS.len()];
    for (tier, since) in (0_u8..).zip(&mut times) {
        let sql = "SELECT whole_since FROM tiers WHERE tier = ?";
        *since = db.first(sql, [tier], |row| row.get(0))?.unwrap_or(0.0);
    }
    Ok(times)
}

fn key(host: i64, tier: usize, time: Millis) -> i64 {
    (host << TIER_BITS | tier as i64) << TIME_BITS | time.clamp(0, LAST_TIME)
}

fn decode(row: &Row<'_>) -> Result<(Millis, Bucket)> {
    let start = row.get::<_, i64>(0)? & LAST_TIME;
    let cells = postcard::from_bytes(row.get_ref(2)?.as_blob()?)
        .map_err(|error| Error::FromSqlConversionFailure(2, Type::Blob, error.into()))?;
    Ok((start, Bucket { since: start.saturating_sub(row.get(1)?), cells }))
}
