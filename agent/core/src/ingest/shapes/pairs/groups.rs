//! A name and several values: `lr=[0.1, 0.01]`, `train/val loss: 0.3/0.4`, `total[loss=0.3]`.

use super::phrase::Phrase;
use super::{MAX_GROUP_BYTES, Scanner};
use crate::ingest::shapes::Link;
use crate::ingest::shapes::record::MAX_LIST_ITEMS;
use crate::ingest::text::{Form, Quantity, starts_word, take_group, take_word};

impl<'a> Scanner<'a, '_> {
    /// `train/val loss: 0.3/0.4` holds two names and two values.
    pub(super) fn read_twins(&mut self, name: &str, first: Quantity, link: Link) -> bool {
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

    pub(super) fn read_list(
        &mut self,
        phrase: &Phrase<'a>,
        joiner: Option<char>,
        text: &'a str,
    ) -> bool {
        let is_list =
            joiner.is_some() || self.rest.starts_with(" [") && phrase.last.role.is_familiar();
        let Some((mut items, rest)) = take_group(text, MAX_GROUP_BYTES).filter(|_| is_list) else {
            return false;
        };
        let (name, _, link) = self.choose_name(phrase, joiner);
        name.clone_into(self.scratch);
        items = after_label(items).unwrap_or(items);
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
            self.record.add_field(self.scratch, quantity.number, Link::Joined);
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
