//! What Slurm says: of a cluster, and of a job.

use gpuwatch_proto::{Host, Slurm, SlurmGpus, SlurmJob, SlurmNode};
use gpuwatch_server::words::harmless_line;

use super::table::{Cell, Table};

pub const HEADINGS: [&str; 6] =
    ["NODE", "MODEL", "STATE", ">ALLOCATED", ">UNALLOCATED", ">UNAVAILABLE"];
/// Of a larger cluster, the nodes that have most to give.
const LISTED_NODES: usize = 40;

/// Empty unless the host is a login node of a cluster with GPUs.
pub fn cluster(host: &Host) -> String {
    let Some(slurm) = host.slurm.as_ref().filter(|slurm| !slurm.nodes.is_empty()) else {
        return String::new();
    };
    let (mut table, nodes) = (Table::new(&HEADINGS), ranked(slurm));
    for node in nodes.iter().take(LISTED_NODES) {
        rows(node).for_each(|row| table.push(row.map(Cell::from)));
    }
    let more = nodes
        .len()
        .checked_sub(LISTED_NODES + 1)
        .map(|more| format!("and {} more nodes, which --json lists\n", more + 1));
    format!(
        "\n{}\n{}{}",
        harmless_line(&title(host, slurm)),
        table.render(),
        more.unwrap_or_default()
    )
}

/// Such as "From Slurm, through login1: 3 of 8 h100 unallocated".
pub fn title(host: &Host, slurm: &Slurm) -> String {
    let sums = slurm.gpus.iter().map(|it| {
        format!("{} of {} {}", it.unallocated, total(it), it.model.as_deref().unwrap_or("GPUs"))
    });
    let age = if is_current(host, slurm) { "" } else { ", when it last answered" };
    format!(
        "From Slurm, through {}{age}: {} unallocated",
        host.name,
        Vec::from_iter(sums).join(", ")
    )
}

pub fn is_current(host: &Host, slurm: &Slurm) -> bool {
    host.online && slurm.error.is_none()
}

pub fn total(gpus: &SlurmGpus) -> u64 {
    [gpus.allocated, gpus.unallocated, gpus.unavailable].map(u64::from).iter().sum()
}

/// Those with most unallocated GPUs first.
pub fn ranked(slurm: &Slurm) -> Vec<&SlurmNode> {
    let mut nodes = Vec::from_iter(&slurm.nodes);
    nodes.sort_by_key(|node| -node.gpus.iter().map(|it| i64::from(it.unallocated)).sum::<i64>());
    nodes
}

/// One for each model, under the [`HEADINGS`].
pub fn rows(node: &SlurmNode) -> impl Iterator<Item = [Option<String>; 6]> {
    node.gpus.iter().map(|gpus| {
        let [allocated, unallocated, unavailable] =
            [gpus.allocated, gpus.unallocated, gpus.unavailable].map(|it| Some(it.to_string()));
        [
            Some(node.name.clone()),
            gpus.model.clone(),
            Some(node.state.clone()),
            allocated,
            unallocated,
            unavailable,
        ]
    })
}

/// Such as "Slurm job 812 (sweep)".
pub fn job(id: u32, name: Option<&str>) -> String {
    match (id, name) {
        (0, _) => "a Slurm job".into(),
        (_, None) => format!("Slurm job {id}"),
        (_, Some(name)) => format!("Slurm job {id} ({name})"),
    }
}

/// Such as "ana's Slurm job 812 (sweep)".
pub fn allocation(given: &SlurmJob) -> String {
    let owner = given.user.as_ref().map(|user| format!("{user}'s "));
    owner.unwrap_or_default() + &job(given.id, given.name.as_deref())
}
