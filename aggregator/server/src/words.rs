//! Makes text from hosts safe to show.

/// Control characters, and those that reverse the direction of what follows.
pub fn is_harmful(char: char) -> bool {
    char.is_control() || matches!(char, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that must stay on one line. Anything harmful is shown as its escape, such as `\n`.
pub fn harmless_line(text: &str) -> String {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for char in text.chars() {
        if is_harmful(char) { safe.extend(char.escape_default()) } else { safe.push(char) }
    }
    safe
}
