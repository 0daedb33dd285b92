//! A GPU's three lists of processes: those that compute, those that draw, and MPS's clients.
#![expect(unsafe_code, reason = "nvml-wrapper lacks the older forms of these calls")]

use std::ops::Range;

use gpuwatch_proto::{GpuProcess, GpuReading, ProcessKind};
use nvml_wrapper::{
    Device,
    error::{NvmlError, nvml_sym, nvml_try},
};
use nvml_wrapper_sys::bindings::{
    nvmlDevice_t, nvmlProcessInfo_v1_t, nvmlProcessInfo_v2_t, nvmlReturn_t,
};

use crate::versions::{is_too_new, or_older};

/// Their `_v3` calls write 32-byte records, which would overrun the buffer. `_v2` always has 24.
const MISFIT_DRIVERS: Range<(u32, u32)> = (535, 43)..(535, 98);
const USUAL_PROCESSES: u32 = 64;
const MAX_PROCESSES: u32 = 65_536;

type ListFunction<T> = unsafe extern "C" fn(nvmlDevice_t, *mut u32, *mut T) -> nvmlReturn_t;

/// `gpu` says which driver it is.
pub fn list(
    device: &Device<'_>,
    kind: ProcessKind,
    gpu: &GpuReading,
) -> Result<Vec<GpuProcess>, NvmlError> {
    let nvml = device.nvml().lib();
    let (v3, v2, v1) = match kind {
        ProcessKind::Graphics => (
            &nvml.nvmlDeviceGetGraphicsRunningProcesses_v3,
            &nvml.nvmlDeviceGetGraphicsRunningProcesses_v2,
            &nvml.nvmlDeviceGetGraphicsRunningProcesses,
        ),
        ProcessKind::MpsClient => (
            &nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3,
            &nvml.nvmlDeviceGetMPSComputeRunningProcesses_v2,
            &nvml.nvmlDeviceGetMPSComputeRunningProcesses,
        ),
        _ => (
            &nvml.nvmlDeviceGetComputeRunningProcesses_v3,
            &nvml.nvmlDeviceGetComputeRunningProcesses_v2,
            &nvml.nvmlDeviceGetComputeRunningProcesses,
        ),
    };
    let process = |pid, bytes: u64| {
        // All ones means that the driver does not know.
        let memory_bytes = (bytes != u64::MAX).then_some(bytes);
        GpuProcess { pid, memory_bytes, kind: kind.into(), ..GpuProcess::default() }
    };
    let newer = |call: &Result<ListFunction<nvmlProcessInfo_v2_t>, _>| {
        let blank = nvmlProcessInfo_v2_t {
            pid: 0,
            usedGpuMemory: 0,
            gpuInstanceId: 0,
            computeInstanceId: 0,
        };
        let records = records(device, *nvml_sym(call.as_ref())?, blank)?;
        Ok(records.iter().map(|it| process(it.pid, it.usedGpuMemory)).collect())
    };
    let oldest = || {
        let blank = nvmlProcessInfo_v1_t { pid: 0, usedGpuMemory: 0 };
        let records = records(device, *nvml_sym(v1.as_ref())?, blank)?;
        Ok(records.iter().map(|it| process(it.pid, it.usedGpuMemory)).collect())
    };
    let is_misfit = gpu.driver_version().is_some_and(|it| MISFIT_DRIVERS.contains(&it));
    let listed = if is_misfit { newer(v2) } else { or_older(newer(v3), || newer(v2)) };
    or_older(listed, oldest)
}

/// The graphics processes and MPS clients. A driver that has no such list has none.
pub fn others(device: &Device<'_>, gpu: &GpuReading) -> Result<Vec<GpuProcess>, NvmlError> {
    let optional = |kind| match list(device, kind, gpu) {
        Err(error) if is_too_new(&error) => Ok(Vec::new()),
        Err(NvmlError::NotSupported) => Ok(Vec::new()),
        listed => listed,
    };
    Ok([optional(ProcessKind::MpsClient)?, optional(ProcessKind::Graphics)?].concat())
}

fn records<T: Copy>(
    device: &Device<'_>,
    call: ListFunction<T>,
    blank: T,
) -> Result<Vec<T>, NvmlError> {
    let mut room = USUAL_PROCESSES;
    loop {
        let (mut records, mut count) = (vec![blank; room as usize], room);
        // SAFETY: the handle lives as long as `device`, and the call writes `count` records at most.
        match nvml_try(unsafe { call(device.handle(), &raw mut count, records.as_mut_ptr()) }) {
            Err(NvmlError::InsufficientSize(_)) if room < MAX_PROCESSES => room *= 4,
            outcome => {
                records.truncate(count as usize);
                return outcome.map(|()| records);
            }
        }
    }
}
