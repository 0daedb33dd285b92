//! The hosts and GPUs that history is kept of, and the writing of a journal.

use gpuwatch_proto::RecordedGpu;
use rusqlite::{Connection, Result, Row};

use super::{events, holdings, readings, usage};
use crate::{
    history::{Journal, Spell},
    store::db::sql::Sql,
};

/// Room for every card that a host will ever hold, but not for one that makes them up.
const MAX_GPUS_EVER: i64 = 1024;

/// What [`gpu`] reads.
pub const GPU_COLUMNS: &str = "gpus.uuid, gpus.number, gpus.name, gpus.memory_total_bytes";

pub fn write(db: &Connection, journal: &Journal) -> Result<()> {
    for (name, page) in &journal.pages {
        db.run("INSERT OR IGNORE INTO hosts (name) VALUES (?)", [name])?;
        let Some(host) = find(db, name)? else { continue };
        let gpus: Vec<Option<u32>> =
            page.gpus.iter().map(|gpu| note_gpu(db, host, gpu)).collect::<Result<_>>()?;
        readings::add(db, host, &gpus, &page.buckets)?;
        for (time, news) in &page.news {
            events::add(db, host, &gpus, *time, news)?;
        }
        for held in &page.holdings {
            gpus[held.gpu].map(|gpu| holdings::add(db, gpu, held)).transpose()?;
        }
        for ((hour, gpu, holder), tally) in &page.usage {
            gpus[*gpu].map(|gpu| usage::add(db, (*hour, gpu, holder), tally)).transpose()?;
        }
        if let Some(present) = &page.present {
            let labels = serde_json::json!(present.labels).to_string();
            db.run("UPDATE hosts SET labels = ? WHERE id = ?", (labels, host))?;
            db.run("UPDATE gpus SET present = 0 WHERE host_id = ?", [host])?;
            for (gpu, spell) in &present.gpus {
                db.run(
                    "UPDATE gpus SET present = ?, idle_since = ?, idle_seen = ?, occupied = ? WHERE id = ?",
                    (!present.is_twin, spell.map(|it| it.since), spell.map(|it| it.last_seen), spell.map(|it| it.is_occupied), gpus[*gpu]),
                )?;
            }
        }
    }
    Ok(())
}

pub fn find(db: &Connection, name: &str) -> Result<Option<i64>> {
    db.first("SELECT id FROM hosts WHERE name = ?", [name], |row| row.get(0))
}

/// Those of a host's GPUs that were idle when it was last saved, by their ids.
pub fn spells(db: &Connection, name: &str) -> Result<Vec<(String, Spell)>> {
    let sql =
        "SELECT uuid, idle_since, idle_seen, occupied FROM hosts JOIN gpus ON host_id = hosts.id
               WHERE hosts.name = ? AND idle_since NOTNULL";
    db.all(sql, [name], |row| {
        Ok((
            row.get(0)?,
            Spell { since: row.get(1)?, last_seen: row.get(2)?, is_occupied: row.get(3)? },
        ))
    })
}

/// Reads [`GPU_COLUMNS`] from the start of a row.
pub fn gpu(row: &Row<'_>) -> Result<Option<RecordedGpu>> {
    let Some(id) = row.get(0)? else { return Ok(None) };
    let memory_total_bytes = row.get::<_, Option<i64>>(3)?.map(i64::cast_unsigned);
    Ok(Some(RecordedGpu { id, index: row.get(1)?, name: row.get(2)?, memory_total_bytes }))
}

/// Returns its row, unless the host has had too many.
fn note_gpu(db: &Connection, host: i64, gpu: &RecordedGpu) -> Result<Option<u32>> {
    let memory = gpu.memory_total_bytes.map(u64::cast_signed);
    let sql = "SELECT id FROM gpus
               WHERE (host_id, uuid, number, name, memory_total_bytes) IS (?, ?, ?, ?, ?)";
    let unchanged =
        db.first(sql, (host, &gpu.id, gpu.index, &gpu.name, memory), |row| row.get(0))?;
    if unchanged.is_some() {
        return Ok(unchanged);
    }
    db.run(
        "INSERT OR IGNORE INTO gpus (host_id, uuid)
         SELECT ?1, ?2 WHERE (SELECT count(*) FROM gpus WHERE host_id = ?1) < ?3",
        (host, &gpu.id, MAX_GPUS_EVER),
    )?;
    db.first(
        "UPDATE gpus SET number = coalesce(?, number), name = coalesce(?, name),
             memory_total_bytes = coalesce(?, memory_total_bytes)
         WHERE host_id = ? AND uuid = ? RETURNING id",
        (gpu.index, &gpu.name, memory, host, &gpu.id),
        |row| row.get(0),
    )
}
