//! Keeps the database under its size limit. The oldest ended runs and history go first, but what
//! one host has beyond half of the limit costs only that host: first its ended runs, and then its
//! new points. While its live runs hold that excess, the database may be over the limit by as much.

use std::collections::BTreeSet;

use gpuwatch_model::{registry::HostId, units};
use rusqlite::{Connection, Result};

use crate::{
    db::sql::Sql,
    expiry::{Cutoffs, Expiry},
    history::readings,
};

/// Percentages of the limit: where users are warned, and what is left once room has been made.
const WARNING_PERCENT: u64 = 80;
const TRIMMED_PERCENT: u64 = 95;
/// Each cut keeps this share of the time on record. Recent time takes the most room, and so gets
/// the smallest cuts.
const KEPT_SHARE: f64 = 0.95;
const LEAST_KEPT_SECONDS: f64 = 60.0;
const ADVICE: &str = "Raise `max_size` under [history] in the settings, or shorten the times there";

/// Returns the warning, if one is due. `full_hosts` are those whose live runs leave no more room.
pub fn enforce(
    db: &Connection,
    expiry: &mut Expiry<'_>,
    full_hosts: &mut BTreeSet<HostId>,
    limit: u64,
    now: f64,
) -> Result<Option<String>> {
    if used_bytes(db)? <= limit && full_hosts.is_empty() {
        return warning(db, full_hosts, limit);
    }
    let target = limit / 100 * TRIMMED_PERCENT;
    let largest = largest_hosts(db)?;
    let mut excess = 0;
    if let Some(&(host, bytes)) = largest.first().filter(|(_, bytes)| *bytes > limit / 2) {
        let used_at_half = used_bytes(db)?.saturating_sub(bytes) + limit / 2;
        let is_over = || Ok(used_bytes(db)? > target.max(used_at_half));
        expiry.delete_runs(
            db,
            "is_live = 0 AND host_id = ? ORDER BY last_active",
            [host],
            is_over,
        )?;
        excess = used_bytes(db)?.saturating_sub(used_at_half);
    }
    delete_oldest(db, expiry, target + excess, now)?;

    let used = used_bytes(db)?;
    if used <= target {
        full_hosts.clear();
    } else if used > limit && !expiry.is_late() {
        let causes = if used > limit + excess { largest.len() } else { 1 };
        let mut causes = largest.iter().take(causes).map(|(host, _)| *host);
        full_hosts.extend(causes.find(|host| !full_hosts.contains(host)));
    }
    warning(db, full_hosts, limit)
}

fn delete_oldest(db: &Connection, expiry: &mut Expiry<'_>, target: u64, now: f64) -> Result<()> {
    let oldest_run = db.value("SELECT min(last_active) FROM runs WHERE is_live = 0", [])?;
    let oldest = oldest_run.into_iter().chain(readings::oldest(db)?).fold(now, f64::min);
    let mut age = now - oldest;
    while used_bytes(db)? > target && age > LEAST_KEPT_SECONDS && !expiry.is_late() {
        age *= KEPT_SHARE;
        expiry.expire(db, &Cutoffs::at(now - age))?;
    }
    Ok(())
}

fn warning(db: &Connection, full_hosts: &BTreeSet<HostId>, limit: u64) -> Result<Option<String>> {
    if used_bytes(db)? < limit / 100 * WARNING_PERCENT {
        return Ok(None);
    }
    let mut names = Vec::<String>::new();
    for host in full_hosts {
        names.extend(db.value("SELECT name FROM hosts WHERE id = ?", [host])?);
    }
    let (limit, names) = (units::size(limit), names.join(", "));
    Ok(Some(if names.is_empty() {
        format!(
            "the database has passed {WARNING_PERCENT}% of its limit of {limit}, \
             at which the oldest ended runs and history are deleted. {ADVICE}"
        )
    } else {
        format!(
            "the database is at its limit of {limit}, so new points from {names} are not kept. {ADVICE}"
        )
    }))
}

/// Free pages are used again, so they do not count.
fn used_bytes(db: &Connection) -> Result<u64> {
    let sql = "SELECT (page_count - freelist_count) * page_size
               FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    Ok(db.value::<i64>(sql, [])?.unwrap_or(0).cast_unsigned())
}

/// By what their runs take, the largest first.
fn largest_hosts(db: &Connection) -> Result<Vec<(HostId, u64)>> {
    let sql = "SELECT host_id, sum(bytes) AS total FROM (
                   SELECT host_id, bytes FROM chunks UNION ALL SELECT host_id, length(record) FROM runs)
               GROUP BY host_id ORDER BY total DESC";
    db.all(sql, [], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned())))
}
