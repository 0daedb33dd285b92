//! The GPUs under dcgm-exporter's names, units and labels.

use gpuwatch_proto::{Figure, GpuReading, Host};

use super::{
    catalogue::*,
    gpus,
    samples::{Labels, Samples},
};

pub fn add(samples: &mut Samples, host: &Host) {
    // Dashboards tell hosts apart by `instance`, or by either spelling that the exporter has had.
    let of_host =
        Labels::default().and(["instance", "Hostname", "hostname"].map(|it| (it, &*host.name)));
    for (name, _, gpu) in gpus::named(host).filter(|_| host.online) {
        let minor = gpu.minor_number.or(gpu.index).filter(|_| gpu.vendor() == "nvidia");
        let labels = of_host.and([
            ("gpu", &name),
            ("UUID", gpu.uuid()),
            ("pci_bus_id", gpu.bus_id()),
            ("device", &minor.map(|minor| format!("nvidia{minor}")).unwrap_or_default()),
            ("modelName", gpu.name()),
            ("DCGM_FI_DRIVER_VERSION", gpu.driver()),
        ]);
        add_figures(samples, &labels, gpu);
        if gpu.mig_instances.is_empty() {
            add_memory(samples, &labels, gpu.memory_used_bytes, gpu.memory_total_bytes);
        }
        // In the GPU's place, so that a sum counts no memory twice.
        for mig in &gpu.mig_instances {
            let number = mig.index.to_string();
            let labels = labels.and([("GPU_I_ID", &number), ("GPU_I_PROFILE", mig.profile())]);
            add_memory(samples, &labels, mig.memory_used_bytes, mig.memory_total_bytes);
        }
    }
}

fn add_figures(samples: &mut Samples, labels: &Labels, gpu: &GpuReading) {
    samples.add(DCGM_UTILIZATION, labels, gpu.utilization_percent);
    samples.add(DCGM_TEMPERATURE, labels, gpu.temperature_celsius);
    samples.add(DCGM_POWER, labels, gpu.power_watts);
    samples.add(DCGM_POWER_LIMIT, labels, gpu.power_limit_watts);
    samples.add(DCGM_FAN, labels, gpu.fan_percent);
    samples.add(DCGM_SM_CLOCK, labels, gpu.sm_clock_mhz);
    samples.add(DCGM_MEMORY_CLOCK, labels, gpu.memory_clock_mhz);
    samples.add(DCGM_CORRECTED, labels, gpu.ecc_corrected_errors);
    samples.add(DCGM_UNCORRECTED, labels, gpu.ecc_uncorrected_errors);
    // A GPU that is not being read has no gap for its Xids, but it has one for its processes.
    let is_watched = gpu.vendor() == "nvidia"
        && gpu.gap(Figure::Xids).is_none()
        && gpu.gap(Figure::Processes).is_none();
    let latest = gpu.xids.last().map(|xid| xid.code);
    samples.add(DCGM_XID, labels, latest.or(is_watched.then_some(0)));
}

fn add_memory(samples: &mut Samples, labels: &Labels, used: Option<u64>, total: Option<u64>) {
    let [used, total] = [used, total].map(|bytes| Some(bytes? >> 20));
    samples.add(DCGM_USED, labels, used);
    samples.add(DCGM_FREE, labels, total.zip(used).and_then(|(all, used)| all.checked_sub(used)));
    samples.add(DCGM_TOTAL, labels, total);
}
