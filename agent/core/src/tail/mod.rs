//! Follows one log through growth, rotation and restarts, with no point lost or repeated.
//!
//! A file is still the same file if it has the same bytes just before the
//! position that it was read to. Inodes only help to find one that has moved.

mod backlog;
mod batch;
mod moves;
mod padding;
mod pane;
mod rotation;
mod summary;

use std::{hash::Hasher, sync::Arc};

use fnv::FnvHasher;
use gpuwatch_proto::{Backlog, Cursor, LogBatch, ProcessId};

use self::batch::Pending;
pub(crate) use self::rotation::is_rotation;
pub use self::{
    backlog::estimated_times,
    pane::{PANE_PREFIX, Pane},
    summary::summarize,
};
use crate::{
    ingest::Encoding,
    ingest::{Checkpoint, Clock, Ingest, Rules},
    machine::{Answer, Following, Machine, Read, ReadLimit, Refusal, Stamp},
};

/// Of a larger log, only this much of the end is read.
pub const MAX_BACKFILL_BYTES: u64 = 64 << 20;
const FAR_BEHIND_BYTES: u64 = 1 << 20;
/// How many of the bytes before a cursor identify its file.
pub const ANCHOR_BYTES: u64 = 256;
/// A batch can end after any slice. Small slices keep it under its limit.
const SLICE_BYTES: usize = 2048;
/// An anchor that is further than this from the next byte to feed takes a read of its own.
const NEAR_BYTES: u64 = 8 << 10;
/// Enough to see whether a file's padding has been written over.
const GLANCE_BYTES: usize = 4 << 10;
/// How many failed reads in a row count as the end of a log.
const MAX_FAILURES: u32 = 10;

pub struct Tail {
    cursor: Cursor,
    rules: Arc<Rules>,
    ingest: Ingest,
    /// The next byte to feed.
    position: u64,
    /// The file as it was when last read to its end.
    seen: Option<Stamp>,
    /// The live job that writes the log.
    job: Option<ProcessId>,
    /// The name that the job knows it by.
    job_path: String,
    job_start: Option<f64>,
    /// A job that was found dead here, though lists made earlier still hold it.
    dead_job: Option<ProcessId>,
    refusal: Option<Refusal>,
    failures: u32,
    behind: bool,
    /// The file's size when it was first read, and when it was last.
    sizes: Option<(u64, u64)>,
    /// The file has been seen to have text here, so NULs before it are holes and not padding.
    text_end: u64,
    /// When it was last read to its end.
    caught_up: Option<f64>,
    backlog: Option<Backlog>,
    pending: Pending,
}

impl Tail {
    pub fn new(path: &str, rules: Arc<Rules>) -> Self {
        Self::resume(Cursor { path: path.into(), ..Cursor::default() }, rules)
    }

    pub fn resume(mut cursor: Cursor, rules: Arc<Rules>) -> Self {
        let mut position = cursor.offset;
        let checkpoint = Checkpoint { offset: position, state: std::mem::take(&mut cursor.parser) };
        let ingest = Ingest::resume(rules.clone(), &checkpoint).unwrap_or_else(|_| {
            // With no state, or another version's, go on from the end of the last whole line.
            let mut ingest = Ingest::new(rules.clone());
            if position > 0 {
                position -= 1;
                ingest.skip_to(position);
            }
            ingest
        });
        Self {
            cursor,
            rules,
            ingest,
            position,
            seen: None,
            job: None,
            job_path: String::new(),
            job_start: None,
            dead_job: None,
            refusal: None,
            failures: 0,
            behind: true,
            sizes: None,
            text_end: 0,
            caught_up: None,
            backlog: None,
            pending: Pending::default(),
        }
    }

    /// Where to resume from.
    pub fn cursor(&self) -> Cursor {
        let Checkpoint { offset, state } = self.ingest.checkpoint();
        Cursor { offset, parser: state, ..self.cursor.clone() }
    }

    /// The file that is being read: the log's path, or where rotation has moved it.
    pub fn file(&self) -> &str {
        self.cursor.rotated_path.as_ref().unwrap_or(&self.cursor.path)
    }

    /// Whether to read again at once.
    pub fn is_behind(&self) -> bool {
        self.behind
    }

    /// How far it has fallen behind since its past was read, if that is far.
    pub fn unread_bytes(&self) -> u64 {
        let (first, last) = self.sizes.unwrap_or_default();
        let unread = last.saturating_sub(self.position);
        let is_past_read = self.position >= first && self.cursor.padded_size.is_none();
        if is_past_read && unread >= FAR_BEHIND_BYTES { unread } else { 0 }
    }

    pub fn has_points(&self) -> bool {
        self.cursor.has_points
    }

    pub fn is_binary(&self) -> bool {
        self.ingest.summary().binary
    }

    pub fn bytes_read(&self) -> u64 {
        self.position
    }

    /// The cursor, less the parser's part.
    pub(crate) fn place(&self) -> &Cursor {
        &self.cursor
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// Says which live job writes the log now, if any, and by which name it knows the file.
    pub fn set_job(&mut self, job: Option<(ProcessId, &str)>) {
        job.map_or("", |(_, path)| path).clone_into(&mut self.job_path);
        let job = job.map(|(job, _)| job).filter(|job| Some(*job) != self.dead_job);
        if std::mem::replace(&mut self.job, job) != job {
            self.seen = None;
            self.behind = true;
        }
    }

    pub fn set_job_start(&mut self, time: Option<f64>) {
        self.job_start = time;
    }

    /// Says which account must own the file.
    pub fn set_owner(&mut self, owner: Option<u32>) {
        self.cursor.owner = owner;
    }

    /// Whether it has no job, and has been read to its end.
    pub fn is_done(&self) -> bool {
        self.job.is_none() && !self.cursor.open && !self.behind
    }

    /// Asks for up to `limit` new bytes, and for those before them that identify the file.
    pub fn request(&self, limit: usize) -> Read {
        let (anchor_end, position) = (self.cursor.anchor_end, self.position);
        let is_waiting = self.cursor.padded_size.is_some() && !self.behind;
        let new_bytes = if is_waiting { limit.min(GLANCE_BYTES) } else { limit } as u64;
        let (start, end) = match anchor_end {
            0 => (position, position.saturating_add(new_bytes)),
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
            limit: ReadLimit::new(end - offset),
            unless: self.seen,
            following: inode.map(|inode| Following { inode, position: self.position }),
        }
    }

    /// Takes the answer to `read`, which [`Self::request`] made.
    pub async fn absorb<M: Machine>(
        &mut self,
        machine: &mut M,
        (read, answer): (&Read, Answer),
        clock: Clock,
    ) -> Result<Vec<LogBatch>, M::Error> {
        self.behind = false;
        let refusal = match answer {
            Answer::Unchanged => None,
            Answer::Bytes { stamp, bytes } => {
                self.take_bytes(machine, (read.offset, &bytes), stamp, clock).await?;
                None
            }
            Answer::Refused(refusal) => self.take_refusal(machine, refusal, clock).await?,
        };
        self.failures =
            if matches!(refusal, Some(Refusal::Failed(_))) { self.failures + 1 } else { 0 };
        self.pending.changed |= refusal != self.refusal;
        self.refusal = refusal;

        if !self.behind && self.cursor.rotated_path.is_some() && self.refusal.is_none() {
            let next = rotation::successor(machine, &self.cursor, self.has_new_writer()).await?;
            if next.is_some() {
                self.next_generation(machine, next, clock).await?;
            }
        }
        let may_recover = (1..MAX_FAILURES).contains(&self.failures)
            || matches!(self.refusal, Some(Refusal::Hung(_)));
        if !self.behind && !may_recover {
            self.caught_up = Some(clock.now);
            self.close_if_orphaned(clock);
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
        let same_inode = self.cursor.inode.is_none_or(|inode| inode == stamp.inode);
        let same_bytes = match self.cursor.anchor_end {
            // The start was skipped, and nothing after it has been read to know the file by.
            0 if self.position > 0 => same_inode && stamp.size >= self.position,
            _ => has_anchor(&self.cursor, offset, bytes),
        };
        if !(same_inode && same_bytes) && self.follow_move(machine).await? {
            return Ok(());
        }
        if same_bytes && self.is_anchor_far() {
            (self.cursor.anchor_end, self.cursor.inode) = (0, Some(stamp.inode));
            self.behind = true;
        } else if same_bytes {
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
    async fn feed<M: Machine>(
        &mut self,
        machine: &mut M,
        (offset, bytes): (u64, &[u8]),
        stamp: Stamp,
        clock: Clock,
    ) -> Result<(), M::Error> {
        self.pending.changed |= self.cursor.inode.replace(stamp.inode).is_none();
        if self.sizes.is_none() {
            self.find_backlog(machine, stamp, clock).await?;
        }
        self.cursor.modified = stamp.modified;
        self.sizes.get_or_insert((stamp.size, 0)).1 = stamp.size;
        if self.cursor.rotated_path.as_ref().is_none_or(|moved| *moved == self.job_path) {
            self.claim_for_job();
        }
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
        self.parse_new((offset, text), clock);
        self.behind = if text.len() < bytes.len() {
            let reaches_end = offset.saturating_add(bytes.len() as u64) >= stamp.size;
            !(reaches_end || self.is_padded(machine, stamp.size).await?)
        } else {
            // Files in /proc and the like claim a size that they do not have.
            self.position > start && self.position < stamp.size
        };
        if !self.behind {
            self.set_padded_size((text.len() < bytes.len()).then_some(stamp.size));
        }
        self.seen = settled(stamp, clock).filter(|_| self.position >= stamp.size);
        Ok(())
    }

    /// Parses the part of `bytes` that lies after the position, and moves the anchor along.
    fn parse_new(&mut self, (offset, bytes): (u64, &[u8]), clock: Clock) {
        let mut fed = ((self.position - offset) as usize).min(bytes.len());
        for slice in bytes[fed..].chunks(SLICE_BYTES) {
            self.parse(slice, clock);
            fed += slice.len();
            if fed == bytes.len() || self.pending.is_full() {
                self.cursor.anchor_end = self.position;
                self.cursor.anchor_hash =
                    hash(&bytes[fed.saturating_sub(ANCHOR_BYTES as usize)..fed]);
            }
            if self.pending.is_full() {
                self.end_batch(clock);
            }
        }
    }

    /// This is so on resuming at the start of a very long line.
    fn is_anchor_far(&self) -> bool {
        self.cursor.anchor_end > 0 && self.cursor.anchor_end.abs_diff(self.position) > NEAR_BYTES
    }

    fn has_new_writer(&self) -> bool {
        self.job.is_some() && self.job != self.cursor.writer
    }

    fn claim_for_job(&mut self) {
        // While the log is open, the other job may be a rank that writes beside this one.
        if self.has_new_writer() && self.cursor.writer.is_some() && !self.cursor.open {
            self.ingest.next_writer();
        }
        if self.has_new_writer() || (self.job.is_some() && !self.cursor.open) {
            (self.cursor.writer, self.cursor.open) = (self.job, true);
            self.pending.changed = true;
        }
    }

    /// With its writer gone, a last line without a newline is as whole as it will be.
    fn close_if_orphaned(&mut self, clock: Clock) {
        if self.job.is_none() && self.cursor.open {
            self.finish(clock);
            (self.cursor.open, self.cursor.writer_end) =
                (false, self.cursor.padded_size.unwrap_or(self.position));
        }
    }
}

/// A stamp counts whole seconds, so within the present one a file can change and keep it.
fn settled(stamp: Stamp, clock: Clock) -> Option<Stamp> {
    (clock.now >= stamp.modified as f64 + 2.0).then_some(stamp)
}

/// Whether `bytes`, which start at `offset`, hold the cursor's anchor where it belongs.
pub fn has_anchor(cursor: &Cursor, offset: u64, bytes: &[u8]) -> bool {
    let anchor = || {
        let start = cursor.anchor_end.saturating_sub(ANCHOR_BYTES).checked_sub(offset)?;
        bytes.get(usize::try_from(start).ok()?..usize::try_from(cursor.anchor_end - offset).ok()?)
    };
    cursor.anchor_end == 0 || anchor().is_some_and(|anchor| hash(anchor) == cursor.anchor_hash)
}

/// Stored in cursors, so it must never change.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}
