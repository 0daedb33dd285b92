//! A run's logs can give curves of the same name. The first to do so keeps the name.
//! Another is ignored if it only echoes the first, and otherwise gets a curve of its own.

use std::collections::{HashMap, HashSet};

use gpuwatch_proto::Sample;
use rusqlite::{Connection, Result};

use crate::store::db::sql::Sql;

/// Two logs may print one value to different precisions.
const TOLERANCE: f64 = 1e-3;

/// The other logs of a run, as one log sees them.
pub struct Rivals {
    log: i64,
    /// What tells this log apart from each rival: the end of its path, or else its host.
    suffixes: HashMap<i64, String>,
    /// The curves that this log is known to echo.
    echoed: HashSet<i64>,
}

impl Rivals {
    /// A log that an earlier launch has left behind is no rival: it gives its curves up.
    pub fn of(db: &Connection, run: &str, log: i64) -> Result<Self> {
        let suffixes = db.all(
            "SELECT other.log_id, mine.path, theirs.path, nullif(mine.host, theirs.host)
             FROM run_logs AS other
             JOIN run_logs AS own ON own.run_id = other.run_id AND own.log_id = ?2
             JOIN logs AS theirs ON theirs.id = other.log_id JOIN logs AS mine ON mine.id = ?2
             WHERE other.run_id = ?1 AND other.log_id != ?2
               AND (theirs.open OR coalesce((SELECT launch FROM attempts WHERE id = other.attempt_id)
                                         >= (SELECT launch FROM attempts WHERE id = own.attempt_id), 1))",
            (run, log),
            |row| {
                let (other, mine, theirs, host): (i64, String, String, Option<String>) = row.try_into()?;
                Ok((other, host.filter(|_| mine == theirs).unwrap_or_else(|| suffix(&mine, &theirs))))
            },
        )?;
        Ok(Self { log, suffixes: suffixes.into_iter().collect(), echoed: HashSet::new() })
    }

    /// What to call this log beside `other`, if that is a rival.
    pub fn suffix_against(&self, other: i64) -> Option<String> {
        self.suffixes.get(&other).cloned()
    }

    /// Whether this log echoes a rival's curve. Its first `sample` of that name settles it.
    pub fn is_echo(&mut self, db: &Connection, curve: i64, sample: &Sample) -> Result<bool> {
        if self.echoed.contains(&curve) {
            return Ok(true);
        }
        let found = db.first(
            "SELECT 1 FROM echoes WHERE curve_id = ?1 AND log_id = ?2
             UNION ALL
             SELECT 1 FROM readable_points WHERE curve_id = ?1 AND step IS ?3
                 AND (value IS ?4 OR abs(value - ?4) <= ?5 * abs(?4))
             LIMIT 1",
            (curve, self.log, sample.step.map(u64::cast_signed), sample.value, TOLERANCE),
            |_| Ok(()),
        )?;
        if found.is_some() {
            db.run("INSERT OR IGNORE INTO echoes VALUES (?, ?)", [curve, self.log])?;
            self.echoed.insert(curve);
        }
        Ok(found.is_some())
    }

    /// The same, for a log whose points are already in a curve of its `own`.
    pub fn has_echoed(&mut self, db: &Connection, curve: i64, own: i64) -> Result<bool> {
        let sql = "SELECT value, step FROM readable_points WHERE curve_id = ? AND position = 0";
        let first = db.first(sql, [own], |row| {
            let (value, step): (Option<f64>, Option<i64>) = row.try_into()?;
            let (value, step) = (value.unwrap_or(f64::NAN), step.map(i64::cast_unsigned));
            Ok(Sample { value, step, ..Sample::default() })
        })?;
        first.map_or(Ok(true), |sample| self.is_echo(db, curve, &sample))
    }
}

/// `path` from the first directory, or the name, in which it differs from `other`.
fn suffix(path: &str, other: &str) -> String {
    let shared = path.split('/').zip(other.split('/')).take_while(|(a, b)| a == b).count();
    path.splitn(shared + 1, '/').last().unwrap_or(path).into()
}
