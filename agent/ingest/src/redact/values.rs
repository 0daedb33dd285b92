//! What a value's own form says of it.

pub(super) const MASK: &str = "***";

/// Tokens that announce themselves: a prefix, and the least length in all.
const TOKEN_PREFIXES: [(&str, usize); 20] = [
    ("AIza", 39),
    ("AKIA", 20),
    ("ASIA", 20),
    ("eyJ", 60),
    ("gho_", 24),
    ("ghp_", 24),
    ("ghs_", 24),
    ("ghu_", 24),
    ("github_pat_", 30),
    ("glpat-", 24),
    ("gsk_", 40),
    ("gwjoin1_", 40),
    ("hf_", 33),
    ("nvapi-", 40),
    ("pypi-", 60),
    ("sk-", 23),
    ("wandb_v1_", 30),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("ya29.", 40),
];
const LEAST_TOKEN_BYTES: usize = 20;
const LEAST_RANDOM_BYTES: usize = 8;
/// A whole number of more digits is no count of anything on a line with a secret's name.
const MOST_COUNT_DIGITS: usize = 5;

/// It stands where there is no value, or none to hide.
pub(super) fn is_placeholder(value: &str) -> bool {
    value.is_empty() || value == MASK || is_among("none null true false", value)
}

/// As in `token: 31.5` or `token=12ms`.
pub(super) fn is_measurement(value: &str) -> bool {
    let number = value.trim_end_matches(|char: char| char.is_ascii_alphabetic() || char == '%');
    let is_whole = number.bytes().all(|byte| byte.is_ascii_digit());
    let fits = value.len() - number.len() <= 3 && (!is_whole || number.len() <= MOST_COUNT_DIGITS);
    fits && is_number(number)
}

/// Whether it looks generated, and not made of words and numbers as `layer4.conv2/weight` is.
pub(super) fn is_random(value: &str) -> bool {
    let is_fraction = value.contains('.') && is_number(value);
    let mut pieces = value.split(|char: char| char.is_ascii_punctuation() || char == ' ');
    value.len() >= LEAST_RANDOM_BYTES
        && value.is_ascii()
        && !is_fraction
        && !pieces.all(is_wordlike)
}

pub(super) fn is_token(word: &str) -> bool {
    word.len() >= LEAST_TOKEN_BYTES
        && TOKEN_PREFIXES.iter().any(|&(prefix, least)| {
            let body = word.strip_prefix(prefix).filter(|_| word.len() >= least);
            // Names such as hf_hub_enable_fast_transfer_for_downloads have neither.
            body.is_some_and(|body| body.contains(char::is_uppercase) || !body.contains('_'))
        })
}

pub(super) fn is_base64(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'='))
}

fn is_number(text: &str) -> bool {
    fast_float2::parse::<f64, _>(text).is_ok()
}

/// Such as `2026`, `resnet50`, `bf16`, `8B` or `imageNet1k`: short, with few changes between
/// letters and digits or into capitals.
fn is_wordlike(piece: &str) -> bool {
    let changes = piece.as_bytes().windows(2).filter(|pair| {
        pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
            || pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()
    });
    let digits = piece.bytes().filter(u8::is_ascii_digit).count();
    piece.len() <= 19 && digits <= if digits == piece.len() { 8 } else { 4 } && changes.count() <= 3
}

pub(super) fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}
