//! The logic that the agent and the SSH recipes share. It touches no file, socket
//! or clock: it is told the time, and asks a [`machine::Machine`] for bytes.
//!
//! Data flows one way. [`gpu`] and [`host`] give a reading. [`process`] names the
//! GPUs' processes and groups them into jobs, [`slurm`] adds those on other nodes, and
//! [`records`] those that `aggregator run` has started. [`logs`] has [`discover`] find each
//! job's files and [`tail`] feed them to [`ingest`]. [`packing`] makes the reports small,
//! and wherever the points end up, [`compact`] bounds them. [`tick`] puts that work in order.

pub mod compact;
pub mod discover;
pub mod gpu;
pub mod host;
pub mod logs;
pub mod machine;
pub mod packing;
pub mod process;
pub mod records;
pub mod slurm;
pub mod tail;
pub mod text;
pub mod tick;

use gpuwatch_ingest::sort;
pub use gpuwatch_ingest::{self as ingest, redact};
