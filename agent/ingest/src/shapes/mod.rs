//! The shapes that a line can have. Each is read into a [`Record`]; none decides what is a metric.

mod bar;
mod block;
mod cells;
mod dict;
mod pairs;
mod pattern;
mod prefix;
mod record;
mod spread;
mod table;

pub(super) use bar::{Bar, find_bar};
pub(super) use block::Block;
pub(super) use pattern::Patterns;
pub(super) use prefix::read_prefix;
pub(super) use record::{Binding, Count, Field, Hints, Record, TooDeep};
pub(super) use spread::Spread;
pub(super) use table::Tables;

use super::Clock;
use super::text::{Role, Unit};
use bar::BarLine;
use pairs::read_pairs;

/// A line, or what is left of one after a record.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub whole: &'a str,
    /// The part after the prefix.
    pub message: &'a str,
    pub is_first: bool,
    pub clock: Clock,
}

/// Reads one record from `line`, and gives the text of the next if the line holds more.
pub(super) fn read_message<'a>(
    line: Line<'a>,
    tables: &mut Tables,
    record: &mut Record,
    scratch: &mut String,
) -> Result<&'a str, TooDeep> {
    if let Some(bar_line) = find_bar(line.message) {
        return read_bar_line(bar_line, line.clock, tables, record, scratch);
    }
    // What looks like a prefix may be a row's first cell.
    let has_prefix = line.whole.len() > line.message.len();
    if tables.read_row(line.message, line.clock, record)
        || has_prefix && tables.read_row(line.whole, line.clock, record)
    {
        return Ok("");
    }
    let rest = read_pairs(line.message, line.clock, record, scratch)?;
    if record.fields.is_empty() && !record.has_counter() {
        tables.read_header(line.message, line.is_first, record);
    }
    Ok(rest)
}

fn read_bar_line<'a>(
    line: BarLine<'a>,
    clock: Clock,
    tables: &mut Tables,
    record: &mut Record,
    scratch: &mut String,
) -> Result<&'a str, TooDeep> {
    let Some(mut bar) = line.bar else { return Ok(line.interruption) };
    if !tables.read_row(line.description, clock, record) {
        read_pairs(line.description, clock, record, scratch)?;
        if record.fields.is_empty() && !record.has_counter() {
            let label = line.description.rsplit(' ').next().unwrap_or_default();
            let role = record.lexicon.meaning(label).role;
            bar.counts_epochs |=
                matches!(role, Role::Counter(Unit::Epoch) | Role::Tally(Unit::Epoch));
            if line.description.contains("  ")
                && tables.read_header(line.description, false, record)
            {
                return Ok(line.interruption);
            }
        }
    }
    record.hints.prose = 0;
    read_pairs(line.postfix, clock, record, scratch)?;
    record.bar = Some(bar);
    Ok(line.interruption)
}
