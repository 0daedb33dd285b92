//! A GPU's errors as evidence: they fail a run that dies of one without a word in its log.

use std::collections::BTreeSet;

use gpuwatch_proto::{Cause, GpuReading, Job, Outcome, Run, Xid, XidCause};
use prost::Message;
use rusqlite::{Connection, Result};

use crate::store::db::sql::{Sql, message};

/// A job's clean-up, reports of bad memory that was dealt with, and a change of recovery action.
const HARMLESS_XIDS: [u32; 4] = [45, 63, 92, 154];
/// How far apart the driver, the log and the list of processes may see one moment.
const SLACK_SECONDS: f64 = 15.0;
/// A job that lives this long after an error has not died of it, unless it hung.
const DYING_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, PartialEq)]
pub struct GpuError {
    gpu: u32,
    text: String,
    time: f64,
    /// The GPU is broken, so it hits every job there. An Xid alone is one job's.
    is_fault: bool,
}

impl GpuError {
    pub fn all(gpus: &[GpuReading], now: f64) -> Vec<Self> {
        let of_gpu = |reading: &GpuReading| {
            let gpu = reading.index?;
            if let Some(fault) = &reading.fault {
                return Some(Self { gpu, text: fault.clone(), time: now, is_fault: true });
            }
            let is_harmful = |xid: &&Xid| {
                xid.cause() == XidCause::Hardware || !HARMLESS_XIDS.contains(&xid.code)
            };
            let xid = reading.xids.iter().rfind(is_harmful)?;
            let meaning = xid.meaning.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            let text = format!("Xid {}{meaning}", xid.code);
            Some(Self { gpu, text, time: xid.time.filter(|it| it.is_finite())?, is_fault: false })
        };
        gpus.iter().filter_map(of_gpu).collect()
    }

    pub fn repeats(&self, earlier: &Self) -> bool {
        (self.gpu, &self.text) == (earlier.gpu, &earlier.text)
            && (self.is_fault || self.time == earlier.time)
    }
}

/// Notes each error against the runs that were on its GPU, and returns those.
pub fn record(db: &Connection, host: &str, errors: &[GpuError]) -> Result<BTreeSet<String>> {
    let mut touched = BTreeSet::new();
    for GpuError { gpu, text, time, is_fault } in errors {
        let mut runs = db.all(
            "SELECT run_id, attempts.job FROM attempts JOIN runs ON runs.id = run_id
             WHERE attempts.host = ? AND coalesce(end_time > ?, 1)
                 AND launch = (SELECT max(launch) FROM attempts WHERE run_id = runs.id)",
            (host, time - SLACK_SECONDS),
            |row| Ok((row.get::<_, String>(0)?, message::<Job>(row, 1)?.unwrap_or_default())),
        )?;
        runs.retain(|(_, job)| job.gpus.contains(gpu) && job.start_time() <= *time);
        let runs = BTreeSet::from_iter(runs.into_iter().map(|(run, _)| run));
        if !is_fault && runs.len() > 1 {
            continue;
        }
        let cause = Cause {
            text: format!("GPU {gpu}: {text}"),
            outcome: Outcome::Gpu.into(),
            host: Some(host.into()),
            ..Cause::default()
        };
        for run in runs {
            // A fault is told again at each connection, and is no newer for that.
            db.run(
                "INSERT INTO gpu_errors VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                 SET cause = ?2, time = ?3, is_fault = ?4 WHERE NOT (is_fault AND cause = ?2)",
                (&run, cause.encode_to_vec(), time, is_fault),
            )?;
            touched.insert(run);
        }
    }
    Ok(touched)
}

/// Gives an ended run its GPU's error as its outcome, if that is what it died of.
pub fn blame(db: &Connection, run: &mut Run) -> Result<()> {
    if run.end_time.is_none() || run.outcome().is_more_than_a_status() {
        return Ok(());
    }
    let sql = "SELECT cause, time, is_fault FROM gpu_errors WHERE run_id = ?";
    let error = db.first(sql, [&run.id], |row| Ok((message(row, 0)?, row.get(1)?, row.get(2)?)))?;
    if let Some((Some(cause), time, is_fault)) = error
        && died_of(run, time, is_fault)
    {
        run.set_outcome(Outcome::Gpu);
        run.cause = Some(Cause { time: Some(time), ..cause });
    }
    Ok(())
}

fn died_of(run: &Run, time: f64, is_fault: bool) -> bool {
    let is_complete = run.progress.as_ref().is_some_and(|progress| progress.complete);
    let went_on = run.progress_time.map(|progress| progress > time + SLACK_SECONDS);
    let hung = is_fault && went_on == Some(false);
    !is_complete && went_on != Some(true) && (hung || run.end_time() < time + DYING_SECONDS)
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Progress;

    use super::*;

    #[test]
    fn a_run_has_died_of_an_error_only_if_it_got_no_further() {
        for (progress_time, end_time, is_fault, complete, expected) in [
            (Some(99.0), 102.0, false, false, true),
            (None, 102.0, false, false, true),
            (Some(99.0), 102.0, true, true, false),
            (Some(120.0), 125.0, true, false, false),
            // It hung, and was killed the next day.
            (Some(99.0), 90_000.0, true, false, true),
            (Some(99.0), 90_000.0, false, false, false),
            (None, 90_000.0, true, false, false),
        ] {
            let progress = Some(Progress { complete, ..Progress::default() });
            let run = Run { progress_time, end_time: Some(end_time), progress, ..Run::default() };
            assert_eq!(died_of(&run, 100.0, is_fault), expected, "{run:?} {is_fault}");
        }
    }

    #[test]
    fn the_clean_up_after_a_kill_is_no_error() {
        let errors = |codes: &[u32]| {
            let xid = |code: &u32| Xid { code: *code, time: Some(5.0), ..Xid::default() };
            let xids = codes.iter().map(xid).collect();
            GpuError::all(&[GpuReading { index: Some(0), xids, ..GpuReading::default() }], 9.0)
        };
        assert_eq!(errors(&[45]), []);
        let expected = GpuError { gpu: 0, text: "Xid 31".into(), time: 5.0, is_fault: false };
        assert_eq!(errors(&[31, 45]), [expected]);
    }
}
