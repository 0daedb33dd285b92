//! Puts pieces of a file together into whole lines, so that no cut hides a secret from masking.

use std::ops::Range;

use crate::{ingest::Encoding, redact::Masker};

const MAX_LINE_BYTES: usize = 1 << 20;

pub struct WholeLines {
    encoding: Encoding,
    masker: Masker,
    offset: u64,
    unfinished: Vec<u8>,
    /// The present line's start was not seen, or it is too long.
    skipping: bool,
    span: Range<u64>,
}

impl WholeLines {
    /// `head` is the file's first bytes. The text starts at the first whole line from `offset`.
    pub fn new(head: &[u8], offset: u64) -> Self {
        let encoding = Encoding::of(head);
        let width = encoding.unit_bytes() as u64;
        // One character back shows whether `offset` is itself the start of a line.
        let skipping = offset >= width;
        Self {
            encoding,
            masker: Masker::default(),
            offset: (offset / width).saturating_sub(1) * width,
            unfinished: Vec::new(),
            skipping,
            span: 0..0,
        }
    }

    /// Where the next piece must start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Where in the file the last text came from.
    pub fn span(&self) -> Range<u64> {
        self.span.clone()
    }

    /// Returns the lines that this piece completes, masked.
    pub fn push(&mut self, piece: &[u8]) -> String {
        self.offset += piece.len() as u64;
        self.unfinished.extend(piece);
        let width = self.encoding.unit_bytes();
        let is_end = |unit: &[u8]| self.encoding.is_line_end(unit);
        let units = || self.unfinished.chunks_exact(width);
        let (Some(first), Some(last)) = (units().position(is_end), units().rposition(is_end))
        else {
            if self.unfinished.len() > MAX_LINE_BYTES {
                self.unfinished.drain(..self.unfinished.len() / width * width);
                self.skipping = true;
            }
            return String::new();
        };
        let start = if std::mem::take(&mut self.skipping) { (first + 1) * width } else { 0 };
        let text = self.decode(start..(last + 1) * width);
        let base = self.offset - self.unfinished.len() as u64;
        self.span = base + start as u64..base + ((last + 1) * width) as u64;
        self.unfinished.drain(..(last + 1) * width);
        text
    }

    /// Returns the unfinished line, and goes back to the top for a new file.
    pub fn restart(&mut self) -> String {
        let rest =
            if self.skipping { String::new() } else { self.decode(0..self.unfinished.len()) };
        self.span = self.offset - self.unfinished.len() as u64..self.offset;
        (self.offset, self.unfinished, self.skipping) = (0, Vec::new(), false);
        rest
    }

    fn decode(&mut self, part: Range<usize>) -> String {
        let bytes = self.encoding.to_utf8(&self.unfinished[part]);
        self.masker.mask(&String::from_utf8_lossy(&bytes).replace(['\0', '\u{feff}'], ""))
    }
}
