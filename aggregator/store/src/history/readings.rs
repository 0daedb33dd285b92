//! Past readings. Each one is merged into its bucket in every tier, in whole numbers, so there is
//! no rollup to be interrupted, a late reading leaves no tier behind, and a query reads one tier.

use std::{collections::HashMap, ops::Range};

use gpuwatch_model::{
    history::{Bucket, Columns, Covered, Millis, Query, QueryError, TIERS, millis, seconds},
    registry::HostId,
};
use gpuwatch_proto::GetHistoryResponse;
use itertools::Itertools;
use rusqlite::{Connection, Error, Result, Row};

use super::{
    hosts,
    packing::{self, Buckets, Readings},
};
use crate::db::{blob, sql::Sql};

/// The tiers that are written to `minutes`. The others go to `readings`.
const FINE_TIERS: usize = 2;
const MINUTE: Millis = TIERS[2];
const LAST_TIER: usize = TIERS.len() - 1;
const TIME_BITS: u32 = 43;
const TIER_BITS: u32 = 2;
const HOST_BITS: u32 = 18;
const MINUTE_BITS: u32 = 28;
const LAST_TIME: Millis = (1 << TIME_BITS) - 1;

/// Each bucket comes with the finest tier that it has the detail for, and its start.
pub fn add(db: &Connection, host: HostId, buckets: Vec<(usize, Millis, Bucket)>) -> Result<()> {
    let mut finer = Buckets::new();
    for (tier, width) in TIERS.into_iter().enumerate() {
        let own =
            buckets.iter().filter(|(finest, ..)| *finest == tier).map(|(_, start, it)| (start, it));
        let mut merged = Buckets::new();
        finer
            .iter()
            .chain(own)
            .for_each(|(start, bucket)| packing::merge(&mut merged, width, *start, bucket));
        if tier < FINE_TIERS {
            for (minute, new) in &merged.iter().chunk_by(|(start, _)| *start / MINUTE) {
                add_to_minute(db, minute_key(tier, minute, host), new)?;
            }
        } else {
            merged.iter().try_for_each(|(start, bucket)| {
                add_to_row(db, row_key(host, tier, *start), bucket)
            })?;
        }
        finer = merged;
    }
    Ok(())
}

pub fn read(
    db: &Connection,
    host: HostId,
    waiting: &[Readings],
    query: &Query,
) -> Result<Result<GetHistoryResponse, QueryError>> {
    let mut first = None;
    visit(db, (host, LAST_TIER), waiting, 0..LAST_TIME, |start, _| {
        first.replace(seconds(start)).is_some()
    })?;
    let plan = match query.plan(first, whole_since(db)?) {
        Ok(plan) => plan,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let (mut columns, mut added) = (Columns::new(query, plan), Ok(()));
    visit(db, (host, plan.tier), waiting, plan.since..plan.until, |start, bucket| {
        added = columns.add(start, bucket);
        added.is_ok()
    })?;
    let gpus = HashMap::from_iter(hosts::gpus(db, host)?);
    Ok(added.and_then(|()| columns.finish(&gpus)))
}

/// The time that is on record from `since` to `until`, by the finest tier that still has it all.
pub fn covered(
    db: &Connection,
    host: HostId,
    waiting: &[Readings],
    (since, until): (f64, f64),
) -> Result<Covered> {
    // A reading stands for the time before it, which at the longest interval is this much.
    const MARGIN: Millis = 11 * MINUTE;
    let tier = whole_since(db)?.iter().position(|it| *it <= since).unwrap_or(LAST_TIER);
    let (mut covered, until) = (Covered::default(), millis(until));
    visit(
        db,
        (host, tier),
        &[],
        millis(since) - MINUTE - TIERS[tier]..until + MARGIN,
        |_, bucket| {
            covered.add_bucket(&bucket);
            bucket.since <= until
        },
    )?;
    for readings in waiting {
        readings.buckets()?.iter().for_each(|(_, bucket)| covered.add_bucket(bucket));
    }
    Ok(covered)
}

/// When the oldest bucket of any host began.
pub fn oldest(db: &Connection) -> Result<Option<f64>> {
    let first = |host| {
        db.value::<f64>(
            "SELECT time FROM readings WHERE key BETWEEN ? AND ? ORDER BY key LIMIT 1",
            [0, LAST_TIME].map(|time| row_key(host, LAST_TIER, time)),
        )
    };
    hosts::ids(db, &[])?
        .into_iter()
        .map(first)
        .process_results(|times| times.flatten().reduce(f64::min))
}

/// Deletes a tier's buckets that ended before `cutoff`.
pub fn expire(db: &Connection, tier: usize, cutoff: f64) -> Result<()> {
    let end = millis(cutoff.max(0.0));
    let mut deleted = db.run(
        "DELETE FROM minutes WHERE key >= ? AND key < ?",
        [0, end / MINUTE].map(|it| minute_key(tier, it, 0)),
    )?;
    for host in hosts::ids(db, &[])? {
        deleted += db.run(
            "DELETE FROM readings WHERE key >= ? AND key < ?",
            [0, end - TIERS[tier]].map(|it| row_key(host, tier, it)),
        )?;
    }
    if deleted > 0 {
        db.run("INSERT INTO tiers VALUES (?1, ?2) ON CONFLICT DO UPDATE SET whole_since = max(whole_since, ?2)", (tier as i64, cutoff))?;
    }
    Ok(())
}

/// Shows `take` a tier's buckets that start in `range`, in order, for as long as it wants more.
/// One that is partly in each of several places comes as several.
fn visit(
    db: &Connection,
    (host, tier): (HostId, usize),
    waiting: &[Readings],
    range: Range<Millis>,
    mut take: impl FnMut(Millis, Bucket) -> bool,
) -> Result<()> {
    let mut newest = Buckets::new();
    for readings in waiting.iter().filter(|readings| readings.tier <= tier) {
        readings
            .buckets()?
            .iter()
            .for_each(|(start, it)| packing::merge(&mut newest, TIERS[tier], *start, it));
    }
    let mut statement = db.prepare_cached(
        "SELECT key, lead, cells FROM readings WHERE key >= ? AND key < ? ORDER BY key",
    )?;
    let rows = statement
        .query_map([range.start, range.end].map(|time| row_key(host, tier, time)), decode_row)?;
    let mut next = (tier < FINE_TIERS).then_some(range.start.max(0) / MINUTE);
    let minutes = std::iter::from_fn(|| {
        let left = next.take()?..range.end / MINUTE + 1;
        let found = next_minute(db, (host, tier), left).transpose()?;
        Some(found.and_then(|minute| {
            next = Some(minute + 1);
            minute_row(db, minute_key(tier, minute, host))
        }))
    });
    let is_first = |a: &Result<(Millis, Bucket)>, b: &Result<(Millis, Bucket)>| {
        a.as_ref().ok().map(|it| it.0) <= b.as_ref().ok().map(|it| it.0)
    };
    for found in
        rows.merge_by(minutes.flatten_ok(), is_first).merge_by(newest.into_iter().map(Ok), is_first)
    {
        let (start, bucket) = found?;
        if range.contains(&start) && !take(start, bucket) {
            break;
        }
    }
    Ok(())
}

/// The first of these minutes that the host has a row for.
fn next_minute(
    db: &Connection,
    (host, tier): (HostId, usize),
    mut minutes: Range<i64>,
) -> Result<Option<i64>> {
    loop {
        let keys = [minute_key(tier, minutes.start, host), minute_key(tier, minutes.end, 0)];
        let Some(key) = db.value::<i64>(
            "SELECT key FROM minutes WHERE key >= ? AND key < ? ORDER BY key LIMIT 1",
            keys,
        )?
        else {
            return Ok(None);
        };
        let minute = key >> HOST_BITS & ((1 << MINUTE_BITS) - 1);
        if key == minute_key(tier, minute, host) {
            return Ok(Some(minute));
        }
        minutes.start = minute.max(minutes.start + 1);
    }
}

fn minute_row(db: &Connection, key: i64) -> Result<Vec<(Millis, Bucket)>> {
    let packed = db.first("SELECT buckets FROM minutes WHERE key = ?", [key], |row| {
        blob::unpack(row.get_ref(0)?.as_blob()?)
    })?;
    Ok(packed.map(packing::unpack).unwrap_or_default())
}

fn add_to_minute<'a>(
    db: &Connection,
    key: i64,
    new: impl Iterator<Item = (&'a Millis, &'a Bucket)>,
) -> Result<()> {
    let mut buckets = Buckets::from_iter(unless_damaged(minute_row(db, key))?);
    let packed = if buckets.is_empty() {
        packing::pack(new)
    } else {
        new.for_each(|(start, bucket)| packing::merge(&mut buckets, 1, *start, bucket));
        packing::pack(buckets.iter())
    };
    db.run("INSERT OR REPLACE INTO minutes VALUES (?, ?)", (key, blob::pack(&packed)?)).map(drop)
}

fn add_to_row(db: &Connection, key: i64, new: &Bucket) -> Result<()> {
    let sql = "SELECT key, lead, cells FROM readings WHERE key = ?";
    let mut earlier = unless_damaged(db.first(sql, [key], decode_row))?;
    earlier.iter_mut().for_each(|(_, earlier)| earlier.merge(new));
    let bucket = earlier.as_ref().map_or(new, |(_, bucket)| bucket);
    let sql =
        "INSERT INTO readings VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET lead = ?2, cells = ?3";
    db.run(sql, (key, (key & LAST_TIME) - bucket.since, blob::encode(&bucket.cells))).map(drop)
}

/// A row that cannot be read is written anew, or it would hold up every fold.
fn unless_damaged<T: Default>(earlier: Result<T>) -> Result<T> {
    if let Err(error @ Error::FromSqlConversionFailure(..)) = &earlier {
        tracing::warn!("a damaged row of history is replaced: {error}");
        return Ok(T::default());
    }
    earlier
}

/// The time after which each tier has lost nothing.
fn whole_since(db: &Connection) -> Result<[f64; TIERS.len()]> {
    let mut times = [0.0; TIERS.len()];
    for (tier, since) in (0_u8..).zip(&mut times) {
        *since = db.value("SELECT whole_since FROM tiers WHERE tier = ?", [tier])?.unwrap_or(0.0);
    }
    Ok(times)
}

fn row_key(host: HostId, tier: usize, time: Millis) -> i64 {
    (i64::from(host) << TIER_BITS | tier as i64) << TIME_BITS | time.clamp(0, LAST_TIME)
}

fn minute_key(tier: usize, minute: i64, host: HostId) -> i64 {
    ((tier as i64) << MINUTE_BITS | minute.clamp(0, LAST_TIME / MINUTE)) << HOST_BITS
        | i64::from(host)
}

fn decode_row(row: &Row<'_>) -> Result<(Millis, Bucket)> {
    let start = row.get::<_, i64>(0)? & LAST_TIME;
    let cells = blob::decode(row.get_ref(2)?.as_blob()?)?;
    Ok((start, Bucket { since: start.saturating_sub(row.get(1)?), cells }))
}
