//! Opens a database, and refuses one that this version cannot be trusted with.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags};

use crate::state_dir::create_private;

const SCHEMA: &str = include_str!("schema.sql");
const FORMAT: i64 = 1;
const CACHED_STATEMENTS: usize = 64;

pub fn file(path: &Path) -> Result<Connection> {
    // SQLite gives its other files the same permissions.
    create_private(path)?;
    let open = || {
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        if !has_schema(&db, "main")? {
            db.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"))?;
        }
        // A power cut can lose the last transactions, but whole: the logs still hold those points.
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
        ready(db, "SELECT * FROM main.points")
    };
    open().with_context(|| cannot_open(path))
}

pub fn scratch(saved: Option<&Path>) -> Result<Connection> {
    let db = Connection::open_in_memory()?;
    db.execute_batch(SCHEMA)?;
    let mut points = "SELECT * FROM main.points".to_owned();
    if let Some(path) = saved.filter(|path| path.exists())
        && copy_from(&db, path).with_context(|| cannot_open(path))?
    {
        // A server that starts meanwhile may add more.
        points += " UNION ALL SELECT points.* FROM saved.points JOIN copied USING (curve_id) WHERE position < count";
    }
    ready(db, &points)
}

/// Copies all but the points, which are many, and are read where they lie.
fn copy_from(db: &Connection, path: &Path) -> Result<bool> {
    let escaped =
        path.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
    db.execute("ATTACH ? AS saved", [format!("file:{escaped}?mode=ro")])?;
    if !has_schema(db, "saved")? {
        return Ok(false);
    }
    let copies = ["runs", "attempts", "logs", "run_logs", "curves", "echoes"]
        .map(|table| format!("INSERT INTO main.{table} SELECT * FROM saved.{table};"));
    db.execute_batch(&format!(
        "BEGIN; {}
         CREATE TEMP TABLE copied (curve_id INTEGER PRIMARY KEY, count);
         INSERT INTO copied SELECT id, count FROM main.curves;
         COMMIT",
        copies.concat()
    ))?;
    Ok(true)
}

fn has_schema(db: &Connection, name: &str) -> Result<bool> {
    match db.query_row(&format!("PRAGMA {name}.user_version"), [], |row| row.get(0))? {
        0 => Ok(false),
        FORMAT => Ok(true),
        other => {
            bail!("it has format {other}, from a newer gpuwatch; this one reads format {FORMAT}")
        }
    }
}

/// `points` is the query for every point that can be read.
fn ready(db: Connection, points: &str) -> Result<Connection> {
    db.execute_batch(&format!(
        "PRAGMA foreign_keys = ON; CREATE TEMP VIEW readable_points AS {points}"
    ))?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(db)
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open {} (to start without it, move it aside)", path.display())
}
