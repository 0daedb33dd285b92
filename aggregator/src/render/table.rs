//! The commands' tables.

use std::iter::repeat_n;

use console::{Style, measure_text_width};
use gpuwatch_server::words::harmless_line;

use super::layout::{GAP, column, lay_out};

const UNKNOWN: &str = "-";

pub struct Table {
    headings: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

/// Text for one column. It can only be made harmless.
pub struct Cell {
    text: String,
    /// In columns of the terminal.
    width: usize,
}

impl Cell {
    fn plain(text: &str) -> Self {
        let text = harmless_line(text);
        // A large fleet has 70,000 cells, nearly all of them ASCII.
        let width = if text.is_ascii() { text.len() } else { measure_text_width(&text) };
        Self { text, width }
    }

    pub fn styled(text: &str, style: &Style) -> Self {
        let Self { text, width } = Self::plain(text);
        Self { text: style.apply_to(text).to_string(), width }
    }
}

impl<T: AsRef<str>> From<Option<T>> for Cell {
    /// What is unknown shows as a dash.
    fn from(text: Option<T>) -> Self {
        Self::plain(text.as_ref().map_or(UNKNOWN, T::as_ref))
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Some(text).into()
    }
}

impl Table {
    /// A heading that starts with `>` is over a column that is aligned to the right.
    pub fn new(headings: &[&str]) -> Self {
        let title = |heading: &&str| Cell::styled(column(heading).title(), &Style::new().bold());
        let rows = vec![headings.iter().map(title).collect()];
        Self { headings: headings.iter().map(ToString::to_string).collect(), rows }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(Vec::from_iter(cells));
    }

    /// Empty if it has only its headings.
    pub fn render(&self) -> String {
        self.render_within(usize::MAX)
    }

    /// The columns for which a line has no room go on the next, from under the second column.
    pub fn render_within(&self, line_width: usize) -> String {
        if self.rows.len() == 1 {
            return String::new();
        }
        let widest = |column: usize| {
            self.rows.iter().filter_map(|row| Some(row.get(column)?.width)).max().unwrap_or(0)
        };
        let columns = Vec::from_iter(self.headings.iter().map(|heading| column(heading)));
        let (folds, indent) = (lay_out(&columns, widest, line_width), widest(0) + GAP);
        let (mut text, mut line) = (String::new(), String::new());
        for row in &self.rows {
            for (at, slots) in folds.iter().enumerate() {
                line.clear();
                line.extend(repeat_n(' ', if at == 0 { 0 } else { indent }));
                for slot in slots {
                    let Some(cell) = row.get(slot.column) else { break };
                    let (before, after) = slot.padding(cell.width);
                    line.extend(repeat_n(' ', before));
                    line.push_str(&cell.text);
                    line.extend(repeat_n(' ', after + GAP));
                }
                // Dashes alone are not worth a line.
                if at == 0 || line.split_whitespace().any(|word| word != UNKNOWN) {
                    text.extend([line.trim_end(), "\n"]);
                }
            }
        }
        text
    }
}
