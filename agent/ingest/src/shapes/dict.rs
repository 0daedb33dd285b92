//! JSON objects and Python dicts. Whatever has been read counts, even if the end is cut off.

use super::record::{Binding, MAX_DEPTH, Record, TooDeep};
use crate::Clock;
use crate::text::{Grammar, Meaning, Quantity, Role, before, head, take_group, take_quoted};

const MAX_KEY_BYTES: usize = 128;
const MAX_CALL_BYTES: usize = 256;

pub struct Dict<'a> {
    /// The text of a `message` field, which may hold metrics of its own.
    pub message: &'a str,
    pub rest: &'a str,
}

pub fn starts_dict(text: &str) -> bool {
    text.strip_prefix('{').is_some_and(|rest| rest.trim_ascii_start().starts_with(['"', '\'']))
}

/// Reads the dict that `text` starts with. Nested keys are joined by `/`, in `path`.
pub fn read_dict<'a>(
    text: &'a str,
    clock: Clock,
    record: &mut Record,
    path: &mut String,
) -> Result<Dict<'a>, TooDeep> {
    path.clear();
    let mut parser = DictReader { rest: text, message: "", clock, record, path };
    parser.read_value(Nesting::default())?;
    Ok(Dict { message: parser.message, rest: parser.rest })
}

/// Where a value stands.
#[derive(Clone, Copy, Default)]
struct Nesting {
    key: Meaning,
    depth: usize,
    /// Its index in a list.
    index: usize,
    /// Within `config` or the like.
    is_setting: bool,
}

struct DictReader<'a, 'r> {
    rest: &'a str,
    message: &'a str,
    clock: Clock,
    record: &'r mut Record,
    path: &'r mut String,
}

impl<'a> DictReader<'a, '_> {
    fn read_value(&mut self, place: Nesting) -> Result<(), TooDeep> {
        self.rest = self.rest.trim_ascii_start();
        let inside = Nesting { depth: place.depth + 1, ..place };
        match self.rest.as_bytes().first() {
            Some(b'{' | b'[' | b'(') if place.depth >= MAX_DEPTH => return Err(TooDeep),
            Some(b'{') => self.read_object(inside)?,
            Some(b'[' | b'(') => self.read_list(inside)?,
            _ => self.read_scalar(place),
        }
        Ok(())
    }

    fn read_object(&mut self, place: Nesting) -> Result<(), TooDeep> {
        self.rest = &self.rest[1..];
        let outer_length = self.path.len();
        while self.has_next_item() {
            let key = head(self.take_token(), MAX_KEY_BYTES);
            let Some(value) = self.rest.trim_ascii_start().strip_prefix(':') else { continue };
            self.rest = value.trim_ascii_start();
            if outer_length > 0 {
                self.path.push('/');
            }
            let key_start = self.path.len();
            push_unescaped(self.path, key);
            let meaning = self.record.lexicon.meaning(&self.path[key_start..]);
            let is_object = self.rest.trim_start_matches('[').starts_with('{');
            let only_groups =
                meaning.grammar == Grammar::Container || meaning.role == Role::ValueField;
            if is_object && only_groups {
                self.path.truncate(outer_length);
            }
            let is_setting = place.is_setting
                || is_object && matches!(meaning.role, Role::Setting | Role::Config);
            self.read_value(Nesting { key: meaning, index: 0, is_setting, ..place })?;
            self.path.truncate(outer_length);
        }
        self.record.close_given(self.path);
        Ok(())
    }

    fn read_list(&mut self, mut place: Nesting) -> Result<(), TooDeep> {
        self.rest = &self.rest[1..];
        while self.has_next_item() {
            self.read_value(place)?;
            place.index += 1;
        }
        Ok(())
    }

    fn read_scalar(&mut self, place: Nesting) {
        let bare = Quantity::read_item(self.rest).or_else(|| Quantity::read_wrapped(self.rest));
        let (quantity, text) = match bare {
            Some((quantity, rest)) => {
                self.rest = rest;
                (Some(quantity), "")
            }
            None => {
                let text = self.take_token();
                (Quantity::parse(text), text)
            }
        };
        match quantity {
            _ if place.is_setting => {}
            Some(quantity) if place.index == 0 => {
                self.record.add_nested(self.path, place.key, quantity, Binding::Joined);
            }
            Some(quantity) => {
                self.record.add_item(self.path, place.index, quantity, Binding::Joined)
            }
            None if text == "null" => {}
            None => {
                if place.key.role == Role::MessageField {
                    self.message = text;
                }
                self.record.add_text(place.key, text, self.clock);
            }
        }
    }

    /// Moves to the next item, or past the closing bracket.
    fn has_next_item(&mut self) -> bool {
        self.rest = self.rest.trim_start_matches([' ', '\t', ',', ':']);
        match self.rest.strip_prefix(['}', ']', ')']) {
            Some(rest) => self.rest = rest,
            None => return !self.rest.is_empty(),
        }
        false
    }

    /// Takes a quoted string, or else a bare word with the arguments that follow it.
    fn take_token(&mut self) -> &'a str {
        if let Some((text, rest)) = take_quoted(self.rest) {
            self.rest = rest;
            return text;
        }
        let word_end = self.rest.trim_start_matches(|c| !",:()]}".contains(c));
        let rest = match take_group(word_end, MAX_CALL_BYTES) {
            Some((_, after_call)) => after_call,
            None => word_end.strip_prefix('(').unwrap_or(word_end),
        };
        before(std::mem::replace(&mut self.rest, rest), rest).trim_ascii_end()
    }
}

/// Python writes a JSON key that is not ASCII as `\u635f\u5931`.
fn push_unescaped(path: &mut String, mut key: &str) {
    while let Some(at) = key.bytes().position(|byte| byte == b'\\') {
        path.push_str(&key[..at]);
        let escape = &key[at + 1..];
        let coded = escape.strip_prefix('u').and_then(|digits| digits.split_at_checked(4));
        let decoded =
            coded.and_then(|(digits, _)| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        path.extend(decoded);
        key = coded.map_or(escape, |(_, rest)| rest);
    }
    path.push_str(key);
}
