//! `nvidia-smi`. Its rows count whatever its exit status.

use std::time::Duration;

use gpuwatch_proto::{ComputeMode, Figure, GpuReading, GpuSample};

use super::{
    GpuSource, Severity, SourceError, SourceResult,
    cells::{self, Field, MEBI, PLAIN},
    kernel_log::KernelLog,
    mig,
    nvidia_smi_extras::{Extras, set_remapping},
};
use crate::gpu::{DriverCall, Output};

/// By their old names, which most drivers accept. The name may hold commas, so it is last.
const FIELDS: &str = "index,uuid,pci.bus_id,driver_version,utilization.gpu,memory.used,\
    memory.total,temperature.gpu,power.draw,power.limit,fan.speed,clocks.sm,clocks.mem,\
    clocks_throttle_reasons.active,ecc.errors.corrected.volatile.total,\
    ecc.errors.uncorrected.volatile.total,mig.mode.current,compute_mode,\
    remapped_rows.pending,remapped_rows.failure,gpu_recovery_action,name";
/// One unknown field fails the whole query. These are known to every driver.
const MINIMAL_FIELDS: &str = "index,uuid,pci.bus_id,driver_version,utilization.gpu,memory.used,\
    memory.total,temperature.gpu,compute_mode,name";
const PROCESS_QUERY: &str = "--query-compute-apps=gpu_uuid,pid,used_gpu_memory";
/// How many indexes are tried one by one.
const MAX_GPUS: u32 = 16;

const EXIT_BAD_FIELD: i32 = 2;
const EXIT_NO_DEVICES: i32 = 6;
const EXIT_NO_DRIVER: i32 = 9;
const EXIT_NO_LIBRARY: i32 = 12;
const EXIT_INFOROM_WARNING: i32 = 14;
const EXIT_MISMATCH: i32 = 18;

const LOST: &str = "Unable to determine the device handle for GPU";

pub(super) struct NvidiaSmi {
    fields: String,
    /// The indexes to ask one by one, while a lost GPU keeps the driver from listing the rest.
    singles: Option<Vec<u32>>,
    lists_instances: bool,
    extras: Extras,
    kernel_log: KernelLog,
}

impl Default for NvidiaSmi {
    fn default() -> Self {
        let (extras, kernel_log) = Default::default();
        Self { fields: FIELDS.into(), singles: None, lists_instances: false, extras, kernel_log }
    }
}

impl GpuSource for NvidiaSmi {
    fn calls(&mut self, now: Duration) -> Vec<DriverCall> {
        let query = format!("--query-gpu={}", self.fields);
        let mut calls = vec![call(&query), call(PROCESS_QUERY)];
        for index in self.singles.iter().flatten() {
            calls.push(call(&format!("{query} -i {index}")));
            calls.push(call(&format!("{PROCESS_QUERY} -i {index}")));
        }
        calls.extend(self.extras.calls(!self.fields.contains("remapped_rows"), now));
        if self.lists_instances {
            calls.extend(mig::calls());
        }
        calls.extend(self.kernel_log.call(now));
        calls
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let (pairs, extras) = outputs.split_at(2 + 2 * self.singles.as_ref().map_or(0, Vec::len));
        let extras = self.extras.take(extras);
        let mut gpus = self.parse(&pairs[0], &pairs[1]);
        if pairs[0].status == EXIT_BAD_FIELD && self.drop_field(&pairs[0].text) {
            return SourceResult::Again;
        }
        self.kernel_log.is_suspended = gpus.is_empty();
        if gpus.is_empty() {
            return SourceResult::Failed(diagnose(&pairs[0]));
        }
        if gpus.iter().any(was_read) {
            self.singles = None;
        } else if let Some(singles) = self.singles.take() {
            self.singles = Some(self.add_singles(&mut gpus, &singles, &pairs[2..]));
        } else {
            self.singles = Some((0..MAX_GPUS).collect());
            return SourceResult::Again;
        }

        let has_instances = gpus.iter().any(|gpu| gpu.mig_enabled);
        if self.lists_instances {
            mig::add_instances(&mut gpus, &extras[0], &extras[1]);
        }
        let was_listed = std::mem::replace(&mut self.lists_instances, has_instances);
        if !self.extras.complete(&mut gpus) || has_instances && !was_listed {
            return SourceResult::Again;
        }
        self.kernel_log.read(&mut gpus, extras.last());
        let error = (!gpus.iter().any(was_read))
            .then(|| "a GPU is lost, and the driver shows no other. Reboot the host".into());
        SourceResult::Gpus(GpuSample { gpus, error, ..GpuSample::default() })
    }
}

impl NvidiaSmi {
    fn parse(&self, rows: &Output, processes: &Output) -> Vec<GpuReading> {
        let lines = || rows.text.lines().map(str::trim);
        let mut gpus = lines().filter_map(|line| parse_row(&self.fields, line)).collect::<Vec<_>>();
        add_processes(&mut gpus, processes);
        gpus.extend(lines().filter_map(parse_lost));
        gpus
    }

    /// Returns the indexes that are worth asking again.
    fn add_singles(&self, gpus: &mut Vec<GpuReading>, asked: &[u32], pairs: &[Output]) -> Vec<u32> {
        let mut answered = Vec::new();
        for (index, pair) in asked.iter().zip(pairs.chunks(2)) {
            let Some(gpu) = self.parse(&pair[0], &pair[1]).into_iter().next() else { continue };
            // The lost GPU that the whole query named comes again, for one index or for all.
            if gpus.iter().all(|known| known.bus_id != gpu.bus_id) {
                gpus.push(gpu);
                answered.push(*index);
            }
        }
        answered
    }

    /// Renames or leaves out the field that `complaint` quotes or, failing that, all that can be spared.
    fn drop_field(&mut self, complaint: &str) -> bool {
        let named = format!(",{},", complaint.split('"').nth(1).unwrap_or_default());
        let fewer = match self.fields.contains(&named) && !MINIMAL_FIELDS.contains(&named) {
            true if named.contains("throttle") => self.fields.replace("throttle", "event"),
            true => self.fields.replace(&named, ","),
            false => MINIMAL_FIELDS.into(),
        };
        std::mem::replace(&mut self.fields, fewer) != self.fields
    }
}

fn call(arguments: &str) -> DriverCall {
    DriverCall::words(&format!("nvidia-smi {arguments} --format=csv,noheader,nounits"))
}

fn was_read(gpu: &GpuReading) -> bool {
    gpu.driver.is_some() || gpu.uuid.is_some()
}

fn parse_row(fields: &str, line: &str) -> Option<GpuReading> {
    let mut row = line.splitn(fields.split(',').count(), ',').map(str::trim);
    let (mut gpu, mut pending) = (super::source::gpu("nvidia", None), "");
    for field in fields.split(',') {
        let cell = row.next()?;
        let mut set = |field, unit| cells::set(&mut gpu, field, cell, unit);
        match field {
            "utilization.gpu" => set(Field::Utilization, PLAIN),
            "memory.used" => set(Field::MemoryUsed, MEBI),
            "memory.total" => set(Field::MemoryTotal, MEBI),
            "temperature.gpu" => set(Field::Temperature, PLAIN),
            "power.draw" => set(Field::Power, PLAIN),
            "power.limit" => set(Field::PowerLimit, PLAIN),
            "fan.speed" => set(Field::Fan, PLAIN),
            "clocks.sm" => set(Field::SmClock, PLAIN),
            "clocks.mem" => set(Field::MemoryClock, PLAIN),
            "ecc.errors.corrected.volatile.total" => set(Field::EccCorrected, PLAIN),
            "ecc.errors.uncorrected.volatile.total" => set(Field::EccUncorrected, PLAIN),
            "index" => gpu.index = Some(cells::whole(cell)?),
            "uuid" => gpu.uuid = cells::text(cell),
            "pci.bus_id" => gpu.bus_id = cells::bus_id(cell),
            "driver_version" => gpu.driver = cells::text(cell),
            "name" => gpu.name = cells::text(cell),
            "mig.mode.current" => gpu.mig_enabled = cell == "Enabled",
            "compute_mode" => gpu.set_compute_mode(match cell {
                "Default" => ComputeMode::Default,
                "Exclusive_Process" | "Exclusive_Thread" => ComputeMode::Exclusive,
                "Prohibited" => ComputeMode::Prohibited,
                _ => ComputeMode::Unspecified,
            }),
            "remapped_rows.pending" => pending = cell,
            "remapped_rows.failure" => set_remapping(&mut gpu, pending, cell),
            "gpu_recovery_action" => {
                gpu.recovery_action = cells::text(cell).map(|action| action.to_ascii_lowercase());
            }
            _ => match cell.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
                Some(mask) => gpu.set_throttle_mask(mask),
                None => cells::explain_gap(&mut gpu, Figure::ThrottleReasons, cell),
            },
        }
    }
    if !fields.contains("_reasons") {
        gpu.lacks(Figure::ThrottleReasons);
    }
    Some(gpu)
}

/// Reads "…for GPU1: 0000:5E:00.0: Unknown Error". Older drivers leave out the index.
fn parse_lost(line: &str) -> Option<GpuReading> {
    let mut parts = line.strip_prefix(LOST)?.split(": ").map(str::trim).peekable();
    let index = parts.next_if(|part| !part.contains(':')).and_then(cells::whole);
    let bus_id = parts.next().filter(|part| part.contains(':')).and_then(cells::bus_id);
    let lost = GpuReading { bus_id, ..super::source::gpu("nvidia", index) };
    Some(GpuReading { fault: Some(GpuReading::LOST.into()), ..lost.without_figures() })
}

/// Reads the answer to [`PROCESS_QUERY`].
fn add_processes(gpus: &mut [GpuReading], output: &Output) {
    for line in output.text.lines() {
        let mut row = line.split(',').map(str::trim);
        let uuid = row.next();
        let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.uuid.as_deref() == uuid) else { continue };
        let (pid, memory) = (row.next().unwrap_or_default(), row.next().unwrap_or_default());
        cells::add_process(gpu, pid, cells::number(memory, MEBI));
    }
    let only_neighbour_lost = output.text.contains(LOST) && output.text.contains("GPU-");
    if ![0, EXIT_INFOROM_WARNING].contains(&output.status) && !only_neighbour_lost {
        let why = SourceError::of_tool("nvidia-smi", output, Severity::Failed).why;
        gpus.iter_mut().for_each(|gpu| gpu.failed(Figure::Processes, &why));
    }
}

/// Says why there are no rows, and what to do.
fn diagnose(output: &Output) -> SourceError {
    recognise(output)
        .unwrap_or_else(|| SourceError::of_tool("nvidia-smi", output, Severity::Failed))
}

/// The failures that have a known cause. The NVML helper and gpustat use the same words for them.
pub(super) fn recognise(output: &Output) -> Option<SourceError> {
    let said = |words| output.text.contains(words);
    Some(if output.status == EXIT_MISMATCH || said("version mismatch") {
        SourceError::failed(
            "driver/library version mismatch: NVIDIA's library differs from the loaded kernel \
             module. Reboot the host, or reload the driver",
        )
    } else if output.status == EXIT_NO_DRIVER || said("couldn't communicate") || said("Not Loaded")
    {
        SourceError::empty(
            "the NVIDIA driver is not loaded. Load it, or reinstall it for the running kernel",
        )
    } else if output.status == EXIT_NO_LIBRARY {
        SourceError::empty("nvidia-smi cannot find libnvidia-ml.so.1. Reinstall the NVIDIA driver")
    } else if output.status == EXIT_NO_DEVICES || said("No devices were found") {
        SourceError::no_gpus_visible()
    } else {
        return None;
    })
}
