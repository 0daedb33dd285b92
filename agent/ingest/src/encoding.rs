//! A log's encoding: UTF-16 if its byte-order mark says so, and otherwise UTF-8.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Stored in checkpoints, so the order of the variants must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// How many of a file's first bytes show its encoding.
    pub const MARK_BYTES: usize = 2;

    pub fn of(head: &[u8]) -> Self {
        match head {
            [0xff, 0xfe, ..] => Self::Utf16Le,
            [0xfe, 0xff, ..] => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// The width of a code unit.
    pub fn unit_bytes(self) -> usize {
        if self == Self::Utf8 { 1 } else { 2 }
    }

    /// Whether a code unit is `\n` or `\r`.
    pub fn is_line_end(self, unit: &[u8]) -> bool {
        matches!(
            (self, unit),
            (Self::Utf8, [b'\n' | b'\r'])
                | (Self::Utf16Le, [b'\n' | b'\r', 0])
                | (Self::Utf16Be, [0, b'\n' | b'\r'])
        )
    }

    /// UTF-8 is returned as it is, valid or not. The standard library decodes the rest, since
    /// encoding_rs would add its other encodings' tables to the agent.
    pub fn to_utf8(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let unit = match self {
            Self::Utf8 => return bytes.into(),
            Self::Utf16Le => u16::from_le_bytes,
            Self::Utf16Be => u16::from_be_bytes,
        };
        let units = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit));
        String::from_utf16_lossy(&units).into_bytes().into()
    }
}
