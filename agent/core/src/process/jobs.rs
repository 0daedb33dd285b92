//! Groups processes into jobs: a launcher, its ranks and their helpers.

use std::{collections::BTreeMap, sync::Arc};

use gpuwatch_proto::{Container, JobGroup, JobWork, ProcessId, Purpose, SlurmJob};

use super::{Cgroup, Command, Environment, ProcStat, group};
use crate::{host::Boot, slurm::shown_name, sort};

/// How far above a rank its launcher can be.
pub(super) const MAX_ANCESTORS: usize = 5;
/// One more than the aggregator takes, so that it can tell users of the cut.
const MAX_JOBS: usize = 257;
const MAX_MEMBERS: usize = 24;
const MAX_NEIGHBOURS: usize = 16;
/// Ranks that a script starts one by one begin within ten seconds.
const RANK_START_TICKS: u64 = 1000;

/// One job's processes.
#[derive(Clone, Debug, Default)]
pub struct JobTree {
    /// The launcher, or the job's only process.
    pub id: ProcessId,
    pub uid: u32,
    pub user: String,
    pub command: Arc<Command>,
    pub start_time: Option<f64>,
    /// Indexes of the GPUs that it holds, or last held.
    pub gpus: Vec<u32>,
    /// The launcher first, then the ranks, then their children.
    pub members: Vec<u32>,
    /// Other processes of its process group. The rest of a pipeline is among them.
    pub neighbours: Vec<u32>,
    /// The job that started this one, if it started no other.
    pub wrapper: Option<u32>,
    /// The launcher's parent first.
    pub ancestors: Vec<u32>,
    /// Set if it is a worker that has outlived its trainer: that job, or no process if it was never seen.
    pub left_by: Option<ProcessId>,
    /// How many times Slurm has requeued it.
    pub requeues: u32,
    /// Processor time that its members have used.
    pub cpu_ticks: u64,
    pub group: Option<JobGroup>,
    /// The Slurm job that it is, or runs in.
    pub slurm: Option<SlurmJob>,
    pub container: Option<Box<Container>>,
    /// Where Slurm sends the output of a job that has no process here.
    /// Each comes as the names that it may have.
    pub outputs: Vec<Vec<String>>,
    /// By its members' commands.
    pub purpose: Purpose,
    /// The first member that is no mere shell.
    pub program: Option<u32>,
    /// Set if `aggregator run` started it. The fields below come from that record.
    pub record_path: Option<String>,
    pub name: Option<String>,
    pub own_log: Option<String>,
    /// Other files that its output goes to.
    pub copies: Vec<String>,
    pub claimed_gpus: Vec<u32>,
}

impl JobTree {
    pub fn work(&self) -> JobWork {
        JobWork { pid: self.id.pid, cpu_ticks: self.cpu_ticks }
    }

    /// Who may be reading its pipe.
    pub(crate) fn pipe_readers(&self) -> impl Iterator<Item = u32> {
        self.neighbours.iter().chain(&self.wrapper).copied()
    }

    pub(crate) fn is_training(&self) -> bool {
        self.id.from_slurm
            || self.own_log.is_some()
            || !self.gpus.is_empty()
            || self.command.looks_like_training()
    }

    pub(crate) fn descends_from(&self, elder: &Self) -> bool {
        self.ancestors.iter().any(|pid| elder.members.contains(pid))
    }

    /// Whether the two are ranks of one training that no launcher joins.
    pub(crate) fn is_rank_beside(&self, other: &Self) -> bool {
        let meet = self.group.as_ref().zip(other.group.as_ref()).is_some_and(|(ours, theirs)| {
            let is_rendezvous = !ours.key.starts_with("slurm") || ours.step.is_some();
            is_rendezvous && (&ours.key, ours.step) == (&theirs.key, theirs.step)
        });
        meet || self.id.start_ticks.abs_diff(other.id.start_ticks) <= RANK_START_TICKS
            && self.command.is_same_but_for_rank(&other.command)
    }

    pub(crate) fn has_all_members(&self) -> bool {
        self.members.len() < MAX_MEMBERS
    }
}

#[derive(Default)]
pub(super) struct Process {
    pub stat: ProcStat,
    /// Its account and command line, if they were asked for and can be read.
    pub identity: Option<(u32, Arc<Command>)>,
    pub cgroup: Cgroup,
    pub environment: Environment,
}

impl Process {
    /// Not every site has cgroups, and not every cgroup names its job.
    pub fn slurm_job(&self) -> Option<SlurmJob> {
        let told = self.environment.number("SLURM_JOB_ID");
        let id = self.cgroup.slurm_job_id.or(told)?;
        let name = self.environment.get("SLURM_JOB_NAME").filter(|_| told == Some(id));
        Some(SlurmJob { id, name: name.map(shown_name), ..SlurmJob::default() })
    }

    pub fn command(&self) -> Option<&Command> {
        self.identity.as_ref().map(|(_, command)| &**command)
    }

    fn record_path(&self) -> Option<&str> {
        self.environment.get(Environment::RECORD)
    }

    pub fn uid(&self) -> Option<u32> {
        self.identity.as_ref().map(|(uid, _)| *uid)
    }
}

/// Processes by pid.
#[derive(Default)]
pub(super) struct Table(pub BTreeMap<u32, Process>);

impl Table {
    /// The account's own processes that could be training without a GPU.
    pub fn cpu_candidates(&self, own_uid: u32) -> impl Iterator<Item = u32> {
        self.0.iter().filter_map(move |(pid, process)| {
            let (uid, command) = process.identity.as_ref()?;
            (*uid == own_uid && command.may_train()).then_some(*pid)
        })
    }

    /// The jobs, oldest first. `holders` pairs a pid with a GPU that it holds.
    pub fn jobs(
        &self,
        own_uid: u32,
        holders: &[(u32, Option<u32>)],
        earlier_gpus: &BTreeMap<ProcessId, Vec<u32>>,
        boot: Boot,
    ) -> Vec<JobTree> {
        let still_alive =
            |id: &&ProcessId| self.0.get(&id.pid).is_some_and(|it| it.stat.id == **id);
        let idle_holders = earlier_gpus.keys().filter(still_alive).map(|id| id.pid);
        let others = idle_holders.chain(self.cpu_candidates(own_uid)).map(|pid| (pid, None));

        let mut jobs = BTreeMap::new();
        let mut leaders = BTreeMap::new();
        for (pid, gpu) in holders.iter().copied().chain(others) {
            let Some(leader) = self.leader(pid) else { continue };
            let (id, Some((uid, command))) = (leader.stat.id, &leader.identity) else { continue };
            if jobs.len() == MAX_JOBS && !jobs.contains_key(&id.pid) {
                continue;
            }
            let job = jobs.entry(id.pid).or_insert_with(|| JobTree {
                id,
                uid: *uid,
                command: command.clone(),
                start_time: boot.start_time(id.start_ticks),
                members: vec![id.pid],
                record_path: leader.record_path().map(Into::into),
                ..JobTree::default()
            });
            job.gpus.extend(gpu);
            leaders.insert(id.pid, id.pid);
            if leaders.insert(pid, id.pid).is_none() {
                job.members.push(pid);
            }
        }

        let mut jobs: Vec<JobTree> = jobs.into_values().collect();
        for job in &mut jobs {
            sort::by(&mut job.gpus, Ord::cmp);
            job.gpus.dedup();
            if job.gpus.is_empty() {
                job.gpus = earlier_gpus.get(&job.id).cloned().unwrap_or_default();
            }
            self.add_relatives(job, &leaders);
            job.group = self.group(job);
            let members = || job.members.iter().filter_map(|pid| self.0.get(pid));
            let purposes = members().filter_map(Process::command).map(Command::purpose);
            job.purpose = purposes.max().unwrap_or_default();
            job.program = members().find(|it| !it.stat.is_plumbing()).map(|it| it.stat.id.pid);
            job.slurm = members().find_map(Process::slurm_job);
            job.requeues =
                members().find_map(|it| it.environment.number("SLURM_RESTART_COUNT")).unwrap_or(0);
            job.container = members().find_map(|process| process.cgroup.container.clone());
        }
        sort::by_key(&mut jobs, |job| (job.id.start_ticks, job.id.pid));
        jobs
    }

    /// A script that only runs beside the training, in the same allocation, is no part of it.
    fn group(&self, job: &JobTree) -> Option<JobGroup> {
        let command = &job.command;
        if job.gpus.is_empty() && !command.is_launcher() && !command.looks_like_training() {
            return None;
        }
        let members = job.members.iter().filter_map(|pid| self.0.get(pid));
        group::of(command, &self.0.get(&job.id.pid)?.cgroup, members.map(|it| &it.environment))
    }

    /// The topmost process of the job that `pid` is in.
    pub fn leader(&self, pid: u32) -> Option<&Process> {
        let leader = self.first_ancestor(pid)?;
        self.srun_of(leader).or(Some(leader))
    }

    /// Slurm's daemon starts the tasks of a step, but their output comes out of its `srun`.
    fn srun_of(&self, task: &Process) -> Option<&Process> {
        let command = task.command().filter(|command| !command.is_srun())?;
        let job = task.environment.get("SLURM_STEP_ID").and(task.slurm_job())?.id;
        let is_srun = |process: &&Process| process.command().is_some_and(Command::is_srun);
        let job_of = |srun: &Process| srun.slurm_job().map(|job| job.id);
        let sruns = self.0.values().filter(is_srun).filter(|srun| {
            srun.uid() == task.uid()
                && job_of(srun).is_none_or(|its| its == job)
                && srun.stat.id.start_ticks <= task.stat.id.start_ticks
                && self.0.get(&srun.stat.parent).filter(is_srun).is_none()
                // A terminal's shell runs many jobs, each with its own output.
                && srun.command().is_some_and(|it| !it.arguments().iter().any(|it| it == "--pty"))
        });
        let launches = |srun: &&Process| srun.command().is_some_and(|it| it.launches(command));
        let by_command = Vec::from_iter(sruns.clone().filter(launches));
        let by_job = Vec::from_iter(sruns.filter(|srun| job_of(srun) == Some(job)));
        match (&by_command[..], &by_job[..]) {
            ([only], _) | (_, [only]) => Some(only),
            _ => None,
        }
    }

    fn first_ancestor(&self, pid: u32) -> Option<&Process> {
        let mut leader = self.0.get(&pid)?;
        let mut child = leader;
        for _ in 0..MAX_ANCESTORS {
            let (uid, command) = child.identity.as_ref()?;
            let Some(parent) = self.0.get(&child.stat.parent) else { break };
            let same_account = parent.identity.as_ref().filter(|(parent_uid, _)| parent_uid == uid);
            let Some((_, parent_command)) = same_account else { break };
            let is_worker = child.stat.id == leader.stat.id && command.is_worker_of(parent_command);
            // All that one `aggregator run` has started is one job.
            let is_same_run =
                parent.record_path().is_some_and(|it| child.record_path() == Some(it));
            if is_worker || is_same_run || parent_command.is_launcher() {
                leader = parent;
            }
            child = parent;
        }
        Some(leader)
    }

    /// `leaders` gives the job of each process that is in one.
    fn add_relatives(&self, job: &mut JobTree, leaders: &BTreeMap<u32, u32>) {
        let Some(leader) = self.0.get(&job.id.pid).map(|process| &process.stat) else { return };
        let stats = || self.0.values().map(|process| &process.stat);
        let jobless = || stats().filter(|stat| !leaders.contains_key(&stat.id.pid));

        let parent_of = |pid: &u32| self.0.get(pid).map(|process| process.stat.parent);
        let ancestors = std::iter::successors(Some(leader.parent), parent_of);
        job.ancestors = ancestors.take(MAX_ANCESTORS).collect();

        let children = jobless().filter(|stat| leaders.get(&stat.parent) == Some(&job.id.pid));
        job.members.extend(children.map(|stat| stat.id.pid));
        job.members.truncate(MAX_MEMBERS);
        let members = job.members.iter().filter_map(|pid| self.0.get(pid));
        job.cpu_ticks = members.fold(0, |sum, process| sum.wrapping_add(process.stat.cpu_ticks));

        // `> >(tee log)` in a script starts its reader before the job, in the same group.
        let mut group: Vec<&ProcStat> =
            jobless().filter(|stat| stat.group == leader.group).collect();
        sort::by_key(&mut group, |stat| stat.id.start_ticks.abs_diff(leader.id.start_ticks));
        job.neighbours = group.iter().take(MAX_NEIGHBOURS).map(|stat| stat.id.pid).collect();

        let leads_a_job = |stat: &&ProcStat| leaders.get(&stat.id.pid) == Some(&stat.id.pid);
        let siblings = stats().filter(|stat| stat.parent == leader.parent).filter(leads_a_job);
        let is_wrapped = leaders.contains_key(&leader.parent) && siblings.count() == 1;
        job.wrapper = is_wrapped.then_some(leader.parent);
    }
}
