//! What seldom changes of a GPU: its modes, and the errors that the driver remembers.

use gpuwatch_proto::{ComputeMode, GpuReading};
use nvml_wrapper::{
    Device,
    enum_wrappers::device::{ComputeMode as Mode, EccCounter, MemoryError},
    enums::device::SampleValue,
    error::NvmlError,
    structs::device::FieldId,
};
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;

use crate::versions;

/// By NVML's numbers, in `nvidia-smi`'s words.
const RECOVERY_ACTIONS: [&str; 5] = ["none", "reset", "reboot", "drain p2p", "drain and reset"];

pub struct States {
    /// The corrected and uncorrected counts.
    pub ecc: Result<(u64, u64), NvmlError>,
    compute_mode: ComputeMode,
    minor_number: Option<u32>,
    recovery_action: Option<String>,
    row_remapping: Option<(bool, bool)>,
}

impl States {
    pub fn read(device: &Device<'_>) -> Self {
        let count = |kind| device.total_ecc_errors(kind, EccCounter::Volatile);
        Self {
            ecc: count(MemoryError::Corrected)
                .and_then(|corrected| Ok((corrected, count(MemoryError::Uncorrected)?))),
            compute_mode: match device.compute_mode() {
                Ok(Mode::Default) => ComputeMode::Default,
                Ok(Mode::ExclusiveProcess | Mode::ExclusiveThread) => ComputeMode::Exclusive,
                Ok(Mode::Prohibited) => ComputeMode::Prohibited,
                Err(_) => ComputeMode::Unspecified,
            },
            minor_number: device.minor_number().ok(),
            recovery_action: recovery_action(device),
            row_remapping: versions::row_remapping(device).ok(),
        }
    }

    /// Gives a reading all but the ECC counts.
    pub fn describe(&self, gpu: &mut GpuReading) {
        gpu.set_compute_mode(self.compute_mode);
        (gpu.minor_number, gpu.recovery_action) = (self.minor_number, self.recovery_action.clone());
        if let Some((is_pending, has_failed)) = self.row_remapping {
            gpu.set_row_remapping(is_pending, has_failed);
        }
    }
}

fn recovery_action(device: &Device<'_>) -> Option<String> {
    let mut fields =
        device.field_values_for(&[FieldId(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)]).ok()?;
    let number = match fields.pop()?.ok()?.value.ok()? {
        SampleValue::U32(number) => number.into(),
        SampleValue::U64(number) => number,
        SampleValue::I64(number) => number.cast_unsigned(),
        SampleValue::F64(_) => return None,
    };
    let known = RECOVERY_ACTIONS.get(number as usize);
    Some(known.map_or_else(|| format!("action {number}"), |action| (*action).into()))
}
