//! Runs: their ids, their ends, and the facts that the fleet judges them by.

pub mod attempts;
pub mod boots;
pub mod causes;
pub mod endings;
pub mod gpu_errors;
pub mod joining;
pub mod launches;
pub mod rhythm;
pub mod run_logs;
pub mod run_name;
pub mod slurm_jobs;
pub mod slurm_views;

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use data_encoding::HEXLOWER;
use gpuwatch_core::compact::MAX_CURVES;
use gpuwatch_proto::{Exit, Job, LogSummary, Run, Word};
use ring::digest::{SHA256, digest};
use rusqlite::{Connection, Result};

use self::endings::Signs;
use super::{
    db::sql::{Sql, message},
    history::events,
    logs::{curves, last_lines, summaries},
};
use crate::masking;

/// How long a run stays listed once nothing is happening to it.
pub const LISTED_SECONDS: f64 = 86_400.0;
/// On one host. The rest are still on record.
pub const MAX_LISTED_RUNS: usize = 1000;
const ID_BYTES: usize = 4;

/// All that is known of a run. Its state is the fleet's to say.
#[derive(Clone, Debug, Default)]
pub struct RunFacts {
    pub run: Run,
    /// When one of its logs was last written.
    pub last_write: f64,
    /// Each host that it may be alive on, with the login that reports it there. `None` stands
    /// for whichever reads the host's GPUs.
    pub reporters: Vec<(String, Option<String>)>,
    /// The longest that it pauses while it is well. `None` until its latest attempt has progressed.
    pub usual_gap: Option<f64>,
    /// A log has told of an evaluation, a checkpoint or a compilation since its last step.
    pub is_at_chore: bool,
    /// When the stall began that is on record, if the run has not gone on since.
    pub stalled_since: Option<f64>,
    /// Its exit status or its Slurm job says that it succeeded.
    pub has_succeeded: bool,
    /// When it was seen to be gone, if its `end_time` is the earlier time of its exit.
    pub found_time: Option<f64>,
    /// When its latest attempt was first seen on a GPU.
    pub gpu_time: Option<f64>,
    /// Its own account reports it, so more than its command line can be seen.
    pub is_own: bool,
    pub signs: Signs,
}

#[derive(Debug, Default)]
pub struct RunChanges {
    pub changed: Vec<RunFacts>,
    pub removed: Vec<String>,
    /// Higher for those that were read later.
    pub serial: u64,
}

impl RunFacts {
    pub fn last_active(&self, now: f64) -> f64 {
        match self.run.end_time {
            Some(end) => self.found_time.unwrap_or(end).max(self.last_write),
            None if self.run.has_job() => now,
            None => self.run.start_time.max(self.last_write),
        }
    }
}

/// The id comes from what the run is, so a command that runs with no server arrives at the same one.
pub fn create(db: &Connection, host: &str, seed: &str, start_time: f64) -> Result<String> {
    let mut hash = digest(&SHA256, format!("{host} {seed}").as_bytes());
    loop {
        let id = HEXLOWER.encode(&hash.as_ref()[..ID_BYTES]);
        let sql =
            "INSERT OR IGNORE INTO runs (id, host, start_time, last_write) VALUES (?, ?, ?, 0)";
        if db.run(sql, (&id, host, start_time))? == 1 {
            return Ok(id);
        }
        // With the time, a seed that comes again and again does not retrace all its earlier ids.
        hash = digest(&SHA256, &[hash.as_ref(), &start_time.to_le_bytes()].concat());
    }
}

pub fn job(db: &Connection, run: &str) -> Result<Option<Job>> {
    Ok(db.first("SELECT job FROM runs WHERE id = ?", [run], |row| message(row, 0))?.flatten())
}

pub fn recent(db: &Connection, host: &str, now: f64) -> Result<Vec<String>> {
    let sql = "SELECT id FROM runs
               WHERE (host = ?1 OR id IN (SELECT run_id FROM attempts WHERE host = ?1)) AND (
                   (job NOTNULL AND end_time ISNULL) OR max(coalesce(end_time, start_time), last_write) >= ?2)
               ORDER BY job NOTNULL AND end_time ISNULL DESC, max(coalesce(end_time, start_time), last_write) DESC
               LIMIT ?3";
    db.all(sql, (host, now - LISTED_SECONDS, MAX_LISTED_RUNS as i64), |row| row.get(0))
}

pub fn starting_with(db: &Connection, prefix: &str) -> Result<Vec<String>> {
    db.all(
        "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' AND instr(id, ?1) = 1 LIMIT 32",
        [prefix],
        |row| row.get(0),
    )
}

/// A name is part of a command line or of a log's path, so this finds more than have that name.
pub fn like(db: &Connection, text: &str, host: Option<&str>) -> Result<Vec<String>> {
    let sql = "SELECT id FROM runs
               WHERE instr(id, ?1) = 1 OR instr(job, CAST(?1 AS BLOB))
                   OR id IN (SELECT run_id FROM attempts WHERE host = ?2)
                   OR id IN (SELECT run_logs.run_id FROM run_logs JOIN logs ON logs.id = log_id
                             WHERE substr(path, -length(?1)) = ?1)
               ORDER BY instr(id, ?1) = 1 DESC, coalesce(end_time, start_time) DESC LIMIT 200";
    db.all(sql, (text, host), |row| row.get(0))
}

/// Ends or revives each run, and drops those that turned out to be nothing.
///
/// A run ends only when its logs have been read out, so that its last lines are part of the verdict.
pub fn settle(db: &Connection, runs: BTreeSet<String>, now: f64) -> Result<RunChanges> {
    for run in &runs {
        db.run(
            "UPDATE runs SET end_time = iif(end_time ISNULL, ?2, NULL)
             WHERE id = ?1 AND job NOTNULL AND (end_time NOTNULL) = (
                 EXISTS (SELECT 1 FROM attempts WHERE run_id = ?1 AND alive)
                     OR EXISTS (SELECT 1 FROM logs WHERE run_id = ?1 AND open))",
            (run, now),
        )?;
        last_lines::hurry_if_ended(db, run)?;
    }
    let changes = changes(db, runs)?;
    for run in &changes.removed {
        db.run("DELETE FROM runs WHERE id = ? AND (end_time NOTNULL OR job ISNULL)", [run])?;
    }
    Ok(changes)
}

/// The facts of each run, or its id among the removed if it is not one to show.
pub fn changes(db: &Connection, runs: impl IntoIterator<Item = String>) -> Result<RunChanges> {
    static SERIALS: AtomicU64 = AtomicU64::new(0);
    let mut changes = RunChanges { serial: SERIALS.fetch_add(1, Relaxed), ..RunChanges::default() };
    for id in runs {
        match facts(db, &id)? {
            Some(facts) => changes.changed.push(facts),
            None => changes.removed.push(id),
        }
    }
    Ok(changes)
}

pub fn facts(db: &Connection, id: &str) -> Result<Option<RunFacts>> {
    let sql = "SELECT host, start_time, end_time, last_write, job,
                   (SELECT login FROM logs WHERE run_id = ?1 AND logs.host = runs.host)
               FROM runs WHERE id = ?1";
    let row = db.first(sql, [id], |row| {
        let run = Run {
            id: id.into(),
            host: row.get(0)?,
            start_time: row.get(1)?,
            end_time: row.get(2)?,
            ..Run::default()
        };
        Ok((run, row.get(3)?, message::<Job>(row, 4)?, row.get(5)?))
    })?;
    let Some((mut run, last_write, job, log_login)) = row else { return Ok(None) };
    run.latest = curves::latest(db, id)?;
    let (logs, parts) = (run_logs::read(db, id)?, launches::latest(db, id)?);
    run.nodes = launches::nodes(&parts, &run.host);
    let exit = exit_of(&parts);
    let gpu_time = parts.iter().filter_map(|it| it.job.notes.as_ref()?.gpu_time).reduce(f64::min);
    let is_own = parts.iter().all(|part| part.login.is_some());
    let mut signs = run_logs::signs(&logs);
    signs.purpose = parts.iter().map(|part| part.job.purpose()).fold(signs.purpose, Ord::max);
    let live = parts.into_iter().filter(|part| part.alive);
    let mut reporters = Vec::from_iter(live.map(|part| (part.host, part.login)));
    if reporters.is_empty() {
        reporters.push((run.host.clone(), log_login));
    }
    let rhythm = rhythm::read(db, id)?;
    run.progress_time = rhythm.map(|rhythm| rhythm.progress_time);
    let usual_gap = rhythm.filter(|it| it.is_of(job.as_ref())).map(|it| it.usual_gap());
    let attempt_time = job.as_ref().map_or(0.0, Job::start_time) - rhythm::START_ERROR_SECONDS;
    let stalled_since = events::stall_on_record(db, id, run.progress_time().max(attempt_time))?;
    let is_at_chore = logs.iter().any(|log| log.has_steps() && log.summary.at_chore);
    run.events = joining::restarts(db, id, summaries::MAX_EVENTS)?;
    summaries::add_events(&mut run.events, logs.iter().map(|log| &log.summary));

    let was_past = job.as_ref().is_some_and(|job| job.is_past);
    let given_name = job.as_ref().and_then(|job| job.name.clone());
    let worth_showing = match job {
        Some(Job { id, gpus, training, search, slurm, container, .. }) => {
            let search = search.unwrap_or_default();
            run.from_slurm = id.is_some_and(|id| id.from_slurm);
            run.pid = id.filter(|id| !id.from_slurm).map(|id| id.pid);
            run.gpus = run.nodes.first().map_or(gpus, |node| node.gpus.clone());
            (run.slurm, run.container) = (slurm, container);
            (run.user, run.command) = (search.user, Some(search.subject));
            run.no_curve_reason = search.no_curve_reason;
            training || !run.latest.is_empty() || !run.nodes.is_empty()
        }
        None => !logs.is_empty(),
    };
    let last_error = run_logs::last_error(&logs);
    run_logs::describe(&mut run, logs);
    if run.latest.len() >= MAX_CURVES {
        run.notes.push(format!(
            "it has the {MAX_CURVES} curves that a run may, so others are dropped. \
             Choose among them with `include` or `exclude` under [curves] in the settings"
        ));
    }
    masking::run(&mut run);
    run.name = run_name::of(&run, given_name.as_deref());
    // Of a job that was gone before it was found, the log's last write is the last sign.
    let exit_time = exit.as_ref().and_then(|exit| exit.time).or(was_past.then_some(last_write));
    let exit_time = exit_time.filter(|time| time.is_finite());
    let found_time = run.end_time.filter(|_| exit_time.is_some());
    let mut has_succeeded = false;
    if let Some(end) = run.end_time {
        // The host's clock may be a few seconds out.
        run.end_time = Some(exit_time.map_or(end, |time| time.max(run.start_time).min(end)));
        has_succeeded = endings::judge(&mut run, exit.as_ref(), signs);
        endings::blame(&mut run, last_error);
    }
    if !has_succeeded {
        gpu_errors::blame(db, &mut run)?;
    }
    has_succeeded |= slurm_jobs::describe(db, &mut run)?;
    if let Some(cause) = run.cause.as_mut().filter(|_| run.nodes.is_empty()) {
        cause.host = None;
    }
    Ok(worth_showing.then_some(RunFacts {
        run,
        last_write,
        reporters,
        usual_gap,
        is_at_chore,
        stalled_since,
        has_succeeded,
        found_time,
        gpu_time,
        is_own,
        signs,
    }))
}

fn exit_of(parts: &[launches::Part]) -> Option<Exit> {
    endings::worst(parts.iter().map(|part| part.job.notes.as_ref()?.exit.clone()).collect())
}

/// Notes on a job that restarts the `earlier` run how that ended, before its log is read on.
/// `summary` is from the job's first batch, which has the last lines if the job came at once.
pub fn note_earlier_ending(
    db: &Connection,
    restart: &attempts::Attempt,
    (earlier, summary): (&str, Option<(&str, &LogSummary)>),
) -> Result<()> {
    let Some(RunFacts { mut run, mut signs, .. }) = facts(db, earlier)? else { return Ok(()) };
    if run.end_time.is_none() {
        if let Some((_, log)) = summary.filter(|_| run.cause.is_none()) {
            causes::explain(&mut run, summary.into_iter());
            signs.is_fatal = log.fatal;
        }
        endings::judge(&mut run, exit_of(&launches::latest(db, earlier)?).as_ref(), signs);
    }
    let outcome = Some(run.outcome()).filter(|it| it.is_more_than_a_status()).and_then(Word::word);
    let ending = outcome.into_iter().chain(run.exit_status()).reduce(|a, b| format!("{a}, {b}"));
    attempts::edit_notes(db, restart, |notes| {
        (notes.earlier_ending, notes.earlier_cause) = (ending, run.cause);
    })
}
