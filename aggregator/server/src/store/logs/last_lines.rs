//! The end of each run's logs, and when it is next to be fetched.

use gpuwatch_core::redact;
use gpuwatch_proto::Cursor;
use rusqlite::{Connection, Result};

use crate::store::{
    db::sql::{Sql, message},
    runs::run_logs::NAME,
};

/// The least time between two fetches from a live run's log.
const PAUSE_SECONDS: f64 = 30.0;
const LOGS_OF_A_HOST_AT_ONCE: i64 = 4;
/// Hosts that connected together would otherwise all fall due together, and hold up the clients.
const LOGS_AT_ONCE: i64 = 48;

/// A log that has grown since its last lines were saved.
#[derive(Clone)]
pub struct StaleLines {
    pub host: String,
    pub login: Option<String>,
    /// `None` if the file is no longer this run's.
    pub cursor: Option<Cursor>,
    run: String,
    log: i64,
    read_time: f64,
}

pub fn mark_stale(db: &Connection, run: &str, log: i64, now: f64) -> Result<()> {
    let sql = "UPDATE run_logs SET lines_due = coalesce(
                   (SELECT time + ?3 FROM last_lines WHERE run_id = ?1 AND log_id = ?2), ?4)
               WHERE run_id = ?1 AND log_id = ?2 AND lines_due ISNULL";
    db.run(sql, (run, log, PAUSE_SECONDS, now)).map(drop)
}

/// Once a run has ended, the next may overwrite its log at any moment.
pub fn hurry_if_ended(db: &Connection, run: &str) -> Result<()> {
    let sql = "UPDATE run_logs SET lines_due = 0 WHERE run_id = ?1 AND lines_due > 0
                   AND (SELECT end_time NOTNULL FROM runs WHERE id = ?1)";
    db.run(sql, [run]).map(drop)
}

/// The longest due of each host that is not `busy`. Each comes up again after a pause, unless it has been saved.
pub fn take_due(db: &Connection, busy: &[String], now: f64) -> Result<Vec<StaleLines>> {
    let due = db.all(
        "SELECT * FROM (
             SELECT host, login, cursor, run_logs.run_id, log_id, read_time,
                 logs.run_id IS run_logs.run_id, run_generation, lines_due,
                 row_number() OVER (PARTITION BY host ORDER BY lines_due) AS turn
             FROM run_logs CROSS JOIN logs ON logs.id = log_id
             WHERE lines_due <= ? AND host NOT IN (SELECT value FROM json_each(?)))
         WHERE turn <= ? ORDER BY lines_due LIMIT ?",
        (now, serde_json::json!(busy).to_string(), LOGS_OF_A_HOST_AT_ONCE, LOGS_AT_ONCE),
        |row| {
            let (is_ours, generation): (bool, Option<u32>) = (row.get(6)?, row.get(7)?);
            let cursor: Option<Cursor> = message(row, 2)?;
            Ok(StaleLines {
                host: row.get(0)?,
                login: row.get(1)?,
                cursor: cursor.filter(|cursor| is_ours && generation == Some(cursor.generation)),
                run: row.get(3)?,
                log: row.get(4)?,
                read_time: row.get(5)?,
            })
        },
    )?;
    for StaleLines { run, log, .. } in &due {
        let sql = "UPDATE run_logs SET lines_due = ? WHERE run_id = ? AND log_id = ?";
        db.run(sql, (now + PAUSE_SECONDS, run, log))?;
    }
    Ok(due)
}

/// With no `text`, what was saved before is all that there will be.
pub fn save(db: &Connection, stale: &StaleLines, text: Option<&str>, now: f64) -> Result<()> {
    let StaleLines { run, log, read_time, .. } = stale;
    db.run(
        "INSERT OR REPLACE INTO last_lines SELECT id, ?2, ?3, ?4 FROM runs WHERE id = ?1 AND ?4 NOTNULL",
        (run, log, now, text),
    )?;
    let sql = "UPDATE run_logs SET lines_due = NULL WHERE run_id = ?1 AND log_id = ?2
                   AND (SELECT read_time FROM logs WHERE id = ?2) = ?3";
    db.run(sql, (run, log, read_time)).map(drop)
}

/// With the time at which they were saved.
pub fn read(db: &Connection, run: &str, name: &str) -> Result<Option<(String, f64)>> {
    let sql = format!(
        "SELECT text, time FROM readable_last_lines
         JOIN logs ON logs.id = log_id JOIN runs ON runs.id = readable_last_lines.run_id
         WHERE runs.id = ? AND {NAME} = ? ORDER BY time DESC LIMIT 1"
    );
    db.first(&sql, [run, name], |row| Ok((redact::text(&row.get::<_, String>(0)?), row.get(1)?)))
}
