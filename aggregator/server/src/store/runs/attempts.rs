//! Which jobs are alive. A job starts out as a run of its own; it may later prove to be a
//! restart, or one host's part of a larger job.

use std::collections::BTreeSet;

use gpuwatch_proto::{Exit, Job, JobNotes, Jobs, ProcessId, Search};
use prost::Message;
use rusqlite::{Connection, Result};

use super::{launches, slurm_views};
use crate::store::{
    Boot, SLURM_BOOT,
    db::sql::{Sql, message},
    runs,
};

pub struct Attempt {
    pub id: i64,
    pub run: String,
    login: Option<String>,
    job: Job,
}

pub fn find(db: &Connection, boot: &Boot, process: ProcessId) -> Result<Option<Attempt>> {
    find_in(db, (&boot.host, boot.id_for(process)), process)
}

fn find_in(
    db: &Connection,
    (host, boot_id): (&str, &str),
    process: ProcessId,
) -> Result<Option<Attempt>> {
    db.first(
        "SELECT id, run_id, login, job FROM attempts
         WHERE host = ? AND boot_id = ? AND pid = ? AND start_ticks = ?",
        (host, boot_id, process.pid, process.start_ticks.cast_signed()),
        |row| {
            Ok(Attempt {
                id: row.get(0)?,
                run: row.get(1)?,
                login: row.get(2)?,
                job: message(row, 3)?.unwrap_or_default(),
            })
        },
    )
}

/// A job is its own account's to report. The login that `reads_gpus` reports the rest.
/// Returns the runs that this may have changed.
pub fn record(
    db: &Connection,
    boot: &Boot,
    reads_gpus: bool,
    Jobs { jobs, awaits_slurm, exits, .. }: Jobs,
    now: f64,
) -> Result<BTreeSet<String>> {
    let mut touched = BTreeSet::from_iter(db.all(
        "UPDATE attempts SET alive = 0
         WHERE host = ? AND alive AND coalesce(login = ?, ?) AND boot_id IS NOT ? RETURNING run_id",
        (&boot.host, &boot.login, reads_gpus, awaits_slurm.then_some(SLURM_BOOT)),
        |row| row.get(0),
    )?);
    let mut new_groups = BTreeSet::new();
    for mut job in jobs {
        let Some(process) = job.id else { continue };
        let login = job.own.then_some(&boot.login);
        let attempt = match find(db, boot, process)? {
            Some(attempt) => attempt,
            None => {
                let start_time = job.start_time.filter(|time| time.is_finite()).unwrap_or(now);
                add(db, boot, process, start_time)?
            }
        };
        let before = &attempt.job;
        if attempt.login.as_ref().is_some_and(|other| *other != boot.login) {
            // Its own account hears of its GPUs only at second hand, and so later.
            if before.gpus.is_empty() && !job.gpus.is_empty() {
                save(db, &attempt, &Job { gpus: job.gpus, training: true, ..before.clone() })?;
                touched.insert(attempt.run);
            }
            continue;
        }
        let counts = !(process.from_slurm && slurm_views::has_processes(db, &attempt.run)?);
        db.run(
            "UPDATE attempts SET alive = ?, login = ? WHERE id = ?",
            (counts, login, attempt.id),
        )?;
        // A source that has just started does not know which GPUs a job held before.
        job.training |= before.training;
        job.notes.clone_from(&before.notes);
        if !job.gpus.is_empty() {
            job.notes.get_or_insert_default().gpu_time.get_or_insert(now);
        }
        job.gpus = if job.gpus.is_empty() { before.gpus.clone() } else { job.gpus };
        job.group = job.group.or(before.group.clone());
        job.search.iter_mut().for_each(|search| search.candidates.clear());
        new_groups.extend(key(&job).filter(|_| key(&job) != key(before)));
        save(db, &attempt, &job)?;
        if job.slurm.is_some() && job.training && !before.training {
            touched.extend(slurm_views::join(db, attempt.id, &job)?);
        }
        touched.insert(attempt.run);
    }
    for key in new_groups {
        touched.extend(launches::gather(db, &key)?);
    }
    for exit in exits {
        touched.extend(record_exit(db, boot, exit)?);
    }
    Ok(touched)
}

/// Returns the job's run, if this is news of it.
fn record_exit(db: &Connection, boot: &Boot, exit: Exit) -> Result<Option<String>> {
    let Some(job) = exit.job.filter(|_| exit.code.is_some() != exit.signal.is_some()) else {
        return Ok(None);
    };
    let attempt = find_in(db, (&boot.host, exit.boot_id.as_ref().unwrap_or(&boot.id)), job)?;
    let is_news = |attempt: &Attempt| {
        attempt.login.as_ref().is_none_or(|login| *login == boot.login)
            && attempt.job.notes.as_ref().is_none_or(|notes| notes.exit.is_none())
    };
    let Some(attempt) = attempt.filter(is_news) else { return Ok(None) };
    edit_notes(db, &attempt, |notes| notes.exit = Some(exit))?;
    Ok(Some(attempt.run))
}

pub fn edit_notes(
    db: &Connection,
    attempt: &Attempt,
    edit: impl FnOnce(&mut JobNotes),
) -> Result<()> {
    let mut job = attempt.job.clone();
    edit(job.notes.get_or_insert_default());
    save(db, attempt, &job)
}

/// One account's job never takes in another's.
fn key(job: &Job) -> Option<String> {
    let user = job.search.as_ref().map(Search::user).unwrap_or_default();
    Some(format!("{user:?} {}", job.group.as_ref()?.key))
}

fn save(db: &Connection, attempt: &Attempt, job: &Job) -> Result<()> {
    if *job == attempt.job {
        return Ok(());
    }
    let sql = "UPDATE attempts SET job = ?, group_key = ?, slurm_id = ? WHERE id = ?";
    db.run(sql, (job.encode_to_vec(), key(job), job.slurm.as_ref().map(|it| it.id), attempt.id))?;
    launches::choose_head(db, &attempt.run)
}

fn add(db: &Connection, boot: &Boot, process: ProcessId, start_time: f64) -> Result<Attempt> {
    let seed = format!("{} {} {}", boot.id_for(process), process.pid, process.start_ticks);
    let run = runs::create(db, &boot.host, &seed, start_time)?;
    db.run(
        "INSERT INTO attempts (run_id, first_run_id, host, boot_id, pid, start_ticks, alive, start_time)
         VALUES (?1, ?1, ?2, ?3, ?4, ?5, 1, ?6)",
        (&run, &boot.host, boot.id_for(process), process.pid, process.start_ticks.cast_signed(), start_time),
    )?;
    let id = db.last_insert_rowid();
    db.run("UPDATE attempts SET launch = id WHERE id = ?", [id])?;
    Ok(Attempt { id, run, login: None, job: Job::default() })
}
