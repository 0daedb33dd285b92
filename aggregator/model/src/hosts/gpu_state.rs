//! Whether a GPU is free.

use gpuwatch_core::gpu::free::{self, is_prohibited};
use gpuwatch_proto::{Gpu, GpuState};

#[derive(Clone, Copy)]
pub struct Thresholds {
    pub free: free::Thresholds,
    /// An occupied GPU is held once it has done no work for this long.
    pub held_after_seconds: f64,
}

/// What is known of a GPU besides what clients are told.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// The job that a claim waited for has appeared on it.
    pub is_taken: bool,
    /// A job has just started on it, and may still be loading its data.
    pub has_newcomer: bool,
    pub may_be_allocated: bool,
    pub read_time: f64,
}

/// Gives a GPU the state that its reading alone shows.
pub fn by_reading(gpu: &mut Gpu, thresholds: Thresholds) {
    let Some(reading) = &gpu.reading else { return };
    let state = free::state(reading, thresholds.free);
    let is_work = |percent| f64::from(percent) >= thresholds.free.utilization_percent;
    (gpu.state, gpu.working) = (state.into(), reading.utilization_percent.map(is_work));
}

/// What its past, its claim and its allocation then make of that.
pub fn in_context(gpu: &Gpu, context: Context, thresholds: Thresholds) -> GpuState {
    let Context { is_taken, has_newcomer, may_be_allocated, read_time } = context;
    let has_idled = |since| read_time - since >= thresholds.held_after_seconds;
    match gpu.state() {
        GpuState::Busy if gpu.idle_since.is_some_and(has_idled) => GpuState::Held,
        GpuState::Free if has_newcomer => GpuState::Busy,
        GpuState::Free if gpu.allocation.is_some() => GpuState::Allocated,
        GpuState::Free if gpu.reading.as_ref().is_some_and(is_prohibited) => GpuState::Prohibited,
        GpuState::Free if is_taken => GpuState::Busy,
        GpuState::Free if may_be_allocated => GpuState::Unknown,
        GpuState::Free if gpu.claim.is_some() => GpuState::Claimed,
        state => state,
    }
}
