//! Telling UTF-8 from UTF-16, and decoding UTF-16 a byte at a time.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// Judges by a file's first bytes; `None` until there are enough of them.
    pub fn sniff(head: &[u8]) -> Option<Encoding> {
        match head {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some(Encoding::Utf16Le),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some(Encoding::Utf16Be),
            [] | [_] | [0, _] | [_, 0] | [0, _, _] | [_, 0, _] => None,
            _ => Some(Encoding::Utf8),
        }
    }
}

/// The part of a UTF-16 character that has arrived.
#[derive(Default)]
pub struct Utf16Decoder {
    first_byte: Option<u8>,
    high_surrogate: Option<u16>,
}

impl Utf16Decoder {
    /// Takes the byte at `offset`, and gives the character that it completes.
    /// Pairing bytes by offset keeps the decoder aligned wherever reading starts.
    pub fn push(&mut self, byte: u8, offset: u64, encoding: Encoding) -> Option<char> {
        if offset.is_multiple_of(2) {
            self.first_byte = Some(byte);
            return None;
        }
        let pair = [self.first_byte.take()?, byte];
        let unit = match encoding {
            Encoding::Utf16Be => u16::from_be_bytes(pair),
            _ => u16::from_le_bytes(pair),
        };
        match (self.high_surrogate.take(), unit) {
            (_, 0xd800..=0xdbff) => {
                self.high_surrogate = Some(unit);
                None
            }
            (Some(high), 0xdc00..=0xdfff) => char::decode_utf16([high, unit]).next()?.ok(),
            _ => char::from_u32(unit.into()),
        }
    }
}
