//! Draws a table in styled lines.

use std::mem;

use super::text::{BAR, DIM, Line, Span, cut, gap, span};
use crate::render::layout::{Column, GAP, lay_out};

pub enum Cell<'a> {
    Text(Line),
    /// Bars, drawn to whatever width the column gets.
    Bars(Box<dyn Fn(usize) -> String + 'a>),
}

impl From<Span> for Cell<'_> {
    fn from(span: Span) -> Self {
        Self::Text(span.into())
    }
}

/// The heading, and a line for each row.
pub fn table<const N: usize>(
    columns: [Column; N],
    rows: Vec<[Cell; N]>,
    width: usize,
) -> (Line, Vec<Line>) {
    let widest = |at: usize| {
        let widths = rows.iter().map(|row| match &row[at] {
            Cell::Text(line) => line.width(),
            Cell::Bars(_) => usize::MAX,
        });
        widths.max().unwrap_or(0)
    };
    // A row is one line, so what would fold runs off the edge.
    let slots = lay_out(&columns, widest, width).concat();
    let join = |mut cells: [Cell; N]| {
        let spans = slots.iter().flat_map(|slot| {
            let line = match &mut cells[slot.column] {
                Cell::Text(line) => cut(mem::take(line), slot.width),
                Cell::Bars(draw) => span(draw(slot.width), BAR).into(),
            };
            let (before, after) = slot.padding(line.width());
            [gap(GAP), gap(before)].into_iter().chain(line.spans).chain([gap(after)])
        });
        spans.skip(1).collect::<Line>()
    };
    (join(columns.map(|it| span(it.title(), DIM).into())), rows.into_iter().map(join).collect())
}
