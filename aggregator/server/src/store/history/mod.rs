//! The fleet's past: readings, events, holdings and usage, written from a journal and read by the archive.

pub mod archive;
pub mod events;
pub mod expiry;
pub mod holdings;
pub mod hosts;
pub mod pending;
pub mod readings;
pub mod usage;
