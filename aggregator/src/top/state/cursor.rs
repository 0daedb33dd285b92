//! Where the user is in a page that changes under them.

use super::view::View;

/// A place where the cursor can rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stop {
    /// What Enter opens.
    pub opens: Option<View>,
    /// Tells apart the stops that open the same view.
    pub part: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Rows(isize),
    Pages(isize),
    Columns(isize),
    Start,
    End,
}

/// On a page with no stops, it only scrolls.
#[derive(Default)]
pub struct Cursor {
    /// The stops of each row, as last drawn, so that a key acts on what the user sees.
    rows: Vec<Vec<Stop>>,
    height: usize,
    /// The row and column. Until the user moves, it is the first stop, whatever that becomes.
    chosen: Option<(usize, usize)>,
    top: usize,
}

impl Cursor {
    /// Takes in the page as it now is, and stays on the same stop if that is still there.
    pub fn settle(&mut self, rows: Vec<Vec<Stop>>, height: usize) {
        let before = self.stop().cloned();
        (self.rows, self.height) = (rows, height);
        self.chosen = self.chosen.and_then(|(row, column)| {
            let distance = |at: &(usize, usize)| (at.0.abs_diff(row), at.1.abs_diff(column));
            let same = self.places().filter(|at| Some(&self.rows[at.0][at.1]) == before.as_ref());
            same.min_by_key(distance).or_else(|| self.places().min_by_key(distance))
        });
        self.scroll();
    }

    pub fn place(&self) -> Option<(usize, usize)> {
        self.chosen.or_else(|| self.places().next())
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.place().map(|(row, column)| &self.rows[row][column])
    }

    /// The first row that shows.
    pub fn top(&self) -> usize {
        self.top
    }

    /// Whether there is anywhere to move sideways.
    pub fn has_columns(&self) -> bool {
        self.rows.iter().any(|stops| stops.len() > 1)
    }

    pub fn is_at_end(&self) -> bool {
        self.top >= self.last_top()
    }

    pub fn go(&mut self, step: Move) {
        let page = self.height.saturating_sub(2).max(1).cast_signed();
        let by = match step {
            Move::Rows(rows) => rows,
            Move::Pages(pages) => pages * page,
            Move::Columns(_) => 0,
            Move::Start => isize::MIN,
            Move::End => isize::MAX,
        };
        if !matches!(step, Move::Rows(_)) || self.place().is_none() {
            self.top = self.top.saturating_add_signed(by);
        }
        if let Some((row, column)) = self.place() {
            let goal = row.saturating_add_signed(by).min(self.rows.len());
            let is_ahead = |at: usize| at.cmp(&row) == by.cmp(&0);
            let ahead =
                (0..self.rows.len()).filter(|at| is_ahead(*at) && !self.rows[*at].is_empty());
            let row = ahead.min_by_key(|at| at.abs_diff(goal)).unwrap_or(row);
            let column = match step {
                Move::Columns(across) => column.saturating_add_signed(across),
                Move::Start | Move::End => column.saturating_add_signed(by),
                Move::Rows(_) | Move::Pages(_) => column,
            };
            self.chosen = Some((row, column.min(self.rows[row].len() - 1)));
        }
        self.scroll();
    }

    fn scroll(&mut self) {
        if let Some((row, _)) = self.place() {
            // The row above stays in view, as a heading may be drawn over the top one.
            let is_first = self.rows[..row].iter().all(Vec::is_empty);
            self.top = self.top.min(if is_first { 0 } else { row - 1 });
            self.top = self.top.max((row + 1).saturating_sub(self.height));
        }
        self.top = self.top.min(self.last_top());
    }

    fn last_top(&self) -> usize {
        self.rows.len().saturating_sub(self.height)
    }

    fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.rows.iter().enumerate();
        rows.flat_map(|(row, stops)| (0..stops.len()).map(move |column| (row, column)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word is a row, and each of its letters a stop. "-" is a row with none.
    fn page(text: &str) -> Vec<Vec<Stop>> {
        let stop = |name: char| Stop { opens: Some(View::Host(name.into())), part: 0 };
        text.split(' ').map(|row| row.chars().filter(|it| *it != '-').map(stop).collect()).collect()
    }

    fn name(cursor: &Cursor) -> &str {
        let Some(View::Host(name)) = &cursor.stop().unwrap().opens else { unreachable!() };
        name
    }

    #[test]
    fn it_skips_headings_and_stops_at_the_edges() {
        let mut cursor = Cursor::default();
        cursor.settle(page("- a - - bcd ef"), 3);
        for (step, expected, top) in [
            (Move::Rows(-1), "a", 0),
            (Move::Rows(1), "b", 2),
            (Move::Columns(5), "d", 2),
            (Move::Rows(1), "f", 3),
            (Move::Pages(1), "f", 3),
            (Move::Start, "a", 0),
            (Move::End, "f", 3),
        ] {
            cursor.go(step);
            assert_eq!((name(&cursor), cursor.top()), (expected, top), "{step:?}");
        }
    }

    #[test]
    fn it_stays_on_its_stop_as_rows_come_and_go() {
        let mut cursor = Cursor::default();
        cursor.settle(page("a b c"), 10);
        cursor.go(Move::Rows(1));
        cursor.settle(page("x y a b c"), 10);
        assert_eq!(name(&cursor), "b");
        cursor.settle(page("xya cb"), 10);
        assert_eq!(name(&cursor), "b");
        cursor.settle(page("a"), 10);
        assert_eq!(name(&cursor), "a");
    }

    #[test]
    fn with_no_stops_it_scrolls() {
        let mut cursor = Cursor::default();
        cursor.settle(page("- - - - -"), 3);
        let tops = [Move::Rows(1), Move::End, Move::Rows(1), Move::Start].map(|step| {
            cursor.go(step);
            cursor.top()
        });
        assert_eq!(tops, [1, 2, 2, 0]);
    }
}
