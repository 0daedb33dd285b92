//! Decides which run a batch belongs to. Appending to a log continues its run;
//! a new process that starts the log over begins another.

use std::cmp::Ordering;

/// The run of the live job that wrote the batch.
pub struct JobRun {
    pub id: String,
    pub has_curves: bool,
}

/// The run that the log last fed.
pub struct LogRun {
    pub id: String,
    /// The batch is from the very file that fed it.
    pub same_generation: bool,
    pub had_process: bool,
    /// The job that wrote the log for that run is still alive.
    pub writer_alive: bool,
    /// The batch's first step against the run's last, where both are known.
    pub steps: Option<Ordering>,
}

pub struct Batch {
    pub has_points: bool,
    pub follows_rotation: bool,
    /// The user named the log, and no job has been seen to write it.
    pub is_unclaimed: bool,
}

#[derive(Debug, PartialEq)]
pub enum Placement {
    In(String),
    /// The job is a restart of an earlier run, and becomes part of it.
    Restart {
        restart: String,
        earlier: String,
    },
    /// The log was this job's all along, and its curves move over.
    Takeover {
        run: String,
        from: String,
    },
    New,
    /// Points or a job will tell. Until then, the log's summary may still be this run's.
    Undecided(Option<String>),
}

pub fn place(job: Option<JobRun>, log: Option<LogRun>, batch: &Batch) -> Placement {
    match (job, log) {
        (Some(job), Some(log)) if log.same_generation && log.id != job.id => {
            if log.writer_alive || (job.has_curves && !log.had_process) {
                Placement::Takeover { run: job.id, from: log.id }
            } else if job.has_curves {
                Placement::In(job.id)
            } else {
                Placement::Restart { restart: job.id, earlier: log.id }
            }
        }
        (Some(job), _) => Placement::In(job.id),
        (None, None) if batch.has_points || batch.is_unclaimed => Placement::New,
        (None, None) => Placement::Undecided(None),
        (None, Some(log)) if log.same_generation => Placement::In(log.id),
        (None, Some(log)) if !batch.has_points => {
            Placement::Undecided(batch.follows_rotation.then_some(log.id))
        }
        // With no process to go by, the steps tell a rotation from a new run.
        (None, Some(log)) => match log.steps {
            Some(Ordering::Greater) => Placement::In(log.id),
            Some(Ordering::Less) => Placement::New,
            _ if batch.follows_rotation || !log.had_process => Placement::In(log.id),
            _ => Placement::New,
        },
    }
}
