//! The recovery rows, which hold the changes that have yet to reach the tables.

use rusqlite::{Connection, MAIN_DB, Result, Row};

use crate::{
    db::{blob, sql::Sql},
    pending::Pending,
};

/// `packed` is written in place, since a statement would make two copies of its megabytes.
pub fn append(db: &Connection, packed: &[u8]) -> Result<()> {
    db.run("INSERT INTO recovery VALUES (NULL, zeroblob(?))", [packed.len() as i64])?;
    let mut row = db.blob_open(MAIN_DB, c"recovery", c"pending", db.last_insert_rowid(), false)?;
    row.write_at(packed, 0)?;
    row.close()
}

/// All the rows, merged.
pub fn read(db: &Connection) -> Result<Pending> {
    let mut pending = Pending::default();
    let merge =
        |row: &Row<'_>| blob::unpack(row.get_ref(0)?.as_blob()?).map(|newer| pending.merge(newer));
    db.all("SELECT pending FROM recovery ORDER BY id", [], merge)?;
    Ok(pending)
}
