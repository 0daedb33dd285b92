//! Columns of text.

use std::iter::repeat_n;

use console::{Alignment, Style, measure_text_width};

use super::harmless;

const GAP: usize = 2;
const UNKNOWN: &str = "-";

pub struct Table {
    alignments: Vec<Alignment>,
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
        let text = harmless::line(text);
        // A large fleet has 70,000 cells, nearly all of them ASCII.
        let width = if text.is_ascii() { text.len() } else { measure_text_width(&text) };
        Self { text, width }
    }

    pub fn styled(text: &str, style: &Style) -> Self {
        let Self { text, width } = Self::plain(text);
        Self { text: style.apply_to(text).to_string(), width }
    }

    fn write_padded(&self, line: &mut String, width: usize, alignment: Alignment) {
        let spare = width - self.width;
        let before = if alignment == Alignment::Right { spare } else { 0 };
        line.extend(repeat_n(' ', before));
        line.push_str(&self.text);
        line.extend(repeat_n(' ', spare - before + GAP));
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
        let alignment = |heading: &&str| {
            if heading.starts_with('>') { Alignment::Right } else { Alignment::Left }
        };
        let heading =
            |heading: &&str| Cell::styled(heading.trim_start_matches('>'), &Style::new().bold());
        Self {
            alignments: headings.iter().map(alignment).collect(),
            rows: vec![headings.iter().map(heading).collect()],
        }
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
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width).max()
        };
        let widths: Vec<usize> = (0..self.alignments.len()).filter_map(width).collect();
        let indent = widths.first().map_or(0, |width| width + GAP);
        let (mut folds, mut used) = (vec![Vec::new()], 0);
        for (column, width) in widths.iter().enumerate() {
            if column > 1 && used + width > line_width {
                folds.push(Vec::new());
                used = indent;
            }
            folds.last_mut().into_iter().for_each(|fold| fold.push(column));
            used += width + GAP;
        }

        let (mut text, mut line) = (String::new(), String::new());
        for row in &self.rows {
            for (at, fold) in folds.iter().enumerate() {
                line.clear();
                line.extend(repeat_n(' ', if at == 0 { 0 } else { indent }));
                for &column in fold.iter().filter(|column| **column < row.len()) {
                    row[column].write_padded(&mut line, widths[column], self.alignments[column]);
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
