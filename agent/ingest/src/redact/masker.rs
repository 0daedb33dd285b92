//! Masks text line by line, and remembers the secrets that a line announces: a private key's
//! body, the values indented under a secret's name, and a table's column under one.

use std::{borrow::Cow, ops::Range};

use super::{
    line::{self, BARS},
    names::{Secrecy, is_name_byte},
    values,
};
use crate::input::without_terminal_codes;

const KEY_LABEL: &str = "PRIVATE KEY";
const END_OF_KEY: &str = "-----END";
/// The widths at which PEM and OpenSSH break a key's lines.
const KEY_LINE_BYTES: [usize; 2] = [64, 70];
const MAX_COLUMNS: usize = 1024;

#[derive(Default)]
pub struct Masker {
    is_in_key: bool,
    /// The indent of the last line, if it held just a secret's name, and that name's secrecy.
    block: Option<(usize, Secrecy)>,
    /// For each column of the table that the last line was in, whether its name is a secret's.
    columns: Vec<bool>,
}

impl Masker {
    /// Takes the next whole lines. One that has a secret loses its terminal codes too.
    pub fn mask(&mut self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let (mut rest, mut buffer) = (text, String::new());
        for whole in text.split_inclusive(['\n', '\r']) {
            rest = &rest[whole.len()..];
            let raw = whole.trim_end_matches(['\n', '\r']);
            let unescaped = raw
                .contains('\\')
                .then(|| raw.replace("\\u001b[", "\x1b[").replace("\\x1b[", "\x1b["));
            let plain = without_terminal_codes(unescaped.as_deref().unwrap_or(raw), &mut buffer);
            match self.mask_line(plain, rest) {
                Cow::Owned(line) if line != plain => masked += &line,
                // A code may itself hold a secret, as a link does.
                _ if plain.len() < raw.len() => masked += &line::mask(raw),
                _ => masked += raw,
            }
            masked += &whole[raw.len()..];
        }
        masked
    }

    fn mask_line<'a>(&mut self, text: &'a str, following: &str) -> Cow<'a, str> {
        if text.trim().is_empty() {
            return text.into();
        }
        let mut secrets = Vec::from_iter(self.key_body(text, following));
        secrets.extend(self.block_value(text));
        self.add_cells(text, &mut secrets);
        match line::replace(text, secrets) {
            Cow::Borrowed(text) => line::mask(text),
            Cow::Owned(text) => line::mask(&text).into_owned().into(),
        }
    }

    /// The part of a private key that is on this line. Reading may have begun within one.
    fn key_body(&mut self, text: &str, following: &str) -> Option<Range<usize>> {
        let text = text.trim_end();
        if let Some((before, rest)) = text.split_once("-----BEGIN")
            && let Some((label, body)) = rest.split_once("-----")
            && label.contains(KEY_LABEL)
        {
            // In JSON, the whole key is on one line.
            let start = before.len() + "-----BEGIN".len() + label.len() + "-----".len();
            let end = body.rfind(END_OF_KEY);
            self.is_in_key = end.is_none();
            return Some(start..start + end.unwrap_or(body.len())).filter(|it| !it.is_empty());
        }
        // A line may start with a rank or a time.
        let word = text.rsplit([' ', '\t', ':', '"', '\'']).next()?;
        let is_last_of_key = || {
            let next = following.trim_start_matches(['\r', '\n']).split(['\r', '\n']).next();
            next.is_some_and(|next| next.contains(END_OF_KEY) && next.contains(KEY_LABEL))
        };
        let is_full_line = KEY_LINE_BYTES.contains(&word.len())
            && word.contains(char::is_uppercase)
            && word.contains(char::is_lowercase)
            && values::is_random(word);
        let is_body = !word.is_empty()
            && values::is_base64(word)
            && (self.is_in_key || is_full_line || is_last_of_key());
        // An encrypted key has headers, such as `Proc-Type: 4,ENCRYPTED`.
        let is_header = self.is_in_key && !is_body && word.contains(',');
        self.is_in_key = is_header || is_body && KEY_LINE_BYTES.contains(&word.len());
        is_body.then(|| text.len() - word.len()..text.len())
    }

    /// In YAML or indented JSON, the value on a line below a secret's name.
    fn block_value(&mut self, text: &str) -> Option<Range<usize>> {
        let content = text.trim();
        let indent = text.len() - text.trim_start().len();
        let is_inside = |(outer, _): &(usize, Secrecy)| {
            indent > *outer || indent == *outer && content.starts_with("- ")
        };
        let Some((_, secrecy)) = self.block.filter(is_inside) else {
            let name = content.trim_end_matches(['[', '{', '|', '>', '-', ' ']).strip_suffix(':');
            let name = name.map(|name| name.trim_matches(['"', '\'']));
            let name = name.filter(|name| name.bytes().all(is_name_byte));
            self.block = name.map(|name| (indent, Secrecy::of(name)));
            self.block.take_if(|(_, secrecy)| *secrecy < Secrecy::UnlessMeasured);
            return None;
        };
        let item = content.split_once(": ").map_or(content.trim_start_matches("- "), |it| it.1);
        let start = indent + content.len() - item.trim_start_matches(['"', '\'']).len();
        let value = text[start..].trim_end().trim_end_matches([',', '"', '\'']);
        let is_value = value.contains(char::is_alphanumeric) && !value.ends_with(':');
        (is_value && secrecy.covers(value)).then(|| start..start + value.len())
    }

    /// The cells that look generated, in the columns whose names are secrets'.
    fn add_cells(&mut self, text: &str, secrets: &mut Vec<Range<usize>>) {
        let is_divider = |char: char| BARS.contains(&char) || char == ',' || char == '\t';
        let is_rule = !text.contains(char::is_alphanumeric);
        if is_rule || self.columns.is_empty() && !text.contains(is_divider) {
            return;
        }
        let mut at = 0;
        let cells = text.split_inclusive(is_divider).take(MAX_COLUMNS).map(|whole| {
            let padding = |char: char| is_divider(char) || " \"'".contains(char);
            let start = at + whole.len() - whole.trim_start_matches(padding).len();
            at += whole.len();
            start..start + whole.trim_matches(padding).len()
        });
        let cells = Vec::from_iter(cells);
        if cells.len() == self.columns.len() {
            let under_name = cells.into_iter().zip(&self.columns).filter(|it| *it.1).map(|it| it.0);
            secrets.extend(under_name.filter(|cell| values::is_random(&text[cell.clone()])));
            return;
        }
        let is_secret = |cell: &Range<usize>| Secrecy::of(&text[cell.clone()]) != Secrecy::None;
        self.columns.clear();
        if cells.len() > 1 && cells.iter().any(is_secret) {
            self.columns.extend(cells.iter().map(is_secret));
        }
    }
}
