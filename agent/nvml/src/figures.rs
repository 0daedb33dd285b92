//! Figures that NVML does not give.

use gpuwatch_proto::{Figure, GpuReading};
use nvml_wrapper::error::NvmlError;

use crate::versions;

/// Records why figures are missing, in `nvidia-smi`'s words so that both sources agree.
pub struct Figures<'a>(pub &'a mut GpuReading);

impl Figures<'_> {
    pub fn of<T>(&mut self, figure: Figure, result: Result<T, NvmlError>) -> Option<T> {
        result.inspect_err(|error| self.missing(figure, error)).ok()
    }

    pub fn missing(&mut self, figure: Figure, error: &NvmlError) {
        let reason = match error {
            NvmlError::NotSupported => return self.0.lacks(figure),
            NvmlError::GpuLost => self.0.fault.insert(GpuReading::LOST.into()).clone(),
            NvmlError::ResetRequired => self.0.fault.insert(GpuReading::NEEDS_RESET.into()).clone(),
            NvmlError::NoPermission => "Insufficient Permissions".into(),
            NvmlError::Unknown => "Unknown Error".into(),
            error if versions::is_too_new(error) => "the driver is too old".into(),
            error => error.to_string(),
        };
        self.0.failed(figure, reason);
    }
}
