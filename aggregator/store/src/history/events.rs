//! Events. News counts as one only if it differs from what is on record, so a restart repeats none.

use gpuwatch_core::redact;
use gpuwatch_model::{
    history::{News, PageQuery},
    registry::HostId,
};
use gpuwatch_proto::{EventKind, FleetEvent, ListEventsResponse};
use rusqlite::{Connection, Result};

use super::hosts;
use crate::db::sql::{Sql, to_json};

const XID_REPEAT_SECONDS: f64 = 60.0;
/// Heat and a filling disk last, and are noticed anew after each restart.
const STRAIN_REPEAT_SECONDS: f64 = 6.0 * 3600.0;

pub fn add(db: &Connection, host: HostId, time: f64, news: &News) -> Result<()> {
    // SQLite would take it for NULL and fail the whole flush, again and again.
    if time.is_nan() {
        return Ok(());
    }
    let (kind, gpu, run, detail) = match news {
        News::Contact { lost_because } => {
            let online = lost_because.is_none();
            let was_online: Option<bool> =
                db.value("SELECT online FROM hosts WHERE id = ?", [host])?;
            if online || was_online.is_some() {
                db.run("UPDATE hosts SET online = ? WHERE id = ?", (online, host))?;
            }
            let kind = if online { EventKind::HostBack } else { EventKind::HostGone };
            ((was_online == Some(!online)).then_some(kind), None, None, lost_because.as_ref())
        }
        News::Boot(id) => {
            let before: Option<String> =
                db.value("SELECT boot_id FROM hosts WHERE id = ?", [host])?;
            db.run("UPDATE hosts SET boot_id = ? WHERE id = ?", (id, host))?;
            (before.filter(|before| before != id).map(|_| EventKind::Reboot), None, None, None)
        }
        News::Health { gpu, fault } => {
            // A late reading doesn't undo what a newer one showed.
            let sql = "UPDATE gpus SET broken = ?1 WHERE id = ?2 AND broken != ?1 AND NOT EXISTS
                (SELECT 1 FROM events WHERE time > ?3 AND gpu_id = ?2 AND kind IN (?4, ?5))";
            let kinds = [EventKind::GpuBroken as i32, EventKind::GpuRecovered as i32];
            let is_new = db.run(sql, (fault.is_some(), Some(*gpu), time, kinds[0], kinds[1]))? > 0;
            let kind = if fault.is_some() { EventKind::GpuBroken } else { EventKind::GpuRecovered };
            (is_new.then_some(kind), Some(*gpu), None, fault.as_ref())
        }
        News::Trouble { kind, gpu, detail } => {
            let within =
                if *kind == EventKind::Xid { XID_REPEAT_SECONDS } else { STRAIN_REPEAT_SECONDS };
            let repeated = db.first(
                "SELECT 1 FROM events WHERE time BETWEEN ?1 - ?2 AND ?1 + ?2
                     AND host_id = ?3 AND gpu_id IS ?4 AND kind = ?5 AND detail = ?6",
                (time, within, host, gpu, *kind as i32, detail),
                |_| Ok(()),
            )?;
            (repeated.is_none().then_some(*kind), *gpu, None, Some(detail))
        }
        News::Run { id, kind, detail } => {
            // A run starts once. Its other events are told apart by their times.
            let sql = "SELECT 1 FROM events WHERE run_id = ? AND kind = ? AND (time = ? OR ?)";
            let known =
                db.value::<bool>(sql, (id, *kind as i32, time, *kind == EventKind::RunStarted))?;
            (known.is_none().then_some(*kind), None, Some(id), detail.as_ref())
        }
    };
    let Some(kind) = kind else { return Ok(()) };
    let sql = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)";
    db.run(sql, (host, time, kind as i32, gpu, run, detail)).map(drop)
}

pub fn list(
    db: &Connection,
    PageQuery { hosts, range, size, after }: &PageQuery,
) -> Result<ListEventsResponse> {
    let sql = format!(
        "SELECT {}, events.id, time, hosts.name, kind, run_id, detail
         FROM events JOIN hosts ON hosts.id = events.host_id LEFT JOIN gpus ON gpus.id = gpu_id
         WHERE (?1 = '[]' OR hosts.name IN (SELECT value FROM json_each(?1)))
             AND time >= ?2 AND time < ?3
             AND (?4 ISNULL OR (time, events.id) < (SELECT time, id FROM events WHERE id = ?4))
         ORDER BY time DESC, events.id DESC LIMIT ?5",
        hosts::GPU_COLUMNS
    );
    let parameters =
        (to_json(hosts), range.start, range.end, after.map(u64::cast_signed), size + 1);
    let mut rows = db.all(&sql, parameters, |row| {
        let event = FleetEvent {
            gpu: hosts::gpu(row)?,
            time: row.get(5)?,
            host: row.get(6)?,
            kind: row.get(7)?,
            run: row.get(8)?,
            detail: row.get::<_, Option<String>>(9)?.as_deref().map(redact::text),
        };
        Ok((row.get::<_, i64>(4)?.cast_unsigned(), event))
    })?;
    let has_more = rows.len() > *size as usize;
    rows.truncate(*size as usize);
    let next_page = rows.last().filter(|_| has_more).map(|(id, _)| *id);
    Ok(ListEventsResponse { events: rows.into_iter().map(|(_, event)| event).collect(), next_page })
}
