//! `gpustat --json`.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading, ProcessKind};

use super::{
    GpuSource, Severity, SourceError, SourceResult,
    cells::{self, Field, MEBI, PLAIN, Unit},
    nvidia_smi,
};
use crate::gpu::{DriverCall, Output, json::Json};

const FIGURES: [(&str, Field, Unit); 7] = [
    ("utilization.gpu", Field::Utilization, PLAIN),
    ("memory.used", Field::MemoryUsed, MEBI),
    ("memory.total", Field::MemoryTotal, MEBI),
    ("temperature.gpu", Field::Temperature, PLAIN),
    ("power.draw", Field::Power, PLAIN),
    ("enforced.power.limit", Field::PowerLimit, PLAIN),
    ("fan.speed", Field::Fan, PLAIN),
];

pub(super) struct Gpustat;

impl GpuSource for Gpustat {
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        vec![DriverCall::words("gpustat --json")]
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let Some(json) = Json::find(&outputs[0].text) else {
            // It is often installed where there is no GPU.
            let unknown = || SourceError::of_tool("gpustat", &outputs[0], Severity::Absent);
            return SourceResult::Failed(
                nvidia_smi::recognise(&outputs[0]).unwrap_or_else(unknown),
            );
        };
        let driver = &json.get("driver_version").text;
        let gpus = json.get("gpus").items.iter().map(|entry| parse(entry, driver));
        SourceResult::of(gpus.collect(), SourceError::no_gpus_visible())
    }
}

fn parse(entry: &Json, driver: &str) -> GpuReading {
    let mut gpu = super::source::gpu("nvidia", cells::whole(&entry.get("index").text));
    let name = &entry.get("name").text;
    // In place of the name: "((GPU is lost))", or "((Unknown Error))" once it is off the bus.
    if name.starts_with("((") {
        return GpuReading { fault: Some(GpuReading::LOST.into()), ..gpu.without_figures() };
    }
    (gpu.name, gpu.driver) = (cells::text(name), cells::text(driver));
    gpu.uuid = cells::text(&entry.get("uuid").text);
    for (key, field, unit) in FIGURES {
        cells::set(&mut gpu, field, &entry.get(key).text, unit);
    }
    let processes = entry.get("processes");
    for process in &processes.items {
        let memory = cells::number(&process.get("gpu_memory_usage").text, MEBI);
        cells::add_process(&mut gpu, &process.get("pid").text, memory);
    }
    // It has compute and graphics processes in one list.
    gpu.processes.iter_mut().for_each(|process| process.set_kind(ProcessKind::Unspecified));
    // Its list is too weak to stand in for a missing figure.
    let is_all_there_is = gpu.utilization_percent.and(gpu.memory_used_bytes).is_none();
    if !processes.is_list || (is_all_there_is && gpu.processes.is_empty()) {
        gpu.failed(Figure::Processes, "gpustat leaves out those that it cannot inspect");
    }
    cells::lack_events(&mut gpu);
    gpu
}
