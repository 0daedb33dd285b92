//! Commands that can hang for good. They run in the shell's background, and answer on stderr when they can.

use std::{collections::HashMap, time::Duration};

use gpuwatch_deploy::Stderr;
use gpuwatch_proto::Start;
use tokio::time::timeout;

use super::gpus::Gpus;
use crate::clock::steady;

const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub struct Background {
    pub gpus: Gpus,
    /// What each line starts with, and the last line of each command.
    prefix: String,
    end: String,
    commands: HashMap<u64, Command>,
    last_tag: u64,
}

#[derive(Default)]
struct Command {
    output: String,
    has_ended: bool,
}

impl Background {
    pub fn new(marker: &str, start: &Start) -> Self {
        let (prefix, end) = (format!("{marker} "), format!("{marker} end"));
        Self { gpus: Gpus::new(marker, start), prefix, end, commands: HashMap::new(), last_tag: 0 }
    }

    /// The tag for a new command.
    pub fn start(&mut self) -> u64 {
        self.last_tag += 1;
        self.commands.insert(self.last_tag, Command::default());
        self.last_tag
    }

    pub fn forget(&mut self, tag: u64) {
        self.commands.remove(&tag);
    }

    /// Gives it once, when the command has ended.
    pub fn output(&mut self, tag: u64) -> Option<String> {
        self.commands.get(&tag).filter(|command| command.has_ended)?;
        self.commands.remove(&tag).map(|command| command.output)
    }

    /// Takes the lines that have arrived.
    pub fn collect(&mut self, stderr: &mut Stderr) {
        while let Some(line) = stderr.ready_line() {
            self.take(&line);
        }
    }

    /// Whether a line arrives within the time.
    pub async fn wait(&mut self, stderr: &mut Stderr, limit: Duration) -> bool {
        let Ok(Some(line)) = timeout(limit, stderr.line()).await else { return false };
        self.take(&line);
        true
    }

    pub(super) fn take(&mut self, line: &str) {
        let tagged = line.strip_prefix(&self.prefix).and_then(|rest| rest.split_once(' '));
        let Some((tag, line)) = tagged else { return };
        match tag.parse().ok().and_then(|tag| self.commands.get_mut(&tag)) {
            None if tag == "gpu" => self.gpus.take(line, steady()),
            Some(command) if line == self.end => command.has_ended = true,
            Some(command) if command.output.len() < MAX_OUTPUT_BYTES => {
                command.output.extend([line, "\n"]);
            }
            _ => {}
        }
    }
}
