//! What is kept of the readings in a stretch of time. Whole numbers make merging exact, in any order.

use serde::{Deserialize, Serialize};

/// A time, or a length of time, in milliseconds.
pub type Millis = i64;

/// The width of each tier's buckets. The first has one for each reading.
pub const TIERS: [Millis; 4] = [1, 10_000, 60_000, 3_600_000];

pub fn millis(seconds: f64) -> Millis {
    (seconds * 1000.0).round() as Millis
}

pub fn seconds(millis: Millis) -> f64 {
    millis as f64 / 1000.0
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bucket {
    /// A reading stands for the time since the one before. This is where that time begins for the first.
    pub since: Millis,
    /// A figure that was unknown throughout has none.
    pub cells: Vec<Cell>,
}

/// One figure, counted in its own steps. These fields, in this order, are part of the database's format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// `None` for a figure of the host.
    pub gpu: Option<u32>,
    pub figure: u8,
    pub min: u32,
    pub max: u32,
    /// The milliseconds that its readings stand for,
    pub weight: u64,
    /// and the sum of each reading times its own.
    pub sum: u64,
}

impl Cell {
    pub fn subject(&self) -> (Option<u32>, u8) {
        (self.gpu, self.figure)
    }
}

impl Bucket {
    pub fn merge(&mut self, other: &Self) {
        self.since = self.since.min(other.since);
        let mut next = 0;
        for cell in &other.cells {
            let Some(at) = find(&self.cells, next, |own| own.subject() == cell.subject()) else {
                self.cells.push(*cell);
                continue;
            };
            let own = &mut self.cells[at];
            (own.min, own.max) = (own.min.min(cell.min), own.max.max(cell.max));
            own.weight = own.weight.saturating_add(cell.weight);
            own.sum = own.sum.saturating_add(cell.sum);
            next = at + 1;
        }
    }
}

/// Buckets nearly always list their cells in the same order, so the `likely` place is tried first.
pub(super) fn find<T>(items: &[T], likely: usize, is_it: impl Fn(&T) -> bool) -> Option<usize> {
    if items.get(likely).is_some_and(&is_it) { Some(likely) } else { items.iter().position(is_it) }
}
