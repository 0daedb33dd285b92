//! Whether a line reports metrics, lists settings or only talks.

use super::pending::MAX_HELD;
use crate::shapes::{Binding, Field, Hints, Record};
use crate::text::{Form, Role, Unit};

/// With this many stray words a line is a sentence.
const SENTENCE_WORDS: usize = 4;
/// Real lines of metrics may mention a few sizes and scales, but not this many.
const MANY_SETTINGS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It has a counter, or a result such as a loss.
    Metrics,
    /// It has names and numbers, and nothing to say what they are.
    Unsure,
    Settings,
    Prose,
}

/// What to do with one field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldVerdict {
    Sure,
    /// A metric if it comes back.
    Doubtful,
    None,
}

impl Kind {
    pub fn of(record: &Record) -> Kind {
        let is_sentence = record.hints.prose >= SENTENCE_WORDS;
        let results =
            record.fields.iter().filter(|field| is_result(field, record.hints.is_row)).count();
        let is_counted = record.bar.is_some()
            || record.hints.has_firm_index
            || record
                .counts()
                .any(|count| count.is_firm && (!is_sentence || count.total.is_some()));
        // Reports of memory recur while a job starts up, and are no curves on their own.
        let is_familiar =
            |field: &Field| field.meaning.role.is_familiar() && !field.meaning.is_memory;
        if is_settings_dump(record, is_counted, results) {
            Kind::Settings
        } else if is_counted || results > 0 || record.fields.len() > MAX_HELD && !is_sentence {
            Kind::Metrics
        } else if record.fields.is_empty()
            || (is_sentence || record.hints.mentions_memory)
                && !record.fields.iter().any(is_familiar)
        {
            Kind::Prose
        } else {
            Kind::Unsure
        }
    }

    /// A line with a single entry says too little about itself, so what came before has a say.
    pub fn in_context(self, record: &Record, is_among_settings: bool, has_curves: bool) -> Kind {
        let hints = record.hints;
        let is_doubtful = match (self, &record.fields[..]) {
            (Kind::Metrics, [])
                if is_among_settings && !has_curves && has_only_open_batch(record) =>
            {
                true
            }
            // An indented `aux_loss: 0.4` or `epoch: 100` in a configuration.
            (Kind::Metrics, fields) if is_among_settings && !has_curves && hints.is_indented => {
                fields.len() + record.counts().count() == 1
                    && record.bar.is_none()
                    && record.counts().all(|count| count.total.is_none())
            }
            // The same, flush left. A metric with such a name comes back.
            (Kind::Metrics, [field]) if is_among_settings && !has_curves => {
                !record.has_counter()
                    && record.name(field).contains('_')
                    && !field.meaning.is_main_loss
                    && field.meaning.split.or(field.context).is_none()
            }
            // A schedule's `epsilon: 0.95`.
            (Kind::Settings, [field]) if has_curves => {
                field.number.form == Form::Decimal && (hints.settings, hints.texts) == (1, 0)
            }
            _ => false,
        };
        if is_doubtful { Kind::Unsure } else { self }
    }

    pub fn trust(self, field: &Field) -> FieldVerdict {
        let role = field.meaning.role;
        let is_whole = field.number.form == Form::Whole;
        match (self, field.link) {
            (_, Binding::Pattern) => FieldVerdict::Sure,
            (Kind::Settings | Kind::Prose, _) => FieldVerdict::None,
            (Kind::Metrics, _) if is_whole && role == Role::Setting => FieldVerdict::Doubtful,
            (Kind::Metrics, Binding::Joined) => FieldVerdict::Sure,
            (Kind::Metrics, Binding::Spaced) if role.is_familiar() || !is_whole => {
                FieldVerdict::Sure
            }
            (Kind::Metrics, Binding::Loose) if role.is_result() => FieldVerdict::Sure,
            (Kind::Unsure, Binding::Spaced | Binding::Loose) if is_whole && !role.is_familiar() => {
                FieldVerdict::None
            }
            _ => FieldVerdict::Doubtful,
        }
    }
}

/// The more a line has that speaks for metrics, the more settings it takes to outweigh it.
fn is_settings_dump(record: &Record, is_counted: bool, results: usize) -> bool {
    let Hints { settings, texts, .. } = record.hints;
    match (is_counted, results) {
        _ if record.hints.is_spread && settings > 0 && settings + texts > 2 * results.max(1) => {
            true
        }
        // `batch = 4, subdivisions = 1` gives a size, not a position.
        (true, 0) if has_only_open_batch(record) && !record.fields.is_empty() => {
            record.fields.iter().all(|field| field.number.form == Form::Whole)
        }
        (false, 0) => settings + texts > 0,
        (true, 0) => {
            // `epoch` is a common key in configurations, and `step` is not.
            let enough = if record.step.is_some() { MANY_SETTINGS } else { 2 };
            settings >= enough
                && 2 * (settings + texts) > record.fields.len()
                && record.bar.is_none()
        }
        (false, _) if !record.has_counter() => settings >= 2 && settings + texts > 2 * results,
        _ => settings >= MANY_SETTINGS && settings > 4 * results,
    }
}

fn has_only_open_batch(record: &Record) -> bool {
    record.epoch.is_none()
        && record.bar.is_none()
        && record.step.is_some_and(|step| step.unit == Unit::Batch && step.total.is_none())
}

/// `precision: 16` and `error 404` are whole numbers, which results seldom are.
fn is_result(field: &Field, is_row: bool) -> bool {
    match (field.meaning.role, field.link) {
        (_, Binding::Loose | Binding::Pattern) => false,
        (Role::Loss, _) if field.meaning.is_main_loss => true,
        (role, _) => role.is_result() && (is_row || field.number.form == Form::Decimal),
    }
}
