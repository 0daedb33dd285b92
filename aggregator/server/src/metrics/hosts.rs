//! A host's own samples.

use gpuwatch_proto::{Host, Word};

use super::{
    catalogue::*,
    samples::{Labels, Samples, ratio},
};

pub fn add(samples: &mut Samples, host: &Host) {
    let (labels, mode) = (Labels::of("host", &host.name), host.mode().word().unwrap_or_default());
    samples.add(HOST_INFO, &labels.and([("mode", &mode), ("gpu_source", host.gpu_source())]), true);
    for label in &host.labels {
        samples.add(HOST_LABEL, &labels.with("label", label), true);
    }
    // A host that has not been tried yet is not down, and must raise no alert.
    let is_tried = host.online || !(host.connecting || host.idle);
    samples.add(HOST_UP, &labels, is_tried.then_some(host.online));
    samples.add(HOST_PAUSED, &labels, host.paused);
    samples.add(HOST_READ, &labels, host.read_time);

    let Some(load) = host.load.as_ref().filter(|_| host.online) else { return };
    samples.add(HOST_CPU, &labels, ratio(load.cpu_percent));
    samples.add(HOST_CPUS, &labels, load.cpu_count);
    samples.add(HOST_MEMORY_USED, &labels, load.memory_used_bytes);
    samples.add(HOST_MEMORY_TOTAL, &labels, load.memory_total_bytes);
    samples.add(HOST_SWAP_USED, &labels, load.swap_used_bytes);
    samples.add(HOST_SWAP_TOTAL, &labels, load.swap_total_bytes);
    samples.add(HOST_LOAD1, &labels, load.load1);
    samples.add(HOST_LOAD5, &labels, load.load5);
    samples.add(HOST_LOAD15, &labels, load.load15);
    for network in &load.networks {
        let labels = labels.with("interface", &network.interface);
        samples.add(HOST_RECEIVED, &labels, network.received_bytes_per_second);
        samples.add(HOST_SENT, &labels, network.sent_bytes_per_second);
    }
    for disk in &host.disks {
        let labels = labels.with("mount", &disk.mount);
        samples.add(DISK_USED, &labels, disk.used_bytes);
        samples.add(DISK_AVAILABLE, &labels, disk.available_bytes);
        samples.add(DISK_TOTAL, &labels, disk.total_bytes);
    }
}
