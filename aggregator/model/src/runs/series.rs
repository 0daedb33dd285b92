//! The values that one segment gave under one name. The points are in the store; this is what
//! is needed of them to apply the next batch.

use std::{cmp::Ordering, collections::HashMap};

use gpuwatch_proto::Sample;
use prost::Message;

use crate::changes::SeriesId;

/// Two logs that print a value to different precisions are never further apart than this.
const ROUNDING: f32 = 0.05;
/// One missing point makes a stride twice the usual.
const GAP_STRIDES: f64 = 1.5;

#[derive(Clone, Message, PartialEq)]
pub struct Series {
    /// Higher for one that began later.
    #[prost(uint64, tag = 1)]
    pub id: SeriesId,
    #[prost(string, tag = 2)]
    pub name: String,
    /// The index that its first point is stored under. It goes on from the segment before, so
    /// that a restarted curve is thinned in the same buckets as the whole file would be.
    #[prost(uint64, tag = 3)]
    pub base: u64,
    #[prost(uint64, tag = 4)]
    pub count: u64,
    #[prost(message, required, tag = 5)]
    pub first: Position,
    #[prost(message, required, tag = 6)]
    pub last: Position,
    #[prost(double, tag = 7)]
    pub last_value: f64,
    /// The values of points 0, 1, 2, 4, 8 and so on, by which a copy is known. NaN stands
    /// for one that was thinned away before it could be noted.
    #[prost(float, repeated, tag = 8)]
    pub marks: Vec<f32>,
    /// Points still to be skipped, as the log is being written out again.
    #[prost(uint64, tag = 9)]
    pub replaying: u64,
    /// Format 1 took it for a copy and kept none of its points, so there is nothing to compare.
    #[prost(bool, tag = 10)]
    pub is_known_copy: bool,
}

/// Where in training a point is.
#[derive(Clone, Copy, Message, PartialEq)]
pub struct Position {
    #[prost(uint64, optional, tag = 1)]
    pub step: Option<u64>,
    #[prost(double, optional, tag = 2)]
    pub epoch: Option<f64>,
}

impl Position {
    pub(super) fn of(sample: &Sample) -> Self {
        Self { step: sample.step, epoch: sample.epoch }
    }

    /// `None` if the two have no counter in common.
    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        let epochs = self.epoch.zip(other.epoch).map(|(own, other)| own.total_cmp(&other));
        let steps = self.step.zip(other.step).map(|(own, other)| own.cmp(&other));
        epochs.filter(|order| order.is_ne()).or(steps).or(epochs)
    }
}

impl Series {
    /// Its last step, if the sample's is further on from that than its steps usually are.
    pub(super) fn step_before_gap(&self, next: &Sample) -> Option<u64> {
        let (last, strides) = (self.last.step?, self.count.checked_sub(1).filter(|it| *it > 1)?);
        let usual = last.checked_sub(self.first.step?)? as f64 / strides as f64;
        (next.step?.checked_sub(last)? as f64 > (GAP_STRIDES * usual).max(1.0)).then_some(last)
    }

    /// Takes the point with this index. Those before it may have been thinned away.
    pub fn put(&mut self, index: u64, value: f64, position: Position) {
        if self.count == 0 {
            self.first = position;
        }
        if let Some(mark) = mark_of(index) {
            self.marks.resize(mark, f32::NAN);
            self.marks.push(as_mark(value));
        }
        (self.count, self.last, self.last_value) = (index + 1, position, value);
    }

    /// Whether this could be its first point again.
    pub(super) fn begins_with(&self, sample: &Sample) -> bool {
        self.first == Position::of(sample) && !self.differs_at(0, sample.value)
    }

    /// Whether a value is the next of a rewrite, and so one that the series already has.
    pub(super) fn skips(&mut self, value: f64) -> bool {
        if self.replaying == 0 || self.differs_at(self.count - self.replaying, value) {
            self.replaying = 0;
            return false;
        }
        self.replaying -= 1;
        true
    }

    pub(super) fn has_advanced(&self) -> bool {
        self.last.compare(self.first).is_some_and(Ordering::is_gt)
    }

    /// Whether a point at `position` takes training back to where this series began.
    pub(super) fn starts_over_at(&self, position: Position) -> bool {
        self.has_advanced() && position.compare(self.first).is_some_and(Ordering::is_le)
    }

    /// Whether the two are one curve as far as both go, as when a job logs to stdout and to a file.
    pub(super) fn is_copy_of(&self, other: &Self) -> bool {
        let places = [self, other].map(|it| it.marks.iter().map(|mark| decimal_places(*mark)));
        let agree = |own: f32, theirs: f32| {
            let places = places.clone().map(|places| places.max().unwrap_or(0));
            let error = 0.51 / 10_f32.powi(places[0].min(places[1])) + own.abs() * 1e-6;
            own.is_nan()
                || theirs.is_nan()
                || (own - theirs).abs() <= error.min(own.abs() * ROUNDING)
        };
        let lasts = (as_mark(self.last_value), as_mark(other.last_value));
        let marks = self.marks.iter().copied().zip(other.marks.iter().copied());
        let mut pairs = marks.chain((self.count == other.count).then_some(lasts));
        self.is_known_copy
            || self.first.step.zip(other.first.step).is_none_or(|(own, theirs)| own == theirs)
                && pairs.all(|(own, theirs)| own == theirs || agree(own, theirs))
    }

    fn differs_at(&self, index: u64, value: f64) -> bool {
        let mark = mark_of(index).and_then(|mark| self.marks.get(mark));
        mark.is_some_and(|mark| !mark.is_nan() && *mark != as_mark(value))
    }
}

/// A value that is not finite gets a mark that is far from every number's.
fn as_mark(value: f64) -> f32 {
    if value.is_finite() { (value as f32).clamp(f32::MIN, f32::MAX) } else { f32::MAX }
}

fn mark_of(index: u64) -> Option<usize> {
    (index & index.wrapping_sub(1) == 0).then(|| (u64::BITS - index.leading_zeros()) as usize)
}

/// How many it was printed with, less any trailing zeros.
fn decimal_places(value: f32) -> i32 {
    let is_exact = |places: &i32| {
        let scale = 10_f64.powi(*places);
        ((f64::from(value) * scale).round() / scale) as f32 == value
    };
    (0..12).find(is_exact).unwrap_or(12)
}

/// For each name, its place among the series.
pub(super) fn places_of(names: &[String], series: &[Series]) -> Vec<Option<usize>> {
    if names.iter().eq(series.iter().take(names.len()).map(|series| &series.name)) {
        return (0..names.len()).map(Some).collect();
    }
    let places =
        HashMap::<_, _>::from_iter(series.iter().enumerate().map(|(at, it)| (&it.name, at)));
    names.iter().map(|name| places.get(name).copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(values: &[f64]) -> Series {
        let mut series = Series::default();
        (0..).zip(values).for_each(|(at, value)| series.put(at, *value, Position::default()));
        series
    }

    #[test]
    fn a_copy_may_lag_or_be_rounded_but_not_differ() {
        let original = series(&[2.71234, 0.91234, 0.01236, 0.5, 0.00987]);
        for (values, is_copy) in [
            (&[2.71234, 0.91234][..], true),
            (&[2.7123, 0.9123, 0.0124, 0.5, 0.0099, 0.004], true),
            (&[2.71234, 0.91299], false),
            (&[2.71234, 0.91234, 0.01236, 0.5, 0.3], false),
            (&[2.0, 1.0], false),
            (&[2.71234, f64::NAN], false),
            (&[f64::INFINITY], false),
        ] {
            assert_eq!(series(values).is_copy_of(&original), is_copy, "{values:?}");
        }
    }
}
