//! Workers that outlive their trainer. They are no restart of it, but may hold its GPU memory.

use std::{collections::BTreeMap, sync::Arc};

use gpuwatch_proto::ProcessId;

use super::{
    command::Command,
    jobs::{JobTree, Table},
};
use crate::sort;

#[derive(Default)]
pub(super) struct Orphans {
    /// Each worker at the last update, with its trainer and what it ran.
    workers: BTreeMap<ProcessId, (ProcessId, Arc<Command>)>,
}

impl Orphans {
    /// Sets each job's `left_by`. `holders` pairs a pid with a GPU that it holds.
    pub fn mark(&mut self, jobs: &mut [JobTree], table: &Table, holders: &[(u32, Option<u32>)]) {
        let before = std::mem::take(&mut self.workers);
        for job in jobs {
            // A child that has since run another program was on its way to being a job.
            let known = before.get(&job.id).filter(|(_, command)| *command == job.command);
            let is_gone = |id: &ProcessId| table.0.get(&id.pid).is_none_or(|it| it.stat.id != *id);
            let trainer = known.map(|(trainer, _)| *trainer).filter(is_gone);
            job.left_by = trainer.or_else(|| looks_left(job, table).then(ProcessId::default));
            if let Some(trainer) = trainer {
                // The driver lists the memory that they keep under the trainer's pid.
                let kept = holders.iter().filter(|(pid, _)| *pid == trainer.pid);
                job.gpus.extend(kept.filter_map(|(_, gpu)| *gpu));
                sort::by(&mut job.gpus, Ord::cmp);
                job.gpus.dedup();
            }
            let workers = job.members.iter().skip(job.left_by.is_none().into());
            for worker in workers.filter_map(|pid| table.0.get(pid)) {
                let Some((_, command)) = &worker.identity else { continue };
                self.workers
                    .insert(worker.stat.id, (job.left_by.unwrap_or(job.id), command.clone()));
            }
        }
    }
}

/// Whether a job's leader is itself a worker, which init or a subreaper has adopted.
fn looks_left(job: &JobTree, table: &Table) -> bool {
    let Some(leader) = table.0.get(&job.id.pid).map(|process| &process.stat) else { return false };
    let is_fork = leader.is_fork && leader.group != job.id.pid && job.command.is_interpreter();
    let is_adopted = table.0.get(&leader.parent).is_none_or(|parent| {
        let is_script = parent.command().is_some_and(Command::is_interpreter);
        leader.parent == 1 || !is_script && parent.stat.group != leader.group
    });
    (is_fork || job.command.is_pool_worker()) && is_adopted
}
