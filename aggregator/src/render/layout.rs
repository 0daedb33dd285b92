//! Shares out a line's width among a table's columns, for the commands and for `top`.
//!
//! Columns that do not fit first shrink, then the spare ones go, and the rest fold to another line.

use std::mem;

pub const GAP: usize = 2;

#[derive(Clone, Copy)]
pub struct Column<'a> {
    /// With a `>` before it, the column is aligned to the right.
    heading: &'a str,
    least: usize,
    most: usize,
    /// When the columns do not fit, the highest goes first. One with 0 stays.
    spare: u8,
    is_steady: bool,
}

/// As wide as its text.
pub const fn column(heading: &str) -> Column<'_> {
    Column { heading, least: usize::MAX, most: usize::MAX, spare: 0, is_steady: false }
}

impl Column<'_> {
    /// It is cut down to `least` before any column is dropped, and never grows past `most`.
    pub const fn between(self, least: usize, most: usize) -> Self {
        Self { least, most, ..self }
    }

    /// It wants its most whatever its text, so that changing figures move nothing else.
    pub const fn steady(self) -> Self {
        Self { is_steady: true, ..self }
    }

    pub const fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }

    pub fn title(&self) -> &str {
        self.heading.trim_start_matches('>')
    }
}

/// Where a column's cells go on their line.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub column: usize,
    pub width: usize,
    is_right: bool,
}

impl Slot {
    /// How many spaces go before and after a text of this width.
    pub fn padding(&self, text_width: usize) -> (usize, usize) {
        let spare = self.width.saturating_sub(text_width);
        if self.is_right { (spare, 0) } else { (0, spare) }
    }
}

/// The slots of each line that a row takes. Lines after the first start under the second column.
/// `widest` gives the width of a column's widest cell.
pub fn lay_out(
    columns: &[Column],
    widest: impl Fn(usize) -> usize,
    width: usize,
) -> Vec<Vec<Slot>> {
    let wanted = columns.iter().enumerate().map(|(at, column)| match column.is_steady {
        true => column.most,
        false => widest(at).max(column.title().chars().count()).min(column.most),
    });
    let widths = share(columns, &Vec::from_iter(wanted), width);
    let (mut lines, mut line, mut used) = (Vec::new(), Vec::new(), 0);
    for column in (0..columns.len()).filter(|at| widths[*at] > 0) {
        if column > 1 && used + widths[column] > width {
            lines.push(mem::take(&mut line));
            used = widths[0] + GAP;
        }
        let is_right = columns[column].heading.starts_with('>');
        line.push(Slot { column, width: widths[column], is_right });
        used += widths[column] + GAP;
    }
    lines.push(line);
    lines
}

/// A column that is dropped gets 0.
fn share(columns: &[Column], wanted: &[usize], width: usize) -> Vec<usize> {
    let all = 0..columns.len();
    let mut widths = Vec::from_iter(all.clone().map(|at| wanted[at].min(columns[at].least)));
    let room = |widths: &[usize]| {
        let used = widths.iter().filter(|it| **it > 0).map(|it| it + GAP).sum();
        width.saturating_add(GAP).checked_sub(used)
    };
    while room(&widths).is_none() {
        let spare = all.clone().filter(|at| widths[*at] > 0 && columns[*at].spare > 0);
        let Some(at) = spare.max_by_key(|at| columns[*at].spare) else { break };
        widths[at] = 0;
    }
    for _ in 0..room(&widths).unwrap_or(0) {
        let short = all.clone().filter(|at| (1..wanted[*at]).contains(&widths[*at]));
        let Some(at) = short.min_by_key(|at| widths[*at]) else { break };
        widths[at] += 1;
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_shrink_before_they_go_and_grow_no_further_than_they_need() {
        let columns = [column("A"), column("B").between(4, 10), column("C").spare(1)];
        let widths = [40, 18, 16, 15, 3].map(|width| share(&columns, &[3, 10, 5], width));
        assert_eq!(widths, [[3, 10, 5], [3, 6, 5], [3, 4, 5], [3, 10, 0], [3, 4, 0]]);
    }

    #[test]
    fn columns_that_must_stay_fold_under_the_second() {
        let lines = lay_out(&["A", "B", "C", ">D", "E"].map(column), |_| 4, 16);
        let columns = |line: &Vec<Slot>| Vec::from_iter(line.iter().map(|slot| slot.column));
        assert_eq!(Vec::from_iter(lines.iter().map(columns)), [&[0, 1, 2][..], &[3, 4]]);
        assert_eq!([lines[1][0].padding(1), lines[1][1].padding(1)], [(3, 0), (0, 3)]);
    }
}
