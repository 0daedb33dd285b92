//! A run's logs can give curves of the same name. The first to do so keeps the name.
//! Another is ignored if it only echoes the first, and otherwise gets a curve of its own.

use std::collections::{HashMap, HashSet};

use gpuwatch_proto::Sample;
use rusqlite::{Connection, Result};

use super::sql::Sql;

/// Two logs may print one value to different precisions.
const TOLERANCE: f64 = 1e-3;

/// The other logs of a run, as one log sees them.
pub struct Rivals {
    log: i64,
    /// The end of this log's path that tells it apart from each rival.
    suffixes: HashMap<i64, String>,
    /// The curves that this log is known to echo.
    echoed: HashSet<i64>,
}

impl Rivals {
    /// A log that an earlier attempt has left behind is no rival: it gives its curves up.
    pub fn of(db: &Connection, run: &str, log: i64) -> Result<Self> {
        let suffixes = db.all(
            "SELECT other.log_id, logs.path, (SELECT path FROM logs WHERE id = ?2)
             FROM run_logs AS other
             JOIN run_logs AS own ON own.run_id = other.run_id AND own.log_id = ?2
             JOIN logs ON logs.id = other.log_id
             WHERE other.run_id = ?1 AND other.log_id != ?2
               AND (open OR coalesce(other.attempt_id >= own.attempt_id, 1))",
            (run, log),
            |row| Ok((row.get(0)?, suffix(&row.get::<_, String>(2)?, &row.get::<_, String>(1)?))),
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
}

/// `path` from the first directory, or the name, in which it differs from `other`.
fn suffix(path: &str, other: &str) -> String {
    let shared = path.split('/').zip(other.split('/')).take_while(|(a, b)| a == b).count();
    path.splitn(shared + 1, '/').last().unwrap_or(path).into()
}
