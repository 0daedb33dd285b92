//! Names and values in free text: `loss=0.3`, `val loss: 0.3`, `lr 1e-4`, `1200 tok/s`.

mod counters;
mod groups;
mod phrase;
mod remarks;
mod splits;
mod unnamed;
mod values;

use super::cells::is_blank;
use super::dict::{read_dict, starts_dict};
use super::record::{MAX_DEPTH, Record, TooDeep};
use crate::Clock;
use crate::text::{
    Form, Quantity, Role, head, read_timestamp, skip_spaces, starts_with_digit, starts_word,
    take_quoted,
};
use phrase::Phrase;

const MAX_GROUP_BYTES: usize = 512;
/// A call such as `AdamW(lr=0.1)` says as much as this many names of settings.
const CONSTRUCTOR_WEIGHT: usize = 3;

/// Reads `text` into `record`. If a second record has landed on the line, gives its text.
pub fn read_pairs<'a>(
    text: &'a str,
    clock: Clock,
    record: &mut Record,
    scratch: &mut String,
) -> Result<&'a str, TooDeep> {
    let mut scanner = Scanner {
        rest: text,
        after_last_field: text,
        next_record: "",
        message: "",
        subject: "",
        label: "",
        depth: 0,
        clock,
        record,
        scratch,
    };
    scanner.scan()?;
    let next_record = scanner.next_record;
    if scanner.message.contains(|c: char| c.is_ascii_digit()) {
        scanner.rest = scanner.message;
        scanner.scan()?;
    }
    record.close_given("");
    Ok(next_record)
}

struct Scanner<'a, 'r> {
    rest: &'a str,
    after_last_field: &'a str,
    next_record: &'a str,
    message: &'a str,
    /// A name whose value is still to come, as in `loss at step 5: 0.3`.
    subject: &'a str,
    /// A name whose values are named by their splits, as in `loss: train 0.3, val 0.4`.
    label: &'a str,
    depth: usize,
    clock: Clock,
    record: &'r mut Record,
    scratch: &'r mut String,
}

impl<'a> Scanner<'a, '_> {
    fn scan(&mut self) -> Result<(), TooDeep> {
        while let Some(&byte) = self.rest.as_bytes().first() {
            let fields = self.record.fields.len();
            match byte {
                b' ' | b',' | b'|' => self.rest = &self.rest[1..],
                b'{' if starts_dict(self.rest) => {
                    let dict = read_dict(self.rest, self.clock, self.record, self.scratch)?;
                    (self.rest, self.message) = (dict.rest, dict.message);
                }
                b'(' | b'[' | b'{' if self.depth >= MAX_DEPTH => return Err(TooDeep),
                b'(' | b'[' | b'{' => (self.depth, self.rest) = (self.depth + 1, &self.rest[1..]),
                b')' | b']' | b'}' => {
                    (self.depth, self.rest) = (self.depth.saturating_sub(1), &self.rest[1..]);
                }
                b'0'..=b'9' => self.read_unnamed(),
                _ if starts_word(self.rest) => self.read_named(),
                _ => self.rest = &self.rest[self.rest.ceil_char_boundary(1)..],
            }
            if self.record.fields.len() > fields {
                self.after_last_field = self.rest;
            }
        }
        Ok(())
    }

    fn read_named(&mut self) {
        if self.read_plain_pairs() {
            return;
        }
        if let Some((_, rest)) = read_timestamp(self.rest, self.clock) {
            self.rest = rest;
            return;
        }
        let (phrase, rest) = Phrase::read(self.rest, &mut self.record.lexicon);
        let (joiner, value) = match after_dash(rest).filter(|_| phrase.last.role.is_result()) {
            Some(value) => (Some(':'), value),
            None => take_joiner(rest),
        };
        self.rest = rest;
        self.record.hints.mentions_memory |= phrase.mentions_memory;
        if self.skip_remark(&phrase, joiner, value) {
            return;
        }
        if !phrase.subject.is_empty() {
            self.subject = phrase.subject;
        }
        if self.read_count_so_far(&phrase, value) || self.read_twin_counters(&phrase, value) {
            return;
        }
        if phrase.name.is_empty() || is_url(rest) {
            self.note_prose(&phrase);
            if is_url(rest) {
                self.skip_token();
            }
        } else if !self.read_counter(&phrase, value) && !self.read_value(&phrase, joiner, value) {
            self.read_text(&phrase, joiner, value);
        }
    }

    fn note_prose(&mut self, phrase: &Phrase) {
        // Structured loggers start with the name of an event, such as `eval_done`.
        let is_event =
            phrase.words == 1 && self.record.hints.prose == 0 && self.rest.starts_with("  ");
        if is_event && !phrase.last_word.contains(['/', '.']) {
            self.record.marker = phrase.last.split.or(self.record.marker);
        }
        self.record.hints.prose += phrase.words;
        self.record.marker = phrase.split.or(self.record.marker);
    }

    /// A name without a number: `device=cuda`, a label such as `Test set:`, or just words.
    fn read_text(&mut self, phrase: &Phrase<'a>, joiner: Option<char>, value: &'a str) {
        let is_constructor =
            self.rest.starts_with('(') && phrase.last_word.starts_with(char::is_uppercase);
        if is_constructor && head(self.rest, MAX_GROUP_BYTES).contains('=') {
            self.record.hints.settings += CONSTRUCTOR_WEIGHT;
        }
        let (text, rest) = take_quoted(value).unwrap_or_else(|| take_token(value));
        let is_last = rest.is_empty()
            || rest.starts_with([',', ';', '\t'])
            || rest.starts_with("  ")
            || rest.starts_with(" |");
        let is_pair = match joiner {
            Some('=') => true,
            Some(_) if value.starts_with(['"', '\'']) => true,
            Some(_) if starts_with_digit(value) => Quantity::read(value).is_none(),
            Some(_) => {
                let is_label = phrase.split.is_some() && !is_blank(text);
                is_last && !is_label && !text.is_empty() && !text.contains(['=', ':'])
            }
            None => false,
        };
        if is_pair && !value.starts_with(['{', '[', '(']) {
            let text = if phrase.last.role == Role::Time {
                head(value, 40).trim_start_matches(['"', '\''])
            } else {
                text
            };
            if phrase.last.role == Role::MessageField {
                self.message = text;
            }
            self.record.add_text(phrase.last, text, self.clock);
            self.rest = rest;
        } else {
            self.label = if phrase.last.role.is_result() { phrase.name } else { "" };
            self.note_prose(phrase);
        }
    }

    fn skip_token(&mut self) {
        self.rest = take_token(&self.rest[1..]).1;
    }
}

/// Gives the `=` or `:` after a name, if there is one, and the text where a value would start.
fn take_joiner(text: &str) -> (Option<char>, &str) {
    let text = text
        .strip_prefix(['"', '\'', '.', '|'])
        .filter(|rest| rest.starts_with([':', '=']))
        .unwrap_or(text);
    let text = skip_spaces(text);
    let (joiner, rest) = match text.as_bytes() {
        [b'=', b'=', ..] => return (None, text),
        [b'=' | b'-', b'>', ..] => (':', &text[2..]),
        // A pair in a list, as in `('loss', 0.3)`.
        [b'\'', b',', b' ', b'0'..=b'9' | b'-', ..] => (':', &text[2..]),
        [b'=', ..] => ('=', &text[1..]),
        [b':', ..] => (':', &text[1..]),
        [0x80..=0xff, ..] if text.starts_with('：') => (':', &text['：'.len_utf8()..]),
        [b'\t', ..] => return (None, text.trim_ascii_start()),
        _ => return (None, text),
    };
    (Some(joiner), rest.trim_ascii_start())
}

/// The value in `loss - 0.3`. Before anything but a decimal that ends its field, a dash separates fields.
fn after_dash(text: &str) -> Option<&str> {
    let value = text.strip_prefix(" - ")?;
    let (quantity, rest) = Quantity::read(value)?;
    let has_unit =
        !matches!(quantity.unit, "" | "%") || rest.strip_prefix(' ').is_some_and(starts_word);
    (quantity.number.form == Form::Decimal && !has_unit).then_some(value)
}

fn take_token(text: &str) -> (&str, &str) {
    text.split_at(text.find([' ', '\t', ',', ';', '|', ')', ']', '}', '，']).unwrap_or(text.len()))
}

fn is_url(after_word: &str) -> bool {
    after_word.starts_with("://") || after_word.strip_prefix('?').is_some_and(starts_word)
}

fn is_rate(word: &str) -> bool {
    word.rsplit_once('/').is_some_and(|(above, below)| {
        matches!(below, "s" | "sec" | "second") || matches!(above, "s" | "ms" | "sec")
    })
}
