//! Gathers what a run's hosts show of it.

use foldhash::fast::RandomState;
use gpuwatch_proto::Run;
use indexmap::IndexMap;

use super::{effort::GpuActivity, leftovers, listed_run::Observation, listing::ListedRuns};
use crate::{hosts::HostState, runs::RunFacts};

pub fn observe(
    facts: &RunFacts,
    hosts: &IndexMap<String, HostState, RandomState>,
    runs: &ListedRuns,
    now: f64,
) -> Observation {
    let run = &facts.run;
    let in_contact = facts.reporters.iter().all(|(host, login)| {
        let link = hosts.get(host).and_then(|host| host.reporter(login.as_ref()));
        link.is_some_and(|it| it.is_in_contact() && (!run.from_slurm || it.slurm.is_current(now)))
    });
    let reader = hosts.get(&run.host).and_then(|host| host.reporter(None));
    let awaits_slurm =
        !run.from_slurm && reader.is_some_and(|it| it.slurm.is_yet_to_judge(run, now));
    let effort = (in_contact && run.end_time.is_none()).then(|| effort(run, hosts, runs)).flatten();
    let leftovers = hosts.get(&run.host).and_then(|host| leftovers::note(run, host, now));
    Observation { in_contact, effort, awaits_slurm, leftovers }
}

/// All of a run's hosts count: while one evaluates, the others wait for it as if it had hung.
fn effort(
    run: &Run,
    hosts: &IndexMap<String, HostState, RandomState>,
    runs: &ListedRuns,
) -> Option<GpuActivity> {
    let nodes = run.nodes.iter().filter(|node| node.alive).map(|it| (&it.host, it.pid, &it.gpus));
    let only = run.nodes.is_empty().then_some((&run.host, run.pid, &run.gpus));
    let mut effort = GpuActivity::default();
    let mut cpus = Vec::new();
    for (name, pid, gpus) in nodes.chain(only) {
        let (state, pid) = (hosts.get(name)?, pid?);
        let host = state.shown()?;
        if !host.online || host.backfilling || host.gpus_pending {
            return None;
        }
        let others = runs.on(std::slice::from_ref(name)).map(|entry| &entry.facts.run);
        let others = others.filter(|other| other.end_time.is_none() && other.id != run.id);
        let theirs = Vec::from_iter(others.flat_map(|other| other.gpus_on(name)));
        for index in gpus {
            let mut readings = host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref());
            effort.add_gpu(readings.find(|gpu| gpu.index == Some(*index)), theirs.contains(&index));
        }
        let links = state.links.values().filter(|link| link.login.online);
        cpus.push(links.filter_map(|link| link.cpu.is_busy(pid)).max());
    }
    // One that is busy is enough, but all must be known to be idle.
    effort.is_cpu_busy = cpus.into_iter().max_by_key(|cpu| (*cpu == Some(true), cpu.is_none()))?;
    Some(effort)
}
