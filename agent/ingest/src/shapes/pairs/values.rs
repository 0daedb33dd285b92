//! A name and the number after it.

use super::phrase::Phrase;
use super::{MAX_GROUP_BYTES, Scanner, is_rate, take_joiner};
use crate::shapes::Binding;
use crate::text::{
    Form, Grammar, Meaning, Quantity, Role, Split, skip_spaces, starts_with_digit, starts_word,
    take_group, take_key, take_quoted, take_while, take_word,
};

const MAX_SPACED_NAME_WORDS: usize = 3;

impl<'a> Scanner<'a, '_> {
    /// A short cut for the commonest case: a run of single words joined to numbers, as in
    /// `loss=0.3 lr=0.1`. Says whether there was one.
    pub(super) fn read_plain_pairs(&mut self) -> bool {
        let length = self.rest.len();
        let (mut next, mut last) = (self.rest, 0);
        while starts_word(next)
            && let at = self.record.fields.len()
            && let Some(rest) = self.read_plain_pair(next)
        {
            last = at;
            (self.rest, self.after_last_field) = (rest, rest);
            next = take_while(rest, |byte| matches!(byte, b' ' | b',' | b'|')).1;
        }
        let has_read = self.rest.len() < length;
        if has_read {
            self.read_unit_and_average(last);
        }
        has_read
    }

    fn read_plain_pair(&mut self, text: &'a str) -> Option<&'a str> {
        let (name, rest) = take_key(text);
        let value = match rest.as_bytes() {
            [b':', b' ', ..] => &rest[2..],
            [b'=' | b':', ..] => &rest[1..],
            _ => return None,
        };
        let (quantity, rest) = Quantity::read_inline(value)?;
        let key = self.record.lexicon.meaning(name);
        let is_plain = matches!(quantity.number.form, Form::Whole | Form::Decimal)
            && key.grammar == Grammar::Noun
            && self.subject.is_empty()
            && !matches!(rest.as_bytes(), [b'/', ..] | [b' ', b'/', ..])
            && !self.repeats_counter(key, quantity);
        is_plain.then(|| {
            self.record.add_number(name, key, quantity, Binding::Joined);
            rest
        })
    }

    pub(super) fn read_value(
        &mut self,
        phrase: &Phrase<'a>,
        joiner: Option<char>,
        text: &'a str,
    ) -> bool {
        let quoted = take_quoted(text).filter(|_| joiner.is_some());
        let single = match quoted {
            Some((inner, rest)) => Quantity::parse(inner).map(|quantity| (quantity, rest)),
            None => Quantity::read_wrapped(text),
        };
        let Some((mut quantity, rest)) = single else {
            return self.read_named_pairs(phrase) || self.read_list(phrase, joiner, text);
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
        let is_ordinal = link == Binding::Spaced
            && quantity.number.form == Form::Whole
            && (rest.starts_with(':')
                || rest.is_empty() && phrase.name_words > 1
                || starts_sentence(rest));
        if (link == Binding::Loose || is_ordinal)
            && !key.role.is_familiar()
            && key.role != Role::Rank
        {
            return false;
        }
        // The 8 of `loss of 8 batches: 0.3`
        let is_amount =
            phrase.ends_in_copula && quantity.number.form == Form::Whole && starts_label(rest);
        if is_amount || link == Binding::Spaced && starts_bare_cell(rest) {
            return false;
        }
        self.note_words_before(name, phrase);
        self.rest = rest;
        let at = self.record.fields.len();
        if !self.add_under_label(key, quantity.number) && !self.read_slashed(name, quantity, link) {
            self.record.add_number(name, key, quantity, link);
        }
        self.read_unit_and_average(at);
        true
    }

    pub(super) fn choose_name(
        &mut self,
        phrase: &Phrase<'a>,
        joiner: Option<char>,
    ) -> (&'a str, Meaning, Binding) {
        let is_sentence = phrase.words > phrase.name_words + usize::from(phrase.ends_in_copula)
            || phrase.name_words > MAX_SPACED_NAME_WORDS
            || phrase.tail.len() < phrase.name.len();
        let (mut name, link) = match joiner {
            Some(_) => (phrase.name, Binding::Joined),
            None if is_sentence || phrase.ends_in_copula && !phrase.last.role.is_familiar() => {
                (phrase.tail, Binding::Loose)
            }
            None => (phrase.name, Binding::Spaced),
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
            && self.only_introduces(first, joiner)
        {
            name = others;
        }
        let key = self.record.lexicon.meaning(name);
        let subject = match link {
            Binding::Joined => std::mem::take(&mut self.subject),
            _ if phrase.ends_in_copula => phrase.subject,
            _ => "",
        };
        if !subject.is_empty() && is_circumstance(phrase, key) {
            return (subject, self.record.lexicon.meaning(subject), link);
        }
        (name, key, link)
    }

    /// The first word of `metrics loss: 0.3` or `epoch_end loss=0.3` is no part of the name.
    fn only_introduces(&mut self, first: &str, joiner: Option<char>) -> bool {
        let is_event = joiner == Some('=') && first.trim_end_matches('.').contains(['_', '.']);
        let meaning = self.record.lexicon.meaning(first);
        let is_container =
            meaning.grammar == Grammar::Container && !first.eq_ignore_ascii_case("data");
        is_container || is_event && !meaning.split.is_some_and(Split::is_held_out)
    }

    pub(super) fn note_words_before(&mut self, name: &str, phrase: &Phrase) {
        let is_whole = name == phrase.name;
        self.record.hints.prose += phrase.words - if is_whole { phrase.name_words } else { 1 };
        let marker = if is_whole { phrase.split_before_name } else { phrase.split };
        self.record.marker = marker.or(self.record.marker);
    }

    /// Takes the ` s` of `79.0 s` for the unit of the field `at` that place, and skips the ` (0.7)`
    /// of `0.4 (0.7)`.
    fn read_unit_and_average(&mut self, at: usize) {
        let text = skip_spaces(self.rest);
        if text.starts_with('(')
            && !self.read_split_after_value()
            && let Some((inner, rest)) = take_group(text, MAX_GROUP_BYTES)
        {
            let (word, after) = take_while(inner, |byte| byte.is_ascii_alphabetic());
            let is_average =
                matches!(word, "" | "avg" | "Avg" | "average" | "mean" | "ema" | "std" | "best");
            if is_average && !starts_word(skip_spaces(after)) {
                self.rest = rest;
            }
        } else if text.len() + 1 == self.rest.len() && starts_word(text) {
            let (word, rest) = take_word(text);
            let unit = self.record.lexicon.meaning(word);
            if !rest.starts_with(['=', ':'])
                && !starts_with_digit(take_joiner(rest).1)
                && (is_rate(word) || unit.grammar == Grammar::Measure)
            {
                self.record.hints.mentions_memory |= unit.is_memory;
                self.record.set_unit(at, word);
                self.rest = rest;
            }
        }
    }
}

/// Whether the words before a value only say what an earlier name was measured on.
fn is_circumstance(phrase: &Phrase, key: Meaning) -> bool {
    let follows_filler = phrase.words > phrase.name_words;
    match key.role {
        // `Accuracy on the 1000 test images: 90%`
        Role::Size | Role::Tally(_) if phrase.subject.is_empty() => true,
        // `loss for this batch: 0.3`
        Role::Counter(_) => follows_filler,
        // `loss on the test set: 0.3`, `loss on all data is 0.3`
        role => {
            follows_filler && !role.is_familiar() && (key.split.is_some() || phrase.ends_in_copula)
        }
    }
}

/// Whether words follow that lead to no value, as after `Last 10` in `Last 10 training episodes`.
fn starts_sentence(text: &str) -> bool {
    let next_word = |text: &'_ str| {
        text.strip_prefix(' ').filter(|word| starts_word(word)).map(|word| take_word(word).1.len())
    };
    next_word(text).is_some_and(|left| next_word(&text[text.len() - left..]).is_some())
}

fn starts_label(text: &str) -> bool {
    text.strip_prefix(' ')
        .is_some_and(|word| starts_word(word) && take_word(word).1.starts_with(':'))
}

/// Whether another number stands alone after a gap, which makes the line a row of some table.
fn starts_bare_cell(text: &str) -> bool {
    let cell = text.strip_prefix("  ").and_then(|text| Quantity::read(skip_spaces(text)));
    cell.is_some_and(|(quantity, rest)| {
        quantity.unit.is_empty()
            && quantity.number.total().is_none()
            && (rest.is_empty() || rest.starts_with("  "))
    })
}

/// The `(70%)` after `703/1000`.
fn percentage_in_brackets(text: &str) -> Option<Quantity<'_>> {
    let (inner, _) = take_group(skip_spaces(text), MAX_GROUP_BYTES)?;
    Quantity::parse(inner).filter(|quantity| quantity.unit == "%")
}
