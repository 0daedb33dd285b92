//! A line as it is searched for trouble, and as it is kept for the record.

use crate::shapes::Record;
use crate::text::{before, head};
use crate::{Cause, Event, EventKind, Outcome};

const MAX_KEPT_BYTES: usize = 300;
/// What went wrong is said at the start of a line, even of a very long one.
const SEARCHED_BYTES: usize = 2048;

#[derive(Clone, Copy)]
pub struct SourceLine<'a> {
    pub line: &'a str,
    /// The part after the prefix.
    pub message: &'a str,
    pub offset: u64,
    /// The rank, or the task's label, in the prefix.
    pub rank: Option<u32>,
    pub time: Option<f64>,
}

impl<'a> SourceLine<'a> {
    /// `record` holds what the prefix says, and nothing of the message yet.
    pub fn of(line: &'a str, message: &'a str, record: &Record) -> Self {
        let rank = record.rank.or(record.index);
        SourceLine { line, message, offset: record.offset, rank, time: record.time }
    }

    /// Code such as `    (a, b) = f()` loses its indentation to what looks like a prefix.
    pub fn is_indented(&self) -> bool {
        self.message.starts_with([' ', '\t', '│', '╰'])
            || self.line.starts_with("    ")
            || self.rank.is_some() && before(self.line, self.message).contains(":    ")
    }

    pub fn searched_message(&self) -> &'a str {
        head(self.message, SEARCHED_BYTES).trim_ascii_start()
    }

    pub fn cause(&self, outcome: Outcome) -> Cause {
        let text = head(self.line.trim(), MAX_KEPT_BYTES).to_owned();
        Cause { text, offset: self.offset, rank: self.rank, source: None, time: self.time, outcome }
    }

    pub fn event(&self, kind: EventKind, step: Option<u64>, detail: String) -> Event {
        Event { kind, offset: self.offset, step, time: self.time, detail }
    }
}

/// The start of a line in lower case, ready to be searched for many phrases.
pub struct Lowered<'a> {
    pub text: &'a str,
    /// Which pairs of neighbouring bytes it has, roughly. They rule out most phrases at a glance.
    pairs: [u32; 32],
}

impl<'a> Lowered<'a> {
    pub fn of(line: &str, buffer: &'a mut String) -> Self {
        head(line, SEARCHED_BYTES).clone_into(buffer);
        buffer.make_ascii_lowercase();
        let mut pairs = [0; 32];
        for pair in buffer.as_bytes().windows(2) {
            pairs[usize::from(pair[0] % 32)] |= 1 << (pair[1] % 32);
        }
        Lowered { text: buffer, pairs }
    }

    pub fn may_have(&self, phrase: &str) -> bool {
        phrase
            .as_bytes()
            .windows(2)
            .all(|pair| self.pairs[usize::from(pair[0] % 32)] >> (pair[1] % 32) & 1 == 1)
    }

    /// What stands before `phrase`, and what after.
    pub fn split(&self, phrase: &str) -> Option<(&'a str, &'a str)> {
        self.may_have(phrase).then(|| self.text.split_once(phrase)).flatten()
    }

    pub fn has(&self, phrase: &str) -> bool {
        self.split(phrase).is_some()
    }

    pub fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.has(phrase))
    }
}
