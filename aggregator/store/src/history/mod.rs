//! The fleet's past: hosts, readings, events, holdings and usage.

pub mod events;
pub mod holdings;
pub mod hosts;
pub mod packing;
pub mod readings;
#[cfg(test)]
mod tests;
pub mod usage;
