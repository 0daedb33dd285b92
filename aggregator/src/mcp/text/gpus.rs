//! `remote_gpu` and `status --brief`: which GPUs are free, and who holds the rest.

use std::{cmp::Reverse, collections::BTreeMap};

use gpuwatch_proto::{Gpu, GpuProcess, GpuReading, GpuState, Host, Summary, Word};

use super::{
    answer::{Budget, ToolText, counted, some_of},
    hosts::{HostSnapshot, ranges},
    quote::{name, quoted},
};
use crate::render::{
    fleet::{memory, model},
    slurm::total,
};

const LIST_TOKENS: usize = 40;

/// A line for each host, those with most to offer first, or one host in detail.
pub fn gpus(snapshot: &HostSnapshot, summary: &Summary, budget: Budget) -> String {
    let mut answer = ToolText::new(budget);
    answer.line(format!("{} {}", totals(summary), snapshot.age()));
    answer.lines(snapshot.absences("GPUs"));
    match &snapshot.hosts[..] {
        [] => answer.line("No host is watched. `aggregator deploy-agent HOST` adds one.".into()),
        [host] if host.online => one_host(&mut answer, host, budget),
        hosts => many_hosts(&mut answer, hosts, summary),
    }
    answer.finish()
}

fn totals(summary: &Summary) -> String {
    let Summary { free_gpus, total_gpus, online_hosts, total_hosts, .. } = summary;
    let hosts = format!("{online_hosts} of {} online", counted(*total_hosts as usize, "host"));
    if *total_gpus == 0 {
        return format!("No GPU is known. {hosts}.");
    }
    let others = [
        (summary.busy_gpus, "busy"),
        (summary.held_gpus, "held with no work"),
        (summary.claimed_gpus, "claimed"),
        (summary.allocated_gpus, "allocated by Slurm"),
        (summary.broken_gpus, "broken"),
        (summary.unknown_gpus, "unknown"),
    ];
    let others = others.iter().filter(|(count, _)| *count > 0);
    let others = String::from_iter(others.map(|(count, state)| format!(", {count} {state}")));
    format!("{free_gpus} of {} free{others}. {hosts}.", counted(*total_gpus as usize, "GPU"))
}

fn many_hosts(answer: &mut ToolText, hosts: &[Host], summary: &Summary) {
    let mut hosts = Vec::from_iter(hosts.iter().filter(|host| host.online));
    hosts.sort_by_key(|host| Reverse(free(host)));
    let lines = Vec::from_iter(hosts.iter().map(|host| host_line(host)));
    // Totals stand in for the hosts that there is no room for.
    if answer.room_for(&lines) < lines.len() {
        let models = summary.models.iter().filter(|it| it.free_gpus > 0);
        let models =
            models.map(|it| format!("{} {}", it.free_gpus, model_name(it.name.as_deref())));
        let users = summary.users.iter();
        let users = users.map(|it| format!("{} {}", owner(it.name.as_deref()), it.gpus));
        let totals = [
            ("Free", some_of(models, ", ", LIST_TOKENS)),
            ("GPUs in use", some_of(users, ", ", LIST_TOKENS)),
        ];
        let totals = totals.iter().filter(|(_, list)| !list.is_empty());
        answer.lines(totals.map(|(title, list)| format!("{title}: {list}.")));
    }
    let rest = &hosts[answer.list(lines)..];
    if !rest.is_empty() {
        answer.line(format!(
            "Left out: {} with {}. Name a host, a pattern or a @label to see them.",
            counted(rest.len(), "host"),
            counted(rest.iter().map(|host| free(host)).sum(), "free GPU"),
        ));
    }
}

fn one_host(answer: &mut ToolText, host: &Host, budget: Budget) {
    answer.line(host_line(host));
    let processes = processes(host).into_iter().map(|(process, gpus)| {
        let command = process.command.as_ref().map(|it| quoted(it, budget.tokens() / 25));
        let (pid, user) = (process.pid, owner(process.user.as_deref()));
        format!("pid {pid} of {user} on {}: {}", ranges(gpus), command.unwrap_or("unknown".into()))
    });
    let lines = Vec::from_iter(indexed(host).map(gpu_line).chain(processes));
    let rest = lines.len() - answer.list(lines);
    if rest > 0 {
        let rest = counted(rest, "line");
        answer.line(format!("Left out: {rest} on GPUs and processes. Raise max_tokens for more."));
    }
}

/// Such as "gpu1, 4 x L40S: free 0-1; ana 2; broken 3".
fn host_line(host: &Host) -> String {
    let mut models = BTreeMap::<String, usize>::new();
    let mut groups = BTreeMap::<(u8, String), Vec<u32>>::new();
    for (index, gpu) in indexed(host) {
        let model = model_name(gpu.reading.as_ref().and_then(|it| it.name.as_deref()));
        *models.entry(model).or_default() += 1;
        groups.entry(group(gpu)).or_default().push(index);
    }
    let trouble = match &host.error {
        Some(why) => Some(format!("GPUs cannot be read: {}", quoted(why, 30))),
        None if host.gpus_pending => Some("its GPU driver has not answered yet".into()),
        None => cluster(host).or_else(|| host.gpus.is_empty().then(|| "no GPU".into())),
    };
    let groups = groups.into_iter().map(|((_, title), gpus)| format!("{title} {}", ranges(gpus)));
    let groups = (!host.gpus.is_empty()).then(|| some_of(groups, "; ", 2 * LIST_TOKENS));
    let models = models.iter().map(|(model, count)| format!("{count} x {model}"));
    let models =
        (!host.gpus.is_empty()).then(|| format!(", {}", some_of(models, ", ", LIST_TOKENS)));
    let facts = Vec::from_iter(groups.into_iter().chain(trouble)).join("; ");
    format!("{}{}: {facts}", name(&host.name), models.unwrap_or_default())
}

fn cluster(host: &Host) -> Option<String> {
    let slurm = host.slurm.as_ref()?;
    if let Some(why) = &slurm.error {
        return Some(format!("Slurm does not answer: {}", quoted(why, 30)));
    }
    let sums = slurm.gpus.iter().map(|it| {
        format!("{} of {} {}", it.unallocated, total(it), model_name(it.model.as_deref()))
    });
    (!slurm.gpus.is_empty())
        .then(|| format!("Slurm says unallocated: {}", some_of(sums, ", ", LIST_TOKENS)))
}

/// Where a GPU goes in its host's line, and under what title.
fn group(gpu: &Gpu) -> (u8, String) {
    let users = gpu.users.iter().map(|user| owner(user.name.as_deref()));
    match gpu.state() {
        GpuState::Free => (0, state(gpu)),
        // "by" keeps an account that is called "free" from reading as a state.
        GpuState::Busy if !gpu.users.is_empty() => {
            (2, format!("used by {} on", some_of(users, "+", 20)))
        }
        GpuState::Held if !gpu.users.is_empty() => {
            (2, format!("held idle by {} on", some_of(users, "+", 20)))
        }
        GpuState::Claimed => {
            (2, format!("claimed by {} on", owner(gpu.claim.as_ref().map(|it| &*it.user))))
        }
        _ => (1, state(gpu)),
    }
}

fn gpu_line((index, gpu): (u32, &Gpu)) -> String {
    let reading = gpu.reading.clone().unwrap_or_default();
    let gap = reading.gaps.iter().find_map(|gap| gap.error.as_ref());
    let why = reading.fault.as_ref().or(gap.filter(|_| gpu.state() == GpuState::Unknown));
    let facts = [
        Some(state(gpu)),
        reading.utilization_percent.map(|percent| format!("{percent}%")),
        memory(&reading).filter(|_| reading.memory_used_bytes.is_some()),
        reading.mig_enabled.then(|| "split by MIG".into()),
        why.map(|why| quoted(why, 20)),
    ];
    format!("GPU {index} {}", Vec::from_iter(facts.into_iter().flatten()).join(" "))
}

/// Each process once, with the GPUs that it is on, in their order.
fn processes(host: &Host) -> Vec<(&GpuProcess, Vec<u32>)> {
    let mut by_pid = BTreeMap::new();
    for (index, gpu) in indexed(host) {
        for process in gpu.reading.iter().flat_map(GpuReading::job_processes) {
            by_pid.entry(process.pid).or_insert((process, Vec::new())).1.push(index);
        }
    }
    let mut processes = Vec::from_iter(by_pid.into_values());
    processes.sort_by_key(|(_, gpus)| gpus.first().copied());
    processes
}

/// A GPU that the driver has lost may have no index, and then goes by its place.
fn indexed(host: &Host) -> impl Iterator<Item = (u32, &Gpu)> {
    let index = |gpu: &Gpu| gpu.reading.as_ref()?.index;
    host.gpus.iter().zip(0..).map(move |(gpu, place)| (index(gpu).unwrap_or(place), gpu))
}

fn free(host: &Host) -> usize {
    host.gpus.iter().filter(|gpu| gpu.state() == GpuState::Free).count()
}

fn state(gpu: &Gpu) -> String {
    gpu.state().word().unwrap_or("unknown".into())
}

fn model_name(full: Option<&str>) -> String {
    full.map_or("GPU".into(), |full| name(model(full)))
}

fn owner(user: Option<&str>) -> String {
    user.map_or("an unknown user".into(), name)
}
