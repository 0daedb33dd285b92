//! The rows of runs, logs and last lines.

use bytes::Bytes;
use gpuwatch_model::{
    changes::{LastLines, LogRow, RunRow, SegmentId},
    registry::HostId,
};
use rusqlite::{Connection, Params, Result};

use crate::db::{
    blob,
    sql::{Sql, from_json, to_json},
};

pub fn put_run(db: &Connection, id: &str, run: Option<&RunRow>) -> Result<()> {
    let Some(RunRow { hosts, is_live, last_active, words, segments, record }) = run else {
        return db.run("DELETE FROM runs WHERE id = ?", [id]).map(drop);
    };
    let (host, last_active) = (hosts.first().unwrap_or(&0), last_active.max(0.0));
    let row =
        (id, host, is_live, last_active, to_json(hosts), to_json(segments), words, &record[..]);
    db.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
}

pub fn put_log(
    db: &Connection,
    (host, path): &(HostId, String),
    log: Option<&LogRow>,
) -> Result<()> {
    match log {
        Some(log) => db.run(
            "INSERT OR REPLACE INTO logs VALUES (?, ?, ?, ?)",
            (host, path, log.read_time, &log.record[..]),
        ),
        None => db.run("DELETE FROM logs WHERE host_id = ? AND path = ?", (host, path)),
    }
    .map(drop)
}

pub fn put_last_lines(db: &Connection, segment: SegmentId, packed: &[u8]) -> Result<()> {
    db.run("INSERT OR REPLACE INTO last_lines VALUES (?, ?)", (segment.cast_signed(), packed))
        .map(drop)
}

pub fn last_lines(db: &Connection, segment: SegmentId) -> Result<Option<LastLines>> {
    let sql = "SELECT lines FROM last_lines WHERE segment = ?";
    db.first(sql, [segment.cast_signed()], |row| blob::unpack(row.get_ref(0)?.as_blob()?))
}

pub fn logs(db: &Connection, host: HostId) -> Result<Vec<(String, Bytes)>> {
    let sql = "SELECT path, record FROM logs WHERE host_id = ?";
    db.all(sql, [host], |row| Ok((row.get(0)?, row.get::<_, Vec<u8>>(1)?.into())))
}

/// `rest` follows the query's `WHERE`.
pub fn runs(db: &Connection, rest: &str, parameters: impl Params) -> Result<Vec<(String, RunRow)>> {
    let sql = format!(
        "SELECT id, hosts, is_live, last_active, words, segments, record FROM runs WHERE {rest}"
    );
    db.all(&sql, parameters, |row| {
        let run = RunRow {
            hosts: from_json(row, 1)?,
            is_live: row.get(2)?,
            last_active: row.get(3)?,
            words: row.get(4)?,
            segments: from_json(row, 5)?,
            record: row.get::<_, Vec<u8>>(6)?.into(),
        };
        Ok((row.get(0)?, run))
    })
}

pub fn delete_segment(db: &Connection, segment: SegmentId) -> Result<()> {
    db.run("DELETE FROM chunks WHERE segment = ?", [segment.cast_signed()])?;
    db.run("DELETE FROM last_lines WHERE segment = ?", [segment.cast_signed()]).map(drop)
}

pub fn delete_events(db: &Connection, run: &str) -> Result<()> {
    db.run("DELETE FROM events WHERE run_id = ?", [run]).map(drop)
}
