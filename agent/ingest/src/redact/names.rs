//! What a secret's name looks like. Its last word says what it holds, and the word before that
//! says of which kind: an `api_key` is a credential, and a `sort_key` is not.

use super::values::{self, is_among};

/// Before "key", "token" or "pass", these make it a credential.
const CREDENTIAL_KINDS: &str = "access account admin anthropic api app auth aws azure bearer bot \
    clearml client comet consumer database db deepseek deploy encryption gemini gh github gitlab \
    hf hub huggingface kaggle licence license login mail master mlflow mysql neptune oauth openai \
    postgres private proxy redis refresh root sas secret service session signing slack smtp \
    subscription swanlab telegram user wandb";
/// Before the same words, these make it something of a model's or a data set's.
const DATA_KINDS: &str = "acc avg backward bos cache ckpt cls column consumed data dict end eod \
    eos first foreign forward generated group idx image index input label last loss mask max mean \
    metric min model ms n new next num output pad partition per primary prng processed prompt \
    public rng s sec seen sep sort special start state stop target text total train trained unk \
    val";
/// Before any of the words, these make it a switch.
const SWITCHES: &str = "has is no use";

/// The last words that matter. With a word before it that names no kind, each has this secrecy.
const LAST_WORDS: [(&str, Secrecy); 13] = [
    ("password", Secrecy::Always),
    ("passwd", Secrecy::Always),
    ("passphrase", Secrecy::Always),
    ("secret", Secrecy::Always),
    ("credential", Secrecy::UnlessMeasured),
    ("authorization", Secrecy::UnlessMeasured),
    ("token", Secrecy::UnlessMeasured),
    ("cookie", Secrecy::IfRandom),
    ("auth", Secrecy::IfRandom),
    ("key", Secrecy::IfRandom),
    ("pass", Secrecy::IfRandom),
    ("pwd", Secrecy::IfRandom),
    ("pw", Secrecy::IfRandom),
];

/// Which values under a name are secrets.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Secrecy {
    None,
    /// Those that look generated, as under a bare `key`.
    IfRandom,
    /// All but a count or a measurement, as in `token=12ms`.
    UnlessMeasured,
    Always,
}

impl Secrecy {
    pub fn of(name: &str) -> Self {
        Self::within("", name)
    }

    /// `parent` is the name of what holds it, such as `wandb` in `{"wandb": {"key": …}}`.
    pub fn within(parent: &str, name: &str) -> Self {
        if !may_be_secret(name) {
            return Self::None;
        }
        let (stem, is_plural) = stem(name);
        let found = LAST_WORDS.iter().find_map(|it| Some((strip_suffix(stem, it.0)?, it)));
        let Some((before, &(word, secrecy))) = found else { return Self::None };
        let kind = Some(last_word(before)).filter(|it| !it.is_empty()).unwrap_or(last_word(parent));
        let is_own_word = last_word(stem).len() == word.len();
        match secrecy {
            _ if is_among(SWITCHES, kind) => Self::None,
            Self::Always => Self::Always,
            // `user_tokens` and `api_keys` may be counts.
            _ if is_among(CREDENTIAL_KINDS, kind) && is_plural => Self::UnlessMeasured,
            _ if is_among(CREDENTIAL_KINDS, kind) => Self::Always,
            // A monkey is no key.
            _ if is_among(DATA_KINDS, kind) || !is_own_word && word != "token" => Self::None,
            _ if is_plural && word == "token" => Self::None,
            _ if is_plural => Self::IfRandom,
            secrecy => secrecy,
        }
    }

    /// Whether this value is a secret.
    pub fn covers(self, value: &str) -> bool {
        match self {
            Self::None => false,
            _ if values::is_placeholder(value) => false,
            Self::IfRandom => values::is_random(value),
            Self::UnlessMeasured => !values::is_measurement(value),
            Self::Always => true,
        }
    }
}

/// A quick test that nearly every name fails, since each point of each curve takes it: does it
/// end in the last three letters of one of the [`LAST_WORDS`]?
#[inline]
pub(super) fn may_be_secret(name: &str) -> bool {
    let letter = |byte: &u8| byte.to_ascii_lowercase();
    let ending = match stem(name).0.as_bytes() {
        [.., a, b, c] => [letter(a), letter(b), letter(c)],
        [b, c] => [0, letter(b), letter(c)],
        _ => return false,
    };
    matches!(
        &ending,
        b"ord"
            | b"swd"
            | b"ase"
            | b"ret"
            | b"ial"
            | b"ion"
            | b"ken"
            | b"kie"
            | b"uth"
            | b"key"
            | b"ass"
            | b"pwd"
            | [_, b'p', b'w']
    )
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Whether it has several words, which prose would not write together.
pub(super) fn is_compound(name: &str) -> bool {
    last_word(stem(name).0).len() + 1 < name.len()
}

/// Without a plural's `s` or a number, as in `api_keys` and `API_KEY_2`, and whether it is plural.
#[inline]
fn stem(name: &str) -> (&str, bool) {
    let last = name.bytes().rposition(|byte| !byte.is_ascii_digit() && byte != b'_');
    let name = &name[..last.map_or(0, |last| last + 1)];
    match name.as_bytes() {
        [.., b's' | b'S', b's' | b'S'] => (name, false),
        [.., b's' | b'S'] => (&name[..name.len() - 1], true),
        _ => (name, false),
    }
}

/// Words end at any other character than a letter or a digit, and at a capital in `camelCase`.
fn last_word(name: &str) -> &str {
    let name = name.trim_end_matches(|char: char| !char.is_ascii_alphanumeric());
    let bytes = name.as_bytes();
    let starts_word = |at: &usize| {
        let (before, first) = (bytes[at - 1], bytes[*at]);
        !before.is_ascii_alphanumeric() || before.is_ascii_lowercase() && first.is_ascii_uppercase()
    };
    &name[(1..bytes.len()).rev().find(starts_word).unwrap_or(0)..]
}

fn strip_suffix<'a>(name: &'a str, word: &str) -> Option<&'a str> {
    let (before, end) = name.split_at_checked(name.len().checked_sub(word.len())?)?;
    end.eq_ignore_ascii_case(word).then_some(before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_test_lets_every_last_word_through() {
        assert!(LAST_WORDS.iter().all(|(word, _)| may_be_secret(word)) && !may_be_secret("loss"));
    }
}
