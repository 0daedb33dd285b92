//! The hosts and GPUs that history is kept of.

use std::collections::BTreeMap;

use gpuwatch_model::{
    history::IdlePeriod,
    registry::{GpuId, HostId, HostRecord},
};
use gpuwatch_proto::RecordedGpu;
use rusqlite::{Connection, Result, Row};

use crate::db::sql::{Sql, from_json, to_json};

/// What [`gpu`] reads.
pub const GPU_COLUMNS: &str = "gpus.uuid, gpus.number, gpus.name, gpus.memory_total_bytes";

pub fn put(db: &Connection, id: HostId, host: &HostRecord) -> Result<()> {
    // The host that had this name has been renamed too, and is put later in the same transaction.
    db.run("UPDATE hosts SET name = ' ' || id WHERE name = ? AND id != ?", (&host.name, id))?;
    db.run(
        "INSERT INTO hosts (id, name, logins, labels) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT (id) DO UPDATE SET name = ?2, logins = ?3, labels = ?4",
        (id, &host.name, to_json(&host.logins), to_json(&host.labels)),
    )?;
    for (gpu_id, gpu) in &host.gpus {
        let memory = gpu.memory_total_bytes.map(u64::cast_signed);
        db.run(
            "INSERT INTO gpus (id, host_id, uuid, number, name, memory_total_bytes, present)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET number = ?4, name = ?5, memory_total_bytes = ?6, present = ?7",
            (gpu_id, id, &gpu.id, gpu.index, &gpu.name, memory, host.present.contains(gpu_id)),
        )?;
    }
    Ok(())
}

pub fn all(db: &Connection) -> Result<BTreeMap<HostId, HostRecord>> {
    let hosts = db.all("SELECT id, name, logins, labels FROM hosts", [], |row| {
        let id = row.get(0)?;
        let present = db.all(
            "SELECT id FROM gpus WHERE host_id = ? AND present ORDER BY number",
            [id],
            |row| row.get(0),
        )?;
        let (name, logins, labels) = (row.get(1)?, from_json(row, 2)?, from_json(row, 3)?);
        Ok((id, HostRecord { name, logins, labels, gpus: gpus(db, id)?, present }))
    })?;
    Ok(hosts.into_iter().collect())
}

pub fn find(db: &Connection, name: &str) -> Result<Option<HostId>> {
    db.value("SELECT id FROM hosts WHERE name = ?", [name])
}

/// Those of the hosts with these names, or of all.
pub fn ids(db: &Connection, names: &[String]) -> Result<Vec<HostId>> {
    let sql = "SELECT id FROM hosts WHERE ?1 = '[]' OR name IN (SELECT value FROM json_each(?1))";
    db.all(sql, [to_json(&names)], |row| row.get(0))
}

pub fn gpus(db: &Connection, host: HostId) -> Result<Vec<(GpuId, RecordedGpu)>> {
    let sql = format!("SELECT {GPU_COLUMNS}, id FROM gpus WHERE host_id = ? ORDER BY id");
    db.all(&sql, [host], |row| Ok((row.get(4)?, gpu(row)?.unwrap_or_default())))
}

pub fn set_idle(db: &Connection, host: HostId, idle: &[(GpuId, IdlePeriod)]) -> Result<()> {
    db.run("UPDATE gpus SET idle_since = NULL WHERE host_id = ? AND idle_since NOTNULL", [host])?;
    for (gpu, IdlePeriod { since, last_seen, is_occupied }) in idle {
        let sql = "UPDATE gpus SET idle_since = ?, idle_seen = ?, occupied = ? WHERE id = ?";
        db.run(sql, (since, last_seen, is_occupied, gpu))?;
    }
    Ok(())
}

/// The GPUs of a host that were idle at its last reading, by their UUIDs. `newer` is from memory.
pub fn idle(
    db: &Connection,
    host: HostId,
    newer: Option<Vec<(GpuId, IdlePeriod)>>,
) -> Result<Vec<(String, IdlePeriod)>> {
    let sql = "SELECT id, idle_since, idle_seen, occupied FROM gpus WHERE host_id = ? AND idle_since NOTNULL";
    let stored = db.all(sql, [host], |row| {
        Ok((
            row.get(0)?,
            IdlePeriod { since: row.get(1)?, last_seen: row.get(2)?, is_occupied: row.get(3)? },
        ))
    })?;
    let idle = BTreeMap::from_iter(newer.unwrap_or(stored));
    Ok(gpus(db, host)?
        .into_iter()
        .filter_map(|(id, gpu)| Some((gpu.id, *idle.get(&id)?)))
        .collect())
}

/// Reads [`GPU_COLUMNS`] from the start of a row.
pub fn gpu(row: &Row<'_>) -> Result<Option<RecordedGpu>> {
    let Some(id) = row.get(0)? else { return Ok(None) };
    let memory_total_bytes = row.get::<_, Option<i64>>(3)?.map(i64::cast_unsigned);
    Ok(Some(RecordedGpu { id, index: row.get(1)?, name: row.get(2)?, memory_total_bytes }))
}
