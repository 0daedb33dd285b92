//! AMD's compute driver's part of sysfs: which GPUs a job can use, by what name, and who holds them.

use gpuwatch_proto::{Figure, GpuReading};

use super::{
    cells::{self, PLAIN},
    sysfs::Files,
};

pub(super) const TOPOLOGY_FILES: &str =
    "/sys/class/kfd/kfd/topology/nodes/*/gpu_id /sys/class/kfd/kfd/topology/nodes/*/properties";
pub(super) const PROCESS_FILES: &str = "/sys/class/kfd/kfd/proc/*/vram_*";

/// A GPU, or a partition of one. Nodes are not numbered as cards are.
struct Node<'a> {
    number: u32,
    id: &'a str,
    bus_id: Option<String>,
    unique_id: Option<u64>,
}

/// Says of each GPU what ROCm calls it, or that this login is kept from it.
pub(super) fn add_names(gpus: &mut [GpuReading], topology: &str) {
    let nodes = nodes(topology);
    // A device cgroup leaves every card in sysfs, and makes the other cards' nodes unreadable.
    let is_whole = !topology.is_empty() && nodes.iter().all(|node| node.bus_id.is_some());
    for at in 0..gpus.len() {
        let own = nodes.iter().find(|node| node.is_of(&gpus[at], gpus, nodes.len()));
        let gpu = &mut gpus[at];
        gpu.denied = own.is_none() && is_whole && gpu.bus_id.is_some();
        gpu.rocm_device = own.map(|own| {
            // On MI300, the card's own unique id can differ from this one.
            let name = own.unique_id.map(|id| format!("GPU-{id:016x}"));
            let name = name.or(gpu.uuid.clone().filter(|uuid| uuid.starts_with("GPU-")));
            name.unwrap_or_else(|| {
                nodes.iter().filter(|it| it.number < own.number).count().to_string()
            })
        });
    }
}

pub(super) fn add_processes(gpus: &mut [GpuReading], topology: &str, processes: &str) {
    let (nodes, processes) = (nodes(topology), Files::new(processes));
    for at in 0..gpus.len() {
        let own = nodes.iter().filter(|node| node.is_of(&gpus[at], gpus, nodes.len()));
        let (ids, gpu) = (Vec::from_iter(own.map(|node| node.id)), &mut gpus[at]);
        if ids.is_empty() {
            gpu.failed(Figure::Processes, "/sys/class/kfd does not show this GPU");
        }
        for (path, bytes) in &processes.0 {
            let Some((directory, id)) = path.split_once("/vram_") else { continue };
            // A process has a file for every GPU that it could use.
            let bytes = cells::number(bytes, PLAIN);
            if ids.contains(&id) && bytes != Some(0.0) {
                cells::add_process(gpu, directory.rsplit('/').next().unwrap_or_default(), bytes);
            }
        }
    }
}

impl Node<'_> {
    fn is_of(&self, gpu: &GpuReading, all: &[GpuReading], node_count: usize) -> bool {
        match (&self.bus_id, &gpu.bus_id) {
            (Some(its), Some(card)) if all.iter().any(|it| it.bus_id == self.bus_id) => its == card,
            // A partition has its number in place of the PCI function.
            (Some(its), Some(card)) => its.split('.').next() == card.split('.').next(),
            _ => all.len() == 1 && node_count == 1,
        }
    }
}

fn nodes(topology: &str) -> Vec<Node<'_>> {
    let files = Files::new(topology);
    // A processor is a node too, with the id 0.
    let nodes = files.0.iter().filter(|(_, id)| *id != "0").filter_map(|(path, id)| {
        let directory = path.strip_suffix("/gpu_id")?;
        let property = |key| cells::whole(files.entry(directory, "/properties", key));
        let bus_id = property("location_id ").map(|at| {
            let (domain, bus) = (property("domain ").unwrap_or(0), at >> 8 & 0xff);
            format!("{domain:08X}:{bus:02X}:{:02X}.{}", at >> 3 & 0x1f, at & 7)
        });
        let number = directory.rsplit('/').next().and_then(cells::whole)?;
        let unique_id = files.entry(directory, "/properties", "unique_id ").parse().ok();
        Some(Node { number, id, bus_id, unique_id: unique_id.filter(|id| *id != 0) })
    });
    nodes.collect()
}
