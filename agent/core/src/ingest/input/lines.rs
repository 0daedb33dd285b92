//! Cuts a byte stream into lines. `\r` ends a line as `\n` does, and empty lines are dropped, so
//! CRLF reads like LF and each redraw of a bar is a line of its own.

use serde::{Deserialize, Serialize};

use super::encoding::{Encoding, Utf16Decoder};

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
    decoder: Utf16Decoder,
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

    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    pub fn skip_to(&mut self, offset: u64) {
        let encoding = self.framing.encoding.or(Some(Encoding::Utf8));
        *self = Lines::resume(Framing { encoding, discarding: true, ..self.framing }, offset);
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
            if let Some(encoding) = Encoding::sniff(&self.head) {
                self.settle_encoding(encoding, on_line);
            }
        }
        match self.framing.encoding {
            Some(Encoding::Utf8) | None => self.feed_utf8(bytes, on_line),
            Some(encoding) => self.feed_utf16(bytes, encoding, on_line),
        }
    }

    /// Ends the unfinished line.
    pub fn finish(&mut self, on_line: &mut dyn FnMut(&[u8], u64)) {
        if !self.head.is_empty() {
            self.settle_encoding(Encoding::Utf8, on_line);
        }
        self.end_line(on_line);
    }

    fn settle_encoding(&mut self, encoding: Encoding, on_line: &mut dyn FnMut(&[u8], u64)) {
        self.framing.encoding = Some(encoding);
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

    fn feed_utf16(
        &mut self,
        bytes: &[u8],
        encoding: Encoding,
        on_line: &mut dyn FnMut(&[u8], u64),
    ) {
        for &byte in bytes {
            let decoded = self.decoder.push(byte, self.next_byte, encoding);
            self.advance(1);
            match decoded {
                None => {}
                Some('\0') => self.append(&[]),
                Some('\n' | '\r') => self.end_line(on_line),
                Some(character) => self.append(character.encode_utf8(&mut [0; 4]).as_bytes()),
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
            on_line(&self.unfinished, self.line_start);
        }
        self.unfinished.clear();
        self.unfinished.shrink_to(KEPT_BUFFER_BYTES);
        self.framing.discarding = false;
        self.line_start = self.next_byte;
    }
}
