//! Carries a heading such as `Validation results:` over to the unmarked lines below it.

use serde::{Deserialize, Serialize};

use super::kind::Kind;
use crate::shapes::{Field, Record};
use crate::text::{Fingerprint, Role, Split};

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
    /// A name such as `val loss` was printed. Only scores go on without saying so too.
    has_named_split: bool,
    idle_lines: u8,
}

impl Section {
    /// Values within a remark count only as a whole record of the evaluation that has just run.
    pub fn admits_quoted(&mut self, record: &mut Record) -> bool {
        let open = self.open.take_if(|open| open.split.is_held_out() && record.step.is_some());
        open.map(|open| record.mark_all(open.split)).is_some()
    }

    /// Opens or closes a section at `record`, or else gives it the open section's split.
    pub fn apply(&mut self, record: &mut Record, kind: Kind) {
        let first_name = record.fields.first().map(|field| field.meaning.id);
        if let Some(split) = record.marker {
            let is_heading = first_name.is_none() && record.hints.prose <= MAX_HEADING_WORDS;
            // A pass over batches is followed by its summary.
            let is_pass = record.bar.is_some() || record.step.is_some_and(|step| !step.is_firm);
            if is_heading || is_pass || first_name.is_some() {
                let open = Open { split, first_name: None, has_named_split: false, idle_lines: 0 };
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
            let belongs = |field: &Field| match field.meaning.split {
                Some(split) => {
                    split.is_held_out() && open.split.is_held_out() && record.fields.len() == 1
                }
                None => !open.has_named_split || field.meaning.role == Role::Score,
            };
            !(record.has_counter() || has_come_round) && record.fields.iter().all(belongs)
        });
        match &mut self.open {
            Some(open) => {
                open.has_named_split |= names_split;
                open.first_name.get_or_insert(first_name);
                record.mark_all(open.split);
            }
            None if !record.has_counter() && !names_split => self.usual_name = first_name,
            None => {}
        }
    }
}
