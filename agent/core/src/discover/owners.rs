//! Settles which jobs each log belongs to, since several can lead to the same file.

use std::collections::{BTreeMap, BTreeSet};

use gpuwatch_proto::{Cursor, ProcessId};

use super::{
    candidate::{Candidate, Strength},
    discovery::Discovery,
    findings::MAX_LOGS_PER_JOB,
};
use crate::process::JobTree;

/// What has been read of the logs so far.
pub(crate) trait LastRead {
    fn cursor(&self, path: &str) -> Option<&Cursor>;
    fn has_curves(&self, job: ProcessId) -> bool;
}

/// The jobs that write each log.
#[derive(Default)]
pub(crate) struct LogOwners {
    /// The eldest first. There is one, unless separate jobs write the file at once.
    writers: BTreeMap<String, Vec<ProcessId>>,
    /// Jobs that are part of an older one and write only to its logs, like ranks started from a shell loop.
    merged: BTreeMap<ProcessId, ProcessId>,
    /// Each rank or child that was ever merged, for as long as it lives, with the job that it was part of.
    parts: BTreeMap<ProcessId, ProcessId>,
    /// Orphans that have given curves since, and so are jobs again.
    survivors: BTreeSet<ProcessId>,
}

/// What a job is to an older one that writes the same file.
#[derive(Clone, Copy, PartialEq)]
enum Relation {
    /// One of its ranks, or its child.
    Part,
    /// Such as a monitor, whose few lines do no harm.
    Helper,
    /// The older one only starts trainings or runs beside them, so the file is the younger's.
    Successor,
    Separate,
}

impl LogOwners {
    /// Marks the ranks and children whose job has ended before them.
    pub fn mark_orphans(&self, jobs: &mut [JobTree]) {
        let live = Vec::from_iter(jobs.iter().map(|job| job.id));
        for job in jobs {
            let ended = self.parts.get(&job.id).filter(|whole| !live.contains(whole));
            job.left_by =
                job.left_by.or(ended.copied()).filter(|_| !self.survivors.contains(&job.id));
        }
    }

    /// `jobs` are oldest first.
    pub fn settle(&self, jobs: &[JobTree], discovery: &Discovery, read: &impl LastRead) -> Self {
        let candidates = |job: &JobTree| {
            let all = discovery.findings(job.id).map_or(&[][..], |findings| &findings.candidates);
            all.iter().filter(|found| !found.is_surplus)
        };
        let of_strength =
            |job, strength| candidates(job).filter(move |found| found.strength == strength);
        let is_leftover =
            |found: &Candidate, job: &JobTree| is_leftover(found, job, read.cursor(&found.path));
        let mut settled = Self { parts: self.parts.clone(), ..Self::default() };
        let survives = |job: &&JobTree| {
            let mut cursors = self.logs_of(job.id).filter_map(|path| read.cursor(path));
            let is_own = |cursor: &Cursor| cursor.has_points && cursor.writer == Some(job.id);
            self.survivors.contains(&job.id) || job.left_by.is_some() && cursors.any(is_own)
        };
        settled.survivors = jobs.iter().filter(survives).map(|job| job.id).collect();
        settled.parts.retain(|part, _| jobs.iter().any(|job| job.id == *part));

        // An orphan gets only what no other job writes.
        let (orphans, others): (Vec<&JobTree>, Vec<_>) =
            jobs.iter().partition(|job| job.left_by.is_some());
        let mut elders = BTreeMap::new();
        for (group, strength) in [&others, &orphans]
            .into_iter()
            .flat_map(|it| [(it, Strength::Stream), (it, Strength::Open)])
        {
            for job in group {
                for found in of_strength(job, strength) {
                    if settled.owner(&found.path).is_some() {
                        let elder = settled.join(self, (found, job), jobs, read);
                        elders.extend(elder.map(|elder| (job.id, elder)));
                    } else if self.writers(&found.path).contains(&job.id)
                        || !is_leftover(found, job)
                    {
                        settled.take(found, job.id);
                    }
                }
            }
        }
        for job in jobs {
            let Some(&(elder, relation)) = elders.get(&job.id) else { continue };
            let mut sure = candidates(job).filter(|found| found.strength <= Strength::Named);
            if sure.all(|found| settled.writers(&found.path).contains(&elder)) {
                settled.merged.insert(job.id, elder);
                settled.parts.extend((relation == Relation::Part).then_some((job.id, elder)));
            }
        }

        // A log that is not held stays with the job that had it. A new one goes to the
        // youngest job that names it or, as a guess, to the only job that it could be from.
        let unmerged = Vec::from_iter(others.into_iter().filter(|job| !settled.is_merged(job.id)));
        for strength in [Strength::Named, Strength::Guessed, Strength::Nearby] {
            for job in &unmerged {
                for found in of_strength(job, strength) {
                    if self.owner(&found.path) == Some(job.id) {
                        settled.take(found, job.id);
                    }
                }
            }
            for job in unmerged.iter().rev() {
                let is_free = |found: &&Candidate| {
                    settled.owner(&found.path).is_none() && !is_leftover(found, job)
                };
                let free: Vec<&Candidate> = of_strength(job, strength).filter(is_free).collect();
                let is_contested = |found: &Candidate| {
                    let mut rivals = unmerged
                        .iter()
                        .filter(|it| it.id != job.id && settled.logs_of(it.id).next().is_none());
                    rivals.any(|rival| candidates(rival).any(|it| it.path == found.path))
                };
                let has_guess = candidates(job).any(|found| {
                    found.strength >= Strength::Guessed
                        && settled.owner(&found.path) == Some(job.id)
                });
                let is_plain = matches!(free[..], [only] if !has_guess && !is_contested(only));
                if strength == Strength::Named || is_plain {
                    free.into_iter().for_each(|found| settled.take(found, job.id));
                }
            }
        }
        settled
    }

    /// Takes a job that holds a file which is already another's. Returns the job that it may be merged into.
    fn join(
        &mut self,
        before: &Self,
        (found, job): (&Candidate, &JobTree),
        jobs: &[JobTree],
        read: &impl LastRead,
    ) -> Option<(ProcessId, Relation)> {
        let writers = self.writers.get_mut(&found.path)?;
        let age = |id| jobs.iter().position(|it| it.id == id);
        for other in writers.clone().iter().filter_map(|id| jobs.iter().find(|it| it.id == *id)) {
            let shared =
                [other.id, job.id].iter().all(|it| before.writers(&found.path).contains(it));
            let is_older = age(other.id) < age(job.id);
            let (elder, younger) = if is_older { (other, job) } else { (job, other) };
            match relation(elder, younger, shared || read.has_curves(elder.id)) {
                _ if other.uid != job.uid => return None,
                relation @ (Relation::Part | Relation::Helper) if is_older => {
                    return Some((other.id, relation));
                }
                _ if job.left_by.is_some() || !found.is_held() => return None,
                Relation::Successor if is_older => writers.retain(|it| *it != other.id),
                Relation::Separate => {}
                _ => return None,
            }
        }
        writers.insert(writers.partition_point(|it| age(*it) < age(job.id)), job.id);
        None
    }

    pub fn writers(&self, path: &str) -> &[ProcessId] {
        self.writers.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn owner(&self, path: &str) -> Option<ProcessId> {
        self.writers(path).first().copied()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.writers.keys().map(String::as_str)
    }

    pub fn logs_of(&self, job: ProcessId) -> impl Iterator<Item = &str> {
        let own = self.writers.iter().filter(move |(_, writers)| writers.contains(&job));
        own.map(|(path, _)| path.as_str())
    }

    /// Why a log of `job` gives no curve, if that is because another job writes it too.
    pub fn sharing(&self, path: &str, job: ProcessId) -> Option<String> {
        let writers = Some(self.writers(path)).filter(|writers| writers.contains(&job))?;
        let other = name(*writers.iter().find(|other| **other != job)?);
        let remedy = match job.from_slurm {
            true => "`--output=%j.out`",
            false => "`>run1.log 2>&1`, or start it with `aggregator run`",
        };
        Some(format!(
            "it shares {path} with {other}, and their lines cannot be told apart. \
             Give each job its own log, as with {remedy}"
        ))
    }

    pub fn is_merged(&self, job: ProcessId) -> bool {
        self.merged.contains_key(&job)
    }

    /// The job that this one counts as: itself, or the one that it is merged into.
    pub fn whole(&self, job: ProcessId) -> ProcessId {
        self.merged.get(&job).copied().unwrap_or(job)
    }

    /// Why a candidate of `job` is not followed as its log.
    pub fn rejection(&self, found: &Candidate, job: ProcessId) -> Option<String> {
        match self.owner(&found.path) {
            _ if self.writers(&found.path).contains(&job) => None,
            Some(owner) => Some(format!("it is read as the log of {}", name(owner))),
            None if found.is_surplus || self.logs_of(job).count() >= MAX_LOGS_PER_JOB => {
                Some(format!("the job already has {MAX_LOGS_PER_JOB} logs"))
            }
            None => Some("it could be another job's. Name it with --log".into()),
        }
    }

    fn take(&mut self, found: &Candidate, job: ProcessId) {
        if self.owner(&found.path).is_none() && self.logs_of(job).count() < MAX_LOGS_PER_JOB {
            self.writers.insert(found.path.clone(), vec![job]);
        }
    }
}

/// `has_curves` says whether the elder has shown itself to be a training, whatever its command.
fn relation(elder: &JobTree, younger: &JobTree, has_curves: bool) -> Relation {
    let is_child = younger.descends_from(elder);
    let is_other_script = younger.command.entry() != elder.command.entry();
    match (elder.is_training(), younger.is_training()) {
        _ if elder.id.from_slurm || younger.id.from_slurm => Relation::Separate,
        _ if younger.is_rank_beside(elder) => Relation::Part,
        (true, _) if is_child => Relation::Part,
        (false, true) if is_child || is_other_script && !has_curves => Relation::Successor,
        (_, false) if is_child || is_other_script => Relation::Helper,
        _ => Relation::Separate,
    }
}

/// Whether a file is still another job's log. A job that may merely be near it, or have inherited
/// it, shows that it writes the file by adding to it once that job's own lines have been read.
fn is_leftover(found: &Candidate, job: &JobTree, cursor: Option<&Cursor>) -> bool {
    let is_orphan = job.left_by.is_some();
    let Some(cursor) = cursor.filter(|it| it.writer.is_some() || it.segment > 0) else {
        return is_orphan && found.size.is_none_or(|size| Some(size) == found.first_size);
    };
    let started_later =
        cursor.writer.map(|last| last.from_slurm || last.start_ticks < job.id.start_ticks);
    let is_writer = match found.strength {
        _ if cursor.writer == Some(job.id) => true,
        _ if is_orphan => false,
        Strength::Stream => job.is_training() || started_later == Some(true),
        Strength::Open => found.is_held() && started_later.unwrap_or(job.is_training()),
        _ => false,
    };
    !is_writer && (cursor.open || found.size.is_none_or(|size| size == cursor.writer_end))
}

fn name(job: ProcessId) -> String {
    format!("{} {}", if job.from_slurm { "job" } else { "pid" }, job.pid)
}
