//! The sources: what to ask each, and how to read its answers.

mod amd_smi;
mod amdgpu;
mod cells;
mod gpustat;
mod jetson;
mod kernel_log;
mod kfd;
mod mig;
mod nvidia_smi;
mod nvidia_smi_extras;
mod nvml;
mod own_command;
mod rocm_smi;
mod source;
mod sysfs;

pub(super) use self::source::{GpuSource, Severity, SourceError, SourceResult};
use super::Output;

/// What a group of sources all depend on, and so hang on together.
pub(super) struct Driver {
    pub name: &'static str,
    /// Short enough to be a thread's name.
    pub mark: &'static str,
    /// Best first.
    pub sources: &'static [&'static str],
}

pub(super) static NVIDIA: Driver = Driver {
    name: "the NVIDIA driver",
    mark: "gpuwatch:nvidia",
    sources: &["nvml", "nvidia-smi", "gpustat", "jetson"],
};
pub(super) static AMD: Driver = Driver {
    name: "the AMD driver",
    mark: "gpuwatch:amd",
    sources: &["amdgpu", "amd-smi", "rocm-smi"],
};
pub(super) static OWN: Driver =
    Driver { name: "gpu_command", mark: "gpuwatch:own", sources: &["command"] };

/// Words in the names of GPUs that share their memory with the host.
const UNIFIED_MEMORY: [&str; 8] =
    ["GB10", "GB200", "GB300", "GH200", "Jetson", "MI300A", "Tegra", "Thor"];

#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub has_helper: bool,
    pub command: Option<&'a str>,
}

/// Fails with why this connection cannot use it.
pub(super) fn named(name: &str, setup: Setup<'_>) -> Result<Box<dyn GpuSource>, &'static str> {
    Ok(match (name, setup.command) {
        ("nvml", _) if !setup.has_helper => return Err("NVML needs the agent"),
        ("nvml", _) => Box::new(nvml::Nvml),
        ("nvidia-smi", _) => Box::new(nvidia_smi::NvidiaSmi::default()),
        ("gpustat", _) => Box::new(gpustat::Gpustat),
        ("jetson", _) => Box::new(jetson::Jetson),
        ("amdgpu", _) => Box::new(amdgpu::Amdgpu::default()),
        ("amd-smi", _) => Box::new(amd_smi::AmdSmi::default()),
        ("rocm-smi", _) => Box::new(rocm_smi::RocmSmi),
        (_, Some(command)) => Box::new(own_command::OwnCommand(command.into())),
        (_, None) => return Err("gpu_source is \"command\", so set gpu_command too"),
    })
}

/// Reads a source's answer, and does for it what is the same for all.
pub(super) fn read(source: &mut dyn GpuSource, outputs: &[Output]) -> SourceResult {
    let mut finding = source.read(outputs);
    if let SourceResult::Gpus(sample) = &mut finding {
        if jetson::is_unread(&sample.gpus) {
            return SourceResult::Failed(SourceError::absent("NVML has no figures for a Jetson"));
        }
        for gpu in &mut sample.gpus {
            let mut words = gpu.name().split([' ', '-']);
            gpu.unified_memory |= words.any(|word| UNIFIED_MEMORY.contains(&word));
            mig::sum_memory(gpu);
            cells::explain_other_gaps(gpu);
        }
    }
    finding
}
