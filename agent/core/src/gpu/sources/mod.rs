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
mod sysfs;

use std::time::Duration;

use gpuwatch_proto::{GpuReading, GpuSample};

use super::{Call, Output};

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

pub(super) trait Source: Send + Sync {
    /// At least one call.
    fn calls(&mut self, now: Duration) -> Vec<Call>;

    /// `outputs` has one for each of the last calls.
    fn read(&mut self, outputs: &[Output]) -> Finding;
}

pub(super) enum Finding {
    /// At least one.
    Gpus(GpuSample),
    /// The source has learnt what to ask instead.
    Again,
    Trouble(Trouble),
}

pub(super) struct Trouble {
    pub severity: Severity,
    pub why: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// The source is not installed.
    Absent,
    /// It is, but has no driver or no GPU to show.
    Empty,
    Failed,
}

impl Trouble {
    pub fn absent(why: impl Into<String>) -> Self {
        Self { severity: Severity::Absent, why: why.into() }
    }

    fn empty(why: impl Into<String>) -> Self {
        Self { severity: Severity::Empty, why: why.into() }
    }

    fn failed(why: impl Into<String>) -> Self {
        Self { severity: Severity::Failed, why: why.into() }
    }

    fn no_gpus_visible() -> Self {
        Self::empty("no GPUs are visible to this login. Slurm or a container may be hiding them")
    }

    /// For a tool that gave nothing to read.
    fn of_tool(tool: &str, output: &Output, severity: Severity) -> Self {
        if output.status == Output::NOT_FOUND {
            return Self::absent(format!("{tool} is not on this login's PATH"));
        }
        let why = format!("{tool} fails: {}. Try it on the host", output.complaint());
        Self { severity, why }
    }
}

impl Finding {
    fn of(gpus: Vec<GpuReading>, otherwise: Trouble) -> Self {
        match gpus.is_empty() {
            true => Self::Trouble(otherwise),
            false => Self::Gpus(GpuSample { gpus, ..GpuSample::default() }),
        }
    }
}

/// Fails with why this connection cannot use it.
pub(super) fn named(name: &str, setup: Setup<'_>) -> Result<Box<dyn Source>, &'static str> {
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
pub(super) fn read(source: &mut dyn Source, outputs: &[Output]) -> Finding {
    let mut finding = source.read(outputs);
    if let Finding::Gpus(sample) = &mut finding {
        if jetson::is_unread(&sample.gpus) {
            return Finding::Trouble(Trouble::absent("NVML has no figures for a Jetson"));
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

fn gpu(vendor: &str, index: Option<u32>) -> GpuReading {
    GpuReading { vendor: Some(vendor.into()), index, ..GpuReading::default() }
}
