//! The messages and services of `gpuwatch/v1/*.proto`.

mod encoded;
mod exit;
mod gpu;
#[cfg(feature = "json")]
mod json;
mod run;
mod slurm;
#[cfg(feature = "grpc")]
mod small_codec;
mod words;

pub use encoded::{EncodedGetFleetResponse, EncodedWatchFleetResponse};
pub use exit::signal_name;
pub use words::Word;

include!(concat!(env!("OUT_DIR"), "/gpuwatch.v1.rs"));

/// The encoded `FileDescriptorSet`, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
