//! A file on a shared disk is read by each host of a job that spans several. Such twins feed the
//! curves as one log, so whichever host reads a point first gives it, and no other does.

use gpuwatch_proto::{Cursor, LogBatch};
use rusqlite::{Connection, Result};

use super::curves::Source;
use crate::store::db::sql::{Sql, message};

/// Whose points a batch's are taken for. A log's first points in a run settle that.
pub fn source(
    db: &Connection,
    (run, log): (&str, i64),
    cursor: &Cursor,
    batch: &LogBatch,
) -> Result<Source> {
    let sql = "SELECT feeder_id, generation_lead FROM run_logs
               WHERE run_id = ? AND log_id = ? AND feeder_id NOTNULL";
    let (feeder, lead): (i64, i64) = match db.first(sql, (run, log), |row| row.try_into())? {
        Some(known) => known,
        None if batch.samples.is_empty() => (log, 0),
        None => {
            let (feeder, lead) = find(db, (run, log), cursor, batch)?.unwrap_or((log, 0));
            let sql = "UPDATE run_logs SET feeder_id = ?, generation_lead = ?
                       WHERE run_id = ? AND log_id = ?";
            db.run(sql, (feeder, lead, run, log))?;
            (feeder, lead)
        }
    };
    let sql = "SELECT 1 FROM run_logs WHERE run_id = ?1 AND feeder_id = ?2 AND log_id != ?2";
    Ok(Source {
        log: feeder,
        generation: u32::try_from(i64::from(cursor.generation) + lead).unwrap_or(0),
        is_shared: db.first(sql, (run, feeder), |_| Ok(()))?.is_some(),
    })
}

/// Another host's log with the same path and inode, and how far ahead its generations are numbered.
/// Cloned machines can have such files on their own disks, so the first point must not differ.
fn find(
    db: &Connection,
    (run, log): (&str, i64),
    cursor: &Cursor,
    batch: &LogBatch,
) -> Result<Option<(i64, i64)>> {
    let Some(sample) = batch.samples.first() else { return Ok(None) };
    let others = db.all(
        "SELECT logs.id, cursor FROM curves JOIN logs ON logs.id = log_id
         WHERE curves.run_id = ?1 AND name = ?2 AND path = ?3 AND logs.id != ?4
             AND (last_offset < ?5 OR EXISTS (SELECT 1 FROM readable_points
                 WHERE curve_id = curves.id AND offset = ?5 AND value IS ?6))",
        (
            run,
            batch.names.get(sample.name as usize),
            &cursor.path,
            log,
            sample.offset.cast_signed(),
            sample.value,
        ),
        |row| Ok((row.get(0)?, message::<Cursor>(row, 1)?.unwrap_or_default())),
    )?;
    let twin = others.into_iter().find(|(_, it)| it.inode.is_some() && it.inode == cursor.inode);
    Ok(twin.map(|(log, it)| (log, i64::from(it.generation) - i64::from(cursor.generation))))
}
