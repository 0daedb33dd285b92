//! What a program costs its host, with all that it starts.

use std::{process::Command, time::Instant};

use gpuwatch_tests::{Process, run};
use nix::{time::ClockId, unistd::Pid};

const TICKS_PER_SECOND: f64 = 100.0;
/// Those of IPv4, and of TCP with timestamps.
const HEADER_BYTES: u64 = 52;

pub struct Meter {
    program: Process,
    /// The program, or the sshd of its login.
    top: Process,
    start: Instant,
    cpu_at_start: f64,
    wire_at_start: u64,
    pss_bytes: u64,
}

pub struct Cost {
    /// Of one core, with its sshd.
    pub cpu_percent: f64,
    /// The highest PSS that was seen, without its sshd.
    pub megabytes: f64,
    /// Both ways on its TCP connections, with their headers.
    pub kilobytes_a_second: f64,
}

impl Meter {
    pub fn start(program: Process) -> Self {
        let ancestors = std::iter::successors(Some(program.clone()), |it| Process::of(it.parent));
        let sshd = ancestors.into_iter().find(|it| it.command.contains("[priv]"));
        let top = sshd.unwrap_or(program.clone());
        let (wire_at_start, cpu_at_start) = (wire_bytes(&top), cpu_seconds(&top));
        Self { program, top, start: Instant::now(), cpu_at_start, wire_at_start, pss_bytes: 0 }
    }

    pub fn look_at_memory(&mut self) {
        let now = self.program.family().iter().map(Process::pss_bytes).sum();
        self.pss_bytes = self.pss_bytes.max(now);
    }

    pub fn cost(&self) -> Cost {
        assert!(Process::of(self.program.pid).is_some(), "{:?} has ended", self.program);
        let (cpu, seconds) = (cpu_seconds(&self.top), self.start.elapsed().as_secs_f64());
        let bytes = wire_bytes(&self.top).saturating_sub(self.wire_at_start);
        Cost {
            cpu_percent: 100.0 * (cpu - self.cpu_at_start) / seconds,
            megabytes: self.pss_bytes as f64 / 1e6,
            kilobytes_a_second: bytes as f64 / 1e3 / seconds,
        }
    }
}

/// A process's own clock counts nanoseconds, and the threads that have ended.
fn cpu_seconds(top: &Process) -> f64 {
    let of_one = |process: &Process| {
        let own = ClockId::pid_cpu_clock_id(Pid::from_raw(process.pid as i32)).ok()?.now().ok()?;
        let ended_children = (process.stat(16)? + process.stat(17)?) as f64 / TICKS_PER_SECOND;
        Some(std::time::Duration::from(own).as_secs_f64() + ended_children)
    };
    top.family().iter().filter_map(of_one).sum()
}

fn wire_bytes(top: &Process) -> u64 {
    let sockets = run(Command::new("ss").args(["--tcp", "--info", "--processes", "-nHO"])).ok();
    let owners = Vec::from_iter(top.family().iter().map(|it| format!("pid={},", it.pid)));
    let theirs = sockets.lines().filter(|line| owners.iter().any(|owner| line.contains(owner)));
    let counters = theirs.flat_map(str::split_whitespace).filter_map(|word| word.split_once(':'));
    let bytes = counters.map(|(name, count)| match name {
        "bytes_sent" | "bytes_received" => count.parse().unwrap(),
        "segs_out" | "segs_in" => HEADER_BYTES * count.parse::<u64>().unwrap(),
        _ => 0,
    });
    bytes.sum()
}
