//! Takes each batch: its cursor, its summary and its points.

pub mod curves;
pub mod last_lines;
pub mod placement;
pub mod rivals;
pub mod summaries;
pub mod twins;

use std::collections::BTreeSet;

use gpuwatch_core::logs::MAX_RESTING_CURSORS;
use gpuwatch_proto::{Cursor, LogBatch};
use prost::Message;
use rusqlite::{Connection, Result};

use self::placement::{Batch, JobRun, LogRun, Placement, place};
use super::{
    Boot, Source,
    db::sql::{Sql, message},
    runs::{
        self,
        attempts::{self, Attempt},
        joining,
        run_logs::NAME,
        slurm_views,
    },
};

/// On one host. Each batch has them all read, and a run gains more with every restart.
const MAX_LOGS_OF_A_RUN: i64 = 256;

/// Oldest first. Those past the limit are forgotten, so such a log would start a new run.
pub fn cursors(db: &Connection, Source { host, login }: &Source) -> Result<Vec<Cursor>> {
    let theirs = "FROM logs WHERE host = ?1 AND coalesce(login = ?2, 1) AND cursor NOTNULL";
    db.run(
        &format!(
            "UPDATE logs SET cursor = NULL, open = 0, run_id = NULL, login = NULL WHERE id IN (
                 SELECT id {theirs} ORDER BY open DESC, read_time DESC LIMIT -1 OFFSET ?3)"
        ),
        (host, login, MAX_RESTING_CURSORS as i64),
    )?;
    let sql = format!("SELECT cursor {theirs} ORDER BY read_time");
    Ok(db.all(&sql, [host, login], |row| message(row, 0))?.into_iter().flatten().collect())
}

/// Where to read one of a run's logs.
pub struct Whereabouts {
    pub host: String,
    pub login: Option<String>,
    pub cursor: Cursor,
}

pub fn find(db: &Connection, run: &str, name: &str) -> Result<Option<Whereabouts>> {
    let sql = format!(
        "SELECT logs.host, login, cursor, iif(end_time NOTNULL, run_generation, NULL)
         FROM logs JOIN runs ON runs.id = run_id WHERE run_id = ? AND {NAME} = ?"
    );
    let found = db.first(&sql, [run, name], |row| {
        // A file that was started over after the run's end is not its log, even if it is no other's.
        let (host, login, last): (_, _, Option<u32>) = (row.get(0)?, row.get(1)?, row.get(3)?);
        let is_its = |cursor: &Cursor| last.is_none_or(|last| last == cursor.generation);
        Ok(message(row, 2)?.filter(is_its).map(|cursor| Whereabouts { host, login, cursor }))
    })?;
    Ok(found.flatten())
}

/// Returns the runs that this may have changed.
pub fn record(
    db: &Connection,
    boot: &Boot,
    batch: &LogBatch,
    now: f64,
) -> Result<BTreeSet<String>> {
    let Some(cursor) = &batch.cursor else { return Ok(BTreeSet::new()) };
    let Some(log) = claim(db, boot, cursor, batch.job.is_some())? else {
        return Ok(BTreeSet::new());
    };
    let is_readable = batch.summary.as_ref().is_none_or(|summary| summary.error.is_none());
    let login = is_readable.then_some(&boot.login);
    let of_queue = cursor.writer.filter(|job| job.from_slurm);
    let is_open = match of_queue.map(|job| attempts::find(db, boot, job)).transpose()?.flatten() {
        Some(attempt) => cursor.open && !slurm_views::has_processes(db, &attempt.run)?,
        None => cursor.open,
    };
    db.run(
        "UPDATE logs SET cursor = ?, open = ?, read_time = ?, login = coalesce(?, login) WHERE id = ?",
        (cursor.encode_to_vec(), is_open, now, login, log),
    )?;
    let attempt = batch.job.map(|job| attempts::find(db, boot, job)).transpose()?.flatten();
    let job_run = attempt.as_ref().map(|attempt| job_run(db, attempt)).transpose()?;
    let log_run = log_run(db, log, batch, cursor.generation)?;
    let earlier_run = log_run.as_ref().map(|run| run.id.clone());
    let is_same_file = log_run.as_ref().is_some_and(|run| run.same_generation);
    let mut touched =
        BTreeSet::from_iter(job_run.iter().map(|run| run.id.clone()).chain(earlier_run.clone()));

    let about = Batch {
        has_points: !batch.samples.is_empty(),
        follows_rotation: cursor.follows_rotation,
        is_unclaimed: cursor.writer.is_none() && cursor.owner.is_none(),
    };
    let last_write = now - batch.idle_seconds.clamp(0.0, now).max(0.0);
    let (run, is_decided) = match place(job_run, log_run, &about) {
        Placement::In(run) => (run, true),
        Placement::Restart { restart, earlier } => {
            if let Some(attempt) = &attempt {
                let summary = batch.summary.as_ref().map(|it| (cursor.path.as_str(), it));
                runs::note_earlier_ending(db, attempt, (&earlier, summary))?;
            }
            joining::restart(db, &restart, &earlier)?;
            (earlier, true)
        }
        Placement::Takeover { run, from } => {
            db.run(
                "UPDATE OR IGNORE curves SET run_id = ? WHERE run_id = ? AND log_id = ?",
                (&run, &from, log),
            )?;
            db.run("DELETE FROM curves WHERE run_id = ? AND log_id = ?", (&from, log))?;
            db.run("DELETE FROM run_logs WHERE run_id = ? AND log_id = ?", (&from, log))?;
            (run, true)
        }
        Placement::New => {
            let seed = format!("{} {}", cursor.generation, cursor.path);
            (runs::create(db, &boot.host, &seed, now)?, true)
        }
        Placement::Undecided(Some(run)) => (run, false),
        Placement::Undecided(None) => return Ok(touched),
    };

    let is_new_to_run = earlier_run.as_ref() != Some(&run);
    if is_decided && (is_new_to_run || !is_same_file) {
        db.run(
            "UPDATE logs SET run_id = ?, run_generation = ? WHERE id = ?",
            (&run, cursor.generation, log),
        )?;
    }
    db.run(
        "INSERT INTO run_logs (run_id, log_id, attempt_id, summary) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET attempt_id = coalesce(?3, attempt_id), summary = ?4",
        (
            &run,
            log,
            attempt.map(|it| it.id),
            summaries::take(db, (&run, log), batch, last_write)?.encode_to_vec(),
        ),
    )?;
    if is_new_to_run {
        forget_oldest_logs(db, &run, &boot.host)?;
    }
    db.run("UPDATE runs SET last_write = max(last_write, ?) WHERE id = ?", (last_write, &run))?;
    curves::append(db, &run, twins::source(db, (&run, log), cursor, batch)?, batch, now)?;
    last_lines::mark_stale(db, &run, log, now)?;
    touched.insert(run);
    Ok(touched)
}

/// Their curves stay.
fn forget_oldest_logs(db: &Connection, run: &str, host: &str) -> Result<()> {
    let sql = "DELETE FROM run_logs WHERE run_id = ?1 AND log_id IN (
                   SELECT log_id FROM run_logs CROSS JOIN logs ON logs.id = log_id
                   WHERE run_logs.run_id = ?1 AND host = ?2
                   ORDER BY read_time DESC, log_id DESC LIMIT -1 OFFSET ?3)";
    db.run(sql, (run, host, MAX_LOGS_OF_A_RUN)).map(drop)
}

/// Two accounts may both read a file, and its points must count once. It stays with the first,
/// until its job there is over and one of the other's writes it. Returns its row, if it is ours.
fn claim(db: &Connection, boot: &Boot, cursor: &Cursor, has_job: bool) -> Result<Option<i64>> {
    let sql = "SELECT id, iif(login != ?3, coalesce(cursor, x''), NULL) FROM logs
               WHERE host = ?1 AND path = ?2";
    let known = db.first(sql, (&boot.host, &cursor.path, &boot.login), |row| {
        Ok((row.get(0)?, message::<Cursor>(row, 1)?))
    })?;
    let Some((log, anothers)) = known else {
        let sql = "INSERT INTO logs (host, path, open, read_time) VALUES (?, ?, 0, 0)";
        return db.run(sql, (&boot.host, &cursor.path)).map(|_| Some(db.last_insert_rowid()));
    };
    let Some(theirs) = anothers else { return Ok(Some(log)) };
    let is_replaced = has_job && !theirs.open && theirs.writer != cursor.writer;
    if is_replaced {
        db.run("UPDATE logs SET run_id = NULL, login = NULL WHERE id = ?", [log])?;
    }
    Ok(is_replaced.then_some(log))
}

fn job_run(db: &Connection, attempt: &Attempt) -> Result<JobRun> {
    let curve =
        db.first("SELECT 1 FROM curves WHERE run_id = ? LIMIT 1", [&attempt.run], |_| Ok(()))?;
    Ok(JobRun { id: attempt.run.clone(), has_curves: curve.is_some() })
}

fn log_run(db: &Connection, log: i64, batch: &LogBatch, generation: u32) -> Result<Option<LogRun>> {
    let run = db.first(
        "SELECT runs.id, run_generation = ?, runs.job NOTNULL, coalesce(alive, 0)
         FROM logs JOIN runs ON runs.id = logs.run_id
         LEFT JOIN run_logs ON run_logs.run_id = runs.id AND log_id = logs.id
         LEFT JOIN attempts ON attempts.id = attempt_id
         WHERE logs.id = ?",
        (generation, log),
        |row| {
            Ok(LogRun {
                id: row.get(0)?,
                same_generation: row.get(1)?,
                had_process: row.get(2)?,
                writer_alive: row.get(3)?,
                steps: None,
            })
        },
    )?;
    match run {
        Some(run) if !run.same_generation => {
            Ok(Some(LogRun { steps: curves::compare_steps(db, &run.id, batch)?, ..run }))
        }
        run => Ok(run),
    }
}
