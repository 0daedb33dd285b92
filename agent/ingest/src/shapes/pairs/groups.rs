//! A name and several values: `lr=[0.1, 0.01]`, `train/val loss: 0.3/0.4`, `total[loss=0.3]`.

use std::iter::{once, successors};

use super::phrase::Phrase;
use super::{MAX_GROUP_BYTES, Scanner};
use crate::shapes::Binding;
use crate::shapes::record::MAX_LIST_ITEMS;
use crate::text::{Form, Grammar, Quantity, skip_spaces, starts_word, take_group, take_word};

impl<'a> Scanner<'a, '_> {
    /// `train/val loss: 0.3/0.4` and `P/R/F1: 0.6/0.8/0.7` hold as many names as values.
    pub(super) fn read_slashed(&mut self, name: &str, first: Quantity, link: Binding) -> bool {
        let others = successors(after_slash(self.rest), |&(_, rest)| after_slash(rest));
        let count = others.clone().take(MAX_LIST_ITEMS).count();
        let mut parts = name.splitn(count + 1, '/');
        let (Some(left), Some(right)) = (parts.next(), parts.last()) else { return false };
        // `train/loss` is one name.
        let [start, end] = [left, right].map(|part| self.record.lexicon.meaning(part));
        if start.grammar == Grammar::Split && end.split.is_none() {
            return false;
        }
        let shared_start = left.rfind([' ', '(']).map_or("", |edge| &left[..=edge]);
        let shared_end = right.find([' ', ')']).map_or("", |edge| &right[edge..]);
        let own_parts =
            name[shared_start.len()..name.len() - shared_end.len()].splitn(count + 1, '/');
        for (own, (quantity, rest)) in own_parts.zip(once((first, self.rest)).chain(others)) {
            self.scratch.clear();
            self.scratch.extend([shared_start, own, shared_end]);
            self.record.add_field(self.scratch, quantity.number, link);
            self.rest = rest;
        }
        true
    }

    pub(super) fn read_list(
        &mut self,
        phrase: &Phrase<'a>,
        joiner: Option<char>,
        text: &'a str,
    ) -> bool {
        let Some((mut items, rest)) = take_group(text, MAX_GROUP_BYTES) else { return false };
        // `step 5 loss[0.3]` has a value; `loss[0]` has an index, and `test_loss[0.3]` is a test.
        let is_attached =
            self.rest.starts_with('[') && items.contains('.') && self.record.has_counter();
        let follows_name = is_attached || self.rest.starts_with(" [");
        if joiner.is_none() && !(follows_name && phrase.last.role.is_familiar()) {
            return false;
        }
        let (name, _, link) = self.choose_name(phrase, joiner);
        name.clone_into(self.scratch);
        items = after_label(items).unwrap_or(items);
        for index in 0..MAX_LIST_ITEMS {
            items = items.trim_start_matches([' ', ',', '[', '(', '\'']);
            match Quantity::read_item(items).or_else(|| Quantity::read_wrapped(items)) {
                Some((quantity, after))
                    if quantity.number.total().is_none() && link != Binding::Loose =>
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

    /// The pairs in `mean_loss[loss=0.3, aux=0.1]` are `mean_loss` and `mean_loss/aux`.
    pub(super) fn read_named_pairs(&mut self, phrase: &Phrase<'a>) -> bool {
        let is_group = self.rest.starts_with('[') && phrase.last.role.is_result();
        let Some((pairs, rest)) = take_group(self.rest, MAX_GROUP_BYTES).filter(|_| is_group)
        else {
            return false;
        };
        let group = phrase.last_word;
        let mut pairs = pairs.split(", ").filter_map(|pair| pair.split_once('=')).peekable();
        if pairs.peek().is_none_or(|&(first, _)| first == group) {
            return false;
        }
        for (name, value) in pairs {
            let Some(quantity) = Quantity::parse(value) else { continue };
            group.clone_into(self.scratch);
            if group.rsplit('_').next() != Some(name) {
                self.scratch.extend(["/", name]);
            }
            self.record.add_field(self.scratch, quantity.number, Binding::Joined);
        }
        self.rest = rest;
        true
    }
}

/// What follows the label in `(accuracy, 0.9)` or `[(0, '4.1')]`, given what the brackets hold.
fn after_label(items: &str) -> Option<&str> {
    let nested = items.strip_prefix('(');
    let (label, rest) = nested.unwrap_or(items).split_once(',')?;
    let label = label.trim_matches('\'');
    let is_label = match Quantity::parse(label) {
        Some(index) => nested.is_some() && index.number.form == Form::Whole,
        None => starts_word(label) && take_word(label).1.is_empty(),
    };
    let value = rest.split(')').next()?.trim_matches([' ', '\'']);
    Quantity::parse(value).filter(|value| is_label && value.number.form == Form::Decimal)?;
    Some(value)
}

fn after_slash(text: &str) -> Option<(Quantity<'_>, &str)> {
    Quantity::read(skip_spaces(skip_spaces(text).strip_prefix('/')?))
}
