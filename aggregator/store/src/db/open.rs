//! Opens a database, and refuses one that this version cannot be trusted with.

use std::{
    fs::{self, OpenOptions, Permissions},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use gpuwatch_model::units;
use rusqlite::{Connection, OpenFlags, config::DbConfig};

use super::format::{self, CURRENT};
use crate::error::{is_damage, is_lack_of_room};

const CACHED_STATEMENTS: usize = 64;
/// For the writer, which seldom comes back to a page.
const CACHED_PAGES: u32 = 128;
/// A file up to this size is checked for damage in a fraction of a second.
const CHECKED_AT_ONCE_BYTES: u64 = 32 << 20;

/// The server's own, which is created or upgraded if need be. One that is refused is not written to.
/// Also says whether it has been checked for damage. Until it has, writes stay in its journal.
pub fn file(path: &Path, progress: &mut dyn FnMut(u64, u64)) -> Result<(Connection, bool)> {
    // SQLite gives its other files the same permissions.
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    let size = file
        .and_then(|it| it.metadata())
        .with_context(|| format!("cannot open {}", path.display()))?
        .len();
    let refused = |error| cannot_open(path, error);
    let look = || {
        let db = writable(path)?;
        let journal: String = db.query_row("PRAGMA journal_mode", [], |row| row.get(0))?;
        Ok((format::of(&db)?, journal, db))
    };
    let (format, journal, mut db) = look().map_err(refused)?;
    if (1..CURRENT).contains(&format) {
        check_room(path, format::room_to_migrate(&db).map_err(refused)?)?;
        progress(0, 0);
    }
    let is_checked = size <= CHECKED_AT_ONCE_BYTES || format < CURRENT || journal != "wal";
    let open = || {
        if is_checked {
            check(&db)?;
        }
        format::migrate(&mut db, progress)?;
        keep_private(path)?;
        db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8000000")?;
        db.pragma_update(None, "cache_size", CACHED_PAGES)?;
        if !is_checked {
            db.pragma_update(None, "wal_autocheckpoint", 0)?;
        }
        Ok((ready(db)?, is_checked))
    };
    open().map_err(refused)
}

/// Whether there is a database at `path` that must be upgraded before it can be read.
pub fn is_outdated(path: &Path) -> bool {
    // Only a connection that may write can roll back an upgrade that was killed.
    let format = writable(path).and_then(|db| format::of(&db));
    format.is_ok_and(|format| (1..CURRENT).contains(&format))
}

/// For a command with no server. The caller must keep servers from starting meanwhile.
pub fn upgrade(path: &Path, progress: &mut dyn FnMut(u64, u64)) -> Result<()> {
    let (db, is_checked) = file(path, progress)?;
    if is_checked {
        db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}

/// With its format, unless nothing has been saved there.
pub fn read_only(path: &Path) -> Result<Option<(Connection, usize)>> {
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(path, flags)?;
        let format = format::of(&db)?;
        Ok(Some((ready(db)?, format)).filter(|_| format > 0))
    };
    if path.exists() { open().map_err(|error| cannot_open(path, error)) } else { Ok(None) }
}

/// The database at `path`, or an empty one in memory if there is none.
pub fn reader(path: Option<&Path>) -> Result<Connection> {
    match path.map(read_only).transpose()?.flatten() {
        Some((db, CURRENT)) => Ok(db),
        Some((_, format)) => bail!(
            "the database has the older format {format}. Run `aggregator serve` once to upgrade it"
        ),
        None => {
            let mut db = Connection::open_in_memory()?;
            format::migrate(&mut db, &mut |_, _| {})?;
            ready(db)
        }
    }
}

fn writable(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    // Otherwise merely closing it would move its journal into it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(db)
}

fn ready(db: Connection) -> Result<Connection> {
    db.pragma_update(None, "temp_store", "MEMORY")?;
    // Otherwise a statement with `LIMIT ?` is planned afresh each time.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(db)
}

fn check_room(path: &Path, needed: u64) -> Result<()> {
    let disk = rustix::fs::statvfs(path)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free < needed {
        bail!(
            "{} must be upgraded to format {CURRENT}, which needs {} of free space, and its disk has {}. \
             Free some, and start again. The file is untouched",
            path.display(),
            units::size(needed),
            units::size(free),
        );
    }
    Ok(())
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
    let why = match error.downcast_ref() {
        Some(cause) if is_lack_of_room(cause) => {
            return anyhow!("cannot open {path}: {error}. Check that its disk has room");
        }
        Some(cause) if is_damage(cause) => damaged(&error.to_string()),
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
