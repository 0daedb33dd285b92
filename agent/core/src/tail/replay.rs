//! Rebuilds a parser whose state is lost or is another version's, by reading the file again in silence.

use super::state::{MAX_BACKFILL_BYTES, Replay, Tail};
use crate::{
    ingest::{Clock, Ingest},
    machine::Stamp,
};

/// Of a file that is too large to read again, this much of the start is read for its header.
const HEAD_BYTES: u64 = 512 << 10;

impl Tail {
    pub(super) fn start_replay(&mut self, stamp: Stamp) {
        self.ingest = Ingest::new(self.rules.clone());
        self.cursor.inode = Some(stamp.inode);
        (self.replay, self.behind) = (Some(Replay::At(0)), true);
    }

    /// Takes the file's bytes from `next`.
    pub(super) fn replay(&mut self, next: u64, bytes: &[u8], stamp: Stamp, clock: Clock) {
        let (end, segment_start) = (self.position, self.cursor.segment_start.min(self.position));
        self.behind = true;
        if self.cursor.inode != Some(stamp.inode) || stamp.size < end {
            return self.restart_replay();
        }
        let stop = if next < segment_start { segment_start } else { end };
        let bytes = &bytes[..(stop - next).min(bytes.len() as u64) as usize];
        self.ingest.feed(bytes, clock, &mut |_| {});
        let mut reached = next + bytes.len() as u64;
        // A file that has less than its size says would never be read to the end.
        let least = if bytes.is_empty() { end } else { end.saturating_sub(MAX_BACKFILL_BYTES) };
        let skips = reached < least && (reached >= HEAD_BYTES || bytes.is_empty());
        if skips {
            reached = least;
            self.ingest.skip_to(reached);
        }
        if next < segment_start && reached >= segment_start {
            self.ingest.finish(clock, &mut |_| {});
            self.ingest.next_segment();
        }
        self.replay = Some(if reached == end { Replay::Fed } else { Replay::At(reached) });
    }

    /// What has been fed may have been another file's.
    pub(super) fn restart_replay(&mut self) {
        self.replay = self.replay.map(|_| Replay::Unverified);
    }

    /// For a pane, whose past cannot be read again.
    pub(super) fn skip_replay(&mut self, clock: Clock) {
        if self.replay.take().is_some() {
            self.ingest.skip_to(self.position);
            self.ingest.finish(clock, &mut |_| {});
        }
    }

    pub(super) fn end_replay(&mut self, clock: Clock) {
        // What the parser held back went out when the segment was closed.
        if !self.cursor.open && self.cursor.writer_end == self.position {
            self.ingest.finish(clock, &mut |_| {});
        }
        (self.replay, self.pending.changed) = (None, true);
    }
}
