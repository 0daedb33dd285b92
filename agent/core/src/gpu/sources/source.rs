//! What every source of GPU readings provides.

use std::time::Duration;

use gpuwatch_proto::{GpuReading, GpuSample};

use crate::gpu::{DriverCall, Output};

pub trait GpuSource: Send + Sync {
    /// At least one call.
    fn calls(&mut self, now: Duration) -> Vec<DriverCall>;

    /// `outputs` has one for each of the last calls.
    fn read(&mut self, outputs: &[Output]) -> SourceResult;
}

pub enum SourceResult {
    /// At least one.
    Gpus(GpuSample),
    /// The source has learnt what to ask instead.
    Again,
    Failed(SourceError),
}

pub struct SourceError {
    pub severity: Severity,
    pub why: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// The source is not installed.
    Absent,
    /// It is, but has no driver or no GPU to show.
    Empty,
    Failed,
}

impl SourceError {
    pub fn absent(why: impl Into<String>) -> Self {
        Self { severity: Severity::Absent, why: why.into() }
    }

    pub fn empty(why: impl Into<String>) -> Self {
        Self { severity: Severity::Empty, why: why.into() }
    }

    pub fn failed(why: impl Into<String>) -> Self {
        Self { severity: Severity::Failed, why: why.into() }
    }

    pub fn no_gpus_visible() -> Self {
        Self::empty("no GPUs are visible to this login. Slurm or a container may be hiding them")
    }

    /// For a tool that gave nothing to read.
    pub fn of_tool(tool: &str, output: &Output, severity: Severity) -> Self {
        if output.status == Output::NOT_FOUND {
            return Self::absent(format!("{tool} is not on this login's PATH"));
        }
        let why = format!("{tool} fails: {}. Try it on the host", output.complaint());
        Self { severity, why }
    }
}

impl SourceResult {
    pub fn of(gpus: Vec<GpuReading>, otherwise: SourceError) -> Self {
        match gpus.is_empty() {
            true => Self::Failed(otherwise),
            false => Self::Gpus(GpuSample { gpus, ..GpuSample::default() }),
        }
    }
}

pub fn gpu(vendor: &str, index: Option<u32>) -> GpuReading {
    GpuReading { vendor: Some(vendor.into()), index, ..GpuReading::default() }
}
