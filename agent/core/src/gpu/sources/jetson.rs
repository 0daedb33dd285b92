//! A Jetson's load, from sysfs. NVML starts there, but supports almost nothing.

use std::time::Duration;

use gpuwatch_proto::{Figure, GpuReading};

use super::{
    GpuSource, SourceError, SourceResult,
    cells::{self, Field, Unit},
    sysfs::Files,
};
use crate::gpu::{DriverCall, Output};

/// Orin has only the first, and older boards the second or both.
const FILES: &str = "/sys/devices/platform/gpu.0/load /sys/devices/gpu.0/load";
const PER_MILLE: Unit = Unit(10.0);

pub(super) struct Jetson;

impl GpuSource for Jetson {
    fn calls(&mut self, _now: Duration) -> Vec<DriverCall> {
        vec![DriverCall::Files(FILES)]
    }

    fn read(&mut self, outputs: &[Output]) -> SourceResult {
        let gpus = Files::new(&outputs[0].text).0.into_iter().take(1).map(|(_, load)| {
            let mut gpu =
                GpuReading { name: Some("Jetson".into()), ..super::source::gpu("nvidia", Some(0)) };
            cells::set(&mut gpu, Field::Utilization, load, PER_MILLE);
            gpu.lacks(Figure::Memory);
            gpu.lacks(Figure::Processes);
            cells::lack_events(&mut gpu);
            gpu
        });
        SourceResult::of(gpus.collect(), SourceError::absent("sysfs has no Jetson GPU"))
    }
}

/// Whether this is NVML's empty view of a Jetson, which it names "Orin (nvgpu)".
pub(super) fn is_unread(gpus: &[GpuReading]) -> bool {
    matches!(gpus, [gpu] if gpu.name().contains("nvgpu") && gpu.utilization_percent.is_none())
}
