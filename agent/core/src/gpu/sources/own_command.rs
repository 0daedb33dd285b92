//! The user's own command. It prints the GPUs as `status --json` does.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading};

use super::{
    GpuSource, SourceError, SourceResult,
    cells::{self, Field, PLAIN},
};
use crate::gpu::{DriverCall, Output, json::Json};

const FIGURES: [(&str, Field); 11] = [
    ("utilization_percent", Field::Utilization),
    ("memory_used_bytes", Field::MemoryUsed),
    ("memory_total_bytes", Field::MemoryTotal),
    ("temperature_celsius", Field::Temperature),
    ("power_watts", Field::Power),
    ("power_limit_watts", Field::PowerLimit),
    ("fan_percent", Field::Fan),
    ("sm_clock_mhz", Field::SmClock),
    ("memory_clock_mhz", Field::MemoryClock),
    ("ecc_corrected_errors", Field::EccCorrected),
    ("ecc_uncorrected_errors", Field::EccUncorrected),
];

pub(super) struct OwnCommand(pub String);

impl GpuSource for OwnCommand {
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        vec![DriverCall::script(&self.0)]
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let json = Json::find(&outputs[0].text).unwrap_or_default();
        if !json.get("gpus").is_list {
            return SourceResult::Failed(SourceError::failed(format!(
                "gpu_command gave no JSON such as {{\"gpus\": [{{\"utilization_percent\": 5}}]}}: {}. \
                 Try it on the host",
                outputs[0].complaint()
            )));
        }
        let gpus = (0..).zip(&json.get("gpus").items).map(|(place, entry)| parse(place, entry));
        SourceResult::of(gpus.collect(), SourceError::empty("gpu_command lists no GPUs"))
    }
}

fn parse(place: u32, entry: &Json) -> GpuReading {
    let cell = |key| entry.get(key).text.as_str();
    let mut gpu = GpuReading {
        index: cells::whole(cell("index")).or(Some(place)),
        uuid: cells::text(cell("uuid")),
        bus_id: cells::bus_id(cell("bus_id")),
        name: cells::text(cell("name")),
        driver: cells::text(cell("driver")),
        vendor: cells::text(cell("vendor")),
        fault: cells::text(cell("fault").trim_matches(['[', ']'])),
        unified_memory: cell("unified_memory") == "true",
        ..GpuReading::default()
    };
    for (key, field) in FIGURES {
        cells::set(&mut gpu, field, cell(key), PLAIN);
    }
    let processes = entry.get("processes");
    if !processes.is_list {
        gpu.lacks(Figure::Processes);
    }
    for process in &processes.items {
        let memory = cells::number(&process.get("memory_bytes").text, PLAIN);
        cells::add_process(&mut gpu, &process.get("pid").text, memory);
    }
    cells::lack_events(&mut gpu);
    gpu
}
