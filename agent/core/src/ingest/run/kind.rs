//! Whether a line reports metrics, judged by the line alone.

use crate::ingest::shapes::{Field, Link, Record};
use crate::ingest::text::{Form, Role};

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
pub enum Trust {
    Sure,
    /// A metric if it comes back.
    Doubtful,
    None,
}

impl Kind {
    pub fn of(record: &Record) -> Kind {
        let hints = record.hints;
        let results = record.fields.iter().filter(|field| is_result(field, hints.is_row)).count();
        let is_sentence = hints.prose >= SENTENCE_WORDS;
        let counters = [record.epoch, record.step].into_iter().flatten();
        let is_counted = record.bar.is_some()
            || hints.has_tabbed_index
            || counters
                .clone()
                .any(|count| count.is_firm && (!is_sentence || count.total.is_some()));
        let is_dump = match (is_counted, results) {
            (true, 0) => {
                hints.settings >= 2
                    && hints.settings * 2 > record.fields.len()
                    && record.bar.is_none()
            }
            (false, 0) => hints.settings + hints.texts > 0,
            (false, _) if counters.count() == 0 => hints.settings > 2 * results,
            _ => hints.settings >= MANY_SETTINGS && hints.settings > 4 * results,
        };
        match () {
            () if is_dump => Kind::Settings,
            () if is_counted || results > 0 => Kind::Metrics,
            () if record.fields.is_empty() => Kind::Prose,
            () if is_sentence
                && !record.fields.iter().any(|field| field.meaning.role.is_familiar()) =>
            {
                Kind::Prose
            }
            () => Kind::Unsure,
        }
    }

    pub fn trust(self, field: &Field) -> Trust {
        let role = field.meaning.role;
        let is_whole = field.number.form == Form::Whole;
        match (self, field.link) {
            (_, Link::Pattern) => Trust::Sure,
            (Kind::Settings | Kind::Prose, _) => Trust::None,
            (Kind::Metrics, _) if is_whole && role == Role::Setting => Trust::Doubtful,
            (Kind::Metrics, Link::Joined) => Trust::Sure,
            (Kind::Metrics, Link::Spaced) if role.is_familiar() || !is_whole => Trust::Sure,
            (Kind::Metrics, Link::Loose) if role.is_result() => Trust::Sure,
            (Kind::Unsure, Link::Spaced | Link::Loose) if is_whole && !role.is_familiar() => {
                Trust::None
            }
            _ => Trust::Doubtful,
        }
    }
}

/// `precision: 16` and `error 404` are whole numbers, which results seldom are.
fn is_result(field: &Field, is_row: bool) -> bool {
    match (field.meaning.role, field.link) {
        (_, Link::Loose | Link::Pattern) => false,
        (Role::Loss, _) if field.meaning.is_main_loss => true,
        (role, _) => role.is_result() && (is_row || field.number.form == Form::Decimal),
    }
}
