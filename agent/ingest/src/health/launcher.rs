//! What launchers say of the ranks that have failed.

use serde::{Deserialize, Serialize};

use super::source_line::Lowered;
use crate::text::take_digits;

/// Before a number, these name the rank that a message is about. The surest is first.
const RANK_LABELS: [&str; 4] = ["[rank ", " rank ", "local_rank: ", ": task "];

/// How far torchrun's closing report has come. It lists the later failures before the first.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Report {
    #[default]
    Awaited,
    LaterFailures,
    FirstFailure,
    /// The rank that failed first.
    Named(u32),
}

impl Report {
    pub fn read(&mut self, message: &str, line: &Lowered) {
        match *self {
            Report::Awaited if message == "Failures:" => *self = Report::LaterFailures,
            Report::Awaited | Report::LaterFailures if line.has("(first observed failure)") => {
                *self = Report::FirstFailure;
            }
            Report::LaterFailures if message.starts_with("====") => *self = Report::Awaited,
            Report::FirstFailure => {
                let value = message.strip_prefix("rank ").unwrap_or_default();
                *self = number(value.trim_start_matches([' ', ':'])).map_or(*self, Report::Named);
            }
            _ => {}
        }
    }
}

/// The rank in the text of a launcher's or a collective's message.
pub fn rank_in(line: &Lowered) -> Option<u32> {
    RANK_LABELS.iter().find_map(|label| number(line.split(label)?.1))
}

fn number(text: &str) -> Option<u32> {
    take_digits(text).0.parse().ok()
}
