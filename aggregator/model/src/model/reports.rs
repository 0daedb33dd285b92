//! Applies what the links say.

use gpuwatch_proto::{
    Cursor, Gpu, Host, Jobs, LogBatch, Reading, SlurmReport, watch_fleet_response::Change,
};

use super::{publishing::Audience, state::Model};
use crate::{
    history::Covered,
    hosts::{Enrolment, Session, by_reading},
    notice::Notice,
    registry::HostLogin,
    runs::{GpuError, Reporter},
};

/// What a link says.
pub enum Event {
    /// It is watched from now on, or afresh.
    Added(Enrolment),
    Removed,
    Down(String),
    /// It has stopped sampling, because nobody is watching.
    Idle,
    /// A source has begun to report.
    Session(Session),
    Reading(Box<Reading>),
    Slurm(Box<SlurmReport>),
    Jobs {
        jobs: Jobs,
        reads_gpus: bool,
    },
    Batch(Box<LogBatch>),
    CaughtUp,
    /// How what it sends is being cut down, or that it no longer is.
    Capped(Option<String>),
}

impl Model {
    /// The stored runs that must be loaded before this event is applied. Nearly always there are none.
    pub fn missing_runs(
        &self,
        HostLogin { host: name, login }: &HostLogin,
        event: &Event,
    ) -> Vec<String> {
        let from = |boot_id| {
            Some(Reporter { host: self.hosts.get(name)?.id, host_name: name, login, boot_id })
        };
        let missing = match event {
            Event::Jobs { jobs, .. } => {
                from(&jobs.boot_id).map(|from| self.runs.missing_for_jobs(from, &jobs.jobs))
            }
            Event::Batch(batch) => from("").map(|from| self.runs.missing_for_batch(from, batch)),
            _ => None,
        };
        missing.unwrap_or_default()
    }

    /// For a source that begins to report: where each of its logs left off.
    pub fn cursors(&mut self, HostLogin { host, login }: &HostLogin) -> Vec<Cursor> {
        let Some(id) = self.registry.id(host) else { return Vec::new() };
        self.runs.interrupt(id);
        self.runs.cursors(id, login)
    }

    pub fn apply(&mut self, HostLogin { host: name, login }: &HostLogin, event: Event, now: f64) {
        let Some(state) = self.hosts.get_mut(name) else { return };
        if let Event::Added(_) = event {
            state.host.name.clone_from(name);
            state.links.entry(login.clone()).or_default();
        }
        let gpus_before = if let Event::Batch(_) = event { 0 } else { state.gpus().len() };
        let Some(link) = state.links.get_mut(login) else { return };
        let from = Reporter { host: state.id, host_name: name, login, boot_id: "" };
        let is_routine = link.login.online && matches!(event, Event::Reading(_));
        match event {
            Event::Added(enrolment) => {
                self.have_faults_changed |= enrolment.paused && self.faults.forget(name);
                link.enrol(login, enrolment);
            }
            Event::Removed => drop(state.links.remove(login)),
            Event::Down(error) => link.lose_contact(error),
            Event::Idle => link.rest(),
            Event::Session(session) => link.begin(session),
            Event::Reading(mut reading) => {
                let gpus = &mut reading.gpus.get_or_insert_default().gpus;
                let errors = if link.reads_gpus { GpuError::all(gpus, now) } else { Vec::new() };
                for error in
                    errors.iter().filter(|new| !link.gpu_errors.iter().any(|it| new.repeats(it)))
                {
                    self.runs.take_gpu_error(from, error);
                }
                link.gpu_errors = errors;
                if let Some(boot_id) = link.boot_id_if_reader().filter(|_| !gpus.is_empty()) {
                    self.have_faults_changed |= self.faults.apply(name, boot_id, gpus);
                }
                state.take_reading(login, *reading, now);
            }
            Event::Slurm(report) => {
                if report.error.is_none() {
                    link.slurm_jobs.clone_from(&report.jobs);
                }
                self.runs.take_slurm(from.host, &link.slurm_jobs);
                state.take_slurm(login, *report, now);
            }
            Event::Jobs { mut jobs, reads_gpus } => {
                link.take_jobs(&mut jobs);
                self.runs.take_jobs(
                    Reporter { boot_id: &link.jobs_boot_id, ..from },
                    reads_gpus,
                    jobs,
                    now,
                );
                self.runs.take_slurm(from.host, &link.slurm_jobs);
            }
            Event::Batch(batch) => {
                return self.runs.take_batch(
                    Reporter { boot_id: &link.jobs_boot_id, ..from },
                    *batch,
                    now,
                );
            }
            Event::Capped(how) => link.login.capped = how,
            Event::CaughtUp => (link.backfilling, link.idle) = (false, false),
        }
        let is_removed = state.links.is_empty();
        self.judge_runs_on(name, |run| !is_routine || !run.is_settled(now));
        if is_removed {
            self.loaded_hosts.remove(&from.host);
            self.hosts.shift_remove(name);
            self.judge_due_runs(now, Audience::Asker);
            self.notices.push(Notice::new(vec![name.clone()], Change::HostRemoved(name.clone())));
        } else {
            self.publish_host(name, now);
        }
        if self
            .hosts
            .get(name)
            .is_none_or(|state| state.gpus().len() != gpus_before && self.shares_boot(state))
        {
            self.find_aliases(now);
        }
    }

    /// Takes a host's readings from an outage, oldest first. They go only to history, so that
    /// nothing old shows as live. `covered` is the time that the store has readings of.
    pub fn take_late(&mut self, name: &str, mut readings: Vec<Host>, covered: Covered) {
        let Some((state, recorder)) = self.hosts.get(name).zip(self.recorder.as_mut()) else {
            return;
        };
        for host in &mut readings {
            host.same_as.clone_from(&state.host.same_as);
            host.gpus.iter_mut().for_each(|gpu: &mut Gpu| by_reading(gpu, self.rules.thresholds));
        }
        recorder.take_late(state.id, readings, &mut self.registry, covered);
    }
}
