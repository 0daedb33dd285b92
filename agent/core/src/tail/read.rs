//! What a tail asks of its file, and what it makes of the answer.

use gpuwatch_proto::LogBatch;

use super::{
    anchor::{ANCHOR_BYTES, has_anchor},
    rotation,
    state::{MAX_BACKFILL_BYTES, Replay, Tail},
};
use crate::{
    ingest::{Clock, Encoding},
    machine::{Following, Listing, Machine, Read, ReadLimit, ReadResult, Refusal, Stamp},
};

/// An anchor that is further than this from the next byte to feed takes a read of its own.
const NEAR_BYTES: u64 = 8 << 10;
/// Enough to see whether a file's padding has been written over.
const GLANCE_BYTES: usize = 4 << 10;
/// How many failed reads in a row count as the end of a log.
const MAX_FAILURES: u32 = 10;

impl Tail {
    /// Asks for up to `limit` new bytes, and for those before them that identify the file.
    pub fn request(&self, limit: usize) -> Read {
        let (anchor_end, position) = (self.cursor.anchor_end, self.position);
        let is_waiting = self.cursor.padded_size.is_some() && !self.behind;
        let new_bytes = if is_waiting { limit.min(GLANCE_BYTES) } else { limit } as u64;
        let (start, end) = match (self.replay, anchor_end) {
            (Some(Replay::At(next)), _) => (next + ANCHOR_BYTES, position.min(next + limit as u64)),
            (_, 0) => (position, position.saturating_add(new_bytes)),
            _ if self.is_anchor_far() => (anchor_end, anchor_end),
            _ => (anchor_end.min(position), anchor_end.max(position).saturating_add(new_bytes)),
        };
        let offset = start.saturating_sub(ANCHOR_BYTES);
        // A new job writes to what the path names now, not to a file that is held from before.
        let inode = self.cursor.inode.filter(|_| !self.has_new_writer());
        Read {
            path: self.file().into(),
            owner: self.cursor.owner,
            offset,
            limit: ReadLimit::new(end.saturating_sub(offset)),
            unless: self.seen,
            following: inode.map(|inode| Following {
                inode,
                position: if self.replay.is_some() { 0 } else { position },
            }),
        }
    }

    /// Takes the answer to `read`, which [`Self::request`] made.
    pub async fn absorb<M: Machine>(
        &mut self,
        machine: &mut M,
        (read, answer): (&Read, ReadResult),
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        self.behind = false;
        let refusal = match answer {
            ReadResult::Unchanged => None,
            ReadResult::Bytes { stamp, bytes } => {
                self.take_bytes(machine, (read.offset, &bytes), stamp, clock).await?;
                None
            }
            ReadResult::Refused(refusal) => self.take_refusal(machine, refusal, clock).await?,
        };
        self.failures =
            if matches!(refusal, Some(Refusal::Failed(_))) { self.failures + 1 } else { 0 };
        self.pending.changed |= refusal != self.refusal;
        self.refusal = refusal;

        let is_at_end = !self.behind && !self.awaits_jobs;
        if is_at_end && self.cursor.rotated_path.is_some() && self.refusal.is_none() {
            let next = rotation::successor(machine, &self.cursor, self.has_new_writer()).await?;
            if next.is_some() {
                self.next_generation(machine, next, clock).await?;
            }
        }
        let may_recover = (1..MAX_FAILURES).contains(&self.failures)
            || matches!(self.refusal, Some(Refusal::Hung(_)));
        if !self.behind && !may_recover {
            self.caught_up = Some(clock.now);
            self.close_if_abandoned(clock);
        }
        Ok(self.take_batches(clock))
    }

    async fn take_bytes<M: Machine>(
        &mut self,
        machine: &mut M,
        (offset, bytes): (u64, &[u8]),
        stamp: Stamp,
        clock: Clock,
    ) -> Result<(), M::Error> {
        if let Some(Replay::At(next)) = self.replay {
            self.replay(next, bytes, stamp, clock);
            return Ok(());
        }
        let same_inode = self.cursor.inode.is_none_or(|inode| inode == stamp.inode);
        let same_bytes = match self.cursor.anchor_end {
            // The start was skipped, and nothing after it has been read to know the file by.
            0 if self.position > 0 => same_inode && stamp.size >= self.position,
            _ => has_anchor(&self.cursor, offset, bytes),
        };
        if !(same_inode && same_bytes) && self.follow_move(machine).await? {
            return Ok(());
        }
        if same_inode && same_bytes && self.replay == Some(Replay::Fed) {
            self.end_replay(clock);
        }
        if same_bytes && self.replay.is_some() && stamp.size >= self.position {
            self.start_replay(stamp);
        } else if same_bytes && self.is_anchor_far() {
            (self.cursor.anchor_end, self.cursor.inode) = (0, Some(stamp.inode));
            self.behind = true;
        } else if same_bytes && self.replay.is_none() {
            self.feed(machine, (offset, bytes), stamp, clock).await?;
        } else if same_inode || stamp.size > 0 || self.has_new_writer() {
            self.next_generation(machine, None, clock).await?;
        } else {
            // An empty replacement: the job may well be writing to the old file still.
            self.seen = settled(stamp, clock);
        }
        Ok(())
    }

    /// Returns the refusal if it stands.
    async fn take_refusal<M: Machine>(
        &mut self,
        machine: &mut M,
        refusal: Refusal,
        clock: Clock,
    ) -> Result<Option<Refusal>, M::Error> {
        self.seen = None;
        self.restart_replay();
        let just_vanished = refusal == Refusal::Missing && self.refusal != Some(Refusal::Missing);
        if just_vanished && self.follow_move(machine).await? {
            return Ok(None);
        }
        if refusal == Refusal::Missing && self.cursor.rotated_path.is_some() {
            self.next_generation(machine, None, clock).await?;
            return Ok(None);
        }
        Ok(Some(refusal))
    }

    /// Feeds what is new in `bytes`, which start at `offset`.
    pub(super) async fn feed<M: Machine>(
        &mut self,
        machine: &mut M,
        (offset, bytes): (u64, &[u8]),
        stamp: Stamp,
        clock: Clock,
    ) -> Result<(), M::Error> {
        if stamp.size > self.position && std::mem::take(&mut self.expects_successor) {
            self.awaits_jobs |= self.writers.is_empty();
        }
        if self.awaits_jobs {
            return Ok(());
        }
        if !self.is_dated {
            let file = machine.list(&[Listing::file(self.file())]).await?.concat().pop();
            self.set_created(file.and_then(|file| file.created));
        }
        self.pending.changed |= self.cursor.inode.replace(stamp.inode).is_none();
        if self.sizes.is_none() {
            self.find_backlog(machine, stamp, clock).await?;
        }
        self.sizes.get_or_insert((stamp.size, 0)).1 = stamp.size;
        self.change_writers(machine, stamp, clock).await?;
        self.cursor.modified = stamp.modified;
        let is_large = stamp.size > MAX_BACKFILL_BYTES + Encoding::MARK_BYTES as u64;
        // The text of a padded file may end anywhere, so it is read from its start.
        if self.position == 0 && is_large && !self.is_padded(machine, stamp.size).await? {
            self.parse(&bytes[..Encoding::MARK_BYTES.min(bytes.len())], clock);
            self.position = stamp.size - MAX_BACKFILL_BYTES;
            self.cursor.skipped_bytes += self.position;
            self.ingest.skip_to(self.position);
            self.behind = true;
            return Ok(());
        }
        let (start, text) = (self.position, self.without_last_nuls(offset, bytes));
        self.parse_new(machine, (offset, text), clock).await?;
        self.behind = if self.awaits_jobs {
            false
        } else if self.position < offset + text.len() as u64 {
            true
        } else if text.len() < bytes.len() {
            let reaches_end = offset.saturating_add(bytes.len() as u64) >= stamp.size;
            !(reaches_end || self.is_padded(machine, stamp.size).await?)
        } else {
            // Files in /proc and the like claim a size that they do not have.
            self.position > start && self.position < stamp.size
        };
        if !self.behind && !self.awaits_jobs {
            self.set_padded_size((text.len() < bytes.len()).then_some(stamp.size));
            // The text of a padded file ends before its size does.
            let text_end = self.position;
            self.settle_handover(clock);
            self.behind = self.position < text_end;
        }
        self.seen = settled(stamp, clock).filter(|_| self.position >= stamp.size);
        Ok(())
    }

    /// This is so on resuming at the start of a very long line.
    fn is_anchor_far(&self) -> bool {
        self.cursor.anchor_end > 0 && self.cursor.anchor_end.abs_diff(self.position) > NEAR_BYTES
    }

    pub(super) fn close_if_abandoned(&mut self, clock: Clock) {
        if self.writers.is_empty() && self.cursor.open && !self.awaits_jobs {
            self.close(clock);
            self.expects_successor = true;
        }
    }
}

/// A stamp counts whole seconds, so within the present one a file can change and keep it.
fn settled(stamp: Stamp, clock: Clock) -> Option<Stamp> {
    (clock.now >= stamp.modified as f64 + 2.0).then_some(stamp)
}
