//! The database's versions: which one a file has, and how it is brought up to date.

use anyhow::{Result, bail};
use rusqlite::Connection;

use super::from_format_1;

pub const CURRENT: usize = 2;
/// Marks a file as gpuwatch's.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"GPUW");

/// 0 if the database is empty. Refuses a newer one, and another program's.
pub fn of(db: &Connection) -> Result<usize> {
    let number = |sql| db.query_row(sql, [], |row| row.get::<_, i32>(0));
    let format = number("PRAGMA user_version")?.cast_unsigned() as usize;
    if format > CURRENT {
        bail!(
            "it has format {format}, from a newer gpuwatch; this one reads up to format {CURRENT}. Upgrade gpuwatch"
        );
    }
    let is_ours = match format {
        0 => number("SELECT count(*) FROM sqlite_schema")? == 0,
        _ => number("PRAGMA application_id")? == APPLICATION_ID,
    };
    if !is_ours {
        bail!("it is not a gpuwatch database");
    }
    Ok(format)
}

/// Takes every step that is missing, or none. A step that has been released is never edited.
/// `progress` is told how many points have been converted, and of how many.
pub fn migrate(db: &mut Connection, progress: &mut dyn FnMut(u64, u64)) -> Result<()> {
    let format = of(db)?;
    // Ids are the model's to give, and format 1's cascades must not run as its tables are dropped.
    db.pragma_update(None, "foreign_keys", false)?;
    if format == CURRENT {
        return Ok(());
    }
    let transaction = db.transaction()?;
    if format == 0 {
        transaction.execute_batch(include_str!("formats/1.sql"))?;
    }
    transaction.execute_batch(include_str!("formats/2.sql"))?;
    from_format_1::convert(&transaction, progress)?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", CURRENT as i64)?;
    Ok(transaction.commit()?)
}

/// The most free space that the upgrade needs. What it writes goes to SQLite's journal first.
pub fn room_to_migrate(db: &Connection) -> Result<u64> {
    Ok(2 * from_format_1::estimated_bytes(db)?)
}
