//! Turns the bytes of any training log into curve points, progress and an outcome.
//!
//! `input` makes lines of bytes, `shapes` makes a record of each line, `run` decides what the
//! records mean and `health` how the job fares; `text` has the numbers, times and words that they
//! share. Three things hold throughout: whatever outlives a line is in the checkpoint, every
//! collection has a limit, and no rule for curves names a framework. [`redact`] masks secrets.
//!
//! The crate knows nothing of processes, files or gRPC.

mod api;
mod encoding;
mod health;
mod input;
mod parser;
pub mod redact;
mod rules;
mod run;
mod shapes;
pub mod sort;
mod text;

use std::sync::Arc;

pub use api::{
    Break, Cause, Checkpoint, Clock, CodeLocation, Event, EventKind, Evidence, Outcome, Point,
    Progress, Purpose, StateError, Summary,
};
pub use encoding::Encoding;
pub use health::Echo;
use input::{Framing, Lines};
use parser::{LineParser, ParserState};
pub use rules::{Rules, RulesError};

/// Raise this with any change to what [`Framing`] or [`ParserState`] hold.
const STATE_VERSION: u8 = 8;

/// Reads one log. The points depend only on its bytes: not on how they are cut into chunks, nor
/// on where reading was stopped and resumed.
pub struct Ingest {
    lines: Lines,
    parser: LineParser,
}

impl Ingest {
    /// Starts at the beginning of a file.
    pub fn new(rules: Arc<Rules>) -> Self {
        Ingest { lines: Lines::default(), parser: LineParser::new(rules, ParserState::default()) }
    }

    /// Goes on from a checkpoint: the next byte fed is the one at `from.offset`.
    pub fn resume(rules: Arc<Rules>, from: &Checkpoint) -> Result<Self, StateError> {
        let (framing, memory): (Framing, ParserState) = match from.state.split_first() {
            Some((&STATE_VERSION, state)) => {
                postcard::from_bytes(state).map_err(|_| StateError::Damaged)?
            }
            Some(_) => return Err(StateError::OtherVersion),
            None => return Err(StateError::Damaged),
        };
        Ok(Ingest {
            lines: Lines::resume(framing, from.offset),
            parser: LineParser::new(rules, memory),
        })
    }

    /// The next byte fed is at `offset`, in the middle of a line, which is dropped.
    /// Feed the file's first two bytes before, so that its encoding is known.
    pub fn skip_to(&mut self, offset: u64) {
        self.lines.skip_to(offset);
    }

    /// Reads the next bytes of the file, and gives `sink` the points of the lines they complete.
    pub fn feed(&mut self, bytes: &[u8], clock: Clock, sink: &mut impl FnMut(Point<'_>)) {
        self.parser.clear_breaks();
        self.lines.feed(bytes, &mut |line, offset| self.parser.read(line, offset, clock, sink));
    }

    /// The writer is gone: reads the unfinished line and releases what was held back.
    /// Feeding may go on afterwards, as when its shell adds a last word.
    pub fn finish(&mut self, clock: Clock, sink: &mut impl FnMut(Point<'_>)) {
        self.lines.finish(&mut |line, offset| self.parser.read(line, offset, clock, sink));
        self.parser.finish(clock, sink);
    }

    /// Those among the lines that the last [`feed`](Self::feed) completed.
    pub fn breaks(&self) -> &[Break] {
        self.parser.breaks()
    }

    /// Whether the whole lines so far end in a failure, or in complete progress.
    pub fn has_ended(&self) -> bool {
        self.parser.has_ended()
    }

    /// Whether the unfinished line would be a break, as the first frame of a new job's bar is.
    pub fn is_at_break(&self) -> bool {
        !self.parser.after(&self.lines.unfinished()).breaks().is_empty()
    }

    /// Another job writes from here on; call [`finish`](Self::finish) first. Only the encoding and
    /// the tables' headers carry over.
    pub fn next_segment(&mut self) {
        self.lines.next_segment();
        self.parser.next_segment();
    }

    /// The log was rotated; call [`finish`](Self::finish) first. Offsets start again at 0, while
    /// the table header, step and epoch carry over.
    pub fn next_file(&mut self) {
        self.lines.next_file();
        self.parser.next_file();
    }

    /// The width of a code unit in the file, by what has been fed so far.
    pub fn unit_bytes(&self) -> usize {
        self.lines.encoding().unit_bytes()
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let saved = (self.lines.framing(), self.parser.memory());
        // Writing plain data to a `Vec` cannot fail.
        let state = postcard::to_extend(&saved, vec![STATE_VERSION]).unwrap_or_default();
        Checkpoint { offset: self.lines.line_start(), state }
    }

    /// Takes the unfinished line into account, since a bar's latest state has no line end.
    pub fn summary(&self) -> Summary {
        let mut summary = self.parser.summary(&self.lines.unfinished());
        summary.skipped_lines =
            summary.skipped_lines.saturating_add(self.lines.framing().oversized_lines);
        summary
    }
}
