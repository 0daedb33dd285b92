//! Strips terminal codes and invalid UTF-8 from a line, and notices bytes that are not text.

use serde::{Deserialize, Serialize};

const ESCAPE: char = '\x1b';
const BYTE_ORDER_MARK: char = '\u{feff}';
const START_BYTES: u64 = 1024;
const START_JUNK: u64 = 16;

/// A line as the user would see it.
pub struct Cleaned<'a> {
    pub text: &'a str,
    /// How many control characters it held that no terminal output would.
    junk: usize,
}

/// Most lines need no change, and are returned as they are. The rest are built in `buffer`.
pub fn clean<'a>(raw: &'a [u8], buffer: &'a mut String) -> Cleaned<'a> {
    // No early exit, so that the loop is vectorised.
    let has_controls = raw.iter().fold(false, |seen, &byte| seen | (byte < b' ' && byte != b'\t'));
    if !has_controls && let Ok(text) = str::from_utf8(raw) {
        return Cleaned { text: text.trim_start_matches(BYTE_ORDER_MARK), junk: 0 };
    }
    buffer.clear();
    let mut junk = 0;
    for chunk in raw.utf8_chunks() {
        let mut rest = chunk.valid().trim_start_matches(BYTE_ORDER_MARK);
        while let Some(at) = rest.bytes().position(|byte| byte < b' ' && byte != b'\t') {
            buffer.push_str(&rest[..at]);
            rest = match rest[at..].strip_prefix(ESCAPE) {
                Some(sequence) => after_escape_sequence(sequence),
                None => {
                    junk += usize::from(!matches!(rest.as_bytes()[at], 0x07..=0x0f));
                    &rest[at + 1..]
                }
            };
        }
        buffer.push_str(rest);
    }
    Cleaned { text: buffer, junk }
}

pub fn without_terminal_codes<'a>(line: &'a str, buffer: &'a mut String) -> &'a str {
    clean(line.as_bytes(), buffer).text
}

fn after_escape_sequence(sequence: &str) -> &str {
    let rest = if let Some(control) = sequence.strip_prefix('[') {
        control.split_once(|c| !matches!(c, ' '..='?')).map(|(_, rest)| rest)
    } else if let Some(command) = sequence.strip_prefix(']') {
        command.split_once(['\x07', ESCAPE]).map(|(_, rest)| rest.trim_start_matches('\\'))
    } else {
        sequence.split_once(|c| !matches!(c, ' '..='/')).map(|(_, rest)| rest)
    };
    rest.unwrap_or_default()
}

/// The share of junk in all that has been read. Invalid UTF-8 is not junk: a log in Latin-1 or
/// GBK is still text.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct BinaryGauge {
    bytes: u64,
    junk: u64,
    /// It was junk from the start, so lines that happen to look clean prove nothing.
    began_as_binary: bool,
}

impl BinaryGauge {
    /// Counts a line, and says whether it is text.
    pub fn admit(&mut self, line: &Cleaned) -> bool {
        let own = BinaryGauge { bytes: line.text.len() as u64, junk: line.junk as u64, ..*self };
        let is_start = self.bytes < START_BYTES;
        self.bytes = self.bytes.saturating_add(own.bytes);
        self.junk = self.junk.saturating_add(own.junk);
        self.began_as_binary |= is_start && self.junk >= START_JUNK && self.is_binary();
        !(own.is_binary() || (self.began_as_binary && self.is_binary()))
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn is_binary(&self) -> bool {
        self.junk >= 3 && self.junk > self.bytes / 50
    }
}
