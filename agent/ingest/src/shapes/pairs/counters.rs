//! Counters in free text: `step 12`, `Epoch: [3/10]`.

use super::phrase::Phrase;
use super::{Scanner, take_joiner};
use crate::shapes::{Binding, Count};
use crate::text::{
    Form, Grammar, Meaning, Number, Quantity, Role, Unit, starts_word, take_digits, take_while,
};

impl<'a> Scanner<'a, '_> {
    /// `step 12`, `Epoch: [3/10]`, `starting epoch #3`, or the `Train: 3 [` that stands for one.
    pub(super) fn read_counter(&mut self, phrase: &Phrase<'a>, value: &'a str) -> bool {
        // `up` is too common a word to mean `update` anywhere else.
        let is_update = phrase.name == "Up" && self.record.epoch.is_some();
        let is_split = phrase.last.grammar == Grammar::Split;
        if !is_update && !is_split && !matches!(phrase.last.role, Role::Counter(_) | Role::Tally(_))
        {
            return false;
        }
        let (opening, digits) = take_while(value, |byte| matches!(byte, b' ' | b'[' | b'(' | b'#'));
        let Some((mut quantity, mut rest)) = Quantity::read(digits) else { return false };
        // `Epoch: [3 | 10]`
        if let Some((total, after)) = rest.strip_prefix(" | ").map(take_digits)
            && after.starts_with(']')
            && let Ok(total) = total.parse()
        {
            (quantity.number.form, rest) = (Form::OutOf(total), after);
        }
        // `loss for this epoch: 0.3`
        let is_value = quantity.number.form == Form::Decimal
            && !phrase.subject.is_empty()
            && !rest.starts_with(':');
        let named = self.record.lexicon.meaning(phrase.tail);
        let key = match (named.role, phrase.last.role) {
            _ if is_update => self.record.lexicon.meaning("update"),
            _ if is_split && quantity.number.form == Form::Whole && starts_batches(rest) => {
                self.record.lexicon.meaning("epoch")
            }
            _ if is_split || phrase.is_rate || is_value => return false,
            (Role::Counter(_) | Role::Tally(_), _) => named,
            (Role::Gauge, _) if !phrase.tail.eq_ignore_ascii_case("time step") => return false,
            (_, Role::Counter(_)) => phrase.last,
            _ => return false,
        };
        let of_last_field = self.record.fields.last().filter(|_| phrase.words > phrase.name_words);
        if is_remembered(phrase.name)
            || of_last_field.is_some_and(|field| is_remembered(self.record.name(field)))
        {
            self.rest = rest;
            return true;
        }
        if self.repeats_counter(key, quantity) {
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

    /// `epoch/iter: 3/1200`
    pub(super) fn read_twin_counters(&mut self, phrase: &Phrase<'a>, value: &'a str) -> bool {
        if let Some((left, right)) = phrase.last_word.split_once('/')
            && let [outer, inner] = [left, right].map(|name| self.record.lexicon.meaning(name))
            && outer.role == Role::Counter(Unit::Epoch)
            && matches!(inner.role, Role::Counter(unit) if unit != Unit::Epoch)
            && let Some((both, rest)) = Quantity::read(value)
            && let Some(step) = both.number.total()
        {
            for (key, value) in [(outer, both.number.value), (inner, step as f64)] {
                self.record.add_counter(
                    key,
                    Quantity { number: Number { value, form: Form::Whole }, ..both },
                );
            }
            self.rest = rest;
            return true;
        }
        false
    }

    /// `After 100 steps, …` or `loss after 3 epochs: …`. Elsewhere such words tell of a plan.
    pub(super) fn read_count_so_far(&mut self, phrase: &Phrase<'a>, value: &'a str) -> bool {
        let leads = phrase.words == 1 && self.record.hints.prose == 0 && self.depth == 0;
        if phrase.ends_in_after
            && (leads || !phrase.subject.is_empty())
            && !self.record.has_counter()
            && let Some((quantity, rest)) = Quantity::read(value)
            && let Some(words) = rest.strip_prefix(' ').filter(|words| starts_word(words))
            && let (counted, rest) = Phrase::read(words, &mut self.record.lexicon)
            && let Role::Counter(unit) | Role::Tally(unit) = counted.last.role
            && self
                .record
                .add_counter(Meaning { role: Role::Counter(unit), ..counted.last }, quantity)
        {
            self.rest = rest;
            self.read_value_of_subject();
            return true;
        }
        false
    }

    /// A second counter of the same kind, after values, belongs to another record.
    pub(super) fn repeats_counter(&self, key: Meaning, quantity: Quantity) -> bool {
        let Role::Counter(unit) = key.role else { return false };
        let is_same =
            |count: Option<Count>| count.is_some_and(|count| count.unit == unit && count.is_firm);
        !self.record.fields.is_empty()
            && (is_same(self.record.epoch) || is_same(self.record.step))
            && !self.record.refines_epoch(unit, quantity.number)
    }

    fn read_value_of_subject(&mut self) {
        if !self.subject.is_empty()
            && let (joiner, value) = take_joiner(self.rest)
            && let Some(value) = joiner.map_or(value.strip_prefix("is "), |_| Some(value))
            && let Some((quantity, rest)) = Quantity::read_wrapped(value)
        {
            let name = std::mem::take(&mut self.subject);
            self.record.add_field(name, quantity.number, Binding::Joined);
            self.rest = rest;
        }
    }
}

/// What follows the epoch in `Train: 3 [40/90]` or `[train: 3, 40/90]`.
fn starts_batches(text: &str) -> bool {
    let count = text.strip_prefix(", ").and_then(Quantity::read);
    text.starts_with(" [")
        || text.starts_with("][")
        || count.is_some_and(|(count, _)| count.number.total().is_some())
}

/// The epochs in `best epoch 3` and `best loss 0.3 at epoch 3` are not where the run is now.
fn is_remembered(name: &str) -> bool {
    let qualifiers = ["best", "max", "min", "last", "next", "every", "warmup", "stop", "stopping"];
    name.split([' ', '_'])
        .any(|word| qualifiers.iter().any(|other| word.eq_ignore_ascii_case(other)))
}
