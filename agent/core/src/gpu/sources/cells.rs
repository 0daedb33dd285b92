//! Turns the text that a tool gives for one value into a figure, or into the reason for none.
//! What every source calls is never inlined, to keep the agent small.

use gpuwatch_proto::{Figure, GpuProcess, GpuReading, ProcessKind};

use crate::gpu::call::shortened;

/// One more than the aggregator takes, so that it can tell users of the cut.
pub(super) const MAX_PROCESSES: usize = 257;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Utilization,
    MemoryUsed,
    MemoryTotal,
    Temperature,
    Power,
    PowerLimit,
    Fan,
    SmClock,
    MemoryClock,
    EccCorrected,
    EccUncorrected,
}

/// How many of a tool's units make one of ours.
#[derive(Clone, Copy)]
pub(super) struct Unit(pub f64);

pub(super) const PLAIN: Unit = Unit(1.0);
pub(super) const MILLI: Unit = Unit(1e3);
pub(super) const MICRO: Unit = Unit(1e6);
pub(super) const MEBI: Unit = Unit(1.0 / (1 << 20) as f64);

impl Field {
    fn figure(self) -> Figure {
        match self {
            Self::Utilization => Figure::Utilization,
            Self::MemoryUsed | Self::MemoryTotal => Figure::Memory,
            Self::Temperature => Figure::Temperature,
            Self::Power => Figure::Power,
            Self::PowerLimit => Figure::PowerLimit,
            Self::Fan => Figure::Fan,
            Self::SmClock => Figure::SmClock,
            Self::MemoryClock => Figure::MemoryClock,
            Self::EccCorrected | Self::EccUncorrected => Figure::Ecc,
        }
    }

    /// Drivers give all ones for "no value", in 16, 32 or 64 bits.
    fn greatest(self) -> f64 {
        match self {
            Self::Utilization => 100.0,
            Self::Temperature | Self::Fan => 250.0,
            Self::Power | Self::PowerLimit | Self::SmClock | Self::MemoryClock => 60_000.0,
            _ => 1e15,
        }
    }
}

#[inline(never)]
pub(super) fn set(gpu: &mut GpuReading, field: Field, cell: &str, unit: Unit) {
    let Some(value) = number(cell, unit).filter(|value| *value <= field.greatest()) else {
        return explain_gap(gpu, field.figure(), cell);
    };
    let (large, small) = (Some((value + 0.5) as u64), Some((value + 0.5) as u32));
    match field {
        Field::Utilization => gpu.utilization_percent = small,
        Field::MemoryUsed => gpu.memory_used_bytes = large,
        Field::MemoryTotal => gpu.memory_total_bytes = large,
        Field::Temperature => gpu.temperature_celsius = small,
        Field::Power => gpu.power_watts = Some(value),
        Field::PowerLimit => gpu.power_limit_watts = Some(value),
        Field::Fan => gpu.fan_percent = small,
        Field::SmClock => gpu.sm_clock_mhz = small,
        Field::MemoryClock => gpu.memory_clock_mhz = small,
        Field::EccCorrected => gpu.ecc_corrected_errors = large,
        Field::EccUncorrected => gpu.ecc_uncorrected_errors = large,
    }
}

/// The name of a unit may follow it.
#[inline(never)]
pub(super) fn number(cell: &str, Unit(per_ours): Unit) -> Option<f64> {
    // Starting with a digit rules out "nan", "inf" and "-1".
    let digits =
        cell.split(' ').next().filter(|it| it.starts_with(|c: char| c.is_ascii_digit()))?;
    let (value, length) = fast_float2::parse_partial::<f64, _>(digits).ok()?;
    Some(value / per_ours).filter(|value| value.is_finite() && length == digits.len())
}

#[inline(never)]
pub(super) fn whole(cell: &str) -> Option<u32> {
    cell.parse().ok()
}

#[inline(never)]
pub(super) fn text(cell: &str) -> Option<String> {
    (!cell.starts_with('[') && !is_absent(cell)).then(|| shortened(cell))
}

/// The first of these that holds a number, or else the first.
#[inline(never)]
pub(super) fn first_number<'a>(cells: &[&'a str]) -> &'a str {
    cells.iter().find(|cell| number(cell, PLAIN).is_some()).or(cells.first()).unwrap_or(&"")
}

/// As `nvidia-smi` writes a PCI address. Others have a shorter domain, or lower case.
pub(super) fn bus_id(cell: &str) -> Option<String> {
    text(cell).map(|address| format!("{:0>16}", address.to_ascii_uppercase()))
}

#[inline(never)]
pub(super) fn add_process(gpu: &mut GpuReading, pid: &str, memory: Option<f64>) {
    let Some(pid) = whole(pid) else {
        return gpu.failed(Figure::Processes, "a process is listed without its pid");
    };
    if gpu.processes.len() < MAX_PROCESSES {
        let memory_bytes = memory.map(|bytes| bytes as u64);
        let kind = ProcessKind::Compute.into();
        gpu.processes.push(GpuProcess { pid, memory_bytes, kind, ..GpuProcess::default() });
    }
}

/// New wordings keep appearing, so only the known ones mean "by design".
pub(super) fn explain_gap(gpu: &mut GpuReading, figure: Figure, cell: &str) {
    match cell.trim_matches(['[', ']']) {
        reason if is_absent(reason) => gpu.lacks(figure),
        reason @ (GpuReading::LOST | GpuReading::NEEDS_RESET) => {
            gpu.fault = Some(reason.into());
            gpu.failed(figure, reason);
        }
        reason if cell.starts_with('[') => gpu.failed(figure, shortened(reason)),
        _ => gpu.failed(figure, format!("\"{}\" is not a possible value", shortened(cell))),
    }
}

/// What a source has said nothing of, it does not have.
pub(super) fn explain_other_gaps(gpu: &mut GpuReading) {
    for (figure, is_known) in [
        (Figure::Temperature, gpu.temperature_celsius.is_some()),
        (Figure::Power, gpu.power_watts.is_some()),
        (Figure::PowerLimit, gpu.power_limit_watts.is_some()),
        (Figure::Fan, gpu.fan_percent.is_some()),
        (Figure::SmClock, gpu.sm_clock_mhz.is_some()),
        (Figure::MemoryClock, gpu.memory_clock_mhz.is_some()),
        (Figure::Ecc, gpu.ecc_uncorrected_errors.is_some()),
    ] {
        if !is_known && gpu.fault.is_none() {
            gpu.lacks(figure);
        }
    }
}

/// For the sources that have neither of these lists, which would otherwise pass for empty.
pub(super) fn lack_events(gpu: &mut GpuReading) {
    gpu.lacks(Figure::ThrottleReasons);
    gpu.lacks(Figure::Xids);
}

fn is_absent(cell: &str) -> bool {
    cell.is_empty() || cell.starts_with("N/A") || cell == "Not Supported"
}
