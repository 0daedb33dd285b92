//! A GPU's time without work, which the fleet counts and history carries over a restart.

use gpuwatch_proto::{Gpu, GpuState};
use serde::{Deserialize, Serialize};

/// A stretch with no work, in which a GPU has been either unused or occupied throughout.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct IdlePeriod {
    pub since: f64,
    pub last_seen: f64,
    pub is_occupied: bool,
}

impl IdlePeriod {
    /// As a client sees it, in a reading that was taken at `time`.
    pub fn of(gpu: &Gpu, time: f64) -> Option<Self> {
        Some(Self { since: gpu.idle_since?, last_seen: time, is_occupied: is_occupied(gpu) })
    }
}

pub fn is_occupied(gpu: &Gpu) -> bool {
    matches!(gpu.state(), GpuState::Busy | GpuState::Held)
}
