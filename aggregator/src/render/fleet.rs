//! Hosts and their GPUs.

use std::collections::{BTreeMap, BTreeSet};

use console::{Style, style};
use gpuwatch_model::units;
use gpuwatch_proto::{
    ComputeMode, Container, Cost, Figure, Gpu, GpuProcess, GpuReading, GpuState, Host, MigInstance,
    Mode, ProblemKind, Word, Xid,
};
use gpuwatch_server::words::harmless_line;

use super::{
    claims, slurm,
    table::{Cell, Table},
};

/// As many digits of a container's id as Docker shows.
const SHORT_ID: usize = 12;

/// A line for each GPU and MIG instance, then the hosts, then the count of free GPUs.
pub fn fleet(hosts: &[Host]) -> String {
    let mut table = Table::new(&[
        "HOST", ">GPU", "MODEL", "STATE", ">LOAD", ">MEMORY", ">TEMP", ">POWER", "USERS",
    ]);
    let (mut free, mut all, unread) = (0, 0, GpuReading::default());
    for host in hosts {
        for gpu in &host.gpus {
            let reading = gpu.reading.as_ref().unwrap_or(&unread);
            table.push(row(&host.name, gpu, reading));
            for instance in &reading.mig_instances {
                table.push(instance_row(&host.name, reading, instance));
            }
            (free, all) = (free + usize::from(gpu.state() == GpuState::Free), all + 1);
        }
    }
    let summaries: String = hosts.iter().map(summary).collect();
    let clusters: String = hosts.iter().map(slurm::cluster).collect();
    match (hosts.len(), all) {
        (0, _) => "No host is watched. Add one with `aggregator deploy-agent HOST`.\n".into(),
        (_, 0) => summaries + &clusters,
        _ => format!("{}\n{summaries}{free} of {all} GPUs free\n{clusters}", table.render()),
    }
}

fn row(host: &str, judged: &Gpu, gpu: &GpuReading) -> [Cell; 9] {
    let state = judged.state();
    let colour = match state {
        GpuState::Free => Style::new().green(),
        GpuState::Broken => Style::new().red(),
        GpuState::Unknown | GpuState::Unspecified => Style::new().yellow(),
        GpuState::Held => Style::new().magenta(),
        GpuState::Claimed | GpuState::Allocated => Style::new().cyan(),
        GpuState::Prohibited => Style::new().dim(),
        GpuState::Busy => Style::new(),
    };
    let mut users = users(gpu.job_processes());
    let origins = BTreeSet::from_iter(gpu.job_processes().filter_map(origin));
    users.extend(origins.into_iter().map(|origin| format!(" [{origin}]")));
    users.extend(taker(judged).map(|taker| format!(" for {taker}")));
    let users = users.trim_start().to_owned();
    [
        host.into(),
        gpu.index.map(|index| index.to_string()).into(),
        gpu.name.as_deref().map(model).into(),
        Cell::styled(&state.word().unwrap_or("unknown".into()), &colour),
        gpu.utilization_percent.map(|percent| format!("{percent}%")).into(),
        memory(gpu).into(),
        gpu.temperature_celsius.map(|degrees| format!("{degrees}°C")).into(),
        power(gpu).into(),
        (!users.is_empty() || gpu.gap(Figure::Processes).is_none()).then_some(users).into(),
    ]
}

/// Whom an unused GPU is kept for.
pub fn taker(gpu: &Gpu) -> Option<String> {
    let given = gpu.allocation.as_deref().filter(|job| {
        gpu.reading.iter().flat_map(|it| &it.processes).all(|it| it.slurm_job_id != Some(job.id))
    });
    given.map(slurm::allocation).or_else(|| Some(gpu.claim.as_ref()?.user.clone()))
}

/// A process's Slurm job and container.
pub fn origin(process: &GpuProcess) -> Option<String> {
    let job = process
        .in_slurm()
        .then(|| slurm::job(process.slurm_job_id(), process.slurm_job_name.as_deref()));
    job.into_iter()
        .chain(process.container.as_deref().map(container))
        .reduce(|a, b| format!("{a}, {b}"))
}

/// Such as "docker trainer", or "podman 3fa9c2d15e07" if its name is not known.
pub fn container(Container { id, runtime, name }: &Container) -> String {
    let name = name.clone().unwrap_or_else(|| id.chars().take(SHORT_ID).collect());
    format!("{} {name}", runtime.as_deref().unwrap_or("container"))
}

pub fn model(name: &str) -> &str {
    name.trim_start_matches("NVIDIA ")
}

pub fn memory(gpu: &GpuReading) -> Option<String> {
    match units::memory(gpu.memory_used_bytes, gpu.memory_total_bytes) {
        Some(memory) if gpu.unified_memory => Some(format!("unified {memory}")),
        None if gpu.unified_memory => Some("unified".into()),
        memory => memory,
    }
}

pub fn power(gpu: &GpuReading) -> Option<String> {
    let whole = |watts: f64| watts.round_ties_even() as i64;
    gpu.power_watts.map(whole).map(|watts| match gpu.power_limit_watts.map(whole) {
        Some(limit) => format!("{watts}/{limit} W"),
        None => format!("{watts} W"),
    })
}

/// Its state, load, temperature and power are its parent's, if anyone's.
fn instance_row(host: &str, gpu: &GpuReading, instance: &MigInstance) -> [Cell; 9] {
    let own = gpu.processes.iter().filter(|process| instance.pids.contains(&process.pid));
    [
        host.into(),
        gpu.index.map(|index| format!("{index}:{}", instance.index)).into(),
        format!("MIG {}", instance.profile()).as_str().into(),
        "".into(),
        "".into(),
        units::memory(instance.memory_used_bytes, instance.memory_total_bytes).into(),
        "".into(),
        "".into(),
        instance.memory_used_bytes.map(|_| users(own)).into(),
    ]
}

/// Such as "alice×2 bob×1".
pub fn users<'a>(processes: impl Iterator<Item = &'a GpuProcess>) -> String {
    let mut pids = BTreeMap::<&str, BTreeSet<u32>>::new();
    for process in processes {
        pids.entry(process.user.as_deref().unwrap_or("unknown")).or_default().insert(process.pid);
    }
    let users: Vec<String> =
        pids.iter().map(|(user, pids)| format!("{user}×{}", pids.len())).collect();
    users.join(" ")
}

fn summary(host: &Host) -> String {
    let labels: String = host.labels.iter().map(|label| format!(" @{label}")).collect();
    let name = format!("{}{}", style(harmless_line(&host.name)).bold(), harmless_line(&labels));
    if host.connecting {
        return format!("{name}: connecting\n");
    }
    if !host.online {
        let why = host.error.as_ref().map(|error| format!(": {}", harmless_line(error)));
        return format!("{name}: {}{}\n", style("offline").red(), why.unwrap_or_default());
    }
    let notes: String = notes(host).iter().map(|it| format!("  {}\n", harmless_line(it))).collect();
    format!("{name}: {}\n{notes}", harmless_line(&figures(host)))
}

/// How a host that is online is read, and how loaded it is.
pub fn figures(host: &Host) -> String {
    let load = host.load.clone().unwrap_or_default();
    let figures = [
        match host.mode() {
            Mode::Ssh => Some("SSH-only mode".into()),
            mode => mode.word().map(|mode| format!("{mode} mode")),
        },
        host.gpu_source.as_ref().map(|source| match &host.gpu_source_reason {
            Some(reason) => format!("GPUs by {source} ({reason})"),
            None => format!("GPUs by {source}"),
        }),
        accounts(host),
        host.gpus_pending.then(|| "waiting for the GPU driver".into()),
        host.slurm.as_ref().and_then(|slurm| match &slurm.node {
            _ if slurm.pending => Some("waiting for Slurm".into()),
            Some(node) if slurm.closed.is_some() => {
                Some(format!("Slurm node {node} ({})", slurm.closed()))
            }
            Some(node) => Some(format!("Slurm node {node}")),
            None => slurm.time.map(|_| "Slurm login node".into()),
        }),
        load.cpu_percent.map(|percent| format!("CPU {percent:.0}%")),
        units::memory(load.memory_used_bytes, load.memory_total_bytes)
            .map(|memory| format!("memory {memory}")),
        load.load1.map(|average| format!("load {average:.2}")),
        (!load.container_limits.is_empty())
            .then(|| format!("{} of its container", load.container_limits.join(" and "))),
        load.clock_ahead_seconds.map(|ahead| format!("clock off by {ahead:+} s")),
        host.cost.and_then(cost),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What watching costs the host.
fn cost(cost: Cost) -> Option<String> {
    let cpu = cost.cpu_percent.map(|percent| format!("{percent:.2}% of a core"));
    let agent = cpu.into_iter().chain(cost.memory_bytes.map(units::size));
    let poll = || Some(format!("a poll takes {:.0} ms", 1e3 * cost.poll_seconds?));
    agent
        .reduce(|cpu, memory| format!("{cpu} and {memory}"))
        .map(|it| format!("the agent takes {it}"))
        .or_else(poll)
}

/// What there is to say of a host besides its figures.
pub fn notes(host: &Host) -> Vec<String> {
    let load_errors = host.load.iter().flat_map(|load| &load.load_errors);
    let readings = host.gpus.iter().flat_map(|gpu| &gpu.reading);
    let gpu_notes =
        readings.flat_map(|gpu| gpu_notes(gpu, host.error.is_some() || host.gpus_pending));
    let disk_notes = host
        .disks
        .iter()
        .filter_map(|disk| Some(format!("{}: {}", disk.mount, disk.error.as_ref()?)));
    let notes = host.mode_reason.iter().chain(&host.error).chain(load_errors).cloned();
    notes
        .chain(login_notes(host))
        .chain(host.warnings.iter().cloned())
        .chain(gpu_notes)
        .chain(disk_notes)
        .chain(strain_notes(host))
        .chain(claim_notes(host))
        .collect()
}

fn claim_notes(host: &Host) -> impl Iterator<Item = String> {
    claims::claims(host).into_iter().map(|(claim, gpus)| {
        let (gpus, left) = (
            claims::gpus(&gpus),
            units::duration(claim.end_time - host.read_time().max(claim.start_time)),
        );
        format!("{gpus}: claim {} of {}, with {left} left", claim.id, claim.user)
    })
}

fn strain_notes(host: &Host) -> impl Iterator<Item = String> {
    host.problems.iter().filter_map(|problem| {
        let detail = &problem.detail;
        match problem.kind() {
            ProblemKind::GpuThrottled => {
                Some(format!("GPU {}: heat is slowing it down ({detail})", problem.gpu?))
            }
            ProblemKind::Slurm | ProblemKind::HostCapped => Some(detail.clone()),
            ProblemKind::DiskFull => Some(format!("{detail} is full, or nearly")),
            ProblemKind::DiskFilling => {
                let full_time = host.disks.iter().find(|disk| disk.mount == *detail)?.full_time?;
                let left = units::duration(full_time - host.read_time?);
                Some(format!("{detail} will be full in about {left} at this rate"))
            }
            _ => None,
        }
    })
}

fn accounts(host: &Host) -> Option<String> {
    let names: Vec<&str> = host.logins.iter().map(|login| login.name.as_str()).collect();
    (names.len() > 1).then(|| format!("through {}", names.join(" and ")))
}

/// Where an account differs from the one that reads the GPUs.
fn login_notes(host: &Host) -> impl Iterator<Item = String> {
    host.logins.iter().filter_map(|login| match &login.mode_reason {
        _ if login.connecting => None,
        _ if !login.online => Some(format!("{} is offline: {}", login.name, login.error())),
        Some(why) if login.mode_reason != host.mode_reason => {
            Some(format!("{} is in SSH-only mode: {why}", login.name))
        }
        _ => login.dropped_readings.filter(|dropped| *dropped > 0).map(|dropped| {
            format!(
                "{}'s agent has dropped {dropped} readings, in outages of over an hour",
                login.name
            )
        }),
    })
}

/// What a row of the table cannot show. Gaps go unsaid where the host's own line `explains_gaps`.
fn gpu_notes(gpu: &GpuReading, explains_gaps: bool) -> Vec<String> {
    let fault = gpu.fault.as_ref().map(|fault| {
        format!("{fault}. Reset it between `aggregator pause` and `resume`, or reboot the host")
    });
    let mode = match gpu.compute_mode() {
        _ if gpu.denied => Some("this login may not compute on it"),
        ComputeMode::Prohibited => Some("its compute mode lets no job start"),
        ComputeMode::Exclusive if gpu.processes.iter().any(GpuProcess::computes) => {
            Some("its compute mode lets no second process start")
        }
        _ => None,
    };
    let figures = [Figure::Utilization, Figure::Memory, Figure::Processes, Figure::MigInstances];
    let failure = figures.into_iter().filter(|_| !explains_gaps).find_map(|figure| {
        let (why, name) = (gpu.gap(figure)?.error.as_ref()?, figure.word()?.replace('_', " "));
        Some(format!("{name} cannot be read: {why}"))
    });
    let hidden = gpu.processes.iter().find_map(|process| process.no_user_reason.as_ref());
    let hidden = hidden.map(|why| format!("a process's owner is unknown: {why}"));

    let is_the_fault = |xid: &&Xid| gpu.fault().starts_with(&format!("Xid {}:", xid.code));
    let xids = gpu.xids.iter().filter(|xid| !is_the_fault(xid)).map(|xid| {
        let meaning = xid.meaning.as_ref().map(|meaning| format!(": {meaning}"));
        format!("Xid {} ×{}{}", xid.code, xid.count, meaning.unwrap_or_default())
    });
    let corrected = gpu.ecc_corrected_errors.filter(|count| *count > 0);
    let corrected = corrected.map(|count| format!("corrected ECC errors: {count}"));

    let name = gpu.index.map(|index| index.to_string()).or(gpu.bus_id.clone()).unwrap_or_default();
    let notes = fault
        .or(mode.map(Into::into))
        .or(failure)
        .or(hidden)
        .into_iter()
        .chain(xids)
        .chain(corrected);
    notes.map(|note| format!("GPU {name}: {note}")).collect()
}
