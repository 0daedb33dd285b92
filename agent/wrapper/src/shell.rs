//! Tells whether the job's process is a shell around the real work.
//!
//! A shell may become its last command. That is the job in `cd work && python train.py`, and is
//! not in `python train.py; date`. So what counts is what the process was for most of its life.

use std::{
    fs,
    time::{Duration, Instant},
};

use gpuwatch_core::process::is_shell;

use crate::host::read_text;

const SHORTEST_PERIOD: Duration = Duration::from_millis(5);

pub struct ShellWatch {
    pid: u32,
    start: Instant,
    /// A shell that a `#!` line has started bears its script's name.
    script: Option<String>,
    /// Its age when it was last seen to be a shell.
    shell_age: Duration,
}

impl ShellWatch {
    pub fn new(pid: u32) -> Self {
        let name = name(pid);
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        let script = is_shell(&program.to_string_lossy()).then_some(name);
        Self { pid, start: Instant::now(), script, shell_age: Duration::ZERO }
    }

    /// Call it also just before the process is waited for. While that is a shell, returns when to look again.
    pub fn look(&mut self) -> Option<Duration> {
        let name = name(self.pid);
        (is_shell(&name) || Some(name) == self.script).then(|| {
            self.shell_age = self.start.elapsed();
            (self.shell_age / 4).max(SHORTEST_PERIOD)
        })
    }

    pub fn was_mostly_one(&self) -> bool {
        self.shell_age > self.start.elapsed() / 2
    }
}

/// Unlike its program, this can still be read once it has exited.
fn name(pid: u32) -> String {
    read_text(&format!("/proc/{pid}/comm")).trim_end().into()
}
