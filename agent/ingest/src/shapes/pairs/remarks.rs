//! Text with names and numbers that are no new points of the run's curves.

use super::Scanner;
use super::phrase::Phrase;
use crate::shapes::dict::starts_dict;
use crate::text::{Form, Quantity, Role, take_digits};

impl<'a> Scanner<'a, '_> {
    /// Skips what only talks about the run, as `Saving the model with loss 0.3` does.
    pub(super) fn skip_remark(
        &mut self,
        phrase: &Phrase,
        joiner: Option<char>,
        value: &'a str,
    ) -> bool {
        // `value: 0.3 and parameters: {…}`
        if self.record.has_values() {
            let lists_settings = matches!(phrase.last.role, Role::Setting | Role::Config)
                && phrase.words > phrase.name_words
                && starts_dict(value);
            if lists_settings {
                self.rest = "";
            }
            return lists_settings;
        }
        // `class_weights {'loss_a': 2.0}`
        let has_settings =
            phrase.last.role == Role::Setting && joiner.is_none() && starts_dict(value);
        if (has_settings || is_recap(phrase, value)) && !self.record.has_counter()
            || is_about_one_class(phrase, value)
        {
            (self.record.marker, self.rest) = (None, "");
            return true;
        }
        // `data loading time: 0.3` is a pair, and so may be anything after a counter.
        let is_pair = joiner.is_some() && phrase.last.role == Role::Gauge;
        if !phrase.has_aside || is_pair || self.record.has_counter() {
            return false;
        }
        self.record.marker = None;
        match take_digits(value).1.strip_prefix(": ") {
            Some(pairs) if matches!(phrase.last.role, Role::Counter(_)) => {
                (self.record.hints.is_quoted, self.rest) = (true, pairs);
            }
            _ => {
                self.record.hints.prose += phrase.words;
                self.rest = "";
            }
        }
        true
    }
}

/// `Best epoch: 2, loss 0.3` and `New best model! loss 0.3` restate values; `best loss 0.3` is one.
fn is_recap(phrase: &Phrase, value: &str) -> bool {
    let names_value = || !phrase.name.is_empty() && Quantity::read_wrapped(value).is_some();
    phrase.compares
        && match phrase.last.role {
            Role::Counter(_) => true,
            role => !role.is_result() && !names_value(),
        }
}

/// The values after `class 3` have the same names as those of every other class.
fn is_about_one_class(phrase: &Phrase, value: &str) -> bool {
    phrase.name.eq_ignore_ascii_case("class")
        && Quantity::read(value).is_some_and(|(index, _)| index.number.form == Form::Whole)
}
