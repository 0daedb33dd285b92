//! The instances of a GPU in MIG mode.

use gpuwatch_proto::{Figure, GpuProcess, GpuReading, MigInstance, ProcessKind};
use nvml_wrapper::{Device, error::NvmlError};

use crate::{figures::Figures, processes, versions};

pub fn read(device: &Device<'_>, gpu: &mut GpuReading) {
    gpu.mig_enabled = device.mig_mode().is_ok_and(|mode| mode.current == 1);
    if !gpu.mig_enabled {
        return;
    }
    let mut processes = Some(Vec::new());
    // This is how many there could be. Those that exist may have gaps between them.
    let slots = Figures(gpu).of(Figure::MigInstances, device.mig_device_count());
    for index in 0..slots.unwrap_or(0) {
        match device.mig_device_by_index(index) {
            Ok(slice) => {
                let own = processes::list(&slice, ProcessKind::Compute, gpu).ok();
                gpu.mig_instances.push(instance(&slice, index, own.as_deref().unwrap_or_default()));
                processes = processes.zip(own).map(|(all, own)| [all, own].concat());
            }
            Err(NvmlError::NotFound) => {}
            Err(error) => Figures(gpu).missing(Figure::MigInstances, &error),
        }
    }
    // The whole GPU's processes take privileges to list, which its instances' do not.
    let is_whole = !gpu.mig_instances.is_empty() && gpu.gap(Figure::MigInstances).is_none();
    if let Some(processes) = processes.filter(|_| is_whole && gpu.gap(Figure::Processes).is_some())
    {
        gpu.processes = processes;
        gpu.close_gap(Figure::Processes);
    }
}

fn instance(slice: &Device<'_>, index: u32, processes: &[GpuProcess]) -> MigInstance {
    let (memory_used_bytes, memory_total_bytes) = versions::memory(slice).ok().unzip();
    MigInstance {
        index,
        uuid: slice.uuid().ok(),
        // Its name is its parent's, then "MIG" and the profile.
        profile: slice.name().ok().and_then(|name| Some(name.split_once("MIG ")?.1.into())),
        memory_used_bytes,
        memory_total_bytes,
        pids: processes.iter().map(|process| process.pid).collect(),
    }
}
