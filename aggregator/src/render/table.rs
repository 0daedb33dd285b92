//! Columns of text.

use console::{Alignment, Style, measure_text_width, pad_str, style};

use super::harmless;

pub struct Table {
    alignments: Vec<Alignment>,
    rows: Vec<Vec<String>>,
}

/// Text for one column. It can only be made harmless.
pub struct Cell(String);

impl Cell {
    pub fn styled(text: &str, style: &Style) -> Self {
        Self(style.apply_to(harmless::line(text)).to_string())
    }
}

impl<T: AsRef<str>> From<Option<T>> for Cell {
    /// What is unknown shows as a dash.
    fn from(text: Option<T>) -> Self {
        Self(text.map_or("-".into(), |text| harmless::line(text.as_ref())))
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
        let heading = |heading: &&str| style(heading.trim_start_matches('>')).bold().to_string();
        Self {
            alignments: headings.iter().map(alignment).collect(),
            rows: vec![headings.iter().map(heading).collect()],
        }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().map(|Cell(text)| text).collect());
    }

    /// Empty if it has only its headings.
    pub fn render(&self) -> String {
        if self.rows.len() == 1 {
            return String::new();
        }
        let width = |column: usize| {
            self.rows
                .iter()
                .filter_map(|row| row.get(column))
                .map(|it| measure_text_width(it))
                .max()
        };
        let widths: Vec<usize> = (0..self.alignments.len()).filter_map(width).collect();
        let lines = self.rows.iter().map(|row| {
            let columns = row.iter().zip(&widths).zip(&self.alignments);
            let cells: Vec<_> =
                columns.map(|((text, width), align)| pad_str(text, *width, *align, None)).collect();
            format!("{}\n", cells.join("  ").trim_end())
        });
        lines.collect()
    }
}
