//! `rocm-smi`, whose keys drift from release to release. It can fail over one
//! item and still print the rest, so its exit status is ignored.

use std::time::Duration;

use gpuwatch_proto::GpuReading;

use super::{
    GpuSource, Severity, SourceError, SourceResult, amdgpu,
    cells::{self, Field, PLAIN},
    kfd,
};
use crate::gpu::{DriverCall, Output, json::Json};

const COMMAND: &str = "rocm-smi --showtemp --showuse --showpower --showmaxpower --showfan \
    --showclocks --showmeminfo vram --showproductname --showuniqueid --showbus \
    --showdriverversion --json";

/// Each with the keys that it may be under, best first.
const FIGURES: [(Field, &[&str]); 9] = [
    (Field::Utilization, &["GPU use (%)"]),
    (Field::MemoryUsed, &["VRAM Total Used Memory (B)"]),
    (Field::MemoryTotal, &["VRAM Total Memory (B)"]),
    (Field::Temperature, &["Temperature (Sensor edge) (C)", "Temperature (Sensor junction) (C)"]),
    (
        Field::Power,
        &["Average Graphics Package Power (W)", "Current Socket Graphics Package Power (W)"],
    ),
    (Field::PowerLimit, &["Max Graphics Package Power (W)"]),
    (Field::Fan, &["Fan speed (%)"]),
    (Field::SmClock, &["sclk clock speed:"]),
    (Field::MemoryClock, &["mclk clock speed:"]),
];

pub(super) struct RocmSmi;

impl GpuSource for RocmSmi {
    /// Its own list of processes does not say which GPU each is on.
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        vec![
            DriverCall::words(COMMAND),
            DriverCall::Files(kfd::TOPOLOGY_FILES),
            DriverCall::Files(kfd::PROCESS_FILES),
        ]
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let json = Json::find(&outputs[0].text).unwrap_or_default();
        let driver = &json.get("system").get("Driver version").text;
        let mut gpus = json.items.iter().filter_map(|card| parse(card, driver)).collect::<Vec<_>>();
        kfd::add_names(&mut gpus, &outputs[1].text);
        kfd::add_processes(&mut gpus, &outputs[1].text, &outputs[2].text);
        let trouble = match outputs[0].text.contains("Driver not initialized") {
            true => SourceError::empty("the amdgpu driver is not loaded. Load it with modprobe"),
            false => SourceError::of_tool("rocm-smi", &outputs[0], Severity::Empty),
        };
        SourceResult::of(gpus, trouble)
    }
}

fn parse(card: &Json, driver: &str) -> Option<GpuReading> {
    let mut gpu = super::source::gpu("amd", Some(cells::whole(card.key.strip_prefix("card")?)?));
    let cell = |key: &str| card.get(key).text.as_str();
    gpu.uuid = amdgpu::uuid(cell("Unique ID"));
    gpu.bus_id = cells::bus_id(cell("PCI Bus"));
    gpu.driver = cells::text(driver);
    // Where it knows no name, it gives a PCI id.
    let name = |key| cells::text(cell(key)).filter(|name| !name.starts_with("0x"));
    gpu.name = name("Card series").or(name("Device Name"));
    for (field, keys) in FIGURES {
        // A clock is "(1502Mhz)".
        let values =
            keys.iter().map(|key| cell(key).trim_start_matches('(').trim_end_matches("Mhz)"));
        cells::set(&mut gpu, field, cells::first_number(&values.collect::<Vec<_>>()), PLAIN);
    }
    cells::lack_events(&mut gpu);
    Some(gpu)
}
