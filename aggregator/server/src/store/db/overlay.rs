//! Runs and curves in memory, laid over a saved database. That serves a command
//! with no server, and a server with a full disk, which later writes it all back.

use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

use super::{format, open};

/// The tables that are copied, with their keys. Points and last lines are many, and are read where they lie.
const COPIED: &[(&str, &str)] = &[
    ("runs", "id"),
    ("attempts", "id"),
    ("logs", "id"),
    ("run_logs", "run_id, log_id"),
    ("rhythms", "run_id"),
    ("gpu_errors", "run_id"),
    ("curves", "id"),
    ("restarts", "curve_id, position"),
    ("echoes", "curve_id, log_id"),
];

pub enum Access {
    Read,
    WriteBack,
}

pub fn open(saved: Option<&Path>, access: Access) -> Result<Connection> {
    let db = open::memory()?;
    let Some(path) = saved.filter(|path| path.exists()) else { return open::ready(db, "", "") };
    if !copy_from(&db, path, access).map_err(|error| open::cannot_open(path, error))? {
        return open::ready(db, "", "");
    }
    open::ready(
        db,
        // A server that starts meanwhile may add more.
        "UNION ALL SELECT points.* FROM saved.points JOIN copied USING (curve_id) WHERE position < count",
        "UNION ALL SELECT * FROM saved.last_lines",
    )
}

/// Makes the saved database say what the overlay does, or leaves both as they were.
pub fn write_back(db: &mut Connection) -> rusqlite::Result<()> {
    // Replacing a row must not set off its cascades, so the true ones are spelt out.
    let mut sql = "
        DELETE FROM saved.points
            WHERE curve_id IN (SELECT id FROM saved.curves EXCEPT SELECT id FROM main.curves);
        DELETE FROM saved.last_lines WHERE run_id NOT IN (SELECT id FROM main.runs);
        DELETE FROM saved.events WHERE run_id NOTNULL AND run_id NOT IN (SELECT id FROM main.runs);
        INSERT INTO saved.points SELECT * FROM main.points;
        INSERT OR REPLACE INTO saved.last_lines SELECT * FROM main.last_lines;"
        .to_owned();
    for (table, key) in COPIED {
        sql += &format!(
            "DELETE FROM saved.{table} WHERE ({key}) IN
                 (SELECT {key} FROM saved.{table} EXCEPT SELECT {key} FROM main.{table});
             INSERT OR REPLACE INTO saved.{table}
                 SELECT * FROM main.{table} EXCEPT SELECT * FROM saved.{table};"
        );
    }
    db.pragma_update(None, "foreign_keys", false)?;
    let written =
        db.transaction().and_then(|all| all.execute_batch(&sql).and_then(|()| all.commit()));
    written.and(db.pragma_update(None, "foreign_keys", true))
}

fn copy_from(db: &Connection, path: &Path, access: Access) -> Result<bool> {
    let escaped =
        path.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    let mode = match access {
        Access::Read => "ro",
        Access::WriteBack => "rw",
    };
    db.execute("ATTACH ? AS saved", [format!("file:{escaped}?mode={mode}")])?;
    if !format::is_readable(db, "saved")? {
        return Ok(false);
    }
    let copy =
        |(table, _): &(_, _)| format!("INSERT INTO main.{table} SELECT * FROM saved.{table};");
    db.execute_batch(&format!(
        "BEGIN; {}
         CREATE TABLE main.copied (curve_id INTEGER PRIMARY KEY, count);
         INSERT INTO copied SELECT id, count FROM main.curves;
         COMMIT",
        String::from_iter(COPIED.iter().map(copy))
    ))?;
    Ok(true)
}
