//! Remembers the processes that matter, so that each is asked about only once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use gpuwatch_proto::{GpuProcess, GpuReading, ProcessId};

use super::{
    Command, JobTree, ProcStat, Visibility,
    containers::Containers,
    jobs::{MAX_ANCESTORS, Process, Table},
    masters::Masters,
    orphans::Orphans,
    users::Users,
};
use crate::{host::Boot, machine::Machine};

/// Until it is this many seconds old, a process may still be about to `exec`.
const SETTLING_SECONDS: f64 = 2.0;

/// Names the GPUs' processes, and groups them and the account's CPU training into jobs.
pub struct Tracker {
    own_uid: u32,
    visibility: Visibility,
    table: Table,
    /// The processes whose command line will not be read again.
    settled: BTreeSet<ProcessId>,
    watched: BTreeSet<u32>,
    /// A job that has held a GPU stays a job for as long as it lives.
    gpu_jobs: BTreeMap<ProcessId, Vec<u32>>,
    users: Users,
    containers: Containers,
    masters: Masters,
    orphans: Orphans,
}

impl Tracker {
    pub fn new(own_uid: u32, visibility: Visibility) -> Self {
        Self {
            own_uid,
            visibility,
            table: Table::default(),
            settled: BTreeSet::new(),
            watched: BTreeSet::new(),
            gpu_jobs: BTreeMap::new(),
            users: Users::default(),
            containers: Containers::default(),
            masters: Masters::default(),
            orphans: Orphans::default(),
        }
    }

    /// The processes, of any account, that the next update needs fresh stats of.
    pub fn watched(&self) -> &BTreeSet<u32> {
        &self.watched
    }

    /// `stats` holds the account's own processes and the watched ones. Fills in each
    /// GPU process's user, command and start, and returns the jobs, oldest first.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        stats: Vec<ProcStat>,
        gpus: &mut [GpuReading],
        (boot, now): (Boot, Duration),
    ) -> Result<Vec<JobTree>, M::Error> {
        self.replace_table(stats);
        let listed: Vec<(u32, Option<u32>)> = gpus
            .iter()
            .flat_map(|gpu| gpu.processes.iter().map(|process| (process.pid, gpu.index)))
            .collect();
        self.visibility.check(machine, gpus).await?;
        let others = self.table.0.iter().filter(|(_, process)| !process.stat.is_plumbing());
        let others: Vec<u32> = others.map(|(pid, _)| *pid).collect();
        self.identify(machine, &others, boot).await?;
        self.visibility.deduce(machine, &self.table, now).await?;
        let holders =
            listed.into_iter().filter_map(|(pid, gpu)| Some((self.visibility.local(pid)?, gpu)));
        let mut holders = Vec::from_iter(holders);
        self.learn_about(machine, &holders, boot).await?;
        let is_service = |process: &Process| process.command().and_then(Command::service).is_some();
        let services =
            holders.extract_if(.., |(pid, _)| self.table.0.get(pid).is_some_and(is_service));
        let services =
            Vec::from_iter(services.filter_map(|(pid, _)| self.table.0.get(&pid)?.uid()));

        let mut jobs = self.table.jobs(self.own_uid, &holders, &self.gpu_jobs, boot);
        self.orphans.mark(&mut jobs, &self.table, &holders);
        let gpu_jobs = jobs.iter().filter(|job| !job.gpus.is_empty());
        self.gpu_jobs = gpu_jobs.map(|job| (job.id, job.gpus.clone())).collect();

        self.users.learn(machine, jobs.iter().map(|job| job.uid).chain(services), now).await?;
        // Podman has no daemon: each account knows only its own, and to ask makes files in its home.
        let may_ask = |job: &&JobTree| {
            let is_podman = job.container.as_deref().is_some_and(|it| it.runtime() == "podman");
            !is_podman || [0, job.uid].contains(&self.own_uid)
        };
        let containers = jobs.iter().filter(may_ask).filter_map(|job| job.container.as_deref());
        self.containers.learn(machine, &Vec::from_iter(containers), now).await?;
        let groups = jobs.iter_mut().filter_map(|job| job.group.as_mut());
        self.masters.resolve(machine, groups.collect()).await?;
        for job in &mut jobs {
            job.user = self.users.name(job.uid);
            self.containers.name(&mut job.container);
        }
        for holder in gpus.iter_mut().flat_map(|gpu| &mut gpu.processes) {
            self.describe(holder, boot);
        }
        Ok(jobs)
    }

    fn describe(&self, holder: &mut GpuProcess, boot: Boot) {
        let process = self.visibility.local(holder.pid).and_then(|pid| self.table.0.get(&pid));
        if let Some(process @ Process { stat, identity: Some((uid, command)), cgroup, .. }) =
            process
        {
            holder.start_time = boot.start_time(stat.id.start_ticks);
            holder.user = Some(self.users.name(*uid));
            holder.command = Some(command.masked().into());
            holder.kind = command.service().map_or(holder.kind, Into::into);
            let job = process.slurm_job();
            holder.in_slurm = Some(cgroup.in_slurm || job.is_some());
            (holder.slurm_job_id, holder.slurm_job_name) =
                job.map_or((None, None), |it| (Some(it.id), it.name));
            holder.container.clone_from(&cgroup.container);
            self.containers.name(&mut holder.container);
        }
        holder.no_user_reason = holder.user.is_none().then(|| self.visibility.why_unseen().into());
    }

    fn replace_table(&mut self, stats: Vec<ProcStat>) {
        let mut before = std::mem::take(&mut self.table.0);
        for stat in stats {
            let known = before.remove(&stat.id.pid).filter(|known| known.stat.id == stat.id);
            if known.as_ref().is_some_and(|known| known.stat.comm != stat.comm) {
                self.settled.remove(&stat.id);
            }
            self.table
                .0
                .entry(stat.id.pid)
                .or_insert(Process { stat, ..known.unwrap_or_default() });
        }
        self.settled.retain(|id| self.table.0.get(&id.pid).is_some_and(|it| it.stat.id == *id));
    }

    /// Completes the table for whatever could be part of a job, and for its ancestors.
    async fn learn_about<M: Machine>(
        &mut self,
        machine: &mut M,
        holders: &[(u32, Option<u32>)],
        boot: Boot,
    ) -> Result<(), M::Error> {
        let mut level: BTreeSet<u32> = holders.iter().map(|(pid, _)| *pid).collect();
        level.extend(self.gpu_jobs.keys().map(|id| id.pid));
        level.extend(self.table.cpu_candidates(self.own_uid));
        // Those that were watched and are not in the table are gone or hidden.
        let asked = std::mem::take(&mut self.watched);
        for _ in 0..=MAX_ANCESTORS {
            let pids: Vec<u32> = level.difference(&self.watched).copied().collect();
            let is_new = |pid: &u32| !self.table.0.contains_key(pid) && !asked.contains(pid);
            let new: Vec<u32> = pids.iter().copied().filter(is_new).collect();
            if !new.is_empty() {
                for stat in machine.stats(&new).await? {
                    self.table.0.insert(stat.id.pid, Process { stat, ..Process::default() });
                }
            }
            let nameless =
                |pid: &u32| self.table.0.get(pid).is_some_and(|it| it.identity.is_none());
            let nameless: Vec<u32> = pids.iter().copied().filter(nameless).collect();
            self.identify(machine, &nameless, boot).await?;
            let parents = pids.iter().filter_map(|pid| self.table.0.get(pid));
            level = parents.map(|process| process.stat.parent).filter(|pid| *pid > 0).collect();
            self.watched.extend(pids);
        }
        Ok(())
    }

    async fn identify<M: Machine>(
        &mut self,
        machine: &mut M,
        pids: &[u32],
        boot: Boot,
    ) -> Result<(), M::Error> {
        let ids = pids.iter().filter_map(|pid| self.table.0.get(pid)).map(|it| it.stat.id);
        let ids: Vec<ProcessId> = ids.filter(|id| !self.settled.contains(id)).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let pids: Vec<u32> = ids.iter().map(|id| id.pid).collect();
        for identity in machine.identities(&pids).await? {
            let Some(process) = self.table.0.get_mut(&identity.pid) else { continue };
            // The command line of a process that is exiting reads as empty.
            let argv = match (identity.argv.concat().is_empty(), &process.identity) {
                (false, _) => identity.argv,
                (true, None) => vec![format!("[{}]", process.stat.comm)],
                (true, Some(_)) => continue,
            };
            process.identity = Some((identity.uid, Arc::new(Command::new(argv))));
            (process.cgroup, process.environment) = (identity.cgroup, identity.environment);
        }
        let is_settled =
            |id: &ProcessId| boot.age(id.start_ticks).is_none_or(|age| age > SETTLING_SECONDS);
        self.settled.extend(ids.into_iter().filter(is_settled));
        Ok(())
    }
}
