//! Cutting a table's line into cells.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const BOX_WALLS: [char; 4] = ['|', '│', '┃', '║'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delimiter {
    Wall,
    Tab,
    Comma,
    Semicolon,
    /// Two or more spaces, so that a header's names may hold single ones.
    Gap,
    Space,
}

impl Delimiter {
    pub fn of_header(line: &str) -> Delimiter {
        match line.trim_ascii() {
            line if line.contains(BOX_WALLS) => Delimiter::Wall,
            line if line.contains('\t') => Delimiter::Tab,
            line if line.contains(',') => Delimiter::Comma,
            line if line.contains(';') => Delimiter::Semicolon,
            _ => Delimiter::Space,
        }
    }

    /// Gives each cell, trimmed, with the bytes of `line` that it takes up.
    pub fn cells(self, line: &str) -> impl Iterator<Item = (&str, Range<usize>)> {
        let mut rest = Some(match self {
            Delimiter::Wall => {
                let line = line.trim_ascii();
                let line = line.strip_prefix(BOX_WALLS).unwrap_or(line);
                line.strip_suffix(BOX_WALLS).unwrap_or(line)
            }
            Delimiter::Gap | Delimiter::Space => line.trim_ascii(),
            _ => line,
        });
        std::iter::from_fn(move || {
            let text = rest?;
            let (cell, after) = self.split(text).unzip();
            rest = after;
            let cell = cell.unwrap_or(text).trim_matches([' ', '\t', '"']);
            let start = cell.as_ptr().addr() - line.as_ptr().addr();
            Some((cell, start..start + cell.len()))
        })
    }

    fn split(self, text: &str) -> Option<(&str, &str)> {
        match self {
            Delimiter::Wall => text.split_once(BOX_WALLS),
            Delimiter::Tab => text.split_once('\t'),
            Delimiter::Semicolon => text.split_once(';'),
            Delimiter::Comma => {
                let quoted = text.strip_prefix('"').and_then(|inner| inner.find('"')).unwrap_or(0);
                let end =
                    quoted + text.as_bytes()[quoted..].iter().position(|&byte| byte == b',')?;
                Some((&text[..end], &text[end + 1..]))
            }
            Delimiter::Gap => {
                text.split_once("  ").map(|(cell, rest)| (cell, rest.trim_ascii_start()))
            }
            Delimiter::Space => {
                text.split_once([' ', '\t']).map(|(cell, rest)| (cell, rest.trim_ascii_start()))
            }
        }
    }
}

/// Whether `cell` stands for a missing value.
pub fn is_blank(cell: &str) -> bool {
    matches!(cell, "" | "-" | "--" | "N/A" | "n/a" | "None" | "null" | "No log" | "#na#")
}
