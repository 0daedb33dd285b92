//! The samples of a host's GPUs, and of who holds them.

use std::{cmp::Reverse, collections::BTreeMap};

use gpuwatch_proto::{Figure, GpuReading, GpuState, Host, Word};

use super::{
    catalogue::*,
    samples::{Labels, Samples, ratio},
};

pub const MAX_OWNERS: usize = 16;
const MAX_THROTTLE_REASONS: usize = 16;

/// Each GPU, with the value of its `gpu` label. One that the driver has lost may have no index.
pub fn named(host: &Host) -> impl Iterator<Item = (String, GpuState, &GpuReading)> {
    host.gpus.iter().enumerate().filter_map(|(place, gpu)| {
        let reading = gpu.reading.as_ref()?;
        let index = reading.index.map(|index| index.to_string());
        let name = index.or_else(|| reading.bus_id.clone()).or_else(|| reading.uuid.clone());
        Some((name.unwrap_or_else(|| format!("unnumbered-{place}")), gpu.state(), reading))
    })
}

pub fn add(samples: &mut Samples, host: &Host) {
    let of_host = Labels::of("host", &host.name);
    for (name, state, gpu) in named(host) {
        let labels = of_host.with("gpu", &name);
        let identity = [
            ("uuid", gpu.uuid()),
            ("bus_id", gpu.bus_id()),
            ("vendor", gpu.vendor()),
            ("model", gpu.name()),
            ("driver", gpu.driver()),
        ];
        samples.add(GPU_INFO, &labels.and(identity), true);
        samples.add(GPU_STATE, &labels.with("state", &state.word().unwrap_or_default()), true);
        if host.online {
            add_figures(samples, &labels, gpu);
            add_errors(samples, &labels, gpu);
            add_owners(samples, &labels, gpu);
        }
    }
}

fn add_figures(samples: &mut Samples, labels: &Labels, gpu: &GpuReading) {
    let hertz = |megahertz: Option<u32>| Some(f64::from(megahertz?) * 1e6);
    samples.add(GPU_UTILIZATION, labels, ratio(gpu.utilization_percent));
    samples.add(GPU_MEMORY_USED, labels, gpu.memory_used_bytes);
    samples.add(GPU_MEMORY_TOTAL, labels, gpu.memory_total_bytes);
    samples.add(GPU_TEMPERATURE, labels, gpu.temperature_celsius);
    samples.add(GPU_POWER, labels, gpu.power_watts);
    samples.add(GPU_POWER_LIMIT, labels, gpu.power_limit_watts);
    samples.add(GPU_FAN, labels, ratio(gpu.fan_percent));
    samples.add(GPU_SM_CLOCK, labels, hertz(gpu.sm_clock_mhz));
    samples.add(GPU_MEMORY_CLOCK, labels, hertz(gpu.memory_clock_mhz));
    let is_listed = gpu.gap(Figure::Processes).is_none();
    samples.add(GPU_PROCESSES, labels, is_listed.then_some(gpu.job_processes().count()));
    for reason in gpu.throttle_reasons.iter().take(MAX_THROTTLE_REASONS) {
        samples.add(GPU_THROTTLED, &labels.with("reason", reason), true);
    }
    for mig in &gpu.mig_instances {
        let labels = labels.and([("mig", &mig.index.to_string()), ("profile", mig.profile())]);
        samples.add(MIG_MEMORY_USED, &labels, mig.memory_used_bytes);
        samples.add(MIG_MEMORY_TOTAL, &labels, mig.memory_total_bytes);
    }
}

fn add_errors(samples: &mut Samples, labels: &Labels, gpu: &GpuReading) {
    samples.add(GPU_ECC, &labels.with("kind", "corrected"), gpu.ecc_corrected_errors);
    samples.add(GPU_ECC, &labels.with("kind", "uncorrected"), gpu.ecc_uncorrected_errors);
    for xid in &gpu.xids {
        let (code, cause) = (xid.code.to_string(), xid.cause().word().unwrap_or_default());
        samples.add(GPU_XIDS, &labels.and([("code", &code), ("cause", &cause)]), xid.count);
    }
}

/// By user and not by process, since every pid would be a new series.
fn add_owners(samples: &mut Samples, labels: &Labels, gpu: &GpuReading) {
    let mut by_user: BTreeMap<&str, (usize, Option<u64>)> = BTreeMap::new();
    for process in gpu.job_processes() {
        let (count, bytes) = by_user.entry(process.user()).or_insert((0, Some(0)));
        *count += 1;
        *bytes = bytes.zip(process.memory_bytes).map(|(sum, more)| sum.saturating_add(more));
    }
    let mut owners = Vec::from_iter(by_user);
    owners.sort_by_key(|(_, (_, bytes))| Reverse(*bytes));
    samples.limit(&mut owners, MAX_OWNERS);
    for (user, (count, bytes)) in owners {
        let labels = labels.with("user", user);
        samples.add(OWNER_PROCESSES, &labels, count);
        samples.add(OWNER_MEMORY, &labels, bytes);
    }
}
