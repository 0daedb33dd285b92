//! The smallest parts of a line: numbers, timestamps and the meaning of names.

mod hash;
mod lexicon;
mod number;
mod timestamp;
mod vocabulary;

pub(super) use hash::Fingerprint;
pub(super) use lexicon::{Lexicon, Meaning, is_source_file};
pub(super) use number::{Form, Number, Quantity};
pub(super) use timestamp::{read_timestamp, unix_time};
pub(super) use vocabulary::{Grammar, Role, Split, Unit};

/// Strips spaces only: a tab separates fields.
pub(super) fn skip_spaces(text: &str) -> &str {
    take_while(text, |byte| byte == b' ').1
}

/// Splits `text` after its leading ASCII characters that are `wanted`.
pub(super) fn take_while(text: &str, wanted: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| byte.is_ascii() && wanted(byte)).count())
}

pub(super) fn take_digits(text: &str) -> (&str, &str) {
    take_while(text, |byte| byte.is_ascii_digit())
}

pub(super) fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

/// The whole characters within the first `bytes` of `text`. Looking ahead no further than this
/// keeps the time for a line in proportion to its length.
pub(super) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// What has been read of `text` when `rest` is left.
pub(super) fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    &text[..text.len() - rest.len()]
}

/// Splits a text that starts with a bracket into what the brackets hold and what follows them.
pub(super) fn take_group(text: &str, max_bytes: usize) -> Option<(&str, &str)> {
    let (open, close) = match text.as_bytes().first()? {
        b'(' => (b'(', b')'),
        b'[' => (b'[', b']'),
        _ => return None,
    };
    let mut depth = 0;
    let end = text.bytes().take(max_bytes).position(|byte| {
        depth += i32::from(byte == open) - i32::from(byte == close);
        depth == 0
    })?;
    Some((&text[1..end], &text[end + 1..]))
}
