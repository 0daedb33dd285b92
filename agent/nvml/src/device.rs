//! One GPU's figures. Each call fails alone.

use std::time::{Duration, Instant};

use gpuwatch_proto::{Figure, GpuProcess, GpuReading, ProcessKind};
use nvml_wrapper::{Device, Nvml, enum_wrappers::device::Clock, error::NvmlError};

use crate::{figures::Figures, mig, processes, states::States, versions};

/// How often what seldom changes is read. The driver is spared most of the calls for it.
const SLOW_PERIOD: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Gpu {
    /// With when they were read.
    states: Option<(States, Instant)>,
    /// The graphics processes and MPS clients, with the memory that was in use then. A list can
    /// hold the driver's lock for milliseconds, and a process that comes or goes changes the memory.
    others: Option<(Vec<GpuProcess>, Option<u64>)>,
}

impl Gpu {
    /// `None` for a GPU that this login is kept from, which `nvidia-smi` leaves out too.
    pub fn read(&mut self, nvml: &Nvml, index: u32, driver: &str) -> Option<GpuReading> {
        let (driver, vendor) = (Some(driver.into()), Some("nvidia".into()));
        let mut gpu = GpuReading { index: Some(index), driver, vendor, ..GpuReading::default() };
        match nvml.device_by_index(index) {
            Ok(device) => {
                read_figures(&device, &mut gpu);
                self.read_states(&device, &mut gpu);
                self.read_processes(&device, &mut gpu);
                mig::read(&device, &mut gpu);
            }
            Err(NvmlError::NoPermission) => return None,
            Err(error) => {
                // A GPU that has fallen off the bus gives "unknown error" here.
                let error =
                    if matches!(error, NvmlError::Unknown) { NvmlError::GpuLost } else { error };
                for figure in [Figure::Utilization, Figure::Memory, Figure::Processes] {
                    Figures(&mut gpu).missing(figure, &error);
                }
            }
        }
        Some(gpu)
    }

    fn read_states(&mut self, device: &Device<'_>, gpu: &mut GpuReading) {
        if self.states.take_if(|(_, read)| read.elapsed() >= SLOW_PERIOD).is_some() {
            self.others = None;
        }
        let (states, _) = self.states.get_or_insert_with(|| (States::read(device), Instant::now()));
        states.describe(gpu);
        match &states.ecc {
            Ok(counts) => {
                (gpu.ecc_corrected_errors, gpu.ecc_uncorrected_errors) = Some(*counts).unzip();
            }
            Err(error) => Figures(gpu).missing(Figure::Ecc, error),
        }
    }

    fn read_processes(&mut self, device: &Device<'_>, gpu: &mut GpuReading) {
        let computing = processes::list(device, ProcessKind::Compute, gpu);
        let Some(computing) = Figures(gpu).of(Figure::Processes, computing) else { return };
        gpu.processes = computing;
        if self.others.as_ref().is_none_or(|(_, memory)| *memory != gpu.memory_used_bytes) {
            let others = processes::others(device, gpu);
            let others = Figures(gpu).of(Figure::Processes, others);
            self.others = others.map(|others| (others, gpu.memory_used_bytes));
        }
        let others = self.others.iter().flat_map(|(others, _)| others);
        others.for_each(|other| gpu.add_other_process(other.clone()));
    }
}

fn read_figures(device: &Device<'_>, gpu: &mut GpuReading) {
    gpu.uuid = device.uuid().ok();
    gpu.name = device.name().ok();
    gpu.bus_id = device.pci_info().ok().map(|pci| pci.bus_id);

    let watts = |milliwatts: u32| f64::from(milliwatts) / 1000.0;
    let mut figure = Figures(gpu);
    let utilization = figure.of(Figure::Utilization, device.utilization_rates());
    let memory = figure.of(Figure::Memory, versions::memory(device));
    let temperature = figure.of(Figure::Temperature, versions::temperature(device));
    let power = figure.of(Figure::Power, device.power_usage());
    let power_limit = figure.of(Figure::PowerLimit, device.power_management_limit());
    // A GPU with no fan has no fan number 0.
    let fan = device.fan_speed(0).map_err(|error| match error {
        NvmlError::InvalidArg => NvmlError::NotSupported,
        error => error,
    });
    let fan = figure.of(Figure::Fan, fan);
    let sm_clock = figure.of(Figure::SmClock, device.clock_info(Clock::SM));
    let memory_clock = figure.of(Figure::MemoryClock, device.clock_info(Clock::Memory));
    let throttle = figure.of(Figure::ThrottleReasons, versions::throttle_mask(device));

    gpu.utilization_percent = utilization.map(|rates| rates.gpu);
    (gpu.memory_used_bytes, gpu.memory_total_bytes) = memory.unzip();
    gpu.temperature_celsius = temperature;
    (gpu.power_watts, gpu.power_limit_watts) = (power.map(watts), power_limit.map(watts));
    gpu.fan_percent = fan;
    (gpu.sm_clock_mhz, gpu.memory_clock_mhz) = (sm_clock, memory_clock);
    gpu.set_throttle_mask(throttle.unwrap_or(0));
}
