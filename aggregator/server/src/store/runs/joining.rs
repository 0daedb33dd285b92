//! Makes one run of two, when a job turns out to be a restart, or one host's part of a larger job.

use gpuwatch_proto::{EventKind, Job, RunEvent};
use rusqlite::{Connection, Result};

use super::launches;
use crate::store::{
    db::sql::{Sql, message},
    logs::rivals::Rivals,
};

const MAX_RESTARTS: i64 = 256;

/// `restart` has no curves yet. Those of `earlier` are marked where they now end.
pub fn restart(db: &Connection, restart: &str, earlier: &str) -> Result<()> {
    db.run(
        "INSERT OR IGNORE INTO restarts SELECT id, count FROM curves
         WHERE run_id = ?1 AND EXISTS (SELECT 1 FROM attempts WHERE run_id = ?1)",
        [earlier],
    )?;
    db.run(
        "UPDATE attempts SET step_before = (SELECT max(last_step) FROM curves WHERE run_id = ?2)
         WHERE run_id = ?1",
        [restart, earlier],
    )?;
    join(db, restart, earlier)
}

/// Gives `whole` all that `part` has, and deletes that.
pub fn join(db: &Connection, part: &str, whole: &str) -> Result<()> {
    if part != whole {
        for sql in [
            "UPDATE attempts SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE logs SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE OR REPLACE run_logs SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE OR IGNORE curves SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE OR IGNORE rhythms SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE OR IGNORE gpu_errors SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE OR IGNORE last_lines SET run_id = ?2 WHERE run_id = ?1",
            "UPDATE runs SET (start_time, last_write) =
                 (SELECT min(start_time), max(last_write) FROM runs WHERE id IN (?1, ?2))
             WHERE id = ?2",
        ] {
            db.run(sql, [part, whole])?;
        }
        move_namesakes(db, part, whole)?;
        db.run("DELETE FROM runs WHERE id = ?", [part])?;
    }
    launches::choose_head(db, whole)
}

/// The runs that have taken in a job whose own id began with `prefix`.
pub fn heirs(db: &Connection, prefix: &str) -> Result<Vec<String>> {
    let sql = "SELECT DISTINCT run_id FROM attempts
               WHERE first_run_id != run_id AND ?1 != '' AND instr(first_run_id, ?1) = 1 LIMIT 32";
    db.all(sql, [prefix], |row| row.get(0))
}

/// The index of the first point after each of a curve's latest restarts.
pub fn marks(db: &Connection, curve: i64, count: u64) -> Result<Vec<u64>> {
    let sql = "SELECT position FROM restarts WHERE curve_id = ? AND position < ?
               ORDER BY position DESC LIMIT ?";
    let marks = db.all(sql, (curve, count.cast_signed(), MAX_RESTARTS), |row| row.get(0))?;
    Ok(marks.into_iter().rev().map(i64::cast_unsigned).collect())
}

/// One for each of the latest launches but the first.
pub fn restarts(db: &Connection, run: &str, limit: usize) -> Result<Vec<RunEvent>> {
    let sql = "SELECT start_time, step_before, job FROM attempts WHERE run_id = ?1 AND id = launch
                   AND id > (SELECT min(launch) FROM attempts WHERE run_id = ?1)
               ORDER BY id DESC LIMIT ?2";
    db.all(sql, (run, limit as i64), |row| {
        let step: Option<i64> = row.get(1)?;
        let notes = message::<Job>(row, 2)?.and_then(|job| job.notes).unwrap_or_default();
        let reached = step.map(|step| format!("it had reached step {}", step.cast_unsigned()));
        let detail = match (reached, notes.earlier_ending) {
            (Some(reached), Some(how)) => Some(format!("{reached} when it ended ({how})")),
            (reached, how) => reached.or(how.map(|how| format!("it had ended ({how})"))),
        };
        Ok(RunEvent {
            kind: EventKind::RunRestarted.into(),
            time: row.get(0)?,
            detail,
            cause: notes.earlier_cause,
            ..RunEvent::default()
        })
    })
}

/// Curves whose names are taken fare as they would have, had their logs been `whole`'s all along.
fn move_namesakes(db: &Connection, part: &str, whole: &str) -> Result<()> {
    let sql = "SELECT own.id, own.name, own.log_id, other.id, other.log_id
               FROM curves AS own JOIN curves AS other USING (name)
               WHERE own.run_id = ? AND other.run_id = ?";
    let namesakes = db.all(sql, [part, whole], |row| row.try_into())?;
    for (curve, name, log, other, other_log) in namesakes {
        let (curve, name): (i64, String) = (curve, name);
        let mut rivals = Rivals::of(db, whole, log)?;
        if !rivals.has_echoed(db, other, curve)? {
            let suffix = rivals.suffix_against(other_log).unwrap_or(part.into());
            let sql = "UPDATE OR IGNORE curves SET run_id = ?, name = ? WHERE id = ?";
            db.run(sql, (whole, format!("{name} ({suffix})"), curve))?;
        }
    }
    Ok(())
}
