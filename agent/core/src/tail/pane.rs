//! Reads a tmux pane as if it were a log. This is best effort: a pane holds only
//! so many lines, and shows only a progress bar's latest state.

use gpuwatch_proto::LogBatch;

use super::{anchor::hash, state::Tail};
use crate::{ingest::Clock, machine::Machine, process::Command};

/// How the path of a pane's log starts.
pub const PANE_PREFIX: &str = "tmux:";

/// How many lines identify the place that a pane was read to.
const ANCHOR_LINES: usize = 3;
const HISTORY_LINES: &str = "-2000";

/// A pane of the account's own tmux server, such as `%3`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pane(pub String);

impl Pane {
    /// The command that prints each pane's terminal and id.
    pub const LIST: [&str; 5] = ["tmux", "list-panes", "-a", "-F", "#{pane_tty} #{pane_id}"];

    /// The pane whose terminal this is.
    pub(crate) async fn on_terminal<M: Machine>(
        machine: &mut M,
        terminal: &str,
    ) -> Result<Option<Self>, M::Error> {
        let panes = machine.output(&Self::LIST).await?.unwrap_or_default();
        let mut panes = panes.lines().filter_map(|line| line.split_once(' '));
        Ok(panes.find(|(tty, _)| *tty == terminal).map(|(_, id)| Self(id.into())))
    }

    /// Each job in a pane has a log of its own.
    pub(crate) fn log_path(&self, pid: u32) -> String {
        format!("{PANE_PREFIX}{} (pid {pid})", self.0)
    }

    pub(crate) fn of_log(path: &str) -> Option<Self> {
        Some(Self(path.strip_prefix(PANE_PREFIX)?.split(' ').next()?.into()))
    }

    /// The command that prints the cursor's column, and then the pane's lines.
    pub fn capture(&self) -> Vec<&str> {
        let column = ["tmux", "display-message", "-p", "-t", &self.0, "#{cursor_x}", ";"];
        [column, ["capture-pane", "-p", "-J", "-S", HISTORY_LINES, "-t", &self.0]].concat()
    }
}

impl Tail {
    /// Feeds the lines that are new in the pane. `command` helps to skip earlier jobs' output.
    pub(crate) async fn read_pane<M: Machine>(
        &mut self,
        machine: &mut M,
        pane: &Pane,
        command: Option<&Command>,
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        let output = machine.output(&pane.capture()).await?.unwrap_or_default();
        let (column, screen) = output.split_once('\n').unwrap_or_default();
        let mut lines: Vec<&str> = screen.trim_end().lines().map(str::trim_end).collect();
        let unfinished = if column == "0" { None } else { lines.pop() };

        self.skip_replay(clock);
        self.adopt();
        let anchor =
            |end: usize| hash(lines[end.saturating_sub(ANCHOR_LINES)..end].concat().as_bytes());
        let start = match self.cursor.anchor_end {
            0 => command.and_then(|command| typed_at(&lines, command)),
            _ => (1..=lines.len()).rfind(|end| anchor(*end) == self.cursor.anchor_hash),
        };
        for end in start.unwrap_or(0) + 1..=lines.len() {
            self.parse(format!("{}\n", lines[end - 1]).as_bytes(), clock);
            (self.cursor.anchor_end, self.cursor.anchor_hash) = (self.position, anchor(end));
            self.cursor.modified = clock.now as i64;
            if self.pending.is_full() {
                self.end_batch(clock);
            }
        }
        if let Some(bar) = unfinished.filter(|line| line.contains('|') && line.ends_with(']')) {
            self.parse(format!("\r{bar}\r").as_bytes(), clock);
        }
        self.behind = false;
        self.close_if_abandoned(clock);
        Ok(self.take_batches(clock))
    }
}

/// The line after the one where the command was last typed.
fn typed_at(lines: &[&str], command: &Command) -> Option<usize> {
    let shows_it =
        |line: &&str| line.contains(command.entry()) && !line.trim_start().starts_with("File ");
    lines.iter().rposition(shows_it).map(|at| at + 1)
}
