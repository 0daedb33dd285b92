//! Carries a heading such as `Validation results:` over to the unmarked lines below it.

use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::ingest::shapes::Record;
use crate::ingest::text::{Fingerprint, Split};

const MAX_HEADING_WORDS: usize = 6;
/// A heading is forgotten after this many lines without numbers.
const MAX_IDLE_LINES: u8 = 12;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Section {
    open: Option<Open>,
    /// The first name on the latest line that had no counter and was in no section.
    usual_name: Fingerprint,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Open {
    split: Split,
    first_name: Option<Fingerprint>,
    idle_lines: u8,
}

impl Section {
    /// Opens or closes a section at `record`, or else gives it the open section's split.
    pub fn apply(&mut self, record: &mut Record, kind: Kind) {
        let first_name = record.fields.first().map(|field| field.meaning.id);
        if let Some(split) = record.marker {
            let is_heading = first_name.is_none() && record.hints.prose <= MAX_HEADING_WORDS;
            // A pass over batches is followed by its summary.
            let is_pass = record.bar.is_some() || record.step.is_some_and(|step| !step.is_firm);
            if is_heading || is_pass || first_name.is_some() {
                let open = Open { split, first_name: None, idle_lines: 0 };
                self.open = (is_heading || is_pass).then_some(open);
            }
            return;
        }
        let Some(first_name) = first_name.filter(|_| kind != Kind::Settings) else {
            let is_training = record.epoch.is_some() || record.step.is_some();
            self.open = self.open.filter(|open| !is_training && open.idle_lines < MAX_IDLE_LINES);
            if let Some(open) = &mut self.open {
                open.idle_lines += u8::from(record.bar.is_none());
            }
            return;
        };
        let names_split = record.fields.iter().any(|field| field.meaning.split.is_some());
        self.open = self.open.filter(|open| {
            let has_come_round =
                open.first_name.is_some_and(|name| [name, self.usual_name].contains(&first_name));
            !(record.has_counter() || names_split || has_come_round)
        });
        match &mut self.open {
            Some(open) => {
                open.first_name.get_or_insert(first_name);
                record.mark_all(open.split);
            }
            None if !record.has_counter() && !names_split => self.usual_name = first_name,
            None => {}
        }
    }
}
