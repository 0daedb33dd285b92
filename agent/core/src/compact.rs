//! Bounds a run's curves while keeping the whole run.
//!
//! Buckets are counted by point index and their widths are powers of two, so
//! they nest. Thinning early, late or often therefore leaves the same points,
//! which is why live tailing, backfill and `parse` agree.

use std::collections::HashMap;

use gpuwatch_proto::{Curve, Point};

/// A curve keeps every point up to this many.
pub const MAX_POINTS: usize = 20_000;
pub const MAX_CURVES: usize = 256;
/// A bucket keeps its first, last, lowest and highest points, and its first NaN.
pub const KEPT_PER_BUCKET: usize = 5;

const FAMILIAR_WORDS: [&str; 12] = [
    "acc",
    "accuracy",
    "eval",
    "f1",
    "learning",
    "lr",
    "map",
    "perplexity",
    "ppl",
    "reward",
    "test",
    "val",
];

/// Thins the points of a curve that has had `count` points, to at most `limit`.
pub fn thin(points: &mut Vec<Point>, count: u64, limit: usize) {
    if count <= limit as u64 {
        return;
    }
    let buckets = (limit / KEPT_PER_BUCKET).max(1) as u64;
    let width = count.div_ceil(buckets).next_power_of_two();
    let buckets = points.chunk_by(|a, b| a.index / width == b.index / width);
    *points = buckets.flat_map(survivors).collect();
}

fn survivors(bucket: &[Point]) -> impl Iterator<Item = Point> {
    let numbers = || bucket.iter().filter(|point| !point.value.is_nan());
    let kept = [
        bucket.first(),
        bucket.last(),
        numbers().min_by(|a, b| a.value.total_cmp(&b.value)),
        numbers().max_by(|a, b| a.value.total_cmp(&b.value)),
        bucket.iter().find(|point| point.value.is_nan()),
    ]
    .map(|point| point.map(|point| point.index));
    bucket.iter().filter(move |point| kept.contains(&Some(point.index))).copied()
}

/// Whether a new curve may join a run.
#[derive(Debug, PartialEq)]
pub enum Admission {
    Admit,
    /// In place of the curve at this position.
    Replace(usize),
    Refuse,
}

/// `curves` are the run's names and point counts, oldest first.
pub fn admit<'a>(
    name: &str,
    curves: impl ExactSizeIterator<Item = (&'a str, u64)> + Clone,
) -> Admission {
    if curves.len() < MAX_CURVES {
        return Admission::Admit;
    }
    let curves = curves.enumerate();
    let strangers = curves.clone().filter(|(_, (name, _))| !is_familiar(name));
    let single = |(_, (_, count)): &(usize, (&str, u64))| *count == 1;
    let mut victim = strangers.clone().find(single);
    if victim.is_none() && is_familiar(name) {
        victim =
            strangers.min_by_key(|(_, (_, count))| *count).or_else(|| curves.clone().find(single));
    }
    victim.map_or(Admission::Refuse, |(at, _)| Admission::Replace(at))
}

/// Whether people look for this curve first.
pub fn is_familiar(name: &str) -> bool {
    let is_loss = |part: &[u8]| part.eq_ignore_ascii_case(b"loss");
    let is_known = |word: &str| FAMILIAR_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    name.as_bytes().windows(4).any(is_loss)
        || name.split(|char: char| !char.is_ascii_alphanumeric()).any(is_known)
}

/// A run's curves in memory, bounded by the same rules as in the store.
#[derive(Default)]
pub struct CurveSet {
    /// Oldest first, each with a serial number.
    curves: Vec<(u64, Curve)>,
    serials: HashMap<String, u64>,
    admitted: u64,
}

impl CurveSet {
    /// Adds a point, and gives it its index.
    pub fn push(&mut self, name: &str, point: Point) {
        let Some(at) = self.position(name).or_else(|| self.add(name)) else { return };
        let curve = &mut self.curves[at].1;
        curve.points.push(Point { index: curve.count, ..point });
        curve.count += 1;
        if curve.points.len() >= MAX_POINTS + MAX_POINTS / 4 {
            thin(&mut curve.points, curve.count, MAX_POINTS);
        }
    }

    pub fn into_curves(self) -> Vec<Curve> {
        let thinned = self.curves.into_iter().map(|(_, mut curve)| {
            thin(&mut curve.points, curve.count, MAX_POINTS);
            curve
        });
        thinned.collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.curves.binary_search_by_key(self.serials.get(name)?, |(serial, _)| *serial).ok()
    }

    fn add(&mut self, name: &str) -> Option<usize> {
        match admit(name, self.curves.iter().map(|(_, curve)| (curve.name.as_str(), curve.count))) {
            Admission::Admit => {}
            Admission::Replace(at) => drop(self.serials.remove(&self.curves.remove(at).1.name)),
            Admission::Refuse => return None,
        }
        self.admitted += 1;
        self.serials.insert(name.into(), self.admitted);
        self.curves.push((self.admitted, Curve { name: name.into(), ..Curve::default() }));
        Some(self.curves.len() - 1)
    }
}
