//! Looks for the logs of every live job.

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_proto::ProcessId;

use super::{
    candidate::{Candidate, Strength},
    descriptors,
    findings::Findings,
    paths,
};
use crate::{
    machine::{Forecast, Listing, Machine, Now},
    process::JobTree,
    tail::Pane,
};

/// The findings for every live job, by pid and start time. Misses are retried.
#[derive(Default)]
pub(crate) struct Discovery {
    findings: BTreeMap<ProcessId, Findings>,
    /// Whether a job on a terminal may have its tmux pane read.
    read_panes: bool,
    has_updated: bool,
}

impl Discovery {
    pub fn new(read_panes: bool) -> Self {
        Self { read_panes, ..Self::default() }
    }

    pub fn findings(&self, job: ProcessId) -> Option<&Findings> {
        self.findings.get(&job)
    }

    /// The job may be done with a log. If it opens logs itself, its next is looked for eagerly.
    pub fn note_pause(&mut self, job: ProcessId, now: Duration) {
        if let Some(findings) = self.findings.get_mut(&job) {
            findings.note_pause(now);
        }
    }

    /// What an update at this time will ask, if the jobs stay as they are.
    pub fn forecast(
        &self,
        jobs: &[JobTree],
        has_curves: impl Fn(ProcessId) -> bool,
        now: Duration,
    ) -> Forecast {
        let mut forecast = Forecast::default();
        for job in jobs {
            let has_curves = has_curves(job.id);
            let Some(findings) = self.findings(job.id) else { continue };
            if findings.may_be_waiting(has_curves) {
                forecast.commands.extend(findings.waiting.question(job, now));
            }
            if !findings.is_due(has_curves, now) {
                continue;
            }
            forecast.open_files.extend(&job.members);
            forecast.open_files.extend(job.pipe_readers().filter(|_| findings.is_piped));
            let places = paths::places(job, findings, has_curves, now);
            forecast.listings.extend(places.into_iter().map(|place| place.listing));
            if self.read_panes && findings.only_terminal().is_some() {
                forecast.commands.push(Pane::LIST.map(String::from).into());
            }
        }
        forecast
    }

    /// Looks at the jobs that are due a look.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: &[JobTree],
        has_curves: impl Fn(ProcessId) -> bool,
        Now { steady: now, .. }: Now,
    ) -> Result<(), M::Error> {
        self.findings.retain(|id, _| jobs.iter().any(|job| job.id == *id));
        let seen_from_birth = std::mem::replace(&mut self.has_updated, true);
        let mut due = Vec::new();
        for job in jobs {
            let new = || Findings { first_look: now, seen_from_birth, ..Findings::default() };
            let findings = self.findings.entry(job.id).or_insert_with(new);
            findings.candidates.iter_mut().for_each(|found| found.size = None);
            if findings.may_be_waiting(has_curves(job.id)) {
                let age = now.saturating_sub(findings.first_look);
                findings.waiting.check(machine, job, (age, now)).await?;
            }
            findings.add_own_log(job);
            if findings.is_due(has_curves(job.id), now) {
                findings.last_look = Some(now);
                due.push(job);
            }
            findings.is_busy = job.cpu_ticks != findings.cpu_ticks;
            findings.cpu_ticks = job.cpu_ticks;
        }
        if due.is_empty() {
            return Ok(());
        }

        let mut open = descriptors::inspect(machine, &due).await?;
        let mut searches = Vec::new();
        for job in due {
            let Some(findings) = self.findings.get_mut(&job.id) else { continue };
            findings.views.translate(machine, job, &mut open).await?;
            match job.id.from_slurm {
                true => findings.add_outputs(job),
                false => descriptors::add_held(findings, job, &open),
            }
            let places = paths::places(job, findings, has_curves(job.id), now);
            searches.extend(places.into_iter().map(|place| (job, place)));
            if findings.is_due_a_walk(now) {
                findings.last_walk = Some(now);
            }
            if let Some(terminal) = findings.only_terminal().filter(|_| self.read_panes)
                && let Some(pane) = Pane::on_terminal(machine, terminal).await?
            {
                let reason = "its tmux pane, read as best effort".into();
                let path = pane.log_path(job.id.pid);
                findings.add(Candidate::new(path, reason, Strength::Named));
            }
        }
        if searches.is_empty() {
            return Ok(());
        }
        let listings: Vec<Listing> =
            searches.iter().map(|(_, place)| place.listing.clone()).collect();
        for ((job, place), files) in searches.iter().zip(machine.list(&listings).await?) {
            if let Some(findings) = self.findings.get_mut(&job.id) {
                place.add_files(findings, job, files);
            }
        }
        Ok(())
    }
}
