//! A Slurm job can be reported twice: by a login node from the queue, and by its own node from its
//! processes. The two are one run. The processes then say where it runs and whether it is alive,
//! and the login node only helps to read its output.

use gpuwatch_proto::Job;
use rusqlite::{Connection, Result};

use super::joining;
use crate::store::{
    SLURM_BOOT,
    db::sql::{Sql, message},
};

/// Joins a live attempt that is training to the other view of its Slurm job, if there is one. Returns both runs.
pub fn join(db: &Connection, attempt: i64, job: &Job) -> Result<Vec<String>> {
    let candidates = db.all(
        "SELECT other.job, min(own.launch, other.launch), max(own.launch, other.launch),
             own.run_id, other.run_id
         FROM attempts AS own CROSS JOIN attempts AS other INDEXED BY live_attempts
         WHERE own.id = ?1 AND other.alive AND other.slurm_id = own.slurm_id
             AND other.host != own.host AND other.run_id != own.run_id
             AND (own.boot_id = ?2) != (other.boot_id = ?2)
         ORDER BY other.id",
        (attempt, SLURM_BOOT),
        |row| {
            let launches: [i64; 2] = [row.get(1)?, row.get(2)?];
            let runs: [String; 2] = [row.get(3)?, row.get(4)?];
            Ok((message::<Job>(row, 0)?.unwrap_or_default(), launches, runs))
        },
    )?;
    let is_same = |other: &Job| other.training && user(other) == user(job);
    let Some((_, launches, [own, other])) = candidates.into_iter().find(|it| is_same(&it.0)) else {
        return Ok(Vec::new());
    };
    db.run("UPDATE attempts SET launch = ? WHERE launch = ?", launches)?;
    joining::join(db, &own, &other)?;
    let of_queue = "SELECT id FROM attempts WHERE run_id = ?1 AND boot_id = ?2";
    for sql in [
        format!("UPDATE attempts SET alive = 0 WHERE id IN ({of_queue})"),
        format!(
            "UPDATE logs SET open = 0
             WHERE id IN (SELECT log_id FROM run_logs WHERE run_id = ?1 AND attempt_id IN ({of_queue}))"
        ),
    ] {
        db.run(&sql, [&other, SLURM_BOOT])?;
    }
    Ok(vec![own, other])
}

/// Whether a run has processes, so that the queue's view of it no longer keeps it alive.
pub fn has_processes(db: &Connection, run: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM attempts WHERE run_id = ? AND boot_id != ?";
    Ok(db.first(sql, [run, SLURM_BOOT], |_| Ok(()))?.is_some())
}

fn user(job: &Job) -> Option<&str> {
    job.search.as_ref()?.user.as_deref()
}
