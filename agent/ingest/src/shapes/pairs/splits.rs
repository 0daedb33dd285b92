//! One name with a value for each split: `loss: train 0.3, val 0.4`, `loss 0.3 (train) 0.4 (val)`.

use super::Scanner;
use crate::text::{Grammar, Meaning, Number, Quantity, Split, skip_spaces, take_group};

const MAX_SPLIT_BYTES: usize = 16;

impl<'a> Scanner<'a, '_> {
    /// Takes a value that is named only by a split, if a label has said what it measures.
    pub(super) fn add_under_label(&mut self, key: Meaning, number: Number) -> bool {
        let split = key.split.filter(|_| key.grammar == Grammar::Split && !self.label.is_empty());
        if let Some(split) = split {
            self.record.add_for_split(self.label, number, split);
        }
        split.is_some()
    }

    /// Reads the `(val)` after a value, and further values that have one.
    pub(super) fn read_split_after_value(&mut self) -> bool {
        let Some((split, rest)) = self.take_split(self.rest) else { return false };
        let Some(field) = self.record.fields.last_mut() else { return false };
        field.context = Some(split);
        self.rest = rest;
        self.scratch.clear();
        self.scratch.extend(self.record.fields.last().map(|field| self.record.name(field)));
        while let Some((quantity, rest)) =
            Quantity::read(self.rest.trim_start_matches([' ', ',', '/', '|']))
            && let Some((split, rest)) = self.take_split(rest)
        {
            self.record.add_for_split(self.scratch, quantity.number, split);
            self.rest = rest;
        }
        if self.rest.is_empty() {
            self.record.mark_all(split);
        }
        true
    }

    fn take_split(&mut self, text: &'a str) -> Option<(Split, &'a str)> {
        let (word, rest) = take_group(skip_spaces(text), MAX_SPLIT_BYTES)?;
        let meaning = self.record.lexicon.meaning(word);
        Some((meaning.split.filter(|_| meaning.grammar == Grammar::Split)?, rest))
    }
}
