//! The recovery rows, which hold the changes that have yet to reach the tables.

use rusqlite::{Connection, Result};
use zstd::zstd_safe::find_frame_compressed_size;

use crate::{
    db::{blob, sql::Sql},
    pending::Pending,
};

/// SQLite makes two copies of a row as it writes it, so a large fleet's megabytes take several.
const ROW_BYTES: usize = 256 << 10;

/// The caller's transaction keeps the rows of `packed` together.
pub fn append(db: &Connection, packed: &[u8]) -> Result<()> {
    let insert = |row| db.run("INSERT INTO recovery VALUES (NULL, ?)", [row]).map(drop);
    packed.chunks(ROW_BYTES).try_for_each(insert)
}

/// All that has been appended, merged.
pub fn read(db: &Connection) -> Result<Pending> {
    let (mut pending, mut packed) = (Pending::default(), Vec::new());
    db.all("SELECT pending FROM recovery ORDER BY id", [], |row| {
        packed.extend_from_slice(row.get_ref(0)?.as_blob()?);
        if find_frame_compressed_size(&packed).is_ok() {
            pending.merge(blob::unpack(&std::mem::take(&mut packed))?);
        }
        Ok(())
    })?;
    if packed.is_empty() { Ok(pending) } else { Err(blob::damaged("a recovery row is cut short")) }
}
