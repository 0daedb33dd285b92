//! The figures whose calls differ from driver to driver. Each is tried in its newest form first.
#![expect(unsafe_code, reason = "nvml-wrapper has no safe form of these calls")]

use nvml_wrapper::{
    Device,
    enum_wrappers::device::TemperatureSensor,
    error::{NvmlError, nvml_sym, nvml_try},
};
use nvml_wrapper_sys::bindings::{nvmlMemory_t, nvmlTemperature_v1_t};

/// Whether the driver has no such call.
pub fn is_too_new(error: &NvmlError) -> bool {
    matches!(error, NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound)
}

/// The newer call's result, unless the driver lacks that call.
pub fn or_older<T>(
    newer: Result<T, NvmlError>,
    older: impl FnOnce() -> Result<T, NvmlError>,
) -> Result<T, NvmlError> {
    newer.or_else(|error| if is_too_new(&error) { older() } else { Err(error) })
}

/// Bytes used, and in all. Before driver 510 the first includes what the driver reserves.
pub fn memory(device: &Device<'_>) -> Result<(u64, u64), NvmlError> {
    or_older(device.memory_info().map(|memory| (memory.used, memory.total)), || {
        let call = nvml_sym(device.nvml().lib().nvmlDeviceGetMemoryInfo.as_ref())?;
        let mut memory = nvmlMemory_t { total: 0, free: 0, used: 0 };
        // SAFETY: the handle lives as long as `device`, and the call writes one `nvmlMemory_t`.
        nvml_try(unsafe { call(device.handle(), &raw mut memory) })?;
        Ok((memory.used, memory.total))
    })
}

pub fn temperature(device: &Device<'_>) -> Result<u32, NvmlError> {
    let newer = || {
        let call = nvml_sym(device.nvml().lib().nvmlDeviceGetTemperatureV.as_ref())?;
        let version = size_of::<nvmlTemperature_v1_t>() as u32 | 1 << 24;
        let sensor = TemperatureSensor::Gpu.as_c();
        let mut answer = nvmlTemperature_v1_t { version, sensorType: sensor, temperature: 0 };
        // SAFETY: the handle lives as long as `device`, and `version` tells the call what to write.
        nvml_try(unsafe { call(device.handle(), &raw mut answer) })?;
        Ok(answer.temperature.max(0).cast_unsigned())
    };
    or_older(newer(), || device.temperature(TemperatureSensor::Gpu))
}

/// Why the clocks are held down, as a bit mask.
pub fn throttle_mask(device: &Device<'_>) -> Result<u64, NvmlError> {
    let newer = || {
        let call = nvml_sym(device.nvml().lib().nvmlDeviceGetCurrentClocksEventReasons.as_ref())?;
        let mut mask = 0;
        // SAFETY: the handle lives as long as `device`, and the call writes one number.
        nvml_try(unsafe { call(device.handle(), &raw mut mask) })?;
        Ok(mask)
    };
    or_older(newer(), || device.current_throttle_reasons().map(|reasons| reasons.bits()))
}

/// Whether the replacing of bad rows of memory awaits a reset, and whether it has failed.
pub fn row_remapping(device: &Device<'_>) -> Result<(bool, bool), NvmlError> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let (mut corrected, mut uncorrected, mut pending, mut failed) = (0, 0, 0, 0);
    // SAFETY: the handle lives as long as `device`, and the call writes one number to each.
    nvml_try(unsafe {
        let counts = (&raw mut corrected, &raw mut uncorrected);
        call(device.handle(), counts.0, counts.1, &raw mut pending, &raw mut failed)
    })?;
    Ok((pending != 0, failed != 0))
}
