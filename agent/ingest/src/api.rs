//! What goes into the ingest beside bytes, and what comes out of it.

use serde::{Deserialize, Serialize};

/// The time at which bytes are read. It completes timestamps that lack a zone, a year or a date.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Unix seconds.
    pub now: f64,
    /// The writer's time zone, in seconds east of UTC.
    pub utc_offset: i32,
}

/// One value of one curve. It is final: nothing later replaces or withdraws it.
#[derive(Clone, Copy, Debug)]
pub struct Point<'a> {
    pub name: &'a str,
    pub value: f64,
    pub step: Option<u64>,
    pub epoch: Option<f64>,
    /// The line's own time in Unix seconds, if it prints one.
    pub time: Option<f64>,
    /// Where the point's line starts in the file. A name occurs once at an offset.
    pub offset: u64,
}

/// A line at which another job may have begun to write the log: the position goes back, or
/// training follows a failure. A job's own next fold looks the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Break {
    /// Where the line starts.
    pub offset: u64,
    pub goes_back: bool,
    /// The lines before it show a failure, or complete progress.
    pub follows_ending: bool,
    /// The position had gone back before, so this writer is known to do that.
    pub has_gone_back: bool,
}

/// All that is needed to go on reading a log without losing or repeating a point.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// The next byte to feed: the start of the unfinished line.
    pub offset: u64,
    pub state: Vec<u8>,
}

/// The state in a [`Checkpoint`] cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the saved parser state is from another version of gpuwatch")]
    OtherVersion,
    #[error("the saved parser state is damaged")]
    Damaged,
}

/// How far the job's outermost loop has come.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub current: u64,
    pub total: Option<u64>,
    /// What is counted: "epoch", "step", …
    pub unit: String,
    /// Units a second, from the log's own bars or timestamps.
    pub per_second: Option<f64>,
    pub seconds_left: Option<f64>,
    /// The log shows the loop's very end, or says that it is done. `current` equals `total` all through the last epoch.
    pub complete: bool,
}

/// The root cause of a job's failure, as far as its log shows one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Ok,
    /// The loss is not a finite number.
    Nan,
    /// An exception, an abort, or a death whose cause the log does not give.
    Traceback,
    /// Out of GPU or host memory.
    Oom,
    Nccl,
    /// Stopped by the user or the scheduler.
    Cancelled,
}

/// A line that shows the outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub offset: u64,
    #[serde(serialize_with = "crate::redact::serialize")]
    pub text: String,
}

/// The error that a failure began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    #[serde(serialize_with = "crate::redact::serialize")]
    pub text: String,
    pub offset: u64,
    pub rank: Option<u32>,
    pub source: Option<CodeLocation>,
    pub time: Option<f64>,
    /// Its own kind. The log's outcome may be that of an error that followed from it.
    pub outcome: Outcome,
}

impl Cause {
    pub(super) fn evidence(&self) -> Evidence {
        Evidence { offset: self.offset, text: self.text.clone() }
    }
}

/// A place in a program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CodeLocation {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    NonFiniteLoss,
    LossSpike,
    ErrorSurvived,
}

/// Something that happened without ending the job. Like a point, it is final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub offset: u64,
    pub step: Option<u64>,
    pub time: Option<f64>,
    /// It holds no text from the log, but for a curve's name.
    pub detail: String,
}

/// What a job that is not training waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Requests.
    Server,
    /// A person, at a debugger's prompt.
    Interactive,
}

/// What the log says so far, beside its points.
#[derive(Clone, Debug, PartialEq, Default)]
pub struct Summary {
    pub progress: Option<Progress>,
    pub outcome: Outcome,
    pub evidence: Vec<Evidence>,
    pub cause: Option<Cause>,
    /// A launcher, a runtime or a shell says that a process died of the failure.
    pub fatal: bool,
    /// An error near the end that the job seemed to go on from. Its outcome is `Ok` for a mere message.
    pub last_error: Option<Cause>,
    /// The log says that training is done, or has stopped on purpose.
    pub done: bool,
    pub purpose: Option<Purpose>,
    /// The latest few, oldest first.
    pub events: Vec<Event>,
    /// Since its last training step, the log has told of an evaluation, a checkpoint or the like.
    pub at_chore: bool,
    /// Lines that were too long or too deeply nested to read whole.
    pub skipped_lines: u64,
    /// The bytes are not text.
    pub binary: bool,
}
