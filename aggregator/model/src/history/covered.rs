//! The time that a host's recorded readings stand for. A late reading may add only what lies outside it.
//! With it, late readings need no cursor, and it does not matter which account is back first.

use std::collections::BTreeMap;

use super::bucket::{Bucket, Millis};

/// Unbroken stretches, as their ends by their starts. A stretch includes its end but not its start.
#[derive(Default)]
pub struct Covered(BTreeMap<Millis, Millis>);

impl Covered {
    pub fn add(&mut self, mut since: Millis, mut until: Millis) {
        while let Some((&start, &end)) =
            self.0.range(..=until).next_back().filter(|(_, end)| since <= **end)
        {
            self.0.remove(&start);
            (since, until) = (since.min(start), until.max(end));
        }
        self.0.insert(since, until);
    }

    /// A wide bucket doesn't say where its gaps are, so they are taken to be at its end.
    pub fn add_bucket(&mut self, bucket: &Bucket) {
        if let Some(weight) = bucket.cells.iter().map(|cell| cell.weight).max() {
            self.add(bucket.since, bucket.since.saturating_add_unsigned(weight));
        }
    }

    /// The last gap up to `time`: where it starts, if anything comes before it, and where it ends.
    pub(super) fn gap_before(&self, time: Millis) -> (Option<Millis>, Millis) {
        let mut earlier = self.0.range(..time).rev().peekable();
        let until = earlier.next_if(|(_, end)| time <= **end).map_or(time, |(start, _)| *start);
        (earlier.next().map(|(_, end)| *end), until)
    }
}
