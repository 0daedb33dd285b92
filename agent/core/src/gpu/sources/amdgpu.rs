//! AMD's GPUs from sysfs, which needs no tool.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading, GpuSample};

use super::{
    GpuSource, SourceError, SourceResult,
    cells::{self, Field, MICRO, MILLI, PLAIN, Unit},
    kfd,
    sysfs::Files,
};
use crate::gpu::{DriverCall, Output};

const VENDOR: &str = "0x1002";
const CARD_FILES: &str = "/sys/class/drm/card*/device/vendor /sys/class/drm/card*/device/uevent \
    /sys/class/drm/card*/device/mem_info_vram_total /sys/class/drm/card*/device/unique_id \
    /sys/class/drm/card*/device/product_name /sys/class/drm/card*/device/hwmon/*/temp?_label \
    /sys/class/drm/card*-*/status /sys/module/amdgpu/version";
const FIGURE_FILES: &str = "/sys/class/drm/card*/device/power/runtime_status \
    /sys/class/drm/card*/device/gpu_busy_percent /sys/class/drm/card*/device/mem_info_vram_used \
    /sys/class/drm/card*/device/hwmon/*/temp[12]_input /sys/class/drm/card*/device/hwmon/*/pwm1 \
    /sys/class/drm/card*/device/hwmon/*/power1_average /sys/class/drm/card*/device/hwmon/*/power1_cap \
    /sys/class/drm/card*/device/hwmon/*/power1_input /sys/class/drm/card*/device/hwmon/*/freq[12]_input";
/// How often what rarely changes is read again.
const CARDS_PERIOD: Duration = Duration::from_secs(30);

const FIGURES: [(&str, Field, Unit); 4] = [
    ("/power1_cap", Field::PowerLimit, MICRO),
    ("/pwm1", Field::Fan, Unit(2.55)),
    ("/freq1_input", Field::SmClock, MICRO),
    ("/freq2_input", Field::MemoryClock, MICRO),
];

#[derive(Default)]
pub(super) struct Amdgpu {
    /// The last answers for [`CARD_FILES`] and the kfd topology.
    cards: String,
    topology: String,
    next_cards: Duration,
}

impl GpuSource for Amdgpu {
    fn calls(&mut self, now: Duration) -> Vec<DriverCall> {
        let mut files = Vec::new();
        // Other vendors' sensors are left alone on a host with no AMD card.
        if !self.cards.is_empty() {
            files.extend([FIGURE_FILES, kfd::PROCESS_FILES]);
        }
        if self.cards.is_empty() || now >= self.next_cards {
            files.extend([CARD_FILES, kfd::TOPOLOGY_FILES]);
            self.next_cards = now + CARDS_PERIOD;
        }
        files.into_iter().map(DriverCall::Files).collect()
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let (figures, fixed) = outputs.split_at(if self.cards.is_empty() { 0 } else { 2 });
        if let [cards, topology] = fixed {
            (self.cards, self.topology) = (cards.text.clone(), topology.text.clone());
        }
        let cards = Files::new(&self.cards);
        let devices = devices(&cards);
        if devices.is_empty() {
            self.cards.clear();
            return SourceResult::Failed(SourceError::absent("sysfs has no AMD GPU"));
        }
        let [figures, processes] = figures else { return SourceResult::Again };
        let figures = Files::new(&figures.text);
        let gpus = (0..).zip(devices).map(|(index, device)| parse(index, device, &cards, &figures));
        let mut gpus: Vec<GpuReading> = gpus.collect();
        kfd::add_names(&mut gpus, &self.topology);
        kfd::add_processes(&mut gpus, &self.topology, &processes.text);
        SourceResult::Gpus(GpuSample { gpus, ..GpuSample::default() })
    }
}

/// The directories of the amdgpu cards, in PCI order as AMD's tools number them.
fn devices<'a>(cards: &Files<'a>) -> Vec<&'a str> {
    let address = |device: &str| cards.entry(device, "/uevent", "PCI_SLOT_NAME=");
    let mut devices = Vec::new();
    for (path, _) in cards.0.iter().filter(|(_, line)| *line == VENDOR) {
        let Some(device) = path.strip_suffix("/vendor") else { continue };
        // The old radeon driver has no figures.
        if !cards.value(device, "/mem_info_vram_total").is_empty() {
            let at = devices.partition_point(|other: &&str| address(other) <= address(device));
            devices.insert(at, device);
        }
    }
    devices
}

fn parse(index: u32, device: &str, cards: &Files<'_>, figures: &Files<'_>) -> GpuReading {
    let (fixed, figure) = (|name| cards.value(device, name), |name| figures.value(device, name));
    let mut gpu = super::source::gpu("amd", Some(index));
    gpu.uuid = uuid(fixed("/unique_id"));
    gpu.bus_id = cells::bus_id(cards.entry(device, "/uevent", "PCI_SLOT_NAME="));
    gpu.driver = cells::text(cards.value("/sys/module/amdgpu", "/version"));
    let model = cells::text(cards.entry(device, "/uevent", "PCI_ID=1002:"));
    gpu.name = cells::text(fixed("/product_name")).or(model.map(|id| format!("AMD device {id}")));

    let connectors = device.replace("/device", "-");
    gpu.has_unlisted_desktop = cards
        .0
        .iter()
        .any(|(path, status)| path.starts_with(&connectors) && *status == "connected");

    // A card that sleeps refuses to be read.
    let is_asleep = figure("/runtime_status") == "suspended";
    let load = if is_asleep { "0" } else { figure("/gpu_busy_percent") };
    for (field, figure, cell) in [
        (Field::Utilization, Figure::Utilization, load),
        (Field::MemoryUsed, Figure::Memory, figure("/mem_info_vram_used")),
        (Field::MemoryTotal, Figure::Memory, fixed("/mem_info_vram_total")),
    ] {
        match cell {
            "" => gpu.failed(figure, "the driver gives no value"),
            cell => cells::set(&mut gpu, field, cell, PLAIN),
        }
    }
    // The first sensor is at the edge and the second at the junction. MI300 has only the second.
    let sensor = |input, label| match fixed(label) {
        "" | "edge" | "junction" => figure(input),
        _ => "",
    };
    let sensors = [sensor("/temp1_input", "/temp1_label"), sensor("/temp2_input", "/temp2_label")];
    cells::set(&mut gpu, Field::Temperature, cells::first_number(&sensors), MILLI);
    let power = cells::first_number(&[figure("/power1_average"), figure("/power1_input")]);
    cells::set(&mut gpu, Field::Power, power, MICRO);
    for (name, field, unit) in FIGURES {
        cells::set(&mut gpu, field, figure(name), unit);
    }
    cells::lack_events(&mut gpu);
    gpu
}

/// A card without a serial number has only zeros.
pub(super) fn uuid(unique_id: &str) -> Option<String> {
    let digits = cells::text(unique_id.trim_start_matches("0x").trim_start_matches('0'))?;
    Some(format!("GPU-{digits:0>16}"))
}
