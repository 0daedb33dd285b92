//! One host: its links, its GPUs' states, and what is wrong with it.

mod arrivals;
mod claim;
mod cpu;
mod faults;
mod filling;
mod gpu_state;
mod heat;
mod idleness;
mod link;
pub mod problems;
mod slurm;
mod sparkline;
mod state;
pub mod users;

pub use self::{
    claim::{Claim, ClaimedGpu, Hold, machine},
    faults::Faults,
    gpu_state::{Thresholds, by_reading},
    link::{Enrolment, Leftover, Session},
    state::{GpuRules, HostState},
};
