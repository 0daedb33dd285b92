//! Taking pieces off the front of a text.

const IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte: u8 = 0;
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
        byte += 1;
    }
    table
};

/// Strips spaces only: a tab separates fields.
pub fn skip_spaces(text: &str) -> &str {
    take_while(text, |byte| byte == b' ').1
}

/// Splits `text` after its leading ASCII characters that are `wanted`.
#[inline]
pub fn take_while(text: &str, wanted: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take_while(|&byte| byte.is_ascii() && wanted(byte)).count())
}

pub fn take_digits(text: &str) -> (&str, &str) {
    take_while(text, |byte| byte.is_ascii_digit())
}

pub fn starts_with_digit(text: &str) -> bool {
    text.as_bytes().first().is_some_and(u8::is_ascii_digit)
}

/// The whole characters within the first `bytes` of `text`. Looking ahead no further than this
/// keeps the time for a line in proportion to its length.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// What has been read of `text` when `rest` is left.
pub fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    &text[..text.len() - rest.len()]
}

/// Splits a text that starts with a bracket into what the brackets hold and what follows them.
pub fn take_group(text: &str, max_bytes: usize) -> Option<(&str, &str)> {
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

#[inline]
pub fn starts_word(text: &str) -> bool {
    match text.as_bytes() {
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => true,
        [b'#', next, ..] => next.is_ascii_alphabetic(),
        // This only introduces an ordinal number.
        [0x80..=0xff, ..] => text.starts_with(|c: char| c.is_alphabetic() && c != '第'),
        _ => false,
    }
}

/// [`take_word`], with a short cut for a plain word before `=`.
#[inline(always)]
pub fn take_key(text: &str) -> (&str, &str) {
    match text.bytes().position(|byte| !IS_WORD_BYTE[usize::from(byte)]) {
        Some(end @ 1..) if text.as_bytes()[end] == b'=' => text.split_at(end),
        _ => take_word(text),
    }
}

/// Takes at least one character.
pub fn take_word(text: &str) -> (&str, &str) {
    let bytes = text.as_bytes();
    let mut end = text.ceil_char_boundary(1);
    loop {
        // Chinese puts no space between a name and its value.
        if end > 1 && !bytes[end - 1].is_ascii() && starts_with_digit(&text[end..]) {
            break;
        }
        end += bytes[end..].iter().take_while(|&&byte| IS_WORD_BYTE[usize::from(byte)]).count();
        end += match &bytes[end..] {
            [b'/' | b'.' | b'-' | b'@' | b'\'' | b'+', next, ..]
                if IS_WORD_BYTE[usize::from(*next)] || !next.is_ascii() =>
            {
                1
            }
            [b'@', b'.', ..] | [b'%', b':' | b'=', ..] => 1,
            // The range of overlaps in `mAP@.5:.95`.
            [b':', b'.', b'9', b'5', ..]
            | [b':', b'0', b'.', b'9', b'5', b':' | b'=' | b' ', ..]
                if text[..end].ends_with(".5") =>
            {
                1
            }
            [0x80..=0xff, ..] if starts_word(&text[end..]) => text[end..].ceil_char_boundary(1),
            _ => break,
        };
    }
    text.split_at(end)
}

/// Splits a text that starts with a quote into what is quoted and what follows.
pub fn take_quoted(text: &str) -> Option<(&str, &str)> {
    let quote = *text.as_bytes().first().filter(|byte| matches!(byte, b'"' | b'\''))?;
    let inner = &text[1..];
    let mut is_escaped = false;
    let end = inner.bytes().position(|byte| {
        let closes = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    Some(end.map_or((inner, ""), |end| (&inner[..end], &inner[end + 1..])))
}
