//! Takes one line at a time through cleaning, shapes and meaning.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::health::{Health, SourceLine, is_prompt};
use super::input::{BinaryGauge, KEPT_BUFFER_BYTES, clean};
use super::run::{Run, Scratch};
use super::shapes::{
    Block, Line, Patterns, Record, Spread, Tables, TooDeep, find_bar, read_message, read_prefix,
};
use super::{Break, Clock, Point, Purpose, Rules, Summary};
use crate::redact::is_secret_number;

/// Writers that share a file can put several records on one line.
const MAX_RECORDS_PER_LINE: u64 = 64;

/// All that the reader carries from one line to the next.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ParserState {
    gauge: BinaryGauge,
    skipped_lines: u64,
    tables: Tables,
    block: Block,
    spread: Spread,
    run: Run,
}

pub struct LineParser {
    memory: ParserState,
    rules: Arc<Rules>,
    patterns: Patterns,
    cleaned: String,
    record: Record,
    scratch: Scratch,
}

impl LineParser {
    pub fn new(rules: Arc<Rules>, memory: ParserState) -> Self {
        LineParser {
            memory,
            patterns: Patterns::new(rules.clone()),
            rules,
            cleaned: String::new(),
            record: Record::default(),
            scratch: Scratch::default(),
        }
    }

    pub fn memory(&self) -> &ParserState {
        &self.memory
    }

    pub fn read(&mut self, raw: &[u8], offset: u64, clock: Clock, sink: &mut dyn FnMut(Point<'_>)) {
        let mut buffer = std::mem::take(&mut self.cleaned);
        let is_first = self.memory.gauge.is_empty();
        let cleaned = clean(raw, &mut buffer);
        if self.memory.gauge.admit(&cleaned) {
            let (mut text, earlier_breaks) = (cleaned.text, self.scratch.breaks.len());
            // Each record gets an offset of its own, so that offset and name identify a point.
            for index in 0..MAX_RECORDS_PER_LINE {
                if text.trim_ascii().is_empty() {
                    break;
                }
                let line = Line { whole: text, message: text, is_first, clock };
                text = self.read_record(line, offset.saturating_add(index), index == 0, sink);
            }
            for found in &mut self.scratch.breaks[earlier_breaks..] {
                found.offset = found.offset.min(offset);
            }
        }
        buffer.clear();
        buffer.shrink_to(KEPT_BUFFER_BYTES);
        self.cleaned = buffer;
    }

    pub fn finish(&mut self, clock: Clock, sink: &mut dyn FnMut(Point<'_>)) {
        self.close_block(sink);
        self.close_spread(clock, sink);
        self.memory.run.end_writer();
    }

    fn close_block(&mut self, sink: &mut dyn FnMut(Point<'_>)) {
        if self.memory.block.close(&mut self.record) {
            self.interpret(SourceLine::of("", "", &self.record), sink);
        }
    }

    fn close_spread(&mut self, clock: Clock, sink: &mut dyn FnMut(Point<'_>)) {
        let mut text = std::mem::take(&mut self.memory.spread.text);
        if !text.is_empty() {
            self.record.reset(self.memory.spread.offset);
            let message = read_prefix(&text, clock, &mut self.record);
            self.record.hints.is_spread = true;
            self.read_shapes(Line { whole: &text, message, is_first: false, clock }, true, sink);
        }
        text.clear();
        self.memory.spread.text = text;
    }

    pub fn next_file(&mut self) {
        self.memory.run.next_file();
    }

    /// Forgets all but the headers: a job that resumes a table does not print its header again.
    pub fn next_segment(&mut self) {
        let tables = std::mem::take(&mut self.memory.tables);
        self.memory = ParserState { tables, ..ParserState::default() };
    }

    pub fn breaks(&self) -> &[Break] {
        &self.scratch.breaks
    }

    pub fn clear_breaks(&mut self) {
        self.scratch.breaks.clear();
    }

    pub fn has_ended(&self) -> bool {
        self.memory.run.has_ended()
    }

    /// A copy of the reader that has read the unfinished line too.
    pub fn after(&self, unfinished: &[u8]) -> LineParser {
        let mut copy = LineParser::new(Arc::default(), self.memory.clone());
        copy.read(unfinished, 0, Clock { now: 0.0, utc_offset: 0 }, &mut |_| {});
        copy
    }

    /// A bar's latest state has no line end yet, so a copy of the reader looks at it.
    pub fn summary(&self, unfinished: &[u8]) -> Summary {
        let mut summary = self.memory.run.summary();
        let (mut gauge, mut buffer) = (self.memory.gauge, String::new());
        let cleaned = clean(unfinished, &mut buffer);
        if gauge.admit(&cleaned) && find_bar(cleaned.text).is_some_and(|line| line.is_complete()) {
            Summary { progress: summary.progress, at_chore: summary.at_chore, .. } =
                self.after(unfinished).memory.run.summary();
        } else {
            // `Saving… ` often waits on its line for the `done`.
            summary.at_chore |= Health::tells_of_chore(cleaned.text);
        }
        if is_prompt(cleaned.text) {
            summary.purpose = Some(Purpose::Interactive);
        }
        summary.skipped_lines = self.memory.skipped_lines;
        summary.binary = gauge.is_binary() && !self.memory.run.has_curves();
        summary
    }

    /// Reads the record that `line` starts with, and gives the text after it.
    fn read_record<'a>(
        &mut self,
        mut line: Line<'a>,
        offset: u64,
        starts_line: bool,
        sink: &mut dyn FnMut(Point<'_>),
    ) -> &'a str {
        self.record.reset(offset);
        line.message = read_prefix(line.whole, line.clock, &mut self.record);
        if !self.memory.spread.is_empty() {
            let belongs = self.memory.spread.extend(line.message);
            if !belongs || self.memory.spread.is_closed() {
                self.close_spread(line.clock, sink);
            }
            return if belongs { "" } else { self.read_record(line, offset, starts_line, sink) };
        }
        if self.memory.block.read_row(line.message, &self.record) {
            return "";
        }
        if self.memory.block.is_open() {
            self.close_block(sink);
            return self.read_record(line, offset, starts_line, sink);
        }
        if self.memory.spread.begin(line.whole, line.message, offset) {
            return "";
        }
        self.read_shapes(line, starts_line, sink)
    }

    /// Reads a line whose prefix is already in the record.
    fn read_shapes<'a>(
        &mut self,
        line: Line<'a>,
        starts_line: bool,
        sink: &mut dyn FnMut(Point<'_>),
    ) -> &'a str {
        let (tables, source_line) =
            (&mut self.memory.tables, SourceLine::of(line.whole, line.message, &self.record));
        let rest = match read_message(line, tables, &mut self.record, &mut self.scratch.text) {
            Ok(rest) => rest,
            Err(TooDeep) => {
                self.memory.skipped_lines = self.memory.skipped_lines.saturating_add(1);
                return "";
            }
        };
        if starts_line {
            self.patterns.read(line.whole, &mut self.record);
        } else if self.record.fields.is_empty() {
            // A counter that trails a record is a remark, such as the epoch of the best score.
            (self.record.epoch, self.record.step) = (None, None);
        }
        self.interpret(SourceLine { time: self.record.time, ..source_line }, sink);
        rest
    }

    fn interpret(&mut self, source_line: SourceLine, sink: &mut dyn FnMut(Point<'_>)) {
        self.memory.skipped_lines =
            self.memory.skipped_lines.saturating_add(self.record.is_cut.into());
        self.memory.run.read(&mut self.record, &source_line, &mut self.scratch, &mut |point| {
            if self.rules.allows(point.name) && !is_secret_number(point.name, point.value) {
                sink(point);
            }
        });
    }
}
