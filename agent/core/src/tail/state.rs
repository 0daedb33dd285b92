//! What is known of one followed log.

use std::{sync::Arc, time::Duration};

use gpuwatch_proto::{Backlog, Cursor, ProcessId};

use super::{pauses::PauseDetector, pending::UnsentBatch, writer::Writer};
use crate::{
    ingest::{Checkpoint, Ingest, Rules},
    machine::{Refusal, Stamp},
};

/// Of a larger log, only this much of the end is read.
pub const MAX_BACKFILL_BYTES: u64 = 64 << 20;
const FAR_BEHIND_BYTES: u64 = 1 << 20;
/// A batch can end after any slice. Small slices keep it under its limit.
pub(super) const SLICE_BYTES: usize = 2048;
/// A larger state, as a header of thousands of columns makes, is left out of cursors and replayed.
const MAX_STATE_BYTES: usize = 24 << 10;

pub struct Tail {
    pub(super) cursor: Cursor,
    pub(super) rules: Arc<Rules>,
    pub(super) ingest: Ingest,
    /// The next byte to feed.
    pub(super) position: u64,
    /// The file as it was when last read to its end.
    pub(super) seen: Option<Stamp>,
    /// The live jobs that write the log, the eldest first.
    pub(super) writers: Vec<Writer>,
    /// The cursor's writer is alive, though the log may no longer be its own.
    pub(super) last_writer_lives: bool,
    /// A job that was found dead here, though lists made earlier still hold it.
    pub(super) dead_job: Option<ProcessId>,
    /// Nothing is fed until the next list of jobs says who has followed that one.
    pub(super) awaits_jobs: bool,
    /// Its job has just been seen to end, so the next bytes may be from one that is not yet listed.
    pub(super) expects_successor: bool,
    pub(super) handover: Option<Handover>,
    /// A break that the segment is to end at.
    pub(super) cut_at: Option<u64>,
    /// Where the new writer began, if it has written to this file alone and a line starts there.
    pub(super) likely_start: Option<u64>,
    /// Its job was watched to its end and gave no points, so what comes now was in its buffer.
    pub(super) flushes_at_exit: bool,
    pub(super) replay: Option<Replay>,
    /// The file's time of creation has been asked for.
    pub(super) is_dated: bool,
    pub(super) refusal: Option<Refusal>,
    pub(super) failures: u32,
    pub(super) behind: bool,
    /// The file's size when it was first read, and when it was last.
    pub(super) sizes: Option<(u64, u64)>,
    /// The file has been seen to have text here, so NULs before it are holes and not padding.
    pub(super) text_end: u64,
    /// When it was last read to its end.
    pub(super) caught_up: Option<f64>,
    pub(super) backlog: Option<Backlog>,
    pub(super) pending: UnsentBatch,
    pub(super) pauses: PauseDetector,
}

/// The bytes that a file had when its writers changed, while they are being shared out.
#[derive(Clone, Copy)]
pub(super) struct Handover {
    pub end: u64,
    /// At least this many of the file's bytes are older than the new writer.
    pub old_bytes: u64,
}

/// The parser's state is lost, and is rebuilt from the bytes before the position.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Replay {
    /// The file has yet to show that it is the cursor's.
    Unverified,
    /// The next byte to feed again.
    At(u64),
    /// All has been fed, and the file has yet to show that it was not replaced meanwhile.
    Fed,
}

impl Tail {
    pub fn new(path: &str, rules: Arc<Rules>) -> Self {
        Self::resume(Cursor { path: path.into(), ..Cursor::default() }, rules)
    }

    pub fn resume(mut cursor: Cursor, rules: Arc<Rules>) -> Self {
        let position = cursor.offset;
        let checkpoint = Checkpoint { offset: position, state: std::mem::take(&mut cursor.parser) };
        let ingest = Ingest::resume(rules.clone(), &checkpoint).ok();
        let mut pending = UnsentBatch::default();
        pending.points = cursor.has_points.then_some((cursor.segment_start, position));
        Self {
            replay: (ingest.is_none() && position > 0).then_some(Replay::Unverified),
            ingest: ingest.unwrap_or_else(|| Ingest::new(rules.clone())),
            is_dated: cursor.created.is_some() || cursor.follows_rotation,
            cursor,
            rules,
            position,
            seen: None,
            writers: Vec::new(),
            last_writer_lives: false,
            dead_job: None,
            awaits_jobs: false,
            expects_successor: false,
            handover: None,
            cut_at: None,
            likely_start: None,
            flushes_at_exit: false,
            refusal: None,
            failures: 0,
            behind: true,
            sizes: None,
            text_end: 0,
            caught_up: None,
            backlog: None,
            pending,
            pauses: PauseDetector::default(),
        }
    }

    /// Where to resume from.
    pub fn cursor(&self) -> Cursor {
        if self.replay.is_some() {
            return Cursor { offset: self.position, ..self.cursor.clone() };
        }
        let Checkpoint { offset, state } = self.ingest.checkpoint();
        let parser = if state.len() > MAX_STATE_BYTES { Vec::new() } else { state };
        Cursor { offset, parser, ..self.cursor.clone() }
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

    /// Says which live jobs write the log now, the eldest first, and whether the last job that
    /// wrote it is alive.
    pub fn set_writers(&mut self, mut writers: Vec<Writer>, last_writer_lives: bool) {
        writers.retain(|writer| Some(writer.id) != self.dead_job);
        self.last_writer_lives = last_writer_lives && self.cursor.writer != self.dead_job;
        let is_same = writers.iter().map(|it| it.id).eq(self.writer_ids());
        if std::mem::take(&mut self.awaits_jobs) || !is_same {
            (self.seen, self.behind, self.handover) = (None, true, None);
        }
        if writers.is_empty() {
            self.set_gone();
        }
        self.writers = writers;
    }

    /// Says which account must own the file.
    pub fn set_owner(&mut self, owner: Option<u32>) {
        self.cursor.owner = owner;
    }

    /// Says when the file was created, if its filesystem knows.
    pub(crate) fn set_created(&mut self, time: Option<i64>) {
        (self.cursor.created, self.is_dated) = (time, true);
    }

    /// Whether it has no job, and has been read to its end.
    pub fn is_done(&self) -> bool {
        self.writers.is_empty() && !self.cursor.open && !self.behind
    }

    /// Whether its job may have gone on to another log since this was last asked.
    pub(crate) fn has_paused(&mut self, now: Duration) -> bool {
        self.pauses.check(self.position, now)
    }

    pub(super) fn writer_ids(&self) -> impl Iterator<Item = ProcessId> {
        self.writers.iter().map(|writer| writer.id)
    }

    /// Whether the eldest live writer is another than the segment's.
    pub(super) fn has_new_writer(&self) -> bool {
        self.writers.first().is_some_and(|writer| Some(writer.id) != self.cursor.writer)
    }
}
