//! About how many tokens a text takes.

/// Costs are in these fractions of a token.
pub const PARTS: usize = 20;

/// An estimate, since each model has its own tokenizer. A limit in bytes would not do: figures
/// take twice the tokens of words, and other scripts up to four times.
pub fn cost(text: &str) -> usize {
    let of_byte = |byte| match byte {
        b'a'..=b'z' | b' ' => PARTS / 4,
        b'0'..=b'9' | b'A'..=b'Z' => PARTS * 3 / 5,
        _ => PARTS,
    };
    text.bytes().map(of_byte).sum()
}

/// As many of the first pieces as `tokens` has room for, and whether that is all of them.
pub fn fitting(pieces: impl IntoIterator<Item = String>, tokens: usize) -> (Vec<String>, bool) {
    let (mut pieces, mut room) = (pieces.into_iter().peekable(), tokens * PARTS);
    let mut kept = Vec::new();
    while let Some(piece) = pieces.next_if(|piece| cost(piece) <= room) {
        room -= cost(&piece);
        kept.push(piece);
    }
    (kept, pieces.peek().is_none())
}
