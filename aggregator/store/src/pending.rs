//! Changes that have yet to reach the tables. These types are part of the database's format,
//! since the recovery rows hold them.

use std::collections::BTreeMap;

use bytes::Bytes;
use gpuwatch_model::{
    changes::{Changes, LogRow, RunRow, SegmentId},
    history::{Held, HostHistory, IdlePeriod, Tally, UsageKey, add_holding},
    registry::{GpuId, HostId},
};
use serde::{Deserialize, Serialize};

use crate::{db::blob, history::packing::Readings, runs::columns::Columns};

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Pending {
    pub last_id: u64,
    /// `None` deletes, here and in `logs`.
    pub runs: BTreeMap<String, Option<RunRow>>,
    pub logs: BTreeMap<(HostId, String), Option<LogRow>>,
    pub points: BTreeMap<SegmentId, (HostId, Vec<Columns>)>,
    /// Each as its table has it.
    pub last_lines: BTreeMap<SegmentId, Bytes>,
    pub dropped_segments: Vec<SegmentId>,
    pub history: BTreeMap<HostId, PendingHistory>,
    /// About what its points and readings take in memory. The rest does not grow with time.
    pub bytes: usize,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct PendingHistory {
    pub readings: Vec<Readings>,
    pub holdings: Vec<Held>,
    pub usage: BTreeMap<UsageKey, Tally>,
    pub idle: Option<Vec<(GpuId, IdlePeriod)>>,
}

impl Pending {
    /// Takes all of `changes` but its hosts and news, which go straight to their tables.
    pub fn take_from(changes: &mut Changes) -> Self {
        let Changes { last_id, history, runs, logs, points, last_lines, dropped_segments, .. } =
            changes;
        let pack = |(host, HostHistory { readings, holdings, usage, idle })| {
            let buckets = Vec::from_iter(readings.iter().map(|it| (it.time, it.bucket())));
            let readings = vec![Readings::new(0, &buckets)];
            (host, PendingHistory { readings, holdings, usage, idle })
        };
        let points = std::mem::take(points)
            .into_iter()
            .map(|(id, (host, it))| (id, (host, vec![Columns::new(&it)])));
        let last_lines = std::mem::take(last_lines).into_iter().filter_map(|(id, lines)| {
            Some((id, blob::pack(&lines).ok()?.into_boxed_slice().into()))
        });
        let mut pending = Self {
            last_id: *last_id,
            runs: std::mem::take(runs),
            logs: std::mem::take(logs),
            points: points.collect(),
            last_lines: last_lines.collect(),
            dropped_segments: std::mem::take(dropped_segments),
            history: std::mem::take(history).into_iter().map(pack).collect(),
            bytes: 0,
        };
        pending.measure();
        pending
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
            && self.logs.is_empty()
            && self.points.is_empty()
            && self.last_lines.is_empty()
            && self.dropped_segments.is_empty()
            && self.history.is_empty()
    }

    pub fn merge(&mut self, newer: Self) {
        self.last_id = self.last_id.max(newer.last_id);
        self.bytes += newer.bytes;
        self.runs.extend(newer.runs);
        self.logs.extend(newer.logs);
        self.last_lines.extend(newer.last_lines);
        for (segment, (host, columns)) in newer.points {
            self.points.entry(segment).or_insert((host, Vec::new())).1.extend(columns);
        }
        for segment in newer.dropped_segments {
            self.points.remove(&segment);
            self.last_lines.remove(&segment);
            self.dropped_segments.push(segment);
        }
        for (host, newer) in newer.history {
            self.history.entry(host).or_default().merge(newer);
        }
    }

    /// Lets go of the rows that `newer` has again.
    pub fn drop_replaced(&mut self, newer: &Self) {
        self.runs.retain(|id, _| !newer.runs.contains_key(id));
        self.logs.retain(|key, _| !newer.logs.contains_key(key));
        self.last_lines.retain(|segment, _| !newer.last_lines.contains_key(segment));
    }

    /// Keeps the readings by the minute only, so that a long wait costs detail and not peaks or means.
    pub fn coarsen(&mut self) {
        for history in self.history.values_mut() {
            history.readings = vec![Readings::by_the_minute(&history.readings)];
        }
        self.measure();
    }

    pub fn measure(&mut self) {
        let columns = self.points.values().flat_map(|(_, columns)| columns).map(Columns::bytes);
        let readings =
            self.history.values().flat_map(|history| &history.readings).map(Readings::bytes);
        self.bytes = columns.chain(readings).sum();
    }
}

impl PendingHistory {
    pub fn merge(&mut self, newer: Self) {
        self.readings.extend(newer.readings);
        newer.holdings.into_iter().for_each(|held| add_holding(&mut self.holdings, held));
        newer
            .usage
            .into_iter()
            .for_each(|(key, tally)| *self.usage.entry(key).or_default() += tally);
        self.idle = newer.idle.or(self.idle.take());
    }
}
