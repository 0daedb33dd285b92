//! Numbers with no name before them: `[3/10]`, `12/50 batches`, `1200 tok/s`.

use super::phrase::Phrase;
use super::{Scanner, is_rate};
use crate::shapes::Binding;
use crate::text::{
    Form, Grammar, Quantity, Role, Unit, before, skip_spaces, starts_word, take_word,
};

impl<'a> Scanner<'a, '_> {
    pub(super) fn read_unnamed(&mut self) {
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
            self.record.add_field(word, quantity.number, Binding::Spaced);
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
                || rest.starts_with(" : ")
                || rest.starts_with(" - ");
        let is_name = is_rate(phrase.last_word)
            || phrase.name == "avg"
            || phrase.last.role.is_familiar() && phrase.last.grammar != Grammar::Measure;
        if ends_field && is_name && phrase.words == phrase.name_words && phrase.words <= 2 {
            self.record.add_field(phrase.name, quantity.number, Binding::Loose);
            self.rest = rest;
        }
    }
}
