//! Masks secrets in command lines and log text.

use std::ops::Range;

const MASK: &str = "***";

/// Tokens that announce themselves: a prefix, and the least length in all.
const TOKEN_PREFIXES: [(&str, usize); 11] = [
    ("AIza", 39),
    ("AKIA", 20),
    ("ghp_", 24),
    ("gho_", 24),
    ("github_pat_", 30),
    ("glpat-", 24),
    ("hf_", 33),
    ("sk-", 23),
    ("wandb_v1_", 30),
    ("xoxb-", 20),
    ("xoxp-", 20),
];

/// Before "token", these make it a language model's token.
const MODEL_TOKENS: [&str; 13] = [
    "bos", "cls", "end", "eod", "eos", "image", "mask", "max", "pad", "per", "sep", "start", "unk",
];
/// Before "key", these make it a credential.
const SECRET_KEYS: [&str; 8] =
    ["access", "api", "auth", "hf", "license", "private", "secret", "wandb"];

/// Joins a command line with spaces, and masks its secrets.
pub fn command_line(argv: &[String]) -> String {
    let mut previous = "";
    let masked = argv.iter().map(|argument| {
        let flag = std::mem::replace(&mut previous, argument);
        let is_value = flag.starts_with('-') && !flag.contains('=') && !argument.starts_with("--");
        match argument.split_once('=') {
            _ if is_value && is_secret(flag, argument) => MASK.into(),
            Some((name, value)) if name.chars().all(is_word) && is_secret(name, value) => {
                format!("{name}={MASK}")
            }
            _ => text(argument),
        }
    });
    masked.collect::<Vec<_>>().join(" ")
}

/// Masks the secrets in any text.
pub fn text(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(is_word) {
        let end = rest[start..].find(|char| !is_word(char)).map_or(rest.len(), |len| start + len);
        let (word, after) = (&rest[start..end], &rest[end..]);
        let secret = match is_token(word) {
            true => Some(start..end),
            false => secret_after(word, after).map(|range| end + range.start..end + range.end),
        };
        masked += &rest[..secret.as_ref().map_or(end, |secret| secret.start)];
        masked += if secret.is_some() { MASK } else { "" };
        rest = &rest[secret.map_or(end, |secret| secret.end)..];
    }
    masked + rest
}

/// Whether even a number under this name is a secret.
pub(crate) fn is_password(name: &str) -> bool {
    ["password", "passwd", "passphrase", "secret"].iter().any(|word| ends_with(name, word))
}

fn is_secret(name: &str, value: &str) -> bool {
    if value.is_empty() || ["None", "null", "True", "False", "true", "false"].contains(&value) {
        return false;
    }
    let qualifier = |last: &str| {
        ends_with(name, last).then(|| name[..name.len() - last.len()].trim_end_matches(['-', '_']))
    };
    let is_credential = match (qualifier("token"), qualifier("key")) {
        (Some(before), _) => {
            let word = before.rsplit(['-', '_', '.']).next().unwrap_or(before);
            !MODEL_TOKENS.iter().any(|model| model.eq_ignore_ascii_case(word))
        }
        (_, Some(before)) => SECRET_KEYS.iter().any(|word| ends_with(before, word)),
        _ => false,
    };
    is_password(name) || (is_credential && !is_measurement(value))
}

/// As in `ms/token: 31.5` or `token=12ms`.
fn is_measurement(value: &str) -> bool {
    let number = value.trim_end_matches(|char: char| char.is_ascii_alphabetic() || char == '%');
    value.len() <= 12 && number.parse::<f64>().is_ok()
}

fn is_token(word: &str) -> bool {
    TOKEN_PREFIXES.iter().any(|&(prefix, least)| {
        let body = word.strip_prefix(prefix).filter(|_| word.len() >= least);
        // Names such as hf_hub_enable_fast_transfer_for_downloads have neither.
        body.is_some_and(|body| body.contains(char::is_uppercase) || !body.contains('_'))
    })
}

/// Where in `after` the secret is that `word` introduces.
fn secret_after(word: &str, after: &str) -> Option<Range<usize>> {
    if let Some(address) = after.strip_prefix("://") {
        let authority = address.split(|char: char| char == '/' || char.is_whitespace()).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        return Some("://".len() + login.find(':')? + 1.."://".len() + login.len());
    }
    let is_scheme = word == "Bearer";
    let joint = after.trim_start_matches(['"', '\'']).trim_start_matches(' ');
    let value = match joint.strip_prefix(['=', ':']) {
        Some(value) => value.trim_start_matches(' '),
        None if (is_scheme || word.starts_with("--")) && after.starts_with(' ') => joint,
        None => return None,
    };
    // A name that is no secret's must not cost a scan of its value.
    if !is_scheme && !is_secret(word, "?") {
        return None;
    }
    let quote = value.chars().next().filter(|char| ['"', '\''].contains(char));
    let value = &value[quote.map_or(0, char::len_utf8)..];
    let ends = |char: char| match quote {
        Some(quote) => char == quote || char == '\n',
        None => char.is_whitespace() || ",;&)}\"'".contains(char),
    };
    let (start, len) = (after.len() - value.len(), value.find(ends).unwrap_or(value.len()));
    let value = &value[..len];
    let wanted = if is_scheme { len >= 8 } else { is_secret(word, value) };
    (wanted && !value.starts_with("--")).then_some(start..start + len)
}

fn is_word(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '_' || char == '-'
}

fn ends_with(name: &str, word: &str) -> bool {
    let tail = name.len().checked_sub(word.len()).and_then(|at| name.get(at..));
    tail.is_some_and(|tail| tail.eq_ignore_ascii_case(word))
}
