//! What the GPU sources ask of a host, and what they get back.

use std::time::Duration;

use gpuwatch_proto::GpuSample;

use crate::redact;

/// Where WSL2 and ROCm keep their tools, off the PATH of an SSH login.
pub const TOOL_DIRECTORIES: &str = "/usr/lib/wsl/lib:/opt/rocm/bin";
const MAX_QUOTED_BYTES: usize = 200;

/// Calls to make one after another, wherever they can hang without harm.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuQuery {
    /// Which driver they touch. Each has one query under way at most.
    pub poller: usize,
    /// The value of [`GpuQuery::MARK_VARIABLE`] for every program that they start.
    pub mark: &'static str,
    pub calls: Vec<DriverCall>,
}

impl GpuQuery {
    pub const MARK_VARIABLE: &str = "GPUWATCH_CALL";
}

#[derive(Clone, Debug, PartialEq)]
pub enum DriverCall {
    /// Lasts while a process with the query's mark is stuck in the kernel: a call
    /// of an earlier connection, which no signal could end.
    AwaitStuck,
    /// Asks the agent's helper.
    Nvml,
    /// Runs a program, and takes both its stdout and its stderr.
    Run(Vec<String>),
    /// Reads files as `grep -H .` does. The globs are separated by spaces.
    Files(&'static str),
}

impl DriverCall {
    /// When a program is told to stop. Without persistence mode, half a minute is normal.
    pub const DEADLINE: Duration = Duration::from_secs(120);

    /// A command whose words hold no spaces.
    pub(super) fn words(command: &str) -> Self {
        Self::Run(command.split(' ').map(Into::into).collect())
    }

    pub(super) fn script(script: &str) -> Self {
        Self::Run(vec!["sh".into(), "-c".into(), script.into()])
    }
}

/// What one call printed, and its exit status.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub text: String,
    pub status: i32,
    /// The helper's answer. Where there is none, `text` says why.
    pub sample: Option<GpuSample>,
}

impl Output {
    pub const MAX_BYTES: usize = 1 << 20;
    /// As `timeout` and a shell report these.
    pub const TIMED_OUT: i32 = 124;
    pub const NOT_FOUND: i32 = 127;

    pub fn new(text: impl Into<String>, status: i32) -> Self {
        Self { text: text.into(), status, sample: None }
    }

    /// Stands for a call that printed more than [`Output::MAX_BYTES`].
    pub fn too_long() -> Self {
        Self::new("it printed more than 1 MiB", -1)
    }

    /// What a call that failed had to say, short and with secrets masked.
    pub(super) fn complaint(&self) -> String {
        let mut lines = self.text.lines().map(str::trim).filter(|line| !line.is_empty());
        // Several of the tools are Python scripts, which give the reason last.
        let line = if self.text.contains("Traceback (") { lines.next_back() } else { lines.next() };
        match line {
            _ if self.status == Self::TIMED_OUT => {
                format!("it was stopped after {} s", DriverCall::DEADLINE.as_secs())
            }
            Some(line) => shortened(redact::text(line).trim_end_matches('.')),
            None => format!("it printed nothing and exited with status {}", self.status),
        }
    }
}

pub(super) fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_QUOTED_BYTES)].into()
}
