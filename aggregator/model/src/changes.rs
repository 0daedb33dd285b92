//! What the model hands to the store. To the store, a run or a log is a few columns and some bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use gpuwatch_proto::Point;
use serde::{Deserialize, Serialize};

use crate::{
    history::{HostHistory, IdlePeriod, News},
    registry::{HostId, HostRecord},
};

pub type SegmentId = u64;
pub type SeriesId = u64;
/// Points by their series and by the generation of the file that they were read from.
pub type Points = BTreeMap<(SeriesId, u32), Vec<Point>>;

/// All of it is saved, or none, so a cursor never gets ahead of its points or behind them.
#[derive(Default)]
pub struct Changes {
    /// The highest id that has been given to a launch, a segment or a series.
    pub last_id: u64,
    pub hosts: BTreeMap<HostId, HostRecord>,
    pub news: Vec<(HostId, f64, News)>,
    pub history: BTreeMap<HostId, HostHistory>,
    /// `None` deletes, here and in `logs`.
    pub runs: BTreeMap<String, Option<RunRow>>,
    pub logs: BTreeMap<(HostId, String), Option<LogRow>>,
    pub points: BTreeMap<SegmentId, (HostId, Points)>,
    pub last_lines: BTreeMap<SegmentId, LastLines>,
    pub dropped_segments: Vec<SegmentId>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RunRow {
    /// Its own host first.
    pub hosts: Vec<HostId>,
    /// It has a job that has not been seen to end.
    pub is_live: bool,
    pub last_active: f64,
    /// What it can be searched for by.
    pub words: String,
    pub segments: Vec<SegmentId>,
    pub record: Bytes,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct LogRow {
    pub read_time: f64,
    pub record: Bytes,
}

/// The end of a log, with secrets masked, for when the log cannot be read.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LastLines {
    pub time: f64,
    pub text: String,
}

/// What the store gives back for hosts that begin to be watched.
#[derive(Default)]
pub struct StoredHosts {
    pub logs: Vec<(HostId, Bytes)>,
    /// Those that are alive, or have lately been active.
    pub runs: Vec<Bytes>,
    /// By the GPU's UUID.
    pub idle: Vec<(HostId, String, IdlePeriod)>,
}
