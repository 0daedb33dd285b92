//! `tail_log`: the last lines of a log, each marked as the log's.

use console::strip_ansi_codes;
use gpuwatch_proto::Run;

use super::{
    answer::{Budget, ToolText, counted},
    hosts::HostSnapshot,
    quote::{cited, quoted},
    runs::heading,
};

/// The end of one of a run's logs, and what is wanted of it.
#[derive(Debug, Default)]
pub struct LogTail {
    /// Which of the run's logs.
    pub log: u32,
    pub text: String,
    /// Whether the file has more before `text`.
    pub is_partial: bool,
    pub saved_because: Option<String>,
    pub lines: usize,
    /// Only the lines that hold this, in any case.
    pub containing: String,
}

pub fn log(snapshot: &HostSnapshot, run: &Run, tail: &LogTail, budget: Budget) -> String {
    let mut answer = ToolText::new(budget);
    heading(&mut answer, snapshot, run);
    answer.line(source(run, tail));

    let (text, wanted) = (strip_ansi_codes(&tail.text), tail.containing.to_lowercase());
    let lines = text.split('\n').rev().filter_map(last_drawn);
    let mut lines = lines.filter(|line| line.to_lowercase().contains(&wanted));
    let newest_first = lines.by_ref().take(tail.lines).map(|it| cited(it, budget.tokens() / 5));
    let newest_first = Vec::from_iter(newest_first);
    let (found, shown) = (newest_first.len(), answer.room_for(&newest_first));
    answer.lines(newest_first.into_iter().take(shown).rev());

    let kind = if wanted.is_empty() { "line" } else { "matching line" };
    let shown_lines = counted(shown, kind);
    answer.line(match (lines.next(), tail.is_partial) {
        _ if shown < found => {
            format!("End of log: its last {shown_lines}. Raise max_tokens for more.")
        }
        (Some(_), _) => format!("End of log: its last {shown_lines}. Raise lines for more."),
        (None, true) => format!("End of log: {shown_lines}. Only its end was read."),
        (None, false) => format!("End of log: {shown_lines} in all."),
    });
    answer.finish()
}

fn source(run: &Run, tail: &LogTail) -> String {
    let path = quoted(run.logs.get(tail.log as usize).map_or("", String::as_str), 30);
    let others =
        (run.logs.len() > 1).then(|| format!(" (log {} of 0-{})", tail.log, run.logs.len() - 1));
    let others = others.unwrap_or_default();
    match &tail.saved_because {
        Some(why) => format!("A saved copy of {path}{others}, NOT current: {}", quoted(why, 45)),
        None => format!("{path}{others}, read just now:"),
    }
}

/// What a terminal would be left showing of a line that a progress bar has redrawn.
fn last_drawn(line: &str) -> Option<&str> {
    let drawings = line.rsplit('\r').map(|it| it.trim_matches('\u{8}').trim_end());
    drawings.into_iter().find(|drawing| !drawing.is_empty())
}
