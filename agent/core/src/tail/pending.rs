//! The points that have been read and not yet put in a batch.

use std::collections::HashMap;

use gpuwatch_proto::{LogBatch, Sample};

use crate::{ingest::Point, sort};

/// Half the 64 KB that a batch may take, which leaves room for one more slice and the cursor.
/// Only a line with hundreds of metrics makes a larger one, since a line is never divided.
const FULL_BYTES: usize = 32 << 10;
const MAX_SAMPLE_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct UnsentBatch {
    /// There is something to report, though perhaps no point.
    pub changed: bool,
    /// The offsets of the segment's first and last points, sent or not.
    pub points: Option<(u64, u64)>,
    pub ready: Vec<LogBatch>,
    names: HashMap<String, u32>,
    samples: Vec<Sample>,
    bytes: usize,
}

impl UnsentBatch {
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    pub fn has_samples(&self) -> bool {
        !self.samples.is_empty()
    }

    pub fn push(&mut self, Point { name, value, step, epoch, time, offset }: Point<'_>) {
        let next = self.names.len() as u32;
        let index = self.names.get(name).copied().unwrap_or_else(|| {
            self.bytes += name.len();
            self.names.insert(name.into(), next);
            next
        });
        self.bytes += MAX_SAMPLE_BYTES;
        self.samples.push(Sample { name: index, value, step, epoch, time, offset });
        self.points.get_or_insert((offset, offset)).1 = offset;
    }

    /// The samples, and the names that they refer to.
    pub fn take(&mut self) -> (Vec<Sample>, Vec<String>) {
        let mut names = Vec::from_iter(std::mem::take(&mut self.names));
        sort::by_key(&mut names, |(_, index)| *index);
        self.bytes = 0;
        (std::mem::take(&mut self.samples), names.into_iter().map(|(name, _)| name).collect())
    }
}
