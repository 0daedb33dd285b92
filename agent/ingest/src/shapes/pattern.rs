//! The user's own patterns. What they find takes the place of what the other shapes made of it.

use std::sync::Arc;

use regex_lite::CaptureLocations;

use super::{Binding, Field, Record};
use crate::Rules;
use crate::text::Quantity;

pub struct Patterns {
    rules: Arc<Rules>,
    /// One for each pattern, so that matching allocates nothing.
    locations: Vec<CaptureLocations>,
}

impl Patterns {
    pub fn new(rules: Arc<Rules>) -> Self {
        let locations = rules.patterns().iter().map(|regex| regex.capture_locations()).collect();
        Patterns { rules, locations }
    }

    pub fn read(&mut self, line: &str, record: &mut Record) {
        for (regex, locations) in self.rules.patterns().iter().zip(&mut self.locations) {
            if regex.captures_read(locations, line).is_none() {
                continue;
            }
            for (group, name) in regex.capture_names().enumerate() {
                if let Some(name) = name
                    && let Some((start, end)) = locations.get(group)
                    && let Some((quantity, _)) = Quantity::read_wrapped(line[start..end].trim())
                {
                    add_group(name, quantity, record);
                }
            }
        }
    }
}

fn add_group(name: &str, quantity: Quantity, record: &mut Record) {
    let key = record.lexicon.meaning(name);
    let is_guess_at_it = |field: &Field| {
        matches!(field.link, Binding::Loose | Binding::Spaced)
            && field.number.value == quantity.number.value
    };
    record.fields.retain(|field| field.meaning.id != key.id && !is_guess_at_it(field));
    match name {
        "step" => record.step = None,
        "epoch" => record.epoch = None,
        _ => return record.add_field(name, quantity.number, Binding::Pattern),
    }
    record.hints.prose = 0;
    record.add_counter(key, quantity);
}
