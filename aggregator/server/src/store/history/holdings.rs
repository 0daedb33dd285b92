//! Who held which GPU when.

use gpuwatch_core::redact;
use gpuwatch_proto::{Holding, ListHoldingsResponse};
use rusqlite::{Connection, Result};

use super::hosts;
use crate::{
    history::{Held, Listing, seconds},
    store::db::sql::Sql,
};

/// Joins it to the holdings that it follows and, if it came late, leads to without a break.
pub fn add(db: &Connection, gpu: u32, held: &Held) -> Result<()> {
    let (start, end) = (seconds(held.since), seconds(held.until));
    let next: Option<(f64, Option<i64>)> = db.first(
        "DELETE FROM holdings WHERE gpu_id = ?1 AND user IS ?2 AND end_time > ?3 AND start_time = ?3
         RETURNING end_time, peak_memory_bytes",
        (gpu, &held.user, end),
        |row| row.try_into(),
    )?;
    let (end, next_peak) = next.unwrap_or((end, None));
    let peak = held.peak_memory_bytes.map(u64::cast_signed).max(next_peak);
    let extended = db.run(
        "UPDATE holdings SET end_time = ?4, command = coalesce(command, ?6),
             peak_memory_bytes = coalesce(max(peak_memory_bytes, ?5), peak_memory_bytes, ?5)
         WHERE gpu_id = ?1 AND user IS ?2 AND end_time BETWEEN ?3 AND ?4 AND start_time <= ?3",
        (gpu, &held.user, start, end, peak, &held.command),
    )?;
    if extended == 0 {
        let sql = "INSERT INTO holdings VALUES (NULL, ?, ?, ?, ?, ?, ?)";
        db.run(sql, (gpu, &held.user, start, end, peak, &held.command))?;
    }
    Ok(())
}

pub fn list(db: &Connection, listing: &Listing) -> Result<ListHoldingsResponse> {
    let sql = format!(
        "SELECT {}, holdings.id, hosts.name, user, start_time, end_time, peak_memory_bytes, command
         FROM hosts CROSS JOIN gpus ON host_id = hosts.id CROSS JOIN holdings ON gpu_id = gpus.id
         WHERE (?1 = '[]' OR hosts.name IN (SELECT value FROM json_each(?1)))
             AND end_time >= ?2 AND start_time < ?3
             AND (?4 ISNULL
                 OR (start_time, holdings.id) < (SELECT start_time, id FROM holdings WHERE id = ?4))
         ORDER BY start_time DESC, holdings.id DESC LIMIT ?5",
        hosts::GPU_COLUMNS
    );
    let (holdings, next_page) = db.page(&sql, listing, |row| {
        let holding = Holding {
            gpu: hosts::gpu(row)?,
            host: row.get(5)?,
            user: row.get(6)?,
            start_time: row.get(7)?,
            end_time: row.get(8)?,
            peak_memory_bytes: row.get::<_, Option<i64>>(9)?.map(i64::cast_unsigned),
            command: row.get::<_, Option<String>>(10)?.as_deref().map(redact::text),
        };
        Ok((row.get(4)?, holding))
    })?;
    Ok(ListHoldingsResponse { holdings, next_page })
}
