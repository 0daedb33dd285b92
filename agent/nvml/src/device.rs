//! One GPU's figures. Each call fails alone.

use gpuwatch_proto::{Figure, GpuProcess, GpuReading};
use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{Clock, TemperatureSensor},
    enums::device::UsedGpuMemory,
    error::NvmlError,
};

pub fn read(nvml: &Nvml, index: u32, driver: &str) -> GpuReading {
    let mut gpu =
        GpuReading { index: Some(index), driver: Some(driver.into()), ..GpuReading::default() };
    match nvml.device_by_index(index) {
        Ok(device) => read_figures(&device, &mut gpu),
        Err(error) => {
            // A GPU that has fallen off the bus gives "unknown error" here.
            let error =
                if matches!(error, NvmlError::Unknown) { NvmlError::GpuLost } else { error };
            let mut figure = Figures(&mut gpu);
            figure.missing(Figure::Utilization, &error);
            figure.missing(Figure::Memory, &error);
            figure.missing(Figure::Processes, &error);
        }
    }
    gpu
}

fn read_figures(device: &Device<'_>, gpu: &mut GpuReading) {
    gpu.uuid = device.uuid().ok();
    gpu.name = device.name().ok();
    gpu.bus_id = device.pci_info().ok().map(|pci| pci.bus_id);

    let watts = |milliwatts: u32| f64::from(milliwatts) / 1000.0;
    let mut figure = Figures(gpu);
    let utilization = figure.of(Figure::Utilization, device.utilization_rates());
    let memory = figure.of(Figure::Memory, device.memory_info());
    let temperature = figure.of(Figure::Temperature, device.temperature(TemperatureSensor::Gpu));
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
    let throttle = figure.of(Figure::ThrottleReasons, device.current_throttle_reasons());
    let processes = figure.of(Figure::Processes, device.running_compute_processes());

    gpu.utilization_percent = utilization.map(|rates| rates.gpu);
    (gpu.memory_used_bytes, gpu.memory_total_bytes) = memory.map(|it| (it.used, it.total)).unzip();
    gpu.temperature_celsius = temperature;
    (gpu.power_watts, gpu.power_limit_watts) = (power.map(watts), power_limit.map(watts));
    gpu.fan_percent = fan;
    (gpu.sm_clock_mhz, gpu.memory_clock_mhz) = (sm_clock, memory_clock);
    gpu.set_throttle_mask(throttle.map_or(0, |reasons| reasons.bits()));
    gpu.processes.extend(processes.into_iter().flatten().map(|process| GpuProcess {
        pid: process.pid,
        memory_bytes: match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes),
            UsedGpuMemory::Unavailable => None,
        },
        ..GpuProcess::default()
    }));
}

/// Records why figures are missing, in `nvidia-smi`'s words so that both sources agree.
struct Figures<'a>(&'a mut GpuReading);

impl Figures<'_> {
    fn of<T>(&mut self, figure: Figure, result: Result<T, NvmlError>) -> Option<T> {
        result.inspect_err(|error| self.missing(figure, error)).ok()
    }

    fn missing(&mut self, figure: Figure, error: &NvmlError) {
        let reason = match error {
            NvmlError::NotSupported => return self.0.lacks(figure),
            NvmlError::GpuLost => self.0.fault.insert("GPU is lost".into()).clone(),
            NvmlError::ResetRequired => self.0.fault.insert("GPU requires reset".into()).clone(),
            NvmlError::NoPermission => "Insufficient Permissions".into(),
            NvmlError::Unknown => "Unknown Error".into(),
            error => error.to_string(),
        };
        self.0.failed(figure, reason);
    }
}
