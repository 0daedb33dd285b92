//! Makes a run's curves of its segments' series. A restart's series goes on from the one before,
//! a copy is hidden, and a second log with other values under the same name gets a curve of its own.
//! Every host that reads a shared file stores its copy, so the loss of one host costs no point.

use std::{collections::HashMap, ops::Range};

use gpuwatch_core::compact::MAX_CURVES;
use gpuwatch_proto::LatestValue;

use super::{
    record::{RunRecord, Segment},
    series::Series,
};
use crate::{
    changes::{SegmentId, SeriesId},
    registry::Registry,
};

/// A series is compared with this many curves of its name, so that hundreds of ranks cost no more each.
const MAX_COMPARED: usize = 16;

/// Where a curve's points are stored.
#[derive(Debug)]
pub struct CurvePlan {
    pub name: String,
    pub count: u64,
    pub parts: Vec<Part>,
    /// The index of the first point after each restart.
    pub restarts: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub segment: SegmentId,
    pub series: SeriesId,
    /// The indexes that its points are stored under,
    pub stored: Range<u64>,
    /// and that of the first in the curve.
    pub first: u64,
}

pub(super) struct Layout<'a> {
    pub curves: Vec<ShownCurve<'a>>,
    /// For each segment that repeats another, that other.
    pub originals: HashMap<SegmentId, &'a Segment>,
    /// How many curves there was no room for.
    pub left_out: usize,
}

pub(super) struct ShownCurve<'a> {
    name: String,
    rounds: Vec<Round<'a>>,
}

type Origin<'a> = (&'a Segment, &'a Series);

/// What one round of one launch adds to a curve. Where a copy is ahead, it gives the rest.
struct Round<'a> {
    original: Origin<'a>,
    longest: Origin<'a>,
}

impl<'a> Layout<'a> {
    pub fn of(run: &'a RunRecord, registry: &Registry) -> Self {
        let of_segment = |segment: &'a Segment| segment.series.iter().map(move |it| (segment, it));
        let mut origins = Vec::from_iter(run.segments.iter().flat_map(of_segment));
        origins.sort_by_key(|(segment, series)| (round_of(segment), series.id));
        let mut layout = Self { curves: Vec::new(), originals: HashMap::new(), left_out: 0 };
        let has_one_source = run.segments.iter().filter(|it| !it.series.is_empty()).count() == 1;
        if has_one_source {
            let curve = |origin: Origin<'a>| ShownCurve::new(origin.1.name.clone(), origin);
            layout.curves.extend(origins.into_iter().map(curve));
        } else {
            layout.combine(origins, registry);
        }
        let refused = run.segments.iter().map(|segment| segment.left_out.len()).max();
        layout.left_out = refused.unwrap_or(0) + layout.curves.len().saturating_sub(MAX_CURVES);
        layout.curves.truncate(MAX_CURVES);
        layout
    }

    fn combine(&mut self, origins: Vec<Origin<'a>>, registry: &Registry) {
        let mut by_name = HashMap::<&str, Vec<usize>>::new();
        let mut by_file = HashMap::new();
        for origin @ (segment, series) in origins {
            let all_namesakes = by_name.entry(&series.name).or_default();
            let key = (series.name.as_str(), segment.file());
            let own: Option<(usize, u64)> = by_file.get(&key).copied();
            let namesakes = || all_namesakes.iter().copied().take(MAX_COMPARED);
            let last = |at: &usize| self.curves[*at].last_round();
            let is_concurrent = |at: &usize| round_of(last(at).original.0) == round_of(segment);
            let is_copied =
                |at: &usize| is_concurrent(at) && series.is_copy_of(last(at).original.1);
            let is_earlier = |at: &usize| last(at).original.0.launch < segment.launch;
            // A log that lagged behind its copy would repeat what the copy has given since.
            let goes_on = own.filter(|(at, count)| {
                is_earlier(at) || !is_concurrent(at) && *count == last(at).longest.1.count
            });
            let at = if let Some(at) = namesakes().find(is_copied) {
                self.originals.insert(segment.id, last(&at).original.0);
                self.curves[at].add_copy(origin);
                at
            } else if let Some(at) = goes_on.map(|(at, _)| at).or(namesakes().find(is_earlier)) {
                self.curves[at].rounds.push(Round { original: origin, longest: origin });
                at
            } else {
                let rival = namesakes().next().map(|at| last(&at).original.0);
                let suffix = rival.map(|rival| format!(" ({})", suffix(segment, rival, registry)));
                let name = series.name.clone() + &suffix.unwrap_or_default();
                all_namesakes.push(self.curves.len());
                self.curves.push(ShownCurve::new(name, origin));
                self.curves.len() - 1
            };
            by_file.insert(key, (at, series.count));
        }
        let mut taken = HashMap::new();
        for curve in &mut self.curves {
            let number = taken.entry(curve.name.clone()).and_modify(|it| *it += 1).or_insert(1);
            if *number > 1 {
                curve.name += &format!(" ({number})");
            }
        }
    }
}

impl<'a> ShownCurve<'a> {
    fn new(name: String, origin: Origin<'a>) -> Self {
        Self { name, rounds: vec![Round { original: origin, longest: origin }] }
    }

    fn last_round(&self) -> &Round<'a> {
        &self.rounds[self.rounds.len() - 1]
    }

    fn add_copy(&mut self, copy: Origin<'a>) {
        if let Some(round) = self.rounds.last_mut().filter(|it| copy.1.count > it.longest.1.count) {
            round.longest = copy;
        }
    }

    /// The segment that it is credited to.
    pub fn segment(&self) -> &'a Segment {
        self.last_round().original.0
    }

    pub fn latest(&self) -> LatestValue {
        let (_, last) = self.last_round().longest;
        LatestValue {
            name: self.name.clone(),
            value: last.last_value,
            step: last.last.step,
            count: self.rounds.iter().map(|round| round.longest.1.count).sum(),
            ..LatestValue::default()
        }
    }

    pub fn plan(self) -> CurvePlan {
        let (parts, restarts) = Default::default();
        let mut plan = CurvePlan { name: self.name, count: 0, parts, restarts };
        let mut launch = None;
        for Round { original, longest } in self.rounds {
            if launch.replace(original.0.launch).is_some_and(|last| last != original.0.launch) {
                plan.restarts.push(plan.count);
            }
            for ((segment, series), from) in [(original, 0), (longest, original.1.count)] {
                let stored = series.base + from..series.base + series.count;
                let (segment, series, first) = (segment.id, series.id, plan.count + from);
                plan.parts.push(Part { segment, series, stored, first });
            }
            plan.count += longest.1.count;
        }
        plan.parts.retain(|part| !part.stored.is_empty());
        plan
    }
}

fn round_of(segment: &Segment) -> (u64, u32) {
    (segment.launch, segment.round)
}

/// What tells a log apart from its rival: its path from where the two differ, or else its host.
fn suffix<'a>(segment: &'a Segment, rival: &Segment, registry: &'a Registry) -> &'a str {
    let (path, other) = (&segment.cursor.path, &rival.cursor.path);
    if path == other && segment.host != rival.host {
        return registry.name(segment.host);
    }
    let shared = path.split('/').zip(other.split('/')).take_while(|(a, b)| a == b).count();
    path.splitn(shared + 1, '/').last().unwrap_or(path)
}
