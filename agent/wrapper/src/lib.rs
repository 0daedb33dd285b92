//! The `run` command of the aggregator and of both agents.
//!
//! The job is the wrapper's child, and shares its process group, its terminal and its stdin. So
//! keys, Ctrl-C and Ctrl-Z reach it as they would any command. Only its stdout and stderr pass
//! through the wrapper, on their way to where they would have gone and to the job's own log.

mod gpus;
mod job;
mod journal;
mod output;
mod shell;
mod signals;

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    process::ExitCode,
    time::SystemTime,
};

use gpuwatch_core::process::death;
use gpuwatch_proto::ProcessId;

pub use self::gpus::{Found, LocalClaims, Offer};

/// As `env` and `timeout` exit when the fault is theirs and not the command's.
const OWN_FAULT: u8 = 125;

pub struct Options {
    /// What this program calls itself in messages.
    pub program: &'static str,
    pub name: Option<String>,
    pub gpus: Option<u32>,
    pub wait: bool,
    pub command: Vec<OsString>,
}

/// Exits as the job does. `find` looks for that many free GPUs, and is dropped before the job starts.
pub fn run(options: &Options, find: impl FnMut(u32) -> Result<Found, String>) -> ExitCode {
    match gpus::claim(options, find) {
        Ok(claim) => job::run(options, claim),
        Err(why) => {
            options.say(&why);
            ExitCode::from(OWN_FAULT)
        }
    }
}

impl Options {
    fn say(&self, text: &str) {
        // If nobody is reading, there is nobody to tell.
        let _ = writeln!(io::stderr(), "{}: {}", self.program, text.replace(char::is_control, " "));
    }
}

/// Empty if the file cannot be read.
fn read_text(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

fn stat(pid: u32) -> String {
    read_text(&format!("/proc/{pid}/stat"))
}

fn identify(pid: u32) -> ProcessId {
    death::identify(pid, &stat(pid))
}

fn boot_id() -> String {
    read_text("/proc/sys/kernel/random/boot_id").trim().into()
}

/// Seconds since 1970.
fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
