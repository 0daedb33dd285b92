//! Packs a tail's points into batches, each with the cursor that follows them.

use gpuwatch_proto::{Backlog, LogBatch, LogSummary};

use super::{state::Tail, summary::summarize};
use crate::ingest::{Clock, Ingest, Point};

impl Tail {
    pub(super) fn parse(&mut self, bytes: &[u8], clock: Clock) {
        self.collect(|ingest, mut sink| ingest.feed(bytes, clock, &mut sink));
        self.position += bytes.len() as u64;
    }

    pub(super) fn finish(&mut self, clock: Clock) {
        self.collect(|ingest, mut sink| ingest.finish(clock, &mut sink));
    }

    /// A mixture of several jobs' lines is no curve, and what is replayed has been sent.
    fn collect(&mut self, read: impl FnOnce(&mut Ingest, &mut dyn FnMut(Point<'_>))) {
        match self.cursor.other_writers.is_empty() && self.replay.is_none() {
            true => read(&mut self.ingest, &mut |point| self.pending.push(point)),
            false => read(&mut self.ingest, &mut |_| {}),
        }
        self.pending.changed = true;
    }

    pub(super) fn end_batch(&mut self, clock: Clock) {
        // Until a replay is over, the summary would be that of only part of the segment.
        let is_known = self.replay.is_none() || self.refusal.is_some();
        if !is_known || !std::mem::take(&mut self.pending.changed) {
            return;
        }
        let (samples, names) = self.pending.take();
        self.cursor.has_points |= !samples.is_empty();
        let summary = LogSummary {
            skipped_bytes: self.cursor.skipped_bytes,
            unread_bytes: self.unread_bytes(),
            error: self.refusal.as_ref().map(ToString::to_string),
            ..summarize(self.ingest.summary())
        };
        self.pauses.note_progress(summary.progress.as_ref().is_some_and(|it| it.complete));
        let is_in_it = |it: &Backlog| samples.first().is_some_and(|first| first.offset < it.end);
        let batch = LogBatch {
            backlog: self.backlog.filter(is_in_it),
            cursor: Some(self.cursor()),
            names,
            samples,
            summary: Some(summary),
            job: self.cursor.writer.filter(|job| self.writer_ids().any(|live| live == *job)),
            idle_seconds: (clock.now - self.cursor.modified as f64).max(0.0),
        };
        self.pending.ready.push(batch);
    }

    pub(super) fn take_batches(&mut self, clock: Clock) -> Vec<LogBatch> {
        self.end_batch(clock);
        std::mem::take(&mut self.pending.ready)
    }
}
