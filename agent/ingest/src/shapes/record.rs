//! What one line says, whatever its shape: fields, counters, a time and hints to its kind.

use std::fmt::Write;
use std::ops::Range;

use super::bar::Bar;
use crate::Clock;
use crate::text::{
    Form, Grammar, Lexicon, Meaning, Number, Quantity, Role, Scale, Split, Unit, read_timestamp,
    unix_time,
};

pub const MAX_FIELDS: usize = 4096;
/// How far back on its line a field looks for a split, so that a wide line is read in linear time.
const NEIGHBOURS: usize = 64;
const MAX_NAME_BYTES: usize = 128;
/// A longer list is data rather than, say, one learning rate for each parameter group.
pub const MAX_LIST_ITEMS: usize = 16;

pub const MAX_DEPTH: usize = 32;

/// The line nests brackets more than [`MAX_DEPTH`] deep.
pub struct TooDeep;

/// How a value is tied to its name, from the most doubtful to the surest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Within a sentence.
    Loose,
    Spaced,
    /// By `=`, `:`, a key or a column.
    Joined,
    /// By one of the user's patterns.
    Pattern,
}

#[derive(Clone, Debug)]
pub struct Field {
    name: Range<usize>,
    pub meaning: Meaning,
    pub number: Number,
    pub scale: Option<Scale>,
    pub link: Binding,
    /// The split that the words around it give it.
    pub context: Option<Split>,
    pub offset: u64,
}

impl Field {
    pub fn is_held_out(&self) -> bool {
        self.meaning.split.or(self.context).is_some_and(Split::is_held_out)
    }
}

/// A position in a loop.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub unit: Unit,
    pub value: f64,
    pub total: Option<u64>,
    /// It is named as a counter, so it vouches for the numbers beside it.
    pub is_firm: bool,
}

/// Hints to the kind of line.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    /// Names and values that belong in a configuration.
    pub settings: usize,
    /// Values that are text.
    pub texts: usize,
    /// Words that are part of no name.
    pub prose: usize,
    pub is_indented: bool,
    /// The leading number is set off as only a step is: by a tab, or as in `40 | loss 0.3`.
    pub has_firm_index: bool,
    /// It is a row under a table's header.
    pub is_row: bool,
    /// It is a dict that was spread over several lines, as configurations often are.
    pub is_spread: bool,
    /// Its step comes after a result.
    pub has_late_step: bool,
    /// Its values follow a remark such as `Saving results for step 5:`.
    pub is_quoted: bool,
    pub mentions_memory: bool,
}

/// Reused from line to line, so that reading allocates nothing.
#[derive(Default)]
pub struct Record {
    pub lexicon: Lexicon,
    pub fields: Vec<Field>,
    /// It had more than [`MAX_FIELDS`].
    pub is_cut: bool,
    names: String,
    pub offset: u64,
    pub time: Option<f64>,
    pub rank: Option<u32>,
    pub epoch: Option<Count>,
    pub step: Option<Count>,
    /// A further counter that has a total, and so may be the progress.
    pub other_count: Option<Count>,
    /// A `total_steps` beside the step: the planned number if it stays the same.
    pub claimed_total: Option<u64>,
    pub bar: Option<Bar>,
    /// The number in a leading `[12]` or `12:`, which may be a step or a rank.
    pub index: Option<u32>,
    pub hints: Hints,
    /// The latest word such as `Test:`; it holds for the fields after it.
    pub marker: Option<Split>,
    /// The halves of a `name=… value=…` record, until both have come.
    given_name: String,
    given_value: Option<Number>,
}

impl Record {
    pub fn reset(&mut self, offset: u64) {
        self.fields.clear();
        self.names.clear();
        (self.offset, self.is_cut) = (offset, false);
        (self.time, self.rank, self.index, self.marker) = (None, None, None, None);
        (self.epoch, self.step, self.other_count, self.bar) = (None, None, None, None);
        (self.claimed_total, self.hints) = (None, Hints::default());
        self.given_name.clear();
        self.given_value = None;
    }

    pub fn name(&self, field: &Field) -> &str {
        &self.names[field.name.clone()]
    }

    pub fn counts(&self) -> impl Iterator<Item = &Count> {
        self.epoch.iter().chain(&self.step)
    }

    pub fn has_counter(&self) -> bool {
        self.epoch.is_some() || self.step.is_some() || self.bar.is_some()
    }

    pub fn has_values(&self) -> bool {
        !self.fields.is_empty() || self.given_value.is_some()
    }

    /// Beside `epoch 0.25`, a whole `ep 3` counts something else, such as episodes.
    pub fn refines_epoch(&self, unit: Unit, number: Number) -> bool {
        let is_coarse = |held: Count| held.value.fract() == 0.0 && held.total.is_none();
        unit == Unit::Epoch && number.form == Form::Decimal && self.epoch.is_some_and(is_coarse)
    }

    pub fn has_result(&self) -> bool {
        self.fields.iter().any(|field| field.meaning.role.is_result())
    }

    /// Whether the line as a whole, with its counters, belongs to validation or testing.
    pub fn is_held_out(&self) -> bool {
        self.fields
            .first()
            .map_or(self.marker, |field| field.context)
            .is_some_and(Split::is_held_out)
    }

    /// Gives a split to every field that has none, and to those still to come.
    pub fn mark_all(&mut self, split: Split) {
        self.marker = Some(split);
        for field in &mut self.fields {
            field.context.get_or_insert(split);
        }
    }

    /// Takes a named number, where `key` is what the name means.
    pub fn add_number(&mut self, name: &str, key: Meaning, quantity: Quantity, link: Binding) {
        if !self.add_non_field(key, quantity, link) {
            let at = self.fields.len();
            self.push_field(name, key, quantity.number, link);
            self.set_unit(at, quantity.unit);
        }
    }

    /// Takes a number with a nested name, where `key` is what the last part means.
    pub fn add_nested(&mut self, path: &str, key: Meaning, quantity: Quantity, link: Binding) {
        if !self.add_non_field(key, quantity, link) {
            let at = self.fields.len();
            self.add_field(path, quantity.number, link);
            self.set_unit(at, quantity.unit);
        }
    }

    /// Gives a unit to the field at this place, if one was added there.
    #[inline]
    pub fn set_unit(&mut self, at: usize, unit: &str) {
        if let Some(field) = self.fields.get_mut(at).filter(|_| !unit.is_empty()) {
            field.scale = Scale::of(unit);
        }
    }

    /// Takes a counter, a rank, a time or the like, and says whether it was one.
    fn add_non_field(&mut self, key: Meaning, quantity: Quantity, link: Binding) -> bool {
        let number = quantity.number;
        match key.role {
            Role::Counter(_) | Role::Tally(_) if self.add_counter(key, quantity) => {}
            Role::Rank if number.form == Form::Whole => self.rank = Some(number.value as u32),
            Role::Time if unix_time(number.value).is_some() => {
                self.time = self.time.or(unix_time(number.value));
            }
            // `Done (t=0.4s)` times a chore, not the training.
            Role::Time if self.hints.prose > 0 && self.fields.is_empty() && !self.has_counter() => {
            }
            Role::ValueField if link == Binding::Joined => {
                self.given_value = Some(number);
                self.join_given();
            }
            Role::Label => {}
            _ => return matches!(number.form, Form::OutOf(_) | Form::Range),
        }
        true
    }

    /// Takes an item of a list. The first has the list's name; the others add their index.
    pub fn add_item(&mut self, name: &mut String, index: usize, quantity: Quantity, link: Binding) {
        let key = self.lexicon.meaning(name.rsplit('/').next().unwrap_or(name));
        if index == 0 {
            self.add_nested(name, key, quantity, link);
        } else if index < MAX_LIST_ITEMS && (key.role.is_familiar() || key.role == Role::Unknown) {
            let length = name.len();
            // Writing to a `String` cannot fail.
            let _ = write!(name, "/{index}");
            self.add_field(name, quantity.number, link);
            name.truncate(length);
        }
    }

    /// Takes a named value that is not a number.
    pub fn add_text(&mut self, key: Meaning, text: &str, clock: Clock) {
        match key.role {
            Role::Time => {
                self.time = self.time.or_else(|| Some(read_timestamp(text, clock)?.0));
            }
            Role::NameField if text.len() <= MAX_NAME_BYTES => {
                text.clone_into(&mut self.given_name);
                self.join_given();
            }
            Role::PhaseField | Role::MessageField if text.len() <= MAX_NAME_BYTES => {
                // A message with numbers in it is read as a line of its own.
                let is_label =
                    key.role == Role::PhaseField || !text.contains(|c: char| c.is_ascii_digit());
                if let Some(split) = self.lexicon.meaning(text).split.filter(|_| is_label) {
                    self.mark_all(split);
                }
            }
            Role::Label | Role::MessageField | Role::Gauge => {}
            _ if matches!(text, "True" | "False" | "None" | "true" | "false") => {
                self.hints.settings += 1;
            }
            _ => self.hints.texts += 1,
        }
    }

    pub fn add_field(&mut self, name: &str, number: Number, link: Binding) {
        let meaning = self.lexicon.meaning(name);
        self.push_field(name, meaning, number, link);
    }

    /// Takes a field whose split holds for it alone.
    pub fn add_for_split(&mut self, name: &str, number: Number, split: Split) {
        let at = self.fields.len();
        self.add_field(name, number, Binding::Joined);
        if let Some(field) = self.fields.get_mut(at) {
            field.context = Some(split);
        }
    }

    #[inline]
    fn push_field(&mut self, name: &str, mut meaning: Meaning, number: Number, link: Binding) {
        self.is_cut |= self.fields.len() >= MAX_FIELDS;
        if !meaning.is_printable || name.len() > MAX_NAME_BYTES || self.is_cut {
            return;
        }
        let start = self.names.len();
        if meaning.has_padding {
            self.names.extend(name.split_whitespace().flat_map(|word| [word, " "]));
            self.names.pop();
            meaning = self.lexicon.meaning(&self.names[start..]);
        } else {
            self.names.push_str(name);
        }
        meaning.role = match (meaning.role, number.form) {
            (Role::Size | Role::Tally(_), Form::Decimal) => Role::Unknown,
            (Role::Size | Role::Tally(_) | Role::Config, _) => Role::Setting,
            (role, _) => role,
        };
        self.hints.settings += usize::from(meaning.role == Role::Setting);
        self.hints.mentions_memory |= meaning.is_memory;
        let context = self.marker.filter(|split| split.is_held_out());
        let context = context.or_else(|| self.split_of_neighbour(meaning)).or(self.marker);
        let (name, offset) = (start..self.names.len(), self.offset);
        self.fields.push(Field { name, meaning, number, scale: None, link, context, offset });
    }

    /// Takes a counter, unless the value cannot be a position.
    pub fn add_counter(&mut self, key: Meaning, quantity: Quantity) -> bool {
        let (Role::Counter(unit) | Role::Tally(unit)) = key.role else { return false };
        let Some(value) = quantity.count() else { return false };
        if unit != Unit::Epoch && value != (value as u64) as f64 {
            return false;
        }
        let total = quantity.number.total();
        let is_firm = matches!(key.role, Role::Counter(_)) || total.is_some();
        // `steps` after an episode's number is the episode's length.
        if !is_firm
            && unit == Unit::Step
            && self.step.is_some_and(|step| step.unit == Unit::Episode)
        {
            return false;
        }
        if is_firm && self.refines_epoch(unit, quantity.number) {
            self.epoch = None;
        }
        self.hints.settings += usize::from(!is_firm && unit == Unit::Epoch);
        self.hints.has_late_step |= unit == Unit::Step && self.has_result();
        self.add_count(Count { unit, value, total, is_firm });
        true
    }

    fn add_count(&mut self, count: Count) {
        let slot = if count.unit == Unit::Epoch { &mut self.epoch } else { &mut self.step };
        let loser = match *slot {
            Some(held) if (held.is_firm, held.unit) >= (count.is_firm, count.unit) => Some(count),
            _ => slot.replace(count),
        };
        match loser {
            // Episodes and rounds are the steps of some logs, and the epochs of those with steps.
            Some(Count { unit: Unit::Episode | Unit::Round, is_firm: true, .. }) => {
                self.epoch = self.epoch.or(loser)
            }
            // A bare `(0/4)` beside a named counter is a rank.
            Some(Count { total: Some(_), is_firm, value, .. }) if is_firm || value > 0.0 => {
                self.other_count = loser
            }
            Some(Count { unit: Unit::Step, is_firm: false, value, .. }) => {
                self.claimed_total = Some(value as u64)
            }
            _ => {}
        }
    }

    /// Takes a `3/10` that has no name. Of two, the first counts epochs.
    pub fn add_bare_count(&mut self, number: Number) {
        let total = number.total();
        let count = Count { unit: Unit::Batch, value: number.value, total, is_firm: false };
        match self.step {
            _ if total.is_some_and(|total| number.value > total as f64) => {}
            None => self.step = Some(count),
            Some(outer) if !outer.is_firm && self.epoch.is_none() && self.fields.is_empty() => {
                self.epoch = Some(Count { unit: Unit::Epoch, ..outer });
                self.step = Some(count);
            }
            Some(_) => {}
        }
    }

    /// Ends an object or a line: a `value` that no name came for is a field like any other.
    pub fn close_given(&mut self, name: &str) {
        self.given_name.clear();
        if let Some(number) = self.given_value.take() {
            self.add_field(if name.is_empty() { "value" } else { name }, number, Binding::Joined);
        }
    }

    fn join_given(&mut self) {
        if !self.given_name.is_empty()
            && let Some(number) = self.given_value.take()
        {
            let mut name = std::mem::take(&mut self.given_name);
            let key = self.lexicon.meaning(&name);
            if key.role == Role::ValueField {
                self.add_field(&name, number, Binding::Joined);
            } else {
                self.add_number(&name, key, Quantity { number, unit: "" }, Binding::Joined);
            }
            name.clear();
            self.given_name = name;
        }
    }

    /// In `val loss 0.4, acc 0.8` the accuracy is the validation's too.
    fn split_of_neighbour(&mut self, meaning: Meaning) -> Option<Split> {
        if meaning.split.is_some() || meaning.role == Role::LearningRate {
            return None;
        }
        let first = self.fields.len().saturating_sub(NEIGHBOURS);
        let at =
            first + self.fields[first..].iter().rposition(|field| field.meaning.split.is_some())?;
        let neighbour = &self.fields[at];
        let first_word = self.names[neighbour.name.clone()].split_once(' ').map(|(word, _)| word);
        let is_phrase =
            first_word.is_some_and(|word| self.lexicon.meaning(word).grammar == Grammar::Split);
        let is_repeat = self.fields[first..].iter().any(|field| field.meaning.id == meaning.id);
        let applies = is_repeat || is_phrase && (at == 0 || meaning.role.is_result());
        neighbour.meaning.split.filter(|_| applies)
    }
}
