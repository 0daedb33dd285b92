//! Opens a database, and refuses one that this version cannot be trusted with.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::format::{self, STEPS};
use crate::state_dir::create_private;

const CACHED_STATEMENTS: usize = 96;

/// The server's own, which is created or upgraded if need be. One that is refused is not written to.
pub fn file(path: &Path) -> Result<Connection> {
    // SQLite gives its other files the same permissions.
    create_private(path)?;
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut db = Connection::open_with_flags(path, flags)?;
        // Otherwise merely closing it would move its write-ahead log into it.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        format::of(&db, "main", STEPS)?;
        check(&db)?;
        format::migrate(&mut db, STEPS)?;
        keep_private(path)?;
        // A power cut can lose the last transactions, but whole: the logs still hold those points.
        db.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             PRAGMA journal_size_limit = 8000000",
        )?;
        ready(db, "", "")
    };
    open().map_err(|error| cannot_open(path, error))
}

/// An empty one in memory.
pub fn memory() -> Result<Connection> {
    let mut db = Connection::open_in_memory()?;
    format::migrate(&mut db, STEPS)?;
    Ok(db)
}

/// `None` if nothing has been saved there.
pub fn read_only(path: &Path) -> Result<Option<Connection>> {
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(path, flags)?;
        Ok(format::is_readable(&db, "main")?.then_some(db))
    };
    if path.exists() { open().map_err(|error| cannot_open(path, error)) } else { Ok(None) }
}

/// The arguments extend the queries for every point, and for all last lines, that can be read.
pub fn ready(db: Connection, more_points: &str, more_lines: &str) -> Result<Connection> {
    db.execute_batch(&format!(
        "PRAGMA temp_store = MEMORY;
         CREATE TEMP VIEW readable_points AS SELECT * FROM main.points {more_points};
         CREATE TEMP VIEW readable_last_lines AS SELECT * FROM main.last_lines {more_lines}"
    ))?;
    // Otherwise a statement with `LIMIT ?` is planned afresh each time.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(db)
}

/// Reads every page.
pub fn check(db: &Connection) -> Result<()> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        bail!(damaged(verdict.lines().last().unwrap_or_default()));
    }
    Ok(())
}

pub fn cannot_open(path: &Path, error: anyhow::Error) -> anyhow::Error {
    let path = path.display();
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    let why = match code {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
            return anyhow!("cannot open {path}: {error}. Check that its disk has room");
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error.to_string()),
        _ => error.to_string(),
    };
    anyhow!("cannot open {path}: {why}. It is untouched; to start without it, move it aside")
}

fn damaged(how: &str) -> String {
    format!("it is damaged ({how}). Restore a backup if you have one")
}

/// A backup that was copied into place may be open to others.
fn keep_private(path: &Path) -> Result<()> {
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.as_os_str().to_owned();
        file.push(suffix);
        if fs::metadata(&file).is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            fs::set_permissions(&file, Permissions::from_mode(0o600))
                .context("others can read it, and that cannot be changed")?;
        }
    }
    Ok(())
}
