//! What history has to save.

use std::collections::BTreeMap;

use gpuwatch_proto::EventKind;
use serde::{Deserialize, Serialize};

use super::{
    bucket::{Bucket, Millis},
    figures::{Counts, OF_HOST},
    idle_period::IdlePeriod,
    usage::{Holder, Tally},
};
use crate::registry::GpuId;

/// A holding that goes on is among the latest few of its host.
const HOLDINGS_SEARCHED: usize = 1024;

/// The hour since 1970, the GPU and who had it.
pub type UsageKey = (i64, GpuId, Holder);

#[derive(Default)]
pub struct HostHistory {
    pub readings: Vec<RecordedReading>,
    pub holdings: Vec<Held>,
    pub usage: BTreeMap<UsageKey, Tally>,
    /// The GPUs that were idle at the latest live reading, if there has been one.
    pub idle: Option<Vec<(GpuId, IdlePeriod)>>,
}

pub struct RecordedReading {
    /// It stands for the time from here to when it was taken.
    pub(super) since: Millis,
    pub time: Millis,
    pub(super) figures: Vec<Counts>,
}

impl RecordedReading {
    pub fn bucket(&self) -> Bucket {
        let weight = self.time.abs_diff(self.since);
        let mut cells = Vec::with_capacity(OF_HOST.len() * self.figures.len());
        self.figures.iter().for_each(|counts| cells.extend(counts.cells(weight)));
        Bucket { since: self.since, cells }
    }
}

/// How things stand. It is an event only if it differs from what is on record.
pub enum News {
    Contact { lost_because: Option<String> },
    Boot(String),
    Health { gpu: GpuId, fault: Option<String> },
    Trouble { kind: EventKind, gpu: Option<GpuId>, detail: String },
    Run { id: String, kind: EventKind, detail: Option<String> },
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Held {
    pub gpu: GpuId,
    pub user: Option<String>,
    pub since: Millis,
    pub until: Millis,
    pub peak_memory_bytes: Option<u64>,
    pub command: Option<String>,
}

impl Held {
    pub(super) fn extend(&mut self, until: Millis, memory_bytes: Option<u64>) {
        (self.until, self.peak_memory_bytes) = (until, self.peak_memory_bytes.max(memory_bytes));
    }
}

/// Extends the holding that this goes on from, if there is one.
pub fn add_holding(holdings: &mut Vec<Held>, held: Held) {
    match open_holding(holdings, held.gpu, held.user.as_deref(), held.since) {
        Some(earlier) => earlier.extend(held.until, held.peak_memory_bytes),
        None => holdings.push(held),
    }
}

/// The user's holding of a GPU that has lasted `until` then.
pub(super) fn open_holding<'a>(
    holdings: &'a mut [Held],
    gpu: GpuId,
    user: Option<&str>,
    until: Millis,
) -> Option<&'a mut Held> {
    let is_it = |it: &&mut Held| (it.gpu, it.until, it.user.as_deref()) == (gpu, until, user);
    holdings.iter_mut().rev().take(HOLDINGS_SEARCHED).find(is_it)
}
