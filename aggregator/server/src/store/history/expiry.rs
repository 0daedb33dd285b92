//! Deletes what has been kept for long enough.

use rusqlite::{Connection, Result};

use super::{readings, usage};
use crate::{settings::Retention, store::db::sql::Sql};

/// So that a query for just as long as a tier is kept finds it whole.
const GRACE_SECONDS: f64 = 60.0;
/// A run can have millions of points, and links wait while they are deleted.
const RUNS_AT_ONCE: i64 = 32;

/// A run on a host that is not `watched` will never be seen to end, so it goes by its last sign of life.
pub fn expire(db: &Connection, keep: &Retention, watched: &[String], now: f64) -> Result<()> {
    let tiers = keep.tiers().map(|age| now - age - GRACE_SECONDS);
    for host in db.all("SELECT id FROM hosts", [], |row| row.get(0))? {
        for (tier, cutoff) in tiers.into_iter().enumerate() {
            readings::expire(db, host, tier, cutoff)?;
        }
    }
    db.run(
        "DELETE FROM holdings WHERE gpu_id IN (SELECT id FROM gpus) AND end_time < ?",
        [now - keep.hourly.seconds()],
    )?;
    usage::expire(db, now - keep.hourly.seconds())?;
    db.run("DELETE FROM events WHERE time < ? AND run_id ISNULL", [now - keep.events.seconds()])?;

    let (cutoff, watched) = (now - keep.runs.seconds(), serde_json::json!(watched).to_string());
    let is_unwatched = "host NOT IN (SELECT value FROM json_each(?2))";
    db.run(
        &format!(
            "DELETE FROM runs WHERE id IN (
                 SELECT id FROM runs WHERE max(coalesce(end_time, start_time), last_write) < ?1
                     AND (end_time NOTNULL OR job ISNULL OR {is_unwatched})
                 LIMIT ?3)"
        ),
        (cutoff, &watched, RUNS_AT_ONCE),
    )?;
    // A cursor that is still in use stays, or its log would be read again as a new run.
    db.run(
        &format!(
            "DELETE FROM logs WHERE read_time < ?1 AND (cursor ISNULL OR {is_unwatched})
                 AND id NOT IN (SELECT log_id FROM run_logs UNION SELECT log_id FROM curves)"
        ),
        (cutoff, &watched),
    )
    .map(drop)
}
