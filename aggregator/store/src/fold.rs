//! Moves what waits in memory to the tables.

use std::collections::BTreeSet;

use gpuwatch_model::{
    changes::SegmentId,
    history::{Millis, TIERS, millis},
    registry::HostId,
};
use rusqlite::{Connection, Result};

use crate::{
    db::{blob, sql::Sql},
    history::{holdings, hosts, packing::Readings, readings, usage},
    pending::{Pending, PendingHistory},
    recovery,
    runs::{chunks::ChunkWriter, rows},
};

/// A holding that was seen this lately is taken to go on.
const OPEN_HOLDING: Millis = 20_000;

/// What has changed since the last fold, and so is likely to change again.
#[derive(Default)]
pub struct StillChanging {
    runs: BTreeSet<String>,
    logs: BTreeSet<(HostId, String)>,
    last_lines: BTreeSet<SegmentId>,
    /// Readings from here on are of a minute that is not over.
    open_since: Option<Millis>,
}

impl StillChanging {
    pub fn of(newer: &Pending, now: f64) -> Self {
        Self {
            runs: newer.runs.keys().cloned().collect(),
            logs: newer.logs.keys().cloned().collect(),
            last_lines: newer.last_lines.keys().copied().collect(),
            open_since: Some(millis(now) - millis(now) % TIERS[2]),
        }
    }
}

/// Returns what is left to wait, which is then all that the recovery rows hold. The rows of live
/// runs, open logs and open holdings lie all over the file, and each would cost a page a fold.
pub fn fold(db: &Connection, pending: &Pending, busy: &StillChanging) -> Result<Pending> {
    db.run("DELETE FROM recovery", [])?;
    db.run(
        "UPDATE counters SET folds = folds + 1, last_id = max(last_id, ?)",
        [pending.last_id.cast_signed()],
    )?;
    let mut left = Pending::default();
    for (id, run) in &pending.runs {
        match run.is_some() && busy.runs.contains(id) {
            true => drop(left.runs.insert(id.clone(), run.clone())),
            false => rows::put_run(db, id, run.as_ref())?,
        }
    }
    for (key, log) in &pending.logs {
        match log.is_some() && busy.logs.contains(key) {
            true => drop(left.logs.insert(key.clone(), log.clone())),
            false => rows::put_log(db, key, log.as_ref())?,
        }
    }
    for (segment, lines) in &pending.last_lines {
        match busy.last_lines.contains(segment) {
            true => drop(left.last_lines.insert(*segment, lines.clone())),
            false => rows::put_last_lines(db, *segment, lines)?,
        }
    }
    for (segment, (host, columns)) in &pending.points {
        let mut writer = ChunkWriter::new(db, *segment, *host);
        for columns in columns {
            columns.unpack()?.iter().try_for_each(|column| writer.push_column(column))?;
        }
        writer.finish()?;
    }
    pending.dropped_segments.iter().try_for_each(|segment| rows::delete_segment(db, *segment))?;
    for (host, history) in &pending.history {
        let open = fold_history(db, *host, history, busy.open_since)?;
        if !open.readings.is_empty() || !open.holdings.is_empty() {
            left.history.insert(*host, open);
        }
    }
    left.measure();
    recovery::append(db, &blob::pack_large(&left))?;
    Ok(left)
}

fn fold_history(
    db: &Connection,
    host: HostId,
    history: &PendingHistory,
    open_since: Option<Millis>,
) -> Result<PendingHistory> {
    // A clock that has been set back leaves readings in the future, which must not wait for it.
    let is_open = |time: Millis, slack| {
        open_since.is_some_and(|it| (it - slack..it + 2 * TIERS[2]).contains(&time))
    };
    let (mut closed, mut open) = (Vec::new(), Vec::new());
    for readings in &history.readings {
        for (time, bucket) in readings.buckets()? {
            match readings.tier == 0 && is_open(time, 0) {
                true => open.push((time, bucket)),
                false => closed.push((readings.tier, time, bucket)),
            }
        }
    }
    readings::add(db, host, closed)?;
    let (held, released): (Vec<_>, Vec<_>) =
        history.holdings.iter().cloned().partition(|it| is_open(it.until, OPEN_HOLDING));
    released.iter().try_for_each(|held| holdings::add(db, held))?;
    history.usage.iter().try_for_each(|(key, tally)| usage::add(db, key, tally))?;
    history.idle.iter().try_for_each(|idle| hosts::set_idle(db, host, idle))?;
    let readings = Vec::from_iter((!open.is_empty()).then(|| Readings::new(0, &open)));
    Ok(PendingHistory { readings, holdings: held, ..PendingHistory::default() })
}
