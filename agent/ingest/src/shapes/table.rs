//! Rows of numbers under a header: aligned, boxed, CSV or TSV.

use std::ops::Range;

use serde::{Deserialize, Serialize, Serializer};

use super::cells::{Delimiter, is_blank};

use super::{Binding, Record};
use crate::Clock;
use crate::redact;
use crate::text::{Form, Grammar, Meaning, Quantity, Role, Split, starts_with_digit, starts_word};

/// Training and validation often take turns, each under its own header.
const MAX_HEADERS: usize = 3;
const MAX_HEADER_BYTES: usize = 256 << 10;
/// Nobody aligns thousands of columns, and a long line of mere words is no header.
const MAX_ALIGNED_HEADER_BYTES: usize = 8192;
const MAX_COLUMN_WORDS: usize = 4;
const TOTAL_LABELS: [&str; 6] = ["all", "total", "overall", "mean", "average", "avg"];

/// The headers in force, the latest last.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tables {
    headers: Vec<Header>,
}

#[derive(Clone, Deserialize)]
struct Header {
    text: String,
    delimiter: Delimiter,
    has_counter: bool,
    /// Its columns are splits, and each row starts with a name.
    is_by_split: bool,
    has_rows: bool,
}

impl Serialize for Header {
    /// A line that has yet to prove to be a header may be anything, such as a row of settings.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = if self.has_rows { &self.text } else { &redact::text(&self.text) };
        (text, self.delimiter, self.has_counter, self.is_by_split, self.has_rows)
            .serialize(serializer)
    }
}

impl Tables {
    /// Remembers `line` if it may be a header. The first line of a file needs no familiar name.
    pub fn read_header(&mut self, line: &str, is_first_line: bool, record: &mut Record) -> bool {
        if line.len() > MAX_HEADER_BYTES || line.contains(['=', '{']) || line.contains(": ") {
            return false;
        }
        // A `#` before the name of a counter marks a comment, and is no column.
        let uncommented = line.strip_prefix('#').filter(|names| {
            let first = names.split([' ', '\t', ',']).find(|name| !name.is_empty());
            matches!(record.lexicon.meaning(first.unwrap_or_default()).role, Role::Counter(_))
        });
        let line = uncommented.unwrap_or(line);
        let delimiter = Delimiter::of_header(line);
        if delimiter == Delimiter::Space && line.len() > MAX_ALIGNED_HEADER_BYTES {
            return false;
        }
        let (mut columns, mut splits, mut has_counter, mut has_result) = (0, 0, false, false);
        for (cell, _) in delimiter.cells(line) {
            let meaning = column_meaning(cell, record);
            let is_prose =
                matches!(meaning.grammar, Grammar::Filler | Grammar::Copula | Grammar::Aside);
            if is_prose
                || Quantity::parse(cell).is_some()
                || cell.split(' ').count() > MAX_COLUMN_WORDS
            {
                return false;
            }
            columns += 1;
            splits += usize::from(meaning.grammar == Grammar::Split);
            has_counter |= matches!(meaning.role, Role::Counter(_) | Role::Tally(_));
            has_result |= meaning.role.is_result();
        }
        let is_metric_file = is_first_line && delimiter != Delimiter::Space;
        let is_by_split = splits >= 2 && columns <= splits + 1 && !has_counter;
        if columns < 2 || !(has_counter || has_result || is_metric_file || is_by_split) {
            return false;
        }
        let mut header = self.take_slot(line);
        line.clone_into(&mut header.text);
        self.headers.push(Header { delimiter, has_counter, is_by_split, ..header });
        true
    }

    /// The same header again, or else a new one that reuses the memory of the least useful.
    fn take_slot(&mut self, line: &str) -> Header {
        if let Some(same) = self.headers.iter().position(|header| header.text == line) {
            return self.headers.remove(same);
        }
        let unused = self.headers.iter().position(|header| !header.has_rows);
        let is_full = self.headers.len() >= MAX_HEADERS;
        let text =
            if is_full { self.headers.remove(unused.unwrap_or(0)).text } else { String::new() };
        Header {
            text,
            delimiter: Delimiter::Space,
            has_counter: false,
            is_by_split: false,
            has_rows: false,
        }
    }

    /// Reads `line` into `record` if it is a row under one of the headers.
    pub fn read_row(&mut self, line: &str, clock: Clock, record: &mut Record) -> bool {
        if self.headers.is_empty() || line.contains('=') || line.contains(": ") {
            return false;
        }
        for header in self.headers.iter_mut().rev() {
            // Semicolons divide cells where a comma is the decimal mark.
            let has_marks = header.delimiter == Delimiter::Semicolon && !line.contains('[');
            let with_points = has_marks.then(|| line.replace(',', "."));
            let line = with_points.as_deref().unwrap_or(line);
            let is_row = if header.is_by_split {
                header.read_by_split(line, record).is_some()
            } else {
                let layout =
                    header.layout_of(line).filter(|&layout| header.fits(line, layout, record));
                layout.map(|layout| header.read(line, layout, clock, record)).is_some()
            };
            if is_row {
                (header.has_rows, record.hints.is_row) = (true, true);
                return true;
            }
        }
        false
    }
}

/// How the cells of a row find their columns.
#[derive(Clone, Copy)]
struct ColumnMatch {
    header: Delimiter,
    row: Delimiter,
    /// Some cells are blank, so each is under the name that it overlaps.
    by_position: bool,
    /// The row starts with its own number, which has no name above it.
    is_numbered: bool,
}

impl Header {
    /// `loss | 0.3 | 0.4` under `Training | Validation`.
    fn read_by_split(&self, line: &str, record: &mut Record) -> Option<()> {
        let mut cells = self.delimiter.cells(line).map(|(cell, _)| cell);
        let name = cells.next().filter(|name| starts_word(name))?;
        let is_value = |cell| is_blank(cell) || cell_value(cell).is_some();
        let mut values = self.delimiter.cells(line).skip(1);
        if !(values.nth(1).is_some_and(|(cell, _)| is_value(cell))
            && values.all(|(cell, _)| is_value(cell)))
        {
            return None;
        }
        for (column, _) in self.delimiter.cells(&self.text) {
            let Some(split) = record.lexicon.meaning(column).split else { continue };
            record.marker = Some(split);
            if let Some(quantity) = cells.next().and_then(cell_value) {
                record.add_field(name, quantity.number, Binding::Joined);
            }
        }
        Some(())
    }

    fn layout_of(&self, line: &str) -> Option<ColumnMatch> {
        let columns = |delimiter: Delimiter| delimiter.cells(&self.text).count();
        let layout = |header, row, by_position| {
            Some(ColumnMatch { header, row, by_position, is_numbered: false })
        };
        let own = self.delimiter;
        if own != Delimiter::Space && own.cells(line).count() == columns(own) {
            return layout(own, own, false);
        }
        let cells = Delimiter::Space.cells(line).count();
        match own {
            _ if cells < 2 => None,
            Delimiter::Space | Delimiter::Tab if cells == columns(own) => {
                layout(own, Delimiter::Space, false)
            }
            Delimiter::Space if cells == columns(own) + 1 && self.leaves_room_for_number(line) => {
                Some(ColumnMatch { header: own, row: own, by_position: false, is_numbered: true })
            }
            Delimiter::Space if cells == columns(Delimiter::Gap) => {
                layout(Delimiter::Gap, own, false)
            }
            Delimiter::Space if Delimiter::Gap.cells(line).count() == columns(Delimiter::Gap) => {
                layout(Delimiter::Gap, Delimiter::Gap, false)
            }
            Delimiter::Space if self.has_counter && cells < columns(Delimiter::Gap) => {
                layout(Delimiter::Gap, own, true)
            }
            Delimiter::Space if self.has_counter && cells < columns(own) => layout(own, own, true),
            _ => None,
        }
    }

    /// A data frame aligns its columns to the right, after a margin with the rows' numbers.
    fn leaves_room_for_number(&self, line: &str) -> bool {
        self.text.starts_with("  ") && starts_with_digit(line) && line.len() == self.text.len()
    }

    /// Gives each cell with the name above it, if there is one.
    fn columns<'a>(
        &'a self,
        line: &'a str,
        layout: ColumnMatch,
    ) -> impl Iterator<Item = (Option<&'a str>, &'a str)> {
        let mut names = layout.header.cells(&self.text);
        layout.row.cells(line).skip(layout.is_numbered.into()).map(move |(cell, place)| {
            let is_above = |span: &Range<usize>| span.start < place.end && place.start < span.end;
            (
                names.find(|(_, span)| !layout.by_position || is_above(span)).map(|(name, _)| name),
                cell,
            )
        })
    }

    fn fits(&self, line: &str, layout: ColumnMatch, record: &mut Record) -> bool {
        let (mut numbers, mut words) = (0, 0);
        for (name, cell) in self.columns(line, layout) {
            let Some(name) = name else { return false };
            let role = column_meaning(name, record).role;
            match cell_value(cell) {
                Some(_) => numbers += 1,
                None if is_blank(cell) || starts_with_digit(cell) => {}
                None if matches!(role, Role::Counter(_)) => return false,
                None => words += usize::from(!matches!(role, Role::NameField | Role::PhaseField)),
            }
        }
        numbers >= 2 && numbers > words
    }

    fn read(&self, line: &str, layout: ColumnMatch, clock: Clock, record: &mut Record) {
        for (name, cell) in self.columns(line, layout) {
            let name = without_stray_bracket(name.unwrap_or_default());
            let key = column_meaning(name, record);
            match cell_value(cell) {
                Some(quantity)
                    if matches!(quantity.number.form, Form::OutOf(_))
                        && key.role == Role::Unknown => {}
                Some(quantity) if name.is_empty() => {
                    record.index = Some(quantity.number.value as u32)
                }
                Some(quantity) => record.add_nested(name, key, quantity, Binding::Joined),
                None if is_blank(cell) => {}
                None if matches!(key.role, Role::NameField | Role::Time) => {
                    record.add_text(key, cell, clock)
                }
                None if starts_with_digit(cell) => {}
                None => match record.lexicon.meaning(cell).split {
                    Some(split) => record.mark_all(split),
                    None if self.has_counter => {}
                    // The sum of a table by class, which only an evaluation prints.
                    None if TOTAL_LABELS.iter().any(|label| cell.eq_ignore_ascii_case(label)) => {
                        record.mark_all(Split::Validation);
                    }
                    None => return record.fields.clear(),
                },
            }
        }
        record.close_given("");
    }
}

/// A list stands for its first item.
fn cell_value(cell: &str) -> Option<Quantity<'_>> {
    match cell.strip_prefix('[') {
        Some(items) => Some(Quantity::read_item(items.trim_ascii_start())?.0),
        None => Quantity::parse(cell),
    }
}

fn column_meaning(name: &str, record: &mut Record) -> Meaning {
    record.lexicon.meaning(match name {
        "#" => "step",
        "E" => "epoch",
        name => name,
    })
}

/// A bracket may span several columns, as in `Box(P  R  mAP50)`.
fn without_stray_bracket(name: &str) -> &str {
    match (name.split_once('('), name.strip_suffix(')')) {
        (Some((_, inner)), None) if !inner.contains(')') => inner,
        (None, Some(inner)) => inner,
        _ => name,
    }
}
