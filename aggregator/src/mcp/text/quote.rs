//! The only ways for text from a host to enter an answer. None lets it end its quotation or its
//! line, or hide anything from a person who reads along.

use super::tokens::fitting;

const NAME_TOKENS: usize = 24;
const LONGEST_BARE_NAME: usize = 40;

/// In double quotes. If it takes more than about `tokens`, it is cut, and "..." follows.
pub fn quoted(text: &str, tokens: usize) -> String {
    let (text, cut) = escaped(text, &['"', '\\'], tokens);
    format!("\"{text}\"{cut}")
}

/// A line of a log.
pub fn cited(line: &str, tokens: usize) -> String {
    let (line, cut) = escaped(line, &[], tokens);
    format!("> {line}{cut}")
}

/// A name that a job's owner chose, such as a curve's.
pub fn label(text: &str) -> String {
    quoted(text, NAME_TOKENS)
}

/// A name that an administrator or a vendor chose: a host's, an account's or a model's.
/// It is quoted unless it is one short word.
pub fn name(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte);
    let is_word = (1..=LONGEST_BARE_NAME).contains(&text.len()) && text.bytes().all(is_plain);
    if is_word { text.into() } else { label(text) }
}

fn escaped(text: &str, special: &[char], tokens: usize) -> (String, &'static str) {
    let pieces = text.chars().map(|char| match char {
        '\t' => " ".into(),
        _ if special.contains(&char) => format!("\\{char}"),
        ' '..='~' => char.into(),
        // These pass for the closing quote.
        '“'..='‟' | '″' | '＂' | '〝'..='〟' if !special.is_empty() => {
            char.escape_unicode().to_string()
        }
        // This escapes all that is invisible, or breaks a line.
        _ => char.escape_debug().to_string(),
    });
    let (pieces, is_whole) = fitting(pieces, tokens);
    (pieces.concat(), if is_whole { "" } else { "..." })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_inside_its_marks() {
        assert_eq!(label("a\" b\\"), r#""a\" b\\""#);
        assert_eq!(label("训练\n”"), r#""训练\n\u{201d}""#);
        assert_eq!(
            cited("\"a\"\u{2028}\u{e0041}\u{200b}", 50),
            r#"> "a"\u{2028}\u{e0041}\u{200b}"#
        );
        assert_eq!(quoted("aaaa\"", 2), r#""aaaa"..."#);
        assert_eq!(["gpu-1.lab", "do this", ""].map(name), ["gpu-1.lab", "\"do this\"", "\"\""]);
    }
}
