//! Cuts a byte stream into lines. `\r` ends a line as `\n` does, and empty lines are dropped, so
//! CRLF reads like LF and each redraw of a bar is a line of its own.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::encoding::Encoding;

const MAX_LINE_BYTES: usize = 1 << 20;
/// A buffer that one long line has grown past this is given back.
pub const KEPT_BUFFER_BYTES: usize = 16 << 10;

/// The part of [`Lines`] that a checkpoint keeps.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Framing {
    encoding: Option<Encoding>,
    /// The current line is too long, or its start was never seen.
    discarding: bool,
    pub oversized_lines: u64,
}

#[derive(Default)]
pub struct Lines {
    framing: Framing,
    /// The first bytes of the file, until they reveal the encoding.
    head: Vec<u8>,
    /// The first byte of a UTF-16 code unit whose second has yet to come.
    half_unit: Option<u8>,
    /// In the file's own encoding.
    unfinished: Vec<u8>,
    line_start: u64,
    next_byte: u64,
}

impl Lines {
    pub fn resume(framing: Framing, offset: u64) -> Self {
        Lines { framing, line_start: offset, next_byte: offset, ..Lines::default() }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    pub fn line_start(&self) -> u64 {
        self.line_start
    }

    /// UTF-8 until the file's first bytes say otherwise.
    pub fn encoding(&self) -> Encoding {
        self.framing.encoding.unwrap_or(Encoding::Utf8)
    }

    /// As UTF-8.
    pub fn unfinished(&self) -> Cow<'_, [u8]> {
        self.encoding().to_utf8(&self.unfinished)
    }

    pub fn skip_to(&mut self, offset: u64) {
        let encoding = Some(self.encoding());
        *self = Lines::resume(Framing { encoding, discarding: true, ..self.framing }, offset);
    }

    pub fn next_segment(&mut self) {
        self.framing.oversized_lines = 0;
    }

    pub fn next_file(&mut self) {
        *self = Lines::resume(Framing { encoding: None, discarding: false, ..self.framing }, 0);
    }

    /// Calls `on_line` with each line that `bytes` complete, and with the offset of its start.
    pub fn feed(&mut self, mut bytes: &[u8], on_line: &mut dyn FnMut(&[u8], u64)) {
        while self.framing.encoding.is_none() {
            let Some((&byte, rest)) = bytes.split_first() else { return };
            bytes = rest;
            self.head.push(byte);
            if self.head.len() == Encoding::MARK_BYTES {
                self.settle_encoding(on_line);
            }
        }
        match self.encoding() {
            Encoding::Utf8 => self.feed_utf8(bytes, on_line),
            Encoding::Utf16Le | Encoding::Utf16Be => self.feed_utf16(bytes, on_line),
        }
    }

    /// Ends the unfinished line.
    pub fn finish(&mut self, on_line: &mut dyn FnMut(&[u8], u64)) {
        if !self.head.is_empty() {
            self.settle_encoding(on_line);
        }
        self.end_line(on_line);
    }

    fn settle_encoding(&mut self, on_line: &mut dyn FnMut(&[u8], u64)) {
        self.framing.encoding = Some(Encoding::of(&self.head));
        let head = std::mem::take(&mut self.head);
        self.feed(&head, on_line);
    }

    fn feed_utf8(&mut self, mut bytes: &[u8], on_line: &mut dyn FnMut(&[u8], u64)) {
        while let Some(stop) = memchr::memchr3(b'\n', b'\r', 0, bytes) {
            let (text, rest) = bytes.split_at(stop);
            let padding = rest.iter().take_while(|&&byte| byte == 0).count();
            let taken = stop + padding.max(1);
            self.advance(taken);
            if padding > 0 {
                self.append(text);
            } else if self.is_at_line_start() && (1..=MAX_LINE_BYTES).contains(&text.len()) {
                on_line(text, self.line_start);
                self.line_start = self.next_byte;
            } else {
                self.append(text);
                self.end_line(on_line);
            }
            bytes = &bytes[taken..];
        }
        self.advance(bytes.len());
        self.append(bytes);
    }

    /// Pairs bytes by their offsets, which keeps to the code units wherever reading starts.
    fn feed_utf16(&mut self, bytes: &[u8], on_line: &mut dyn FnMut(&[u8], u64)) {
        for &byte in bytes {
            let starts_unit = self.next_byte.is_multiple_of(2);
            let first = std::mem::replace(&mut self.half_unit, starts_unit.then_some(byte));
            self.advance(1);
            match first.map(|first| [first, byte]) {
                None => {}
                Some([0, 0]) => self.append(&[]),
                Some(unit) if self.encoding().is_line_end(&unit) => self.end_line(on_line),
                Some(unit) => self.append(&unit),
            }
        }
    }

    fn is_at_line_start(&self) -> bool {
        self.unfinished.is_empty() && !self.framing.discarding
    }

    fn advance(&mut self, bytes: usize) {
        self.next_byte = self.next_byte.saturating_add(bytes as u64);
    }

    fn append(&mut self, text: &[u8]) {
        if !self.framing.discarding && self.unfinished.len() + text.len() > MAX_LINE_BYTES {
            self.framing.discarding = true;
            self.framing.oversized_lines = self.framing.oversized_lines.saturating_add(1);
            self.unfinished = Vec::new();
        }
        if !self.framing.discarding {
            self.unfinished.extend_from_slice(text);
        }
        if self.unfinished.is_empty() {
            // Padding and discarded text need not be read again after a checkpoint.
            self.line_start = self.next_byte;
        }
    }

    fn end_line(&mut self, on_line: &mut dyn FnMut(&[u8], u64)) {
        if !self.unfinished.is_empty() {
            on_line(&self.unfinished(), self.line_start);
        }
        self.unfinished.clear();
        self.unfinished.shrink_to(KEPT_BUFFER_BYTES);
        self.framing.discarding = false;
        self.line_start = self.next_byte;
    }
}
