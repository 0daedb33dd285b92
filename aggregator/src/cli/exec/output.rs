//! Where a host's output goes.

use std::io::{self, Write};

use gpuwatch_server::words::harmless_line;
use serde_json::{Value, json};

use crate::render::LogCleaner;

/// A longer line is broken, so that it can be shown.
const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_COLLECTED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Byte for byte.
    Plain,
    /// Whole lines, each after its host's name.
    Labelled,
    Collected,
}

pub struct HostOutput {
    pub name: String,
    pub stdout: Stream,
    pub stderr: Stream,
}

pub struct Stream {
    style: Style,
    label: String,
    is_stderr: bool,
    /// The unfinished line, or all that is collected.
    held: Vec<u8>,
    is_cut: bool,
    cleaner: LogCleaner,
}

impl HostOutput {
    pub fn new(name: &str, style: Style) -> Self {
        let stream = |is_stderr| Stream {
            style,
            label: format!("{}: ", harmless_line(name)),
            is_stderr,
            held: Vec::new(),
            is_cut: false,
            cleaner: LogCleaner::default(),
        };
        Self { name: name.into(), stdout: stream(false), stderr: stream(true) }
    }

    /// Shows the unfinished lines.
    pub async fn finish(&mut self) -> io::Result<()> {
        for stream in [&mut self.stdout, &mut self.stderr] {
            if stream.style == Style::Labelled && !stream.held.is_empty() {
                stream.write(b"\n").await?;
            }
        }
        Ok(())
    }

    pub fn report(self, outcome: Result<u8, String>) -> Value {
        json!({
            "name": self.name,
            "exit_code": outcome.as_ref().ok(),
            "error": outcome.as_ref().err(),
            "stdout": String::from_utf8_lossy(&self.stdout.held),
            "stderr": String::from_utf8_lossy(&self.stderr.held),
            "truncated": self.stdout.is_cut || self.stderr.is_cut,
        })
    }
}

impl Stream {
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let bytes = match self.style {
            Style::Plain => bytes.to_vec(),
            Style::Labelled => self.label_lines(bytes).into_bytes(),
            Style::Collected => {
                self.held.extend_from_slice(bytes);
                self.is_cut |= self.held.len() > MAX_COLLECTED_BYTES;
                self.held.truncate(MAX_COLLECTED_BYTES);
                return Ok(());
            }
        };
        // A pager can keep this waiting for long, and signals must still be heard.
        let is_stderr = self.is_stderr;
        let write = move || match is_stderr {
            true => io::stderr().write_all(&bytes),
            false => {
                let mut stdout = io::stdout().lock();
                stdout.write_all(&bytes).and_then(|()| stdout.flush())
            }
        };
        tokio::task::spawn_blocking(write).await?
    }

    /// Control codes are dropped, so that one host cannot write over another's lines.
    fn label_lines(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let whole = memchr::memrchr(b'\n', &self.held).map_or(0, |end| end + 1);
        let is_too_long = self.held.len() - whole > MAX_LINE_BYTES;
        let taken: Vec<u8> =
            self.held.drain(..if is_too_long { self.held.len() } else { whole }).collect();
        let text = self.cleaner.clean(&String::from_utf8_lossy(&taken));
        let lines = text.lines().flat_map(|line| line.split('\r'));
        lines.map(|line| format!("{}{line}\n", self.label)).collect()
    }
}
