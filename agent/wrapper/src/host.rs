//! What the wrapper reads of its host.

use std::{fs, time::SystemTime};

use gpuwatch_core::process::death;
use gpuwatch_proto::ProcessId;

/// Empty if the file cannot be read.
pub fn read_text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

pub fn stat(pid: u32) -> String {
    read_text(&format!("/proc/{pid}/stat"))
}

pub fn identify(pid: u32) -> ProcessId {
    death::identify(pid, &stat(pid))
}

pub fn boot_id() -> String {
    read_text("/proc/sys/kernel/random/boot_id").trim().into()
}

/// Seconds since 1970.
pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
