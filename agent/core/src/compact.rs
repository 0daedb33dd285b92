//! Bounds a run's curves while keeping the whole run.
//!
//! Buckets are counted by point index and their widths are powers of two, so
//! they nest. Thinning early, late or often therefore leaves the same points,
//! which is why live tailing, backfill and `parse` agree.

use std::{collections::HashMap, hash::Hasher};

use fnv::FnvHasher;
use gpuwatch_proto::{Curve, Point};

/// A curve keeps every point up to this many.
pub const MAX_POINTS: usize = 20_000;
pub const MAX_CURVES: usize = 2000;
/// Curves that are left out are counted up to this many.
const MAX_COUNTED: usize = 5000;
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
    mut curves: impl ExactSizeIterator<Item = (&'a str, u64)>,
) -> Admission {
    if curves.len() < MAX_CURVES {
        return Admission::Admit;
    }
    // A dump of settings must not keep the loss out. If any name could displace another, a log
    // with one metric too many would lose each curve in turn.
    let is_spare = |(name, count)| count == 1 && !is_familiar(name);
    let spare = is_familiar(name).then(|| curves.position(is_spare)).flatten();
    spare.map_or(Admission::Refuse, Admission::Replace)
}

/// Adds a name to the sorted hashes of those that had no room.
pub fn count_left_out(hashes: &mut Vec<u32>, name: &str) {
    let mut hasher = FnvHasher::default();
    hasher.write(name.as_bytes());
    let hash = hasher.finish() as u32;
    if let Err(at) = hashes.binary_search(&hash)
        && hashes.len() < MAX_COUNTED
    {
        hashes.insert(at, hash);
    }
}

pub fn left_out_note(count: usize) -> Option<String> {
    let more = if count >= MAX_COUNTED { " or more" } else { "" };
    (count > 0).then(|| {
        format!(
            "curves left out, past the {MAX_CURVES} that a run keeps: {count}{more}. \
             Choose among them with `include` or `exclude` under [curves] in the settings"
        )
    })
}

/// Whether people look for this curve first.
pub fn is_familiar(name: &str) -> bool {
    let is_loss = |part: &[u8]| part.eq_ignore_ascii_case(b"loss");
    let is_known = |word: &str| FAMILIAR_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word));
    name.as_bytes().windows(4).any(is_loss)
        || name.split(|char: char| !char.is_ascii_alphanumeric()).any(is_known)
}

/// A run's curves in memory, bounded by the same rules as in the server.
#[derive(Default)]
pub struct CurveSet {
    /// Oldest first, each with a serial number.
    curves: Vec<(u64, Curve)>,
    serials: HashMap<String, u64>,
    admitted: u64,
    left_out: Vec<u32>,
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

    pub fn left_out_note(&self) -> Option<String> {
        left_out_note(self.left_out.len())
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
            Admission::Replace(at) => {
                let (_, replaced) = self.curves.remove(at);
                self.serials.remove(&replaced.name);
                count_left_out(&mut self.left_out, &replaced.name);
            }
            Admission::Refuse => {
                count_left_out(&mut self.left_out, name);
                return None;
            }
        }
        self.admitted += 1;
        self.serials.insert(name.into(), self.admitted);
        self.curves.push((self.admitted, Curve { name: name.into(), ..Curve::default() }));
        Some(self.curves.len() - 1)
    }
}
