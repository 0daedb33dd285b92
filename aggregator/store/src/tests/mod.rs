//! The store, driven as the server drives it, on real files.

mod crashes;
mod curves;
mod migration;
mod opening;
mod runs;
mod server;
mod size_limit;

use std::ops::Range;

use gpuwatch_core::compact::MAX_POINTS;
use gpuwatch_model::{
    changes::{Changes, Points, RunRow, SegmentId, SeriesId},
    registry::HostId,
    runs::{CurvePlan, Part},
};
use gpuwatch_proto::Point;
use proptest::test_runner::{Config, RngSeed};

pub use self::server::{RETENTION, Server};
use crate::{CurveQuery, Queries};

/// A midnight.
pub const START: f64 = 1_728_000_000.0;
pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 86_400.0;

pub fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases, failure_persistence: None, ..Config::default() }
}

/// SplitMix64.
pub fn noise(seed: u64) -> u64 {
    let mix = |bits: u64, shift: u32, factor: u64| (bits ^ bits >> shift).wrapping_mul(factor);
    let bits = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    mix(mix(mix(bits, 30, 0xBF58_476D_1CE4_E5B9), 27, 0x94D0_49BB_1331_11EB), 31, 1)
}

/// Points whose values cannot be compressed, so that each takes about 8 bytes.
fn points(series: SeriesId, indexes: Range<u64>) -> Vec<Point> {
    let point = |index: u64| Point {
        value: noise(series << 32 | index) as f64 / 1e21,
        step: Some(index),
        time: Some(START + index as f64),
        offset: 40 * index,
        index,
        ..Point::default()
    };
    indexes.map(point).collect()
}

fn run_id(number: u64) -> String {
    format!("{number:08x}")
}

/// A run with one segment and one series, whose ids are its number. Its record is its count of points.
#[derive(Clone, Copy)]
struct TestRun {
    number: u64,
    host: HostId,
    is_live: bool,
    last_active: f64,
}

impl TestRun {
    fn with_points(self, indexes: Range<u64>) -> Changes {
        let Self { number, host, is_live, last_active } = self;
        let row = RunRow {
            hosts: vec![host],
            is_live,
            last_active,
            words: String::new(),
            segments: vec![number],
            record: indexes.end.to_string().into(),
        };
        let points = Points::from([((number, 0), points(number, indexes))]);
        Changes {
            last_id: number,
            runs: [(run_id(number), Some(row))].into(),
            points: [(number, (host, points))].into(),
            ..Changes::default()
        }
    }
}

fn plan(segment: SegmentId, series: SeriesId, count: u64) -> CurvePlan {
    let parts = vec![Part { segment, series, stored: 0..count, first: 0 }];
    CurvePlan { name: String::new(), count, parts, restarts: Vec::new() }
}

fn query(plans: impl IntoIterator<Item = CurvePlan>) -> CurveQuery {
    let curves = plans.into_iter().map(|plan| (plan, 0)).collect();
    CurveQuery { curves, limit: MAX_POINTS, unsaved: Default::default() }
}

/// All that is stored of a [`TestRun`]'s curve, whatever its record says.
fn curve_of(queries: &Queries, number: u64) -> Vec<Point> {
    queries.curves(&query([plan(number, number, MAX_POINTS as u64)])).unwrap().remove(0)
}

fn has_run(queries: &Queries, number: u64) -> bool {
    !queries.runs_starting_with(&run_id(number)).unwrap().is_empty()
}
