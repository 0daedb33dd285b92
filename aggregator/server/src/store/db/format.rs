//! The database's versions: which one a file has, and how it is brought up to date.

use std::cmp::Ordering;

use anyhow::{Result, bail};
use rusqlite::Connection;

/// Step N takes format N - 1 to format N. One that has been released is never edited.
pub const STEPS: &[&str] = &[include_str!("formats/1.sql")];
/// Marks a file as gpuwatch's.
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"GPUW");

/// The format of an attached database: 0 if it is empty. Refuses a newer one, and another program's.
pub fn of(db: &Connection, name: &str, steps: &[&str]) -> Result<usize> {
    let number = |sql: String| db.query_row(&sql, [], |row| row.get::<_, i32>(0));
    let format = number(format!("PRAGMA {name}.user_version"))?.cast_unsigned() as usize;
    if format > steps.len() {
        bail!(
            "it has format {format}, from a newer gpuwatch; this one reads up to format {}. Upgrade gpuwatch",
            steps.len()
        );
    }
    let is_ours = match format {
        0 => number(format!("SELECT count(*) FROM {name}.sqlite_schema"))? == 0,
        _ => number(format!("PRAGMA {name}.application_id"))? == APPLICATION_ID,
    };
    if !is_ours {
        bail!("it is not a gpuwatch database");
    }
    Ok(format)
}

/// For those that only read, and so cannot migrate. False if it is empty.
pub fn is_readable(db: &Connection, name: &str) -> Result<bool> {
    let format = of(db, name, STEPS)?;
    match format.cmp(&STEPS.len()) {
        Ordering::Less if format > 0 => {
            bail!("it has the older format {format}. Run `aggregator serve` once to upgrade it")
        }
        order => Ok(order.is_eq()),
    }
}

/// Takes every step that is missing, or none.
pub fn migrate(db: &mut Connection, steps: &[&str]) -> Result<()> {
    let format = of(db, "main", steps)?;
    if format < steps.len() {
        // A step may have to rebuild a table, which must not set off its cascades.
        db.pragma_update(None, "foreign_keys", false)?;
        let transaction = db.transaction()?;
        steps[format..].iter().try_for_each(|step| transaction.execute_batch(step))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", steps.len() as i64)?;
        transaction.commit()?;
    }
    Ok(db.pragma_update(None, "foreign_keys", true)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (1)";
    const DOUBLE: &str = "UPDATE t SET a = a * 2";

    fn state(db: &Connection) -> (usize, i64) {
        let value = db.query_row("SELECT a FROM t", [], |row| row.get(0)).unwrap();
        (of(db, "main", &[""; 9]).unwrap(), value)
    }

    #[test]
    fn each_step_is_taken_once_and_a_failed_upgrade_changes_nothing() {
        let mut db = Connection::open_in_memory().unwrap();
        migrate(&mut db, &[CREATE]).unwrap();
        migrate(&mut db, &[CREATE, DOUBLE, "DROP TABLE missing"]).unwrap_err();
        assert_eq!(state(&db), (1, 1));

        for _ in 0..2 {
            migrate(&mut db, &[CREATE, DOUBLE, DOUBLE]).unwrap();
            assert_eq!(state(&db), (3, 4));
        }
        let error = migrate(&mut db, &[CREATE]).unwrap_err().to_string();
        assert!(error.contains("format 3, from a newer gpuwatch"), "{error}");
    }
}
