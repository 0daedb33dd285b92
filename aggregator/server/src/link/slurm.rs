//! What a link remembers of Slurm from one connection to the next.

use std::{collections::BTreeMap, time::Duration};

use gpuwatch_core::slurm::{PERIOD, first_of};
use gpuwatch_model::Model;
use gpuwatch_proto::{AskSlurm, Cursor, Host, Job, LogBatch, ProcessId, SlurmJob, SlurmReport};
use tokio::time::sleep;

use crate::{clock::steady, fleet::Fleet};

/// The login node's readings wait this long too, so it is well under what makes a link offline.
const NODE_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);
const MAX_REMEMBERED_JOBS: usize = 4096;

#[derive(Default)]
pub(super) struct SlurmMemory {
    next_query: Duration,
    has_answered: bool,
    /// A query has been made as the session began, and its result is awaited.
    pub is_awaited: bool,
    /// The jobs on other nodes that have been met, each with whether it is left to its own node.
    left_to_node: BTreeMap<ProcessId, bool>,
}

impl SlurmMemory {
    /// Takes the cursors of a new session, and returns what that should know of the earlier ones.
    pub fn begin(&mut self, cursors: &[Cursor], now: Duration) -> AskSlurm {
        let followed =
            cursors.iter().filter(|cursor| cursor.open).filter_map(|cursor| cursor.writer);
        self.left_to_node.extend(followed.filter(|job| job.from_slurm).map(|job| (job, false)));
        let delay = self.next_query.saturating_sub(now);
        self.is_awaited = delay.is_zero();
        if self.is_awaited {
            self.next_query = now + PERIOD;
        }
        let has_answered = self.has_answered || !self.left_to_node.is_empty();
        AskSlurm { delay: delay.as_secs_f64(), has_answered, ..AskSlurm::default() }
    }

    pub fn take(&mut self, report: &SlurmReport, now: Duration) {
        (self.next_query, self.is_awaited) = (now + PERIOD, false);
        if report.error.is_none() {
            self.has_answered |= !report.unconfigured;
        }
    }

    /// The first node of each job that has not been met before.
    pub fn nodes_of_new(&self, jobs: &[Job]) -> Vec<String> {
        let is_new = |job: &&Job| {
            job.id.is_some_and(|id| id.from_slurm && !self.left_to_node.contains_key(&id))
        };
        jobs.iter().filter(is_new).map(first_node).collect()
    }

    /// Leaves out the jobs whose first node is `watched`, and so reports them and their output.
    /// Each is decided once. If its node reports one that was kept, the model joins the two.
    pub fn sift(&mut self, jobs: &mut Vec<Job>, watched: &[String]) {
        jobs.retain(|job| {
            let Some(id) = job.id.filter(|id| id.from_slurm) else { return true };
            !*self.left_to_node.entry(id).or_insert_with(|| watched.contains(&first_node(job)))
        });
        while self.left_to_node.len() > MAX_REMEMBERED_JOBS {
            let is_live = |id: &ProcessId| jobs.iter().any(|job| job.id == Some(*id));
            let Some(oldest) = self.left_to_node.keys().copied().find(|id| !is_live(id)) else {
                break;
            };
            self.left_to_node.remove(&oldest);
        }
    }

    pub fn is_left_out(&self, batch: &LogBatch) -> bool {
        let writer = batch.cursor.as_ref().and_then(|cursor| cursor.writer);
        writer.is_some_and(|job| self.left_to_node.get(&job) == Some(&true))
    }
}

/// The nodes that other hosts than `own` report. One that is still connecting may never come up,
/// so it is waited for a little, and only if its name is `wanted`.
pub(super) async fn watched_nodes(fleet: &Fleet, own: &str, wanted: Vec<String>) -> Vec<String> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let (own, deadline) = (own.to_owned(), steady() + NODE_PATIENCE);
    let look = move |state: &Model| {
        let others = || state.each_host(&[]).filter(|host| host.name != own);
        let mut starting = others()
            .filter(|host| is_starting(host))
            .filter_map(|host| host.name.split('.').next());
        let is_awaited = starting.any(|name| wanted.iter().any(|node| node == name));
        let nodes = others()
            .filter(|host| host.online)
            .filter_map(|host| host.slurm.as_ref()?.node.clone());
        (Vec::from_iter(nodes), is_awaited)
    };
    loop {
        let (nodes, is_awaited) = fleet.ask(look.clone()).await.unwrap_or_default();
        if !is_awaited || steady() >= deadline {
            return nodes;
        }
        sleep(LOOK_EVERY).await;
    }
}

/// The one that runs its batch script.
fn first_node(job: &Job) -> String {
    first_of(job.slurm.as_deref().map_or("", SlurmJob::nodes))
}

fn is_starting(host: &Host) -> bool {
    host.connecting || host.slurm.as_ref().is_some_and(|slurm| slurm.pending)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_reconnect_is_not_to_ask_sooner() {
        let (mut memory, at) = (SlurmMemory::default(), Duration::from_secs);
        assert_eq!([0, 1].map(|now| memory.begin(&[], at(now)).delay), [0.0, 29.0]);
        memory.take(&SlurmReport::default(), at(31));
        assert_eq!([40, 61, 62].map(|now| memory.begin(&[], at(now)).delay), [21.0, 0.0, 29.0]);
    }

    #[test]
    fn a_job_whose_first_node_is_watched_is_left_to_it_unless_it_is_already_followed() {
        let id = |pid| ProcessId { pid, start_ticks: 0, from_slurm: true };
        let job = |(pid, nodes): (u32, &str)| {
            let slurm = Some(SlurmJob { nodes: Some(nodes.into()), ..SlurmJob::default() });
            Job { id: Some(id(pid)), slurm: slurm.map(Box::new), ..Job::default() }
        };
        let cursor = |pid| Cursor { writer: Some(id(pid)), open: true, ..Cursor::default() };
        let mut memory = SlurmMemory::default();
        memory.begin(&[cursor(3)], Duration::ZERO);
        let mut jobs = [(1, "n[2-3]"), (2, "n[1-2]"), (3, "n2")].map(job).into();
        memory.sift(&mut jobs, &["n2".into()]);
        assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id)), [2, 3].map(|it| Some(id(it))));
        let is_left_out = |pid| {
            memory.is_left_out(&LogBatch { cursor: Some(cursor(pid)), ..LogBatch::default() })
        };
        assert_eq!([1, 2, 3].map(is_left_out), [true, false, false]);
    }
}
