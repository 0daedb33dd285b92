//! What to ask `nvidia-smi`, and how to read its answers.

use std::str::FromStr;

use gpuwatch_proto::{Figure, GpuProcess, GpuReading, GpuSample};

pub const PROGRAM: &str = "nvidia-smi";
/// Where WSL2 keeps it, off the PATH of an SSH login.
pub const WSL_DIRECTORY: &str = "/usr/lib/wsl/lib";
pub const FORMAT: &str = "--format=csv,noheader,nounits";
/// Fields have their old names, which every driver accepts. The name may hold commas, so it is last.
pub const GPU_QUERY: &str = "--query-gpu=index,uuid,pci.bus_id,driver_version,utilization.gpu,\
    memory.used,memory.total,temperature.gpu,power.draw,power.limit,fan.speed,clocks.sm,clocks.mem,\
    clocks_throttle_reasons.active,name";
/// For a driver that exits with [`EXIT_BAD_FIELD`]: one unknown field fails the whole query.
pub const MINIMAL_GPU_QUERY: &str = "--query-gpu=index,uuid,pci.bus_id,driver_version,\
    utilization.gpu,memory.used,memory.total,temperature.gpu,name";
pub const PROCESS_QUERY: &str = "--query-compute-apps=gpu_uuid,pid,used_gpu_memory";

pub const EXIT_BAD_FIELD: i32 = 2;
/// As a shell reports a missing program.
pub const EXIT_NOT_FOUND: i32 = 127;
const EXIT_NO_DEVICES: i32 = 6;
const EXIT_NO_DRIVER: i32 = 9;
const EXIT_NO_LIBRARY: i32 = 12;
const EXIT_INFOROM_WARNING: i32 = 14;
const EXIT_MISMATCH: i32 = 18;

const LOST: &str = "Unable to determine the device handle for GPU";

/// What one call printed, on either stream, and its exit status.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    pub status: i32,
}

/// Reads the answers to `query` and to [`PROCESS_QUERY`]. Rows count whatever the exit status.
pub fn parse(query: &str, gpus: &Output, processes: &Output) -> GpuSample {
    let fields: Vec<&str> = query.trim_start_matches("--query-gpu=").split(',').collect();
    let mut readings: Vec<GpuReading> =
        gpus.text.lines().filter_map(|line| parse_row(&fields, line)).collect();
    let error = readings.is_empty().then(|| diagnose(gpus));
    add_processes(&mut readings, processes);
    readings.extend(gpus.text.lines().filter_map(parse_lost));
    readings.sort_by_key(|gpu| gpu.index.unwrap_or(u32::MAX));
    let source = (gpus.status != EXIT_NOT_FOUND).then(|| PROGRAM.into());
    GpuSample { gpus: readings, source, source_reason: None, error }
}

fn parse_row(fields: &[&str], line: &str) -> Option<GpuReading> {
    let cells: Vec<&str> = line.splitn(fields.len(), ',').map(str::trim).collect();
    let index = cells.first()?.parse().ok().filter(|_| cells.len() == fields.len())?;
    let mut gpu = GpuReading { index: Some(index), ..GpuReading::default() };
    for (&field, &cell) in fields.iter().zip(&cells) {
        let text = || (!cell.starts_with('[') && cell != "N/A").then(|| cell.to_owned());
        let it = &mut gpu;
        match field {
            "uuid" => gpu.uuid = text(),
            "pci.bus_id" => gpu.bus_id = text(),
            "driver_version" => gpu.driver = text(),
            "name" => gpu.name = text(),
            "utilization.gpu" => gpu.utilization_percent = number(it, Figure::Utilization, cell),
            "memory.used" => {
                gpu.memory_used_bytes = number(it, Figure::Memory, cell).map(mebibytes)
            }
            "memory.total" => {
                gpu.memory_total_bytes = number(it, Figure::Memory, cell).map(mebibytes)
            }
            "temperature.gpu" => gpu.temperature_celsius = number(it, Figure::Temperature, cell),
            "power.draw" => gpu.power_watts = number(it, Figure::Power, cell),
            "power.limit" => gpu.power_limit_watts = number(it, Figure::PowerLimit, cell),
            "fan.speed" => gpu.fan_percent = number(it, Figure::Fan, cell),
            "clocks.sm" => gpu.sm_clock_mhz = number(it, Figure::SmClock, cell),
            "clocks.mem" => gpu.memory_clock_mhz = number(it, Figure::MemoryClock, cell),
            "clocks_throttle_reasons.active" => {
                match cell.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok()) {
                    Some(mask) => gpu.set_throttle_mask(mask),
                    None => explain_gap(it, Figure::ThrottleReasons, cell),
                }
            }
            _ => {}
        }
    }
    Some(gpu)
}

fn number<T: FromStr>(gpu: &mut GpuReading, figure: Figure, cell: &str) -> Option<T> {
    // Rust would take "nan" and "inf" for numbers.
    let value = cell.parse().ok().filter(|_| cell.starts_with(|char: char| char.is_ascii_digit()));
    if value.is_none() {
        explain_gap(gpu, figure, cell);
    }
    value
}

/// New wordings keep appearing, so only the known ones mean "by design".
fn explain_gap(gpu: &mut GpuReading, figure: Figure, cell: &str) {
    match cell.trim_matches(['[', ']']) {
        "N/A" | "Not Supported" => gpu.lacks(figure),
        reason => {
            if ["GPU is lost", "GPU requires reset"].contains(&reason) {
                gpu.fault = Some(reason.into());
            }
            gpu.failed(figure, reason);
        }
    }
}

fn mebibytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

/// Reads "…for GPU1: 0000:5E:00.0: Unknown Error". Older drivers leave out the index.
fn parse_lost(line: &str) -> Option<GpuReading> {
    let mut parts = line.strip_prefix(LOST)?.split(": ").map(str::trim).peekable();
    let index = parts.next_if(|part| !part.contains(':')).and_then(|index| index.parse().ok());
    let lost = GpuReading { index, bus_id: parts.next().map(Into::into), ..GpuReading::default() };
    Some(GpuReading { fault: Some("GPU is lost".into()), ..lost.without_figures() })
}

fn add_processes(gpus: &mut [GpuReading], output: &Output) {
    for line in output.text.lines() {
        let mut cells = line.split(',').map(str::trim);
        let uuid = cells.next();
        let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.uuid.as_deref() == uuid) else { continue };
        match cells.next().unwrap_or_default().parse() {
            Ok(pid) => {
                let memory_bytes = cells.next().and_then(|cell| cell.parse().ok()).map(mebibytes);
                gpu.processes.push(GpuProcess { pid, memory_bytes, ..GpuProcess::default() });
            }
            Err(_) => gpu.failed(Figure::Processes, "nvidia-smi does not show a process's pid"),
        }
    }
    let only_neighbour_lost = output.text.contains(LOST) && output.text.contains("GPU-");
    if ![0, EXIT_INFOROM_WARNING].contains(&output.status) && !only_neighbour_lost {
        for gpu in gpus {
            gpu.failed(Figure::Processes, first_line(output));
        }
    }
}

/// Says why there are no rows, and what to do.
fn diagnose(output: &Output) -> String {
    let said = |words| output.text.contains(words);
    let known = if output.status == EXIT_NOT_FOUND {
        "no NVIDIA GPU found: nvidia-smi is not on this login's PATH"
    } else if output.status == EXIT_MISMATCH || said("version mismatch") {
        "driver/library version mismatch: NVIDIA's library differs from the loaded kernel module. \
         Reboot the host, or reload the driver"
    } else if output.status == EXIT_NO_DRIVER || said("couldn't communicate") {
        "the NVIDIA driver is not loaded. Load it, or reinstall it for the running kernel"
    } else if output.status == EXIT_NO_LIBRARY {
        "nvidia-smi cannot find libnvidia-ml.so.1. Reinstall the NVIDIA driver"
    } else if output.status == EXIT_NO_DEVICES || said("No devices were found") {
        "no GPUs are visible to this login"
    } else {
        return format!(
            "the GPUs cannot be read: {}. Try `nvidia-smi` on the host",
            first_line(output)
        );
    };
    known.into()
}

fn first_line(output: &Output) -> String {
    match output.text.lines().map(str::trim).find(|line| !line.is_empty()) {
        Some(line) => line.trim_end_matches('.').chars().take(200).collect(),
        None => format!("nvidia-smi printed nothing and exited with status {}", output.status),
    }
}
