//! `why_run` and `wait_run`.

use gpuwatch_proto::{ExplainRunResponse, Run};

use super::{
    answer::{Budget, ToolText, counted},
    hosts::HostSnapshot,
    quote::cited,
    runs::{heading, headline},
};

/// What `aggregator why` prints. Paths and names run through all its lines, so each is marked.
pub fn why(snapshot: &HostSnapshot, explanation: &ExplainRunResponse, budget: Budget) -> String {
    let mut answer = ToolText::new(budget);
    heading(&mut answer, snapshot, &explanation.run.clone().unwrap_or_default());
    let text = crate::why::text(explanation);
    // Its first line only names the run.
    let mut lines = Vec::from_iter(text.lines().skip(1).map(|it| cited(it, budget.tokens() / 5)));
    let count = lines.len();
    // The items of its lists give way to the error and the guesses.
    let is_item = |line: &String| line.starts_with(">   ") && !line.starts_with(">   >");
    while answer.room_for(&lines) < lines.len() {
        let later_item = lines.windows(2).rposition(|pair| pair.iter().all(is_item));
        lines.remove(later_item.map_or(lines.len() - 1, |at| at + 1));
    }
    let rest = count - answer.list(lines);
    if rest > 0 {
        let rest = counted(rest, "line");
        answer.line(format!("Left out: {rest}. Call why_run with a higher max_tokens for them."));
    }
    answer.finish()
}

pub fn still_waiting(snapshot: &HostSnapshot, run: &Run, seconds: u32) -> String {
    let mut answer = ToolText::new(Budget::DEFAULT);
    answer.line(format!(
        "Timed out after {seconds} s: it was not seen to end or stall. Call again to keep waiting."
    ));
    heading(&mut answer, snapshot, run);
    answer.lines(headline(run).map(|latest| format!("Latest: {latest}")));
    answer.finish()
}
