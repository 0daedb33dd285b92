//! GPU readings, from any source.
//!
//! A [`GpuWatch`] hands out [`GpuQuery`]s and reads their [`Output`]s. The agent runs
//! them on threads and the recipes in a shell's background, so both choose the same
//! source and read it the same way.
//! GPU calls are not part of `Machine`, because one can outlast a reading.

mod call;
pub mod free;
mod health;
mod json;
mod known_gpus;
mod poller;
mod search;
mod selection;
mod sources;
mod watch;

pub use call::{DriverCall, GpuQuery, Output, TOOL_DIRECTORIES};
pub use selection::selecting;
pub use watch::GpuWatch;

/// What `gpu_source` may be set to.
pub const SOURCES: [&str; 9] =
    ["nvml", "nvidia-smi", "gpustat", "jetson", "amdgpu", "amd-smi", "rocm-smi", "command", "none"];
