//! What a run's logs say of it, taken together.

use std::cmp::Reverse;

use gpuwatch_core::{
    discover::{log_notes, no_curve_in_log},
    tail::PANE_PREFIX,
};
use gpuwatch_proto::{Cause, Cursor, LogSummary, Run};
use rusqlite::{Connection, Result};

use super::{causes, endings::Signs};
use crate::store::db::sql::{Sql, message};

/// What a log is called in its run: its path, after its host if that is not the run's.
pub const NAME: &str = "iif(logs.host = runs.host, path, logs.host || ':' || path)";

pub struct Log {
    name: String,
    /// `None` for a file that several hosts read.
    host: Option<String>,
    launch: Option<i64>,
    pub summary: LogSummary,
    curves: i64,
    is_empty: bool,
}

impl Log {
    pub fn has_steps(&self) -> bool {
        self.curves > 0 || self.summary.progress.is_some()
    }
}

/// Those of the latest launch first, and of these the richest first.
pub fn read(db: &Connection, run: &str) -> Result<Vec<Log>> {
    let sql = format!(
        "SELECT log_id, {NAME}, logs.host, launch, summary,
             (SELECT count(*) FROM curves WHERE run_id = ?1 AND curves.log_id = logs.id),
             coalesce(feeder_id, log_id), generation_lead, cursor
         FROM run_logs JOIN logs ON logs.id = log_id JOIN runs ON runs.id = ?1
         LEFT JOIN attempts ON attempts.id = attempt_id
         WHERE run_logs.run_id = ?1 ORDER BY logs.host != runs.host, logs.host, path"
    );
    let rows = db.all(&sql, [run], |row| {
        let Cursor { generation, offset, .. } = message(row, 8)?.unwrap_or_default();
        let log = Log {
            is_empty: (generation, offset) == (0, 0),
            name: row.get(1)?,
            host: row.get(2)?,
            launch: row.get(3)?,
            summary: message(row, 4)?.unwrap_or_default(),
            curves: row.get(5)?,
        };
        let reach = (log.launch, i64::from(generation) + row.get::<_, i64>(7)?, offset);
        Ok(Reader { id: row.get(0)?, feeder: row.get(6)?, reach, log })
    })?;
    let mut logs = fold_twins(rows);
    logs.sort_by_key(|log| Reverse((log.launch, log.summary.error.is_none(), log.curves)));
    Ok(logs)
}

/// Those of the latest launch. `logs`, here and below, are as [`read`] gives them.
fn current(logs: &[Log]) -> impl Iterator<Item = &Log> {
    logs.iter().take_while(|log| log.launch == logs[0].launch)
}

pub fn signs(logs: &[Log]) -> Signs {
    Signs {
        is_done: current(logs).any(|log| log.summary.done),
        is_fatal: current(logs).any(|log| log.summary.fatal),
        purpose: current(logs).map(|log| log.summary.purpose()).max().unwrap_or_default(),
    }
}

pub fn last_error(logs: &[Log]) -> Option<Cause> {
    current(logs).find_map(|Log { name, host, summary, .. }| {
        Some(Cause { log: Some(name.clone()), host: host.clone(), ..summary.last_error.clone()? })
    })
}

pub fn describe(run: &mut Run, logs: Vec<Log>) {
    run.no_curve_reason.take_if(|_| !run.latest.is_empty());
    let Some(main) = logs.first() else { return };
    let current = || current(&logs);
    let progress = current().filter_map(|log| log.summary.progress.as_ref());
    run.progress = progress.min_by_key(|progress| progress.total.is_none()).cloned();
    run.progress.iter_mut().for_each(|progress| progress.complete |= signs(&logs).is_done);
    causes::explain(run, current().map(|log| (log.name.as_str(), &log.summary)));
    if let Some(cause) = &mut run.cause {
        cause.host = current().find(|log| log.name == cause.log()).and_then(|it| it.host.clone());
    }
    // The host's advice is from while the job lived, and from before its last lines were read.
    let is_stale = !run.has_job() || run.end_time.is_some() && main.summary.error.is_none();
    run.no_curve_reason = match () {
        _ if !run.latest.is_empty() => None,
        _ if run.cause.is_some() && run.has_job() => {
            Some("it stopped before it printed a metric".into())
        }
        _ if !is_stale => run.no_curve_reason.take(),
        _ if run.has_job() && current().all(|log| log.is_empty) => {
            Some("it wrote nothing to its log".into())
        }
        _ => Some(no_curve_in_log(&main.summary)),
    };
    run.log = Some(main.name.clone());
    for Log { name, summary, .. } in logs {
        run.notes.extend(log_notes(&summary).into_iter().map(|note| format!("{name}: {note}")));
        if name.starts_with(PANE_PREFIX) {
            run.notes
                .push(format!("{name}: a pane is read as best effort, so lines can be missed"));
        }
        run.logs.push(name);
    }
}

/// One host's view of a file.
struct Reader {
    id: i64,
    feeder: i64,
    reach: (Option<i64>, i64, u64),
    log: Log,
}

/// A shared file is listed once, and says what the host that has read furthest has found.
fn fold_twins(readers: Vec<Reader>) -> Vec<Log> {
    let (mut feeders, twins): (Vec<_>, Vec<_>) =
        readers.into_iter().partition(|it| it.id == it.feeder);
    for twin in twins {
        let Some(feeder) = feeders.iter_mut().find(|it| it.id == twin.feeder) else { continue };
        feeder.log.host = None;
        if twin.reach > feeder.reach && twin.log.summary.error.is_none() {
            feeder.reach = twin.reach;
            (feeder.log.launch, feeder.log.summary) = (twin.log.launch, twin.log.summary);
        }
    }
    feeders.into_iter().map(|it| it.log).collect()
}
