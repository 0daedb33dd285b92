//! MIG instances, which `nvidia-smi` cannot be queried for. It shows them only to people.

use gpuwatch_proto::{Figure, GpuReading, MigInstance};

use super::cells::{self, MEBI};
use crate::gpu::{DriverCall, Output};

pub(super) fn calls() -> [DriverCall; 2] {
    [DriverCall::words("nvidia-smi -L"), DriverCall::words("nvidia-smi")]
}

/// Reads the answers to [`calls`].
pub(super) fn add_instances(gpus: &mut [GpuReading], list: &Output, tables: &Output) {
    for gpu in gpus.iter_mut().filter(|gpu| gpu.mig_enabled) {
        add_names(gpu, &list.text);
        add_usage(gpu, &tables.text);
        if gpu.mig_instances.is_empty() && list.status != 0 {
            gpu.failed(Figure::MigInstances, list.complaint());
        }
    }
}

/// The whole GPU's memory takes privileges to read, which its instances' does not.
pub(super) fn sum_memory(gpu: &mut GpuReading) {
    let sum = gpu.mig_instances.iter().try_fold((0, 0), |(used, total): (u64, u64), it| {
        Some((used.checked_add(it.memory_used_bytes?)?, total.checked_add(it.memory_total_bytes?)?))
    });
    let is_whole = !gpu.mig_instances.is_empty() && gpu.gap(Figure::MigInstances).is_none();
    if gpu.gap(Figure::Memory).is_some() && is_whole && sum.is_some() {
        (gpu.memory_used_bytes, gpu.memory_total_bytes) = sum.unzip();
        gpu.close_gap(Figure::Memory);
    }
}

/// Under "GPU 0: NAME (UUID: GPU-…)" are lines of "MIG 1g.5gb Device 0: (UUID: MIG-…)".
fn add_names(gpu: &mut GpuReading, list: &str) {
    let heading = format!("(UUID: {})", gpu.uuid());
    for line in list.lines().skip_while(|line| !line.contains(&heading)).skip(1) {
        let ["MIG", profile, "Device", index, "UUID", uuid] = words(line)[..] else { break };
        let Some(index) = cells::whole(index) else { continue };
        let (uuid, profile) = (cells::text(uuid), cells::text(profile));
        gpu.mig_instances.push(MigInstance { index, uuid, profile, ..MigInstance::default() });
    }
}

/// A row starts with a GPU, and the ids of a GPU instance and a compute instance.
/// Then come "DEVICE | USEDMiB / TOTALMiB | …", or "PID TYPE NAME USEDMiB".
fn add_usage(gpu: &mut GpuReading, tables: &str) {
    let bytes = |cell: &str| cells::number(cell.strip_suffix("MiB")?, MEBI);
    // Each instance's ids, and its place in the list.
    let mut places = Vec::new();
    for row in tables.lines().map(words) {
        let [index, outer, inner, number, rest @ ..] = &row[..] else { continue };
        let Some(id) = cells::whole(number).filter(|_| cells::whole(index) == gpu.index) else {
            continue;
        };
        let ids = (*outer, *inner);
        if let [used, "/", total, ..] = rest {
            let Some(at) = gpu.mig_instances.iter().position(|it| it.index == id) else { continue };
            gpu.mig_instances[at].memory_used_bytes = bytes(used).map(|bytes| bytes as u64);
            gpu.mig_instances[at].memory_total_bytes = bytes(total).map(|bytes| bytes as u64);
            places.push((ids, at));
        } else if let Some((_, at)) = places.iter().find(|(own, _)| *own == ids) {
            gpu.mig_instances[*at].pids.push(id);
            if gpu.processes.iter().all(|process| process.pid != id) {
                cells::add_process(gpu, number, rest.last().and_then(|cell| bytes(cell)));
            }
        }
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split([' ', '|', ':', '(', ')']).filter(|word| !word.is_empty()).collect()
}
