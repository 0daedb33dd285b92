//! `amd-smi`, whose JSON has changed shape with most releases.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading};

use super::{
    GpuSource, Severity, SourceError, SourceResult,
    cells::{self, Field, MEBI, PLAIN, Unit},
    kfd,
};
use crate::gpu::{DriverCall, Output, json::Json};

const FIGURE_COMMANDS: [&str; 2] = [
    "amd-smi metric --usage --power --temperature --mem-usage --json",
    "amd-smi process --general --json",
];
/// Each call starts Python, so these are asked only when the number of GPUs changes.
const NAME_COMMANDS: [&str; 2] = ["amd-smi list --json", "amd-smi static --asic --driver --json"];

#[derive(Default)]
pub(super) struct AmdSmi {
    /// The answers to [`NAME_COMMANDS`].
    names: [Vec<Json>; 2],
    named_gpus: usize,
}

impl GpuSource for AmdSmi {
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        let names = NAME_COMMANDS.iter().filter(|_| self.named_gpus == 0);
        let commands =
            FIGURE_COMMANDS.iter().chain(names).map(|command| DriverCall::words(command));
        commands.chain([DriverCall::Files(kfd::TOPOLOGY_FILES)]).collect()
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let metrics = entries(&outputs[0]);
        if let [_, _, list, details, _] = outputs {
            (self.names, self.named_gpus) = ([entries(list), entries(details)], metrics.len());
        } else if metrics.len() != self.named_gpus {
            self.named_gpus = 0;
            return SourceResult::Again;
        }
        let processes = entries(&outputs[1]);
        let gpus = metrics.iter().map(|metrics| {
            let mut gpu = parse(metrics);
            self.add_names(&mut gpu);
            add_processes(&mut gpu, &processes, &outputs[1]);
            gpu
        });
        let mut gpus = Vec::from_iter(gpus);
        kfd::add_names(&mut gpus, &outputs[outputs.len() - 1].text);
        // ROCm is often installed where there is no AMD GPU.
        SourceResult::of(gpus, SourceError::of_tool("amd-smi", &outputs[0], Severity::Empty))
    }
}

impl AmdSmi {
    fn add_names(&self, gpu: &mut GpuReading) {
        let [list, details] =
            self.names.each_ref().map(|it| it.iter().find(|it| index(it) == gpu.index));
        if let Some(entry) = list {
            gpu.uuid = cells::text(&entry.get("uuid").text);
            gpu.bus_id = cells::bus_id(&entry.get("bdf").text);
        }
        if let Some(entry) = details {
            let version = |key| cells::text(&entry.get("driver").get(key).text);
            gpu.driver = version("version").or(version("driver_version"));
            gpu.name = cells::text(&entry.get("asic").get("market_name").text);
        }
    }
}

/// One for each GPU, from a bare list or from one under `gpu_data`.
fn entries(output: &Output) -> Vec<Json> {
    let mut json = Json::find(&output.text).unwrap_or_default();
    if let Some(at) = json.items.iter().position(|item| item.key == "gpu_data") {
        json = json.items.swap_remove(at);
    }
    let mut entries = if json.is_list { json.items } else { vec![json] };
    entries.retain(|entry| index(entry).is_some());
    entries
}

fn index(entry: &Json) -> Option<u32> {
    cells::whole(&entry.get("gpu").text)
}

fn parse(metrics: &Json) -> GpuReading {
    let mut gpu = super::source::gpu("amd", index(metrics));
    for (field, section, keys, unit) in [
        (Field::Utilization, "usage", ["gfx_activity", "gfx_usage"], PLAIN),
        (Field::MemoryUsed, "mem_usage", ["used_vram"; 2], MEBI),
        (Field::MemoryTotal, "mem_usage", ["total_vram"; 2], MEBI),
        (Field::Temperature, "temperature", ["edge", "hotspot"], PLAIN),
        (Field::Power, "power", ["socket_power", "average_socket_power"], PLAIN),
    ] {
        let values = keys.map(|key| value(metrics.get(section).get(key)));
        cells::set(&mut gpu, field, cells::first_number(&values), unit);
    }
    cells::lack_events(&mut gpu);
    gpu
}

fn add_processes(gpu: &mut GpuReading, entries: &[Json], output: &Output) {
    let own: Vec<&Json> = entries.iter().filter(|entry| index(entry) == gpu.index).collect();
    if own.is_empty() {
        gpu.failed(
            Figure::Processes,
            SourceError::of_tool("amd-smi", output, Severity::Failed).why,
        );
    }
    // Older releases have an entry for each process, and no list.
    let holders = own.into_iter().flat_map(|it| it.get("process_list").items.iter().chain([it]));
    // For a GPU with no process, there is a sentence in place of the object.
    for process in holders.map(|it| it.get("process_info")).filter(|it| !it.items.is_empty()) {
        let memory = [process.get("mem_usage"), process.get("memory_usage").get("vram_mem")];
        let bytes = memory.into_iter().find_map(bytes);
        if bytes != Some(0.0) {
            cells::add_process(gpu, &process.get("pid").text, bytes);
        }
    }
}

/// A bare value, or one as `{"value": 1, "unit": "W"}`.
fn value(json: &Json) -> &str {
    if json.items.is_empty() { &json.text } else { &json.get("value").text }
}

/// Its "MB" is 2²⁰ bytes.
fn bytes(json: &Json) -> Option<f64> {
    let unit = json.text.split_once(' ').map_or(&*json.get("unit").text, |(_, unit)| unit);
    let power = ["KB", "MB", "GB"].iter().position(|it| *it == unit).map_or(0, |at| at + 1);
    cells::number(value(json), Unit(1.0 / f64::from(1 << (10 * power))))
}
