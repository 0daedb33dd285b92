//! Who held which GPU when.

use gpuwatch_core::redact;
use gpuwatch_model::{
    history::{Held, PageQuery, millis, seconds},
    registry::HostId,
};
use gpuwatch_proto::{Holding, ListHoldingsResponse};
use rusqlite::{Connection, Result};

use super::hosts;
use crate::db::sql::{Sql, to_json};

/// A page starts at a time in milliseconds, after some holdings of that start, counted in this many bits.
const SKIP_BITS: u32 = 20;

/// Joins it to the holdings that it follows and, if it came late, leads to without a break.
pub fn add(db: &Connection, held: &Held) -> Result<()> {
    let (gpu, start, end) = (held.gpu, seconds(held.since), seconds(held.until));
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
        let sql =
            "INSERT INTO holdings (gpu_id, user, start_time, end_time, peak_memory_bytes, command)
                   VALUES (?, ?, ?, ?, ?, ?)";
        db.run(sql, (gpu, &held.user, start, end, peak, &held.command))?;
    }
    Ok(())
}

/// It needs a transaction that is rolled back afterwards.
pub fn list(
    db: &Connection,
    ids: &[HostId],
    waiting: &[Held],
    listing: &PageQuery,
) -> Result<ListHoldingsResponse> {
    let PageQuery { range, size, after, .. } = listing;
    let (latest, skip) = after.map_or((f64::MAX, 0), |it| {
        (seconds((it >> SKIP_BITS).cast_signed()), it % (1 << SKIP_BITS))
    });
    let replaced = join_waiting(db, waiting)?;
    let sql = format!(
        "WITH stored AS (
             SELECT holdings.* FROM gpus CROSS JOIN main.holdings ON gpu_id = gpus.id
             WHERE host_id IN (SELECT value FROM json_each(?1))
                 AND holdings.id NOT IN (SELECT value FROM json_each(?2)))
         SELECT {}, hosts.name, user, start_time, end_time, peak_memory_bytes, command
         FROM (SELECT * FROM stored UNION ALL SELECT * FROM temp.holdings)
             JOIN gpus ON gpu_id = gpus.id JOIN hosts ON host_id = hosts.id
         WHERE end_time >= ?3 AND start_time < ?4 AND start_time <= ?5
         ORDER BY start_time DESC, gpu_id DESC, user DESC LIMIT ?6 OFFSET ?7",
        hosts::GPU_COLUMNS
    );
    let (ids, replaced, offset) = (to_json(&ids), to_json(&replaced), skip.cast_signed());
    let parameters = (ids, replaced, range.start, range.end, latest, size + 1, offset);
    let mut holdings = db.all(&sql, parameters, |row| {
        Ok(Holding {
            gpu: hosts::gpu(row)?,
            host: row.get(4)?,
            user: row.get(5)?,
            start_time: row.get(6)?,
            end_time: row.get(7)?,
            peak_memory_bytes: row.get::<_, Option<i64>>(8)?.map(i64::cast_unsigned),
            command: row.get::<_, Option<String>>(9)?.as_deref().map(redact::text),
        })
    })?;
    let next = holdings.split_off(holdings.len().min(*size as usize)).pop();
    let next_page = next.map(|Holding { start_time, .. }| {
        let given = holdings.iter().filter(|it| it.start_time == start_time).count() as u64;
        millis(start_time).cast_unsigned() << SKIP_BITS
            | (given + if start_time == latest { skip } else { 0 })
    });
    Ok(ListHoldingsResponse { holdings, next_page })
}

/// Copies the stored holdings that `waiting` touch to a temporary table, and adds `waiting` there:
/// it hides the real table from [`add`]. Returns the ids of those that were copied.
fn join_waiting(db: &Connection, waiting: &[Held]) -> Result<Vec<i64>> {
    let mut touched = Vec::new();
    for held in waiting {
        let sql = "SELECT id FROM main.holdings
                   WHERE gpu_id = ? AND user IS ? AND end_time >= ? AND start_time <= ?";
        let parameters = (held.gpu, &held.user, seconds(held.since), seconds(held.until));
        touched.extend(db.all(sql, parameters, |row| row.get::<_, i64>(0))?);
    }
    db.execute(
        "CREATE TEMP TABLE holdings AS
         SELECT * FROM main.holdings WHERE id IN (SELECT value FROM json_each(?))",
        [to_json(&touched)],
    )?;
    db.execute_batch("CREATE INDEX temp.waiting_by_gpu ON holdings (gpu_id, end_time)")?;
    waiting.iter().try_for_each(|held| add(db, held))?;
    Ok(touched)
}
