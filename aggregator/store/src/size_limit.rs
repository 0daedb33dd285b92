//! Keeps the database under its size limit. The oldest ended runs and history go first, but a
//! host that has more than half of the room gives up its own.

use std::{collections::BTreeSet, time::Instant};

use gpuwatch_model::{registry::HostId, units};
use rusqlite::{Connection, Result};

use crate::{
    db::sql::Sql,
    expiry::{Cutoffs, Expiry},
    history::readings,
};

/// Shares of the limit: where users are warned, and what is left once room has been made.
const WARNING_SHARE: f64 = 0.8;
const TRIMMED_SHARE: f64 = 0.95;
/// The time on record is cut back in this many steps.
const STEPS: u32 = 100;
const ADVICE: &str = "Raise `max_size` under [history] in the settings, or shorten the times there";

/// Returns the warning, if one is due. `full_hosts` are those whose live runs leave no more room.
pub fn enforce(
    db: &Connection,
    expiry: &mut Expiry<'_>,
    full_hosts: &mut BTreeSet<HostId>,
    limit: u64,
    now: f64,
) -> Result<Option<String>> {
    let is_over = || Ok(used_bytes(db)? as f64 > TRIMMED_SHARE * limit as f64);
    if used_bytes(db)? > limit {
        let largest = largest_hosts(db)?;
        let (host, bytes) = largest.first().copied().unwrap_or_default();
        let others = used_bytes(db)?.saturating_sub(bytes);
        if bytes > limit / 2 {
            expiry.delete_runs(
                db,
                "is_live = 0 AND host_id = ? ORDER BY last_active",
                [host],
                is_over,
            )?;
        }
        let oldest_run = db.value("SELECT min(last_active) FROM runs WHERE is_live = 0", [])?;
        let oldest = oldest_run.into_iter().chain(readings::oldest(db)?).fold(now, f64::min);
        for step in (1..=STEPS).filter(|_| others > limit / 2 || bytes <= limit / 2) {
            if !is_over()? || Instant::now() > expiry.deadline {
                break;
            }
            expiry.expire(
                db,
                &Cutoffs::at(oldest + (now - oldest) * f64::from(step) / f64::from(STEPS)),
            )?;
        }
        // A host that still has most of it is the cause, and no other suffers for that.
        if used_bytes(db)? > limit && Instant::now() <= expiry.deadline {
            let causes = largest.iter().take(if bytes > limit / 2 { 1 } else { usize::MAX });
            full_hosts
                .extend(causes.map(|(host, _)| *host).find(|host| !full_hosts.contains(host)));
        }
    }
    if !is_over()? {
        full_hosts.clear();
    }
    let (share, limit) = (used_bytes(db)? as f64 / limit as f64, units::size(limit));
    let name = |host| {
        Ok(db.value::<String>("SELECT name FROM hosts WHERE id = ?", [host])?.unwrap_or_default())
    };
    let names = full_hosts.iter().map(name).collect::<Result<Vec<_>>>()?.join(", ");
    Ok((share >= WARNING_SHARE).then(|| match names.is_empty() {
        true => format!(
            "the database has passed 80% of its limit of {limit}, at which the oldest ended runs and history are deleted. {ADVICE}"
        ),
        false => format!(
            "the database is at its limit of {limit}, so new points from {names} are not kept. {ADVICE}"
        ),
    }))
}

/// Free pages are used again, so they do not count.
fn used_bytes(db: &Connection) -> Result<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.value::<i64>(sql, [])?.unwrap_or(0).cast_unsigned())
}

/// By what their runs take, the largest first.
fn largest_hosts(db: &Connection) -> Result<Vec<(HostId, u64)>> {
    let sql = "SELECT host_id, sum(bytes) AS total FROM (
                   SELECT host_id, bytes FROM chunks UNION ALL SELECT host_id, length(record) FROM runs)
               GROUP BY host_id ORDER BY total DESC";
    db.all(sql, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned())))
}
