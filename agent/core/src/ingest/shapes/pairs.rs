//! Names and values in free text: `loss=0.3`, `val loss: 0.3`, `lr 1e-4`, `1200 tok/s`.

use super::cells::is_blank;
use super::dict::{read_dict, starts_dict, take_quoted};
use super::phrase::{Phrase, starts_word, take_word};
use super::record::MAX_LIST_ITEMS;
use super::{Count, Link, MAX_DEPTH, Record, TooDeep};
use crate::ingest::Clock;
use crate::ingest::text::{
    Form, Grammar, Meaning, Quantity, Role, Unit, before, head, skip_spaces, starts_with_digit,
    take_group, take_while,
};

const MAX_GROUP_BYTES: usize = 512;
const MAX_SPACED_NAME_WORDS: usize = 3;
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
        let (phrase, rest) = Phrase::read(self.rest, &mut self.record.lexicon);
        let (joiner, value) = take_joiner(rest);
        self.rest = rest;
        if phrase.has_aside {
            self.record.hints.prose += phrase.words;
            self.rest = "";
            return;
        }
        if !phrase.subject.is_empty() {
            self.subject = phrase.subject;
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
        self.record.hints.prose += phrase.words;
        self.record.marker = phrase.split.or(self.record.marker);
    }

    /// `step 12`, `Epoch: [3/10]`, `starting epoch #3`, or the `Train: 3 [` that stands for one.
    fn read_counter(&mut self, phrase: &Phrase<'a>, value: &'a str) -> bool {
        let is_split = phrase.last.grammar == Grammar::Split;
        if !is_split && !matches!(phrase.last.role, Role::Counter(_) | Role::Tally(_)) {
            return false;
        }
        let (opening, digits) = take_while(value, |byte| b" [(#".contains(&byte));
        let Some((quantity, mut rest)) = Quantity::read(digits) else { return false };
        let named = self.record.lexicon.meaning(phrase.tail);
        let key = match (named.role, phrase.last.role) {
            _ if is_split && quantity.number.form == Form::Whole && rest.starts_with(" [") => {
                self.record.lexicon.meaning("epoch")
            }
            _ if is_split || phrase.is_rate => return false,
            (Role::Counter(_) | Role::Tally(_), _) => named,
            (_, Role::Counter(_)) if !is_remembered_position(phrase.tail) => phrase.last,
            _ => return false,
        };
        if self.repeats_counter(key) {
            if phrase.words <= 2 {
                self.next_record = self.after_last_field;
            }
            self.rest = "";
            return true;
        }
        if !self.record.add_counter(key, quantity) {
            return false;
        }
        self.record.hints.prose += phrase.words.saturating_sub(2);
        self.record.marker = phrase.split.or(self.record.marker);
        if opening.contains(['[', '(']) {
            rest = rest.strip_prefix([']', ')']).unwrap_or(rest);
        }
        self.rest = rest;
        self.read_value_of_subject();
        true
    }

    fn repeats_counter(&self, key: Meaning) -> bool {
        let Role::Counter(unit) = key.role else { return false };
        let is_same =
            |count: Option<Count>| count.is_some_and(|count| count.unit == unit && count.is_firm);
        !self.record.fields.is_empty() && (is_same(self.record.epoch) || is_same(self.record.step))
    }

    fn read_value_of_subject(&mut self) {
        if !self.subject.is_empty()
            && let (Some(_), value) = take_joiner(self.rest)
            && let Some((quantity, rest)) = Quantity::read_wrapped(value)
        {
            let name = std::mem::take(&mut self.subject);
            self.record.add_field(name, quantity.number, Link::Joined);
            self.rest = rest;
        }
    }

    fn read_value(&mut self, phrase: &Phrase<'a>, joiner: Option<char>, text: &'a str) -> bool {
        let quoted = take_quoted(text).filter(|_| joiner.is_some());
        let single = match quoted {
            Some((inner, rest)) => Quantity::parse(inner).map(|quantity| (quantity, rest)),
            None => Quantity::read_wrapped(text),
        };
        let Some((mut quantity, rest)) = single else {
            return self.read_list(phrase, joiner, text);
        };
        let (name, key, link) = self.choose_name(phrase, joiner);
        if let Form::OutOf(_) | Form::Range = quantity.number.form {
            match percentage_in_brackets(rest) {
                Some(percentage) if key.role.is_result() => quantity = percentage,
                _ if joiner.is_none() || key.grammar == Grammar::Split => return false,
                _ => {}
            }
        }
        // `Stage 2:` and `Validation DataLoader 0` number a thing rather than measure it.
        let is_ordinal = link == Link::Spaced
            && quantity.number.form == Form::Whole
            && (rest.starts_with(':')
                || rest.is_empty() && phrase.name_words > 1
                || starts_sentence(rest));
        if (link == Link::Loose || is_ordinal) && !key.role.is_familiar() && key.role != Role::Rank
        {
            return false;
        }
        self.note_words_before(name, phrase);
        self.rest = rest;
        if !self.read_twins(name, quantity, link) {
            self.record.add_number(name, key, quantity, link);
        }
        self.skip_unit_and_average();
        true
    }

    /// `train/val loss: 0.3/0.4` holds two names and two values.
    fn read_twins(&mut self, name: &str, first: Quantity, link: Link) -> bool {
        let second = self.rest.strip_prefix('/').and_then(Quantity::read);
        let Some(((second, rest), (left, right))) =
            second.and_then(|second| Some((second, name.split_once('/')?)))
        else {
            return false;
        };
        let shared_start = left.rfind(' ').map_or("", |space| &left[..=space]);
        let shared_end = right.find(' ').map_or("", |space| &right[space..]);
        for (parts, quantity) in [([left, shared_end], first), ([shared_start, right], second)] {
            self.scratch.clear();
            self.scratch.extend(parts);
            self.record.add_field(self.scratch, quantity.number, link);
        }
        self.rest = rest;
        true
    }

    fn read_list(&mut self, phrase: &Phrase<'a>, joiner: Option<char>, text: &'a str) -> bool {
        let is_list =
            joiner.is_some() || self.rest.starts_with(" [") && phrase.last.role.is_familiar();
        let Some((mut items, rest)) = take_group(text, MAX_GROUP_BYTES).filter(|_| is_list) else {
            return false;
        };
        let (name, _, link) = self.choose_name(phrase, joiner);
        name.clone_into(self.scratch);
        for index in 0..MAX_LIST_ITEMS {
            items = items.trim_start_matches([' ', ',', '[', '(', '\'']);
            match Quantity::read_item(items).or_else(|| Quantity::read_wrapped(items)) {
                Some((quantity, after))
                    if quantity.number.total().is_none() && link != Link::Loose =>
                {
                    self.note_words_before(name, phrase);
                    self.record.add_item(self.scratch, index, quantity, link);
                    items = after;
                }
                _ if index == 0 => return false,
                _ => break,
            }
        }
        self.rest = rest;
        true
    }

    fn choose_name(
        &mut self,
        phrase: &Phrase<'a>,
        joiner: Option<char>,
    ) -> (&'a str, Meaning, Link) {
        let is_sentence = phrase.words > phrase.name_words + usize::from(phrase.ends_in_copula)
            || phrase.name_words > MAX_SPACED_NAME_WORDS
            || phrase.tail.len() < phrase.name.len();
        let (mut name, link) = match joiner {
            Some(_) => (phrase.name, Link::Joined),
            None if is_sentence || phrase.ends_in_copula && !phrase.last.role.is_familiar() => {
                (phrase.tail, Link::Loose)
            }
            None => (phrase.name, Link::Spaced),
        };
        if name.len() == phrase.last_word.len() && self.subject.is_empty() {
            return (name, phrase.last, link);
        }
        // An identifier is a whole name, and so is a label such as `pid`.
        let stands_alone = phrase.last_word.contains(['_', '/']) && joiner == Some('=')
            || matches!(phrase.last.role, Role::Rank | Role::NameField);
        if stands_alone {
            name = &name[name.rfind(phrase.last_word).unwrap_or(0)..];
        } else if let Some((first, others)) = name.split_once(' ')
            && self.record.lexicon.meaning(first).grammar == Grammar::Container
            && others.contains(['_', '/'])
        {
            name = others;
        }
        let mut key = self.record.lexicon.meaning(name);
        // `Accuracy on the 1000 test images: 90%`
        let subject = if link == Link::Joined { std::mem::take(&mut self.subject) } else { "" };
        if phrase.subject.is_empty() && !subject.is_empty() && key.role == Role::Size {
            (name, key) = (subject, self.record.lexicon.meaning(subject));
        }
        (name, key, link)
    }

    fn note_words_before(&mut self, name: &str, phrase: &Phrase) {
        let is_whole = name == phrase.name;
        self.record.hints.prose += phrase.words - if is_whole { phrase.name_words } else { 1 };
        let marker = if is_whole { phrase.split_before_name } else { phrase.split };
        self.record.marker = marker.or(self.record.marker);
    }

    /// Skips the ` s` of `79.0 s` and the ` (0.7)` of `0.4 (0.7)`.
    fn skip_unit_and_average(&mut self) {
        let text = skip_spaces(self.rest);
        if let Some((inner, rest)) =
            take_group(text, MAX_GROUP_BYTES).filter(|_| text.starts_with('('))
        {
            let (word, after) = take_while(inner, |byte| byte.is_ascii_alphabetic());
            let is_average =
                matches!(word, "" | "avg" | "Avg" | "average" | "mean" | "ema" | "std");
            if is_average && !starts_word(skip_spaces(after)) {
                self.rest = rest;
            }
        } else if text.len() + 1 == self.rest.len() && starts_word(text) {
            let (word, rest) = take_word(text);
            if !rest.starts_with(['=', ':'])
                && !starts_with_digit(take_joiner(rest).1)
                && (is_rate(word) || self.record.lexicon.meaning(word).grammar == Grammar::Measure)
            {
                self.rest = rest;
            }
        }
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
            self.note_prose(phrase);
        }
    }

    /// A number with no name before it: a position, or a value with its name after it.
    fn read_unnamed(&mut self) {
        let start = self.rest;
        let Some((quantity, rest)) = Quantity::read(start) else { return self.skip_token() };
        self.rest = rest;
        let spaced =
            rest.strip_prefix(' ').filter(|text| quantity.unit.len() <= 1 && starts_word(text));
        let (word, after_word) = spaced.map_or((quantity.unit, rest), take_word);
        let key = self.record.lexicon.meaning(word);
        let is_position = match key.role {
            Role::Counter(_) => spaced.is_none() || !word.is_ascii(),
            Role::Tally(_) => quantity.number.total().is_some(),
            _ => false,
        };
        if is_position && self.record.add_counter(key, Quantity { unit: "", ..quantity }) {
            self.rest = after_word;
        } else if quantity.number.total().is_some() {
            if (self.depth > 0 || self.record.fields.is_empty()) && !is_rate(word) {
                self.record.add_bare_count(quantity.number);
            }
        } else if let Some(words) = spaced {
            self.read_name_after(quantity, words);
        } else if is_rate(word) && !word.starts_with('/') {
            self.record.add_field(word, quantity.number, Link::Spaced);
        } else if self.depth > 0
            && self.record.fields.is_empty()
            && quantity.number.form == Form::Whole
        {
            self.read_bracketed_position(quantity, before(start, rest));
        }
    }

    /// The numbers of `[3, 200]`, `[3][200/500]` and `Epoch 3 [200]`.
    fn read_bracketed_position(&mut self, quantity: Quantity, digits: &str) {
        let follows_epoch = self.record.epoch.is_some()
            || self.record.step.is_some_and(|step| step.unit == Unit::Batch);
        let ends = self.rest.starts_with(']');
        let leads = self.record.hints.prose == 0
            && (self.rest.starts_with("][") || self.rest.starts_with(", "));
        if digits.bytes().all(|byte| byte.is_ascii_digit()) && (ends && follows_epoch || leads) {
            self.record.add_bare_count(quantity.number);
        }
    }

    /// `1200 tok/s` or `0.31 avg loss`, as a whole field.
    fn read_name_after(&mut self, quantity: Quantity, words: &'a str) {
        let (phrase, rest) = Phrase::read(words, &mut self.record.lexicon);
        let ends_field =
            skip_spaces(rest).chars().next().is_none_or(|next| ",;|)]\t".contains(next))
                || rest.starts_with(" : ");
        let is_name = is_rate(phrase.last_word)
            || phrase.last.role.is_familiar() && phrase.last.grammar != Grammar::Measure;
        if ends_field && is_name && phrase.words == phrase.name_words && phrase.words <= 2 {
            self.record.add_field(phrase.name, quantity.number, Link::Loose);
            self.rest = rest;
        }
    }

    fn skip_token(&mut self) {
        self.rest = take_token(&self.rest[1..]).1;
    }
}

/// Gives the `=` or `:` after a name, if there is one, and the text where a value would start.
fn take_joiner(text: &str) -> (Option<char>, &str) {
    let text = text
        .strip_prefix(['"', '\'', '.'])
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

fn take_token(text: &str) -> (&str, &str) {
    text.split_at(text.find([' ', '\t', ',', ';', '|', ')', ']', '}', '，']).unwrap_or(text.len()))
}

/// Whether words follow that lead to no value, as after `Last 10` in `Last 10 training episodes`.
fn starts_sentence(text: &str) -> bool {
    let next_word = |text: &'_ str| {
        text.strip_prefix(' ').filter(|word| starts_word(word)).map(|word| take_word(word).1.len())
    };
    next_word(text).is_some_and(|left| next_word(&text[text.len() - left..]).is_some())
}

fn is_url(after_word: &str) -> bool {
    after_word.starts_with("://") || after_word.strip_prefix('?').is_some_and(starts_word)
}

fn is_rate(word: &str) -> bool {
    word.rsplit_once('/').is_some_and(|(above, below)| {
        matches!(below, "s" | "sec" | "second") || matches!(above, "s" | "ms" | "sec")
    })
}

/// `best epoch 3` and `start step 100` are not where the run is now.
fn is_remembered_position(name: &str) -> bool {
    let qualifiers =
        ["best", "max", "min", "start", "last", "next", "every", "warmup", "stop", "early"];
    name.split(' ').any(|word| qualifiers.iter().any(|other| word.eq_ignore_ascii_case(other)))
}

/// The `(70%)` after `703/1000`.
fn percentage_in_brackets(text: &str) -> Option<Quantity<'_>> {
    let (inner, _) = take_group(skip_spaces(text), MAX_GROUP_BYTES)?;
    Quantity::parse(inner).filter(|quantity| quantity.unit == "%")
}
