//! Packs a tail's points into batches, each with the cursor that follows them.

use std::collections::HashMap;

use gpuwatch_proto::{Backlog, LogBatch, LogSummary, Sample};

use super::{Tail, summarize};
use crate::{
    ingest::{Clock, Point},
    sort,
};

/// Half the 64 KB that a batch may take, which leaves room for one more slice and the cursor.
const FULL_BYTES: usize = 32 << 10;
const MAX_SAMPLE_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct Pending {
    /// There is something to report, though perhaps no point.
    pub changed: bool,
    names: HashMap<String, u32>,
    samples: Vec<Sample>,
    bytes: usize,
    ready: Vec<LogBatch>,
}

impl Pending {
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    fn push(&mut self, Point { name, value, step, epoch, time, offset }: Point<'_>) {
        let next = self.names.len() as u32;
        let index = self.names.get(name).copied().unwrap_or_else(|| {
            self.bytes += name.len();
            self.names.insert(name.into(), next);
            next
        });
        self.bytes += MAX_SAMPLE_BYTES;
        self.samples.push(Sample { name: index, value, step, epoch, time, offset });
    }
}

impl Tail {
    pub(super) fn parse(&mut self, bytes: &[u8], clock: Clock) {
        self.ingest.feed(bytes, clock, &mut |point| self.pending.push(point));
        self.position += bytes.len() as u64;
        self.pending.changed = true;
    }

    pub(super) fn finish(&mut self, clock: Clock) {
        self.ingest.finish(clock, &mut |point| self.pending.push(point));
        self.pending.changed = true;
    }

    pub(super) fn end_batch(&mut self, clock: Clock) {
        let Pending { changed, names, samples, mut ready, .. } = std::mem::take(&mut self.pending);
        if changed {
            let mut names: Vec<(String, u32)> = names.into_iter().collect();
            sort::by_key(&mut names, |(_, index)| *index);
            self.cursor.has_points |= !samples.is_empty();
            let summary = LogSummary {
                skipped_bytes: self.cursor.skipped_bytes,
                unread_bytes: self.unread_bytes(),
                error: self.refusal.as_ref().map(ToString::to_string),
                ..summarize(self.ingest.summary())
            };
            let is_in_it =
                |it: &Backlog| samples.first().is_some_and(|first| first.offset < it.end);
            ready.push(LogBatch {
                backlog: self.backlog.filter(is_in_it),
                cursor: Some(self.cursor()),
                names: names.into_iter().map(|(name, _)| name).collect(),
                samples,
                summary: Some(summary),
                job: self.job.filter(|_| !self.has_new_writer()),
                idle_seconds: (clock.now - self.cursor.modified as f64).max(0.0),
            });
        }
        self.pending.ready = ready;
    }

    pub(super) fn take_batches(&mut self, clock: Clock) -> Vec<LogBatch> {
        self.end_batch(clock);
        std::mem::take(&mut self.pending.ready)
    }
}
