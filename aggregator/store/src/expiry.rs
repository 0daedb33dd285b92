//! Deletes what has been kept for long enough.

use std::{collections::HashSet, time::Instant};

use gpuwatch_model::{history::TIERS, registry::HostId};
use rusqlite::{Connection, Params, Result};

use crate::{
    db::sql::{Sql, from_json, to_json},
    history::{readings, usage},
    runs::rows,
};

/// So that a query for just as long as a tier is kept finds it whole.
const GRACE_SECONDS: f64 = 60.0;
/// A cutoff moves on in steps of this share of its age. Each step writes a page for every host.
const STEP_SHARE: f64 = 1.0 / 720.0;

/// For how many seconds each kind of record is kept, and how large the database may grow.
#[derive(Clone, Copy)]
pub struct Retention {
    /// The finest first. The last is also for holdings and usage.
    pub tiers: [f64; TIERS.len()],
    pub events: f64,
    pub runs: f64,
    pub max_bytes: u64,
}

/// The time before which each kind of record goes.
pub struct Cutoffs {
    tiers: [f64; TIERS.len()],
    events: f64,
    runs: f64,
}

pub struct Expiry<'a> {
    pub watched: &'a [HostId],
    /// The runs whose rows are out of date, since newer ones wait in memory.
    pub waiting: HashSet<String>,
    /// Runs that are left then go the next time.
    pub deadline: Instant,
    pub expired: Vec<String>,
}

impl Cutoffs {
    pub fn of(keep: &Retention, now: f64) -> Self {
        let stepped = |age: f64| {
            let (cutoff, step) = (now - age - GRACE_SECONDS, (age * STEP_SHARE).max(1.0));
            cutoff - cutoff.rem_euclid(step)
        };
        Self { tiers: keep.tiers.map(stepped), events: now - keep.events, runs: now - keep.runs }
    }

    pub fn at(time: f64) -> Self {
        Self { tiers: [time; TIERS.len()], events: time, runs: time }
    }
}

impl Expiry<'_> {
    pub fn is_late(&self) -> bool {
        Instant::now() > self.deadline
    }

    pub fn expire(
        &mut self,
        db: &Connection,
        Cutoffs { tiers, events, runs }: &Cutoffs,
    ) -> Result<()> {
        for (tier, cutoff) in tiers.iter().enumerate() {
            readings::expire(db, tier, *cutoff)?;
        }
        let oldest = tiers[TIERS.len() - 1];
        db.run(
            "DELETE FROM holdings WHERE gpu_id IN (SELECT id FROM gpus) AND end_time < ?",
            [oldest],
        )?;
        usage::expire(db, oldest)?;
        db.run("DELETE FROM events WHERE time < ? AND run_id ISNULL", [events])?;

        let parameters = (runs, &to_json(&self.watched));
        let sql = "last_active < ?1 AND (is_live = 0
                   OR is_live = 1 AND host_id NOT IN (SELECT value FROM json_each(?2)))";
        self.delete_runs(db, sql, parameters, || Ok(true))?;
        // A watched host's cursors stay, or its logs would be read again as new runs.
        let sql = "DELETE FROM logs WHERE read_time < ?1 AND host_id IN
                   (SELECT id FROM hosts WHERE id NOT IN (SELECT value FROM json_each(?2)))";
        db.run(sql, parameters).map(drop)
    }

    /// Deletes the runs that the query's `WHERE` finds, for as long as that `is_needed`.
    pub fn delete_runs(
        &mut self,
        db: &Connection,
        sql: &str,
        parameters: impl Params,
        is_needed: impl Fn() -> Result<bool>,
    ) -> Result<()> {
        let sql = format!("SELECT id, segments FROM runs WHERE {sql}");
        let runs: Vec<(String, Vec<u64>)> =
            db.all(&sql, parameters, |row| Ok((row.get(0)?, from_json(row, 1)?)))?;
        for (id, segments) in runs.into_iter().filter(|(id, _)| !self.waiting.contains(id)) {
            if self.is_late() || !is_needed()? {
                break;
            }
            segments.into_iter().try_for_each(|segment| rows::delete_segment(db, segment))?;
            rows::delete_events(db, &id)?;
            rows::put_run(db, &id, None)?;
            self.expired.push(id);
        }
        Ok(())
    }
}
