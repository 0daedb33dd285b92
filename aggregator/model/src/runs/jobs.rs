//! Applies a host's list of live jobs, its exits, and what Slurm and its GPUs say of them.

use std::collections::BTreeSet;

use gpuwatch_proto::{Exit, Job, Jobs, SlurmJob};

use super::{
    gpu_errors::GpuError,
    launches,
    record::{Attempt, RunRecord},
    table::{JobKey, Reporter, RunTable, first_id},
};
use crate::registry::HostId;

/// How far a node's clock may be behind its controller's.
const CLOCK_SLACK_SECONDS: f64 = 60.0;

impl RunTable {
    /// The stored runs that these jobs may be, as when `aggregator run` tells again of an old one.
    pub fn missing_for_jobs(&self, from: Reporter<'_>, jobs: &[Job]) -> Vec<String> {
        let keys = jobs.iter().filter_map(|job| Some(from.key(job.id?)));
        let unknown = keys.filter(|key| !self.run_of_job.contains_key(key));
        let ids = unknown.map(|key| first_id(&key.seed(from.host_name)));
        ids.filter(|id| self.is_on_record(id) && !self.is_loaded(id)).collect()
    }

    /// Takes every live job that a login sees. Those that are not among them have ended. A job is
    /// its own account's to report, and the login that `reads_gpus` reports the rest.
    pub fn take_jobs(&mut self, from: Reporter<'_>, reads_gpus: bool, report: Jobs, now: f64) {
        let Jobs { jobs, awaits_slurm, exits, .. } = report;
        let listed = BTreeSet::from_iter(jobs.iter().filter_map(|job| Some(from.key(job.id?))));
        let is_gone = |attempt: &&Attempt| {
            attempt.alive
                && attempt.login.as_ref().map_or(reads_gpus, |login| login == from.login)
                && !(awaits_slurm && attempt.process().from_slurm)
        };
        let gone = self.attempts_on(from.host).map(|(_, attempt)| attempt).filter(is_gone);
        let gone = Vec::from_iter(gone.map(JobKey::of).filter(|key| !listed.contains(key)));
        for key in &gone {
            self.edit_attempt(key).into_iter().for_each(|attempt| attempt.alive = false);
        }
        exits.iter().for_each(|exit| self.take_exit(from, exit));
        let new_groups =
            BTreeSet::from_iter(jobs.into_iter().filter_map(|job| self.take_job(from, job, now)));
        new_groups.iter().for_each(|key| self.gather(key));
        // A job may come and go within one report.
        exits.iter().for_each(|exit| self.take_exit(from, exit));
        for key in gone.iter().chain(&listed) {
            if let Some(id) = self.run_of_job.get(key).cloned() {
                self.settle(&id, now);
            }
        }
    }

    pub fn take_slurm(&mut self, host: HostId, jobs: &[SlurmJob]) {
        let news = self.attempts_on(host).filter_map(|(_, attempt)| {
            let job = jobs.iter().find(|job| Some(job.id) == attempt.slurm_id())?;
            let is_its = attempt.start_time >= job.submit_time() - CLOCK_SLACK_SECONDS;
            (is_its && attempt.slurm.as_deref() != Some(job)).then(|| (JobKey::of(attempt), job))
        });
        for (key, job) in Vec::from_iter(news) {
            self.edit_attempt(&key)
                .into_iter()
                .for_each(|it| it.slurm = Some(Box::new(job.clone())));
        }
    }

    /// Notes an error against the runs that were on its GPU.
    pub fn take_gpu_error(&mut self, from: Reporter<'_>, error: &GpuError) {
        let is_hit = |(run, attempt): &(&RunRecord, &Attempt)| {
            error.hits(run, attempt) && run.attempts.iter().all(|it| it.launch <= attempt.launch)
        };
        let runs = self.attempts_on(from.host).filter(is_hit).map(|(run, _)| run.id.clone());
        let runs = BTreeSet::from_iter(runs);
        for id in runs.iter().filter(|_| error.is_fault || runs.len() == 1) {
            self.edit(id).into_iter().for_each(|run| error.note(run, from.host_name));
        }
    }

    /// The time that a host was out of sight is no pause of its runs.
    pub fn interrupt(&mut self, host: HostId) {
        for id in
            self.files.get(&host).into_iter().flatten().flat_map(|(_, it)| it.segments.values())
        {
            let gaps = self.runs.get_mut(id).and_then(|run| run.gaps.as_mut());
            gaps.into_iter().for_each(|gaps| gaps.is_watched = false);
        }
    }

    pub fn set_stall(&mut self, id: &str, since: Option<f64>) {
        self.edit(id).into_iter().for_each(|run| run.stalled_since = since);
    }

    /// Returns the key of the job's group, if that is new.
    fn take_job(&mut self, from: Reporter<'_>, mut job: Job, now: f64) -> Option<String> {
        let key = from.key(job.id?);
        if self.attempt(&key).is_none() {
            self.add_attempt(
                from,
                &key,
                job.start_time.filter(|it| it.is_finite()).unwrap_or(now),
                now,
            );
        }
        let (run, before) = self.attempt(&key)?;
        let mut after = before.clone();
        if before.login.as_ref().is_some_and(|other| other != from.login) {
            // Its own account hears of its GPUs only at second hand, and so later.
            if before.job.gpus.is_empty() && !job.gpus.is_empty() {
                (after.job.gpus, after.job.training) = (job.gpus, true);
            }
        } else {
            after.alive = !(key.process.from_slurm && run.has_processes());
            after.login = job.own.then(|| from.login.into());
            // A source that has just started does not know what the last one had seen of a job.
            job.training |= before.job.training;
            job.gpus = if job.gpus.is_empty() { after.job.gpus } else { job.gpus };
            job.group = job.group.or(after.job.group);
            job.search.iter_mut().for_each(|search| search.candidates = Vec::new());
            after.job = job;
        }
        after.gpu_time = after.gpu_time.or((!after.job.gpus.is_empty()).then_some(now));
        if after == *before {
            return None;
        }
        let new_group =
            launches::key(&after).filter(|new| launches::key(before).as_ref() != Some(new));
        let begins_in_slurm =
            after.job.slurm.is_some() && after.job.training && !before.job.training;
        *self.edit_attempt(&key)? = after;
        if begins_in_slurm {
            self.join_requeued(&key, now);
            self.join_slurm_views(&key);
        }
        let run = self.runs.get_mut(self.run_of_job.get(&key)?)?;
        run.host = run.head()?.host;
        new_group
    }

    fn add_attempt(&mut self, from: Reporter<'_>, key: &JobKey, start_time: f64, now: f64) {
        let id = self.create(from.host, &key.seed(from.host_name), start_time, now);
        let attempt = Attempt {
            host: key.host,
            boot_id: key.boot_id.clone(),
            job: Job { id: Some(key.process), ..Job::default() },
            start_time,
            launch: self.next_id(),
            first_run_id: id.clone(),
            ..Attempt::default()
        };
        if let Some(run) = self.edit(&id) {
            run.attempts = vec![attempt];
        }
        self.index(&id);
    }

    fn take_exit(&mut self, from: Reporter<'_>, exit: &Exit) {
        let Some(job) = exit.job.filter(|_| exit.code.is_some() != exit.signal.is_some()) else {
            return;
        };
        let key =
            Reporter { boot_id: exit.boot_id.as_deref().unwrap_or(from.boot_id), ..from }.key(job);
        let is_news = self.attempt(&key).is_some_and(|(_, attempt)| {
            attempt.exit.is_none() && attempt.login.as_ref().is_none_or(|login| login == from.login)
        });
        if is_news && let Some(attempt) = self.edit_attempt(&key) {
            attempt.exit = Some(exit.clone());
            self.has_urgent_changes = true;
        }
    }
}
