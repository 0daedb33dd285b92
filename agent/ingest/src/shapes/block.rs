//! Boxes with a name and a value in each row. The step may be in any row, so the rows are held
//! until the box ends.

use serde::{Deserialize, Serialize};

use super::cells::{BOX_WALLS, Delimiter};

use super::record::{Binding, MAX_FIELDS, Record};
use crate::text::{Number, Quantity, starts_word};

const MAX_CELL_BYTES: usize = 64;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Block {
    /// The name of each row, and a line end.
    names: String,
    rows: Vec<Row>,
    /// The latest row without a value, such as `rollout/`, which the indented rows belong to.
    group: String,
    time: Option<f64>,
    is_cut: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    number: Number,
    offset: u64,
}

impl Block {
    /// Holds `line` if it is a row. `record` has what the line's prefix said.
    pub fn read_row(&mut self, line: &str, record: &Record) -> bool {
        let line = line.trim_ascii();
        if !line.ends_with(BOX_WALLS) {
            return false;
        }
        let mut cells = Delimiter::Wall.cells(line);
        let (Some((name, place)), Some((value, _)), None) =
            (cells.next(), cells.next(), cells.next())
        else {
            return false;
        };
        if !starts_word(name) || name.len() > MAX_CELL_BYTES || name.contains([':', '=']) {
            return false;
        }
        if value.is_empty() && name.ends_with('/') {
            name.clone_into(&mut self.group);
            return true;
        }
        let Some(quantity) = Quantity::parse(value) else { return !self.rows.is_empty() };
        self.is_cut = self.rows.len() >= MAX_FIELDS;
        if !self.is_cut {
            let is_indented = line[..place.start].ends_with("  ");
            self.names.extend([if is_indented { &self.group } else { "" }, name, "\n"]);
            self.rows.push(Row { number: quantity.number, offset: record.offset });
            self.time = record.time;
        }
        true
    }

    pub fn is_open(&self) -> bool {
        !self.rows.is_empty() || !self.group.is_empty()
    }

    /// Moves the rows that are held, if any, into `record`.
    pub fn close(&mut self, record: &mut Record) -> bool {
        self.group.clear();
        let Some(first) = self.rows.first() else { return false };
        record.reset(first.offset);
        record.time = self.time;
        for (name, row) in self.names.lines().zip(self.rows.drain(..)) {
            let key = record.lexicon.meaning(name.rsplit('/').next().unwrap_or(name));
            record.offset = row.offset;
            record.add_nested(
                name,
                key,
                Quantity { number: row.number, unit: "" },
                Binding::Joined,
            );
        }
        record.close_given("");
        record.is_cut = self.is_cut;
        self.names.clear();
        true
    }
}
