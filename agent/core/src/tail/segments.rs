//! Cuts a log into segments, each with the bytes of one set of writers.
//!
//! When the writers change, the bytes that are already there may hold the old job's end, whole
//! jobs that were never seen, and the new job's start. A [`Handover`] cuts them at their breaks,
//! and then says whose the last stretch is. A live job's own breaks are never cut at.

use gpuwatch_proto::{Cursor, ProcessId};

use super::{
    anchor::{ANCHOR_BYTES, hash},
    state::{Handover, SLICE_BYTES, Tail},
    writer::Writer,
};
use crate::{
    ingest::{Break, Checkpoint, Clock, Ingest},
    machine::{Listing, Machine, Stamp},
    records::is_own_log,
};

/// A job that is younger than this has printed little, so a stretch that began before it is not its own.
const YOUNG_SECONDS: f64 = 15.0;
/// A job that writes elsewhere too seems to begin earlier in its log, but seldom by so little.
const NEAR_BYTES: u64 = 16 << 10;

/// A place that feeding can go back to, once a break shows that it has gone too far.
struct Bookmark {
    checkpoint: Checkpoint,
    cursor: Cursor,
    batches: usize,
    points: Option<(u64, u64)>,
}

impl Tail {
    /// Gives the segment to the live writers, or plans the handover to them.
    pub(super) async fn change_writers<M: Machine>(
        &mut self,
        machine: &mut M,
        stamp: Stamp,
        clock: Clock,
    ) -> Result<(), M::Error> {
        let Some(new) = self.writers.first().filter(|_| self.handover.is_none()) else {
            return Ok(());
        };
        if self.writer_ids().eq(self.segment_writers()) {
            self.adopt();
            return Ok(());
        }
        let (new, is_shared) = (new.clone(), self.writers.len() > 1);
        let has_writer = self.cursor.writer.is_some();
        let was_read = self.position > 0 && new.started_after(self.cursor.modified);
        let is_over = !self.cursor.open && (has_writer || was_read);
        let stays = |old: ProcessId| self.writer_ids().any(|it| it == old);
        let is_joined = has_writer && self.segment_writers().all(stays);
        let is_passed_on = has_writer
            && self.last_writer_lives
            && self.cursor.other_writers.is_empty()
            && !(is_shared || self.cursor.has_points && new.is_stream);
        if is_over || is_joined {
            self.cut(!is_over, clock);
        }
        if is_joined || is_passed_on && !is_over || is_over && stamp.size <= self.position {
            self.adopt();
            return Ok(());
        }

        let created = self.cursor.created;
        let evidence = new.old_bytes(machine, stamp, created).await?;
        // A mixture has breaks all through, so it is cut only from what is wholly older.
        let evidence = evidence.filter(|old_bytes| !is_shared || *old_bytes >= stamp.size);
        if evidence.is_none() && self.cursor.writer.is_none() {
            self.end_handover(false, clock);
            return Ok(());
        }
        let is_first_sight =
            (self.position, self.cursor.generation, self.cursor.segment) == (0, 0, 0);
        self.cursor.is_earlier |= is_first_sight && !has_writer;
        self.cursor.open = true;
        let old_bytes = evidence.unwrap_or(0);
        self.handover = Some(Handover { end: stamp.size, old_bytes });
        let is_near =
            (self.position.max(1)..stamp.size.min(self.position + NEAR_BYTES)).contains(&old_bytes);
        if is_near && self.cursor.writer.is_some() && self.cursor.rotated_path.is_none() {
            // The count of what the new job has written fits the size only if the file has stood still.
            let now = machine.list(&[Listing::file(self.file())]).await?.concat().pop();
            self.likely_start = now.filter(|it| it.stamp.size == stamp.size).map(|_| old_bytes);
        }
        Ok(())
    }

    /// Parses the part of `bytes` that lies after the position, and cuts where the writers change.
    /// It may leave the position before `bytes`, which then have to be read again.
    pub(super) async fn parse_new<M: Machine>(
        &mut self,
        machine: &mut M,
        (offset, bytes): (u64, &[u8]),
        clock: Clock,
    ) -> Result<(), M::Error> {
        let (end, mut has_checked_writer) = (offset + bytes.len() as u64, false);
        loop {
            if self.cut_at.take_if(|at| *at <= self.position).is_some() {
                self.cut(false, clock);
            }
            if let Some(start) = self.likely_start.take_if(|at| *at <= self.position)
                && self.handover.is_some()
                && self.cursor.writer.is_some()
                && self.ingest.checkpoint().offset == start
            {
                self.cut(false, clock);
            }
            if self.handover.is_some_and(|it| it.end <= self.position) {
                self.settle_handover(clock);
            }
            let has_anchor = offset == 0 || self.position >= offset + ANCHOR_BYTES;
            if self.position >= end || !has_anchor {
                return Ok(());
            }
            let stops = [self.cut_at, self.likely_start, self.handover.map(|it| it.end)];
            let stops = stops.into_iter().flatten();
            let stop = stops.filter(|stop| *stop > self.position).fold(end, u64::min);
            let bookmark = self.bookmark(clock);
            while self.position < stop {
                let from = (self.position - offset) as usize;
                let to = (from + SLICE_BYTES).min((stop - offset) as usize);
                self.parse(&bytes[from..to], clock);
                self.cursor.anchor_end = self.position;
                self.cursor.anchor_hash =
                    hash(&bytes[to.saturating_sub(ANCHOR_BYTES as usize)..to]);
                if !self.ingest.breaks().is_empty() && self.cut_at.is_none() {
                    self.pauses.note_break();
                    self.cut_at =
                        self.ingest.breaks().iter().find(|it| self.cuts_at(it)).map(|it| it.offset);
                    // The list of jobs is a moment old.
                    if self.handover.is_none() && !std::mem::replace(&mut has_checked_writer, true)
                    {
                        self.awaits_jobs = self.notice_death(machine).await?;
                    }
                    if self.cut_at.is_some() || self.awaits_jobs {
                        self.go_back(bookmark);
                        break;
                    }
                }
                if self.pending.is_full() {
                    self.end_batch(clock);
                }
            }
            if self.awaits_jobs {
                return Ok(());
            }
        }
    }

    /// Says whose the last stretch is, now that the handover's bytes have been fed.
    pub(super) fn settle_handover(&mut self, clock: Clock) {
        let (Some(handover), Some(new)) = (self.handover, self.writers.first()) else { return };
        let is_old = self.cursor.writer.is_some() || self.is_older_than(new, handover, clock);
        // The new job's own file comes after this one, and is a new generation.
        if is_old && self.cursor.rotated_path.as_ref().is_some_and(|moved| *moved != new.path) {
            return;
        }
        self.end_handover(is_old, clock);
    }

    /// Asks whether the segment's only writer, which is listed as alive, has died since.
    pub(super) async fn notice_death<M: Machine>(
        &mut self,
        machine: &mut M,
    ) -> Result<bool, M::Error> {
        let [Writer { id, owns_file: false, .. }] = self.writers[..] else { return Ok(false) };
        let is_dead = !id.from_slurm
            && !self.has_new_writer()
            && !machine.stats(&[id.pid]).await?.iter().any(|stat| stat.id == id);
        if is_dead {
            (self.dead_job, self.last_writer_lives) = (Some(id), false);
            self.set_gone();
        }
        Ok(is_dead)
    }

    pub(super) fn set_gone(&mut self) {
        if !std::mem::take(&mut self.writers).is_empty() {
            self.flushes_at_exit = self.caught_up.is_some() && !self.cursor.has_points;
        }
    }

    /// The segment is the live writers', with whatever it has so far.
    pub(super) fn adopt(&mut self) {
        let Some((eldest, others)) = self.writers.split_first() else { return };
        let cursor = &mut self.cursor;
        self.pending.changed |= !cursor.open || cursor.writer != Some(eldest.id);
        (cursor.writer, cursor.open, cursor.is_earlier) = (Some(eldest.id), true, false);
        cursor.other_writers = others.iter().map(|writer| writer.id).collect();
        self.last_writer_lives = true;
    }

    /// With its writer gone, a last line without a newline is as whole as it will be.
    pub(super) fn close(&mut self, clock: Clock) {
        self.finish(clock);
        self.cursor.open = false;
        self.cursor.writer_end = self.cursor.padded_size.unwrap_or(self.position);
    }

    /// Forgets whose the bytes so far were, and what they held.
    pub(super) fn clear_segment(&mut self) {
        let cursor = &mut self.cursor;
        (cursor.writer, cursor.has_points, cursor.skipped_bytes) = (None, false, 0);
        cursor.other_writers.clear();
        (self.pending.points, self.last_writer_lives) = (None, false);
    }

    fn segment_writers(&self) -> impl Iterator<Item = ProcessId> {
        self.cursor.writer.iter().chain(&self.cursor.other_writers).copied()
    }

    fn cuts_at(&self, found: &Break) -> bool {
        let Cursor { writer, open, .. } = self.cursor;
        let began_in_earlier_file = self.cursor.follows_rotation && writer.is_some();
        let is_at_start = found.offset <= self.cursor.segment_start && !began_in_earlier_file;
        if is_at_start || !self.cursor.other_writers.is_empty() {
            return false;
        }
        // Its job may be gone by now, but a log that `aggregator run` keeps has had no other.
        if is_own_log(&self.cursor.path) {
            return false;
        }
        let is_surely_another_job = found.goes_back && found.follows_ending && !found.has_gone_back;
        match self.handover {
            // Steps that go on after a failure are most often the job's own, flushed as it exits.
            Some(Handover { old_bytes, .. }) if writer.is_none() => {
                found.goes_back || found.offset >= old_bytes
            }
            // The new writer's first line is not before the old bytes' end.
            Some(Handover { old_bytes, .. }) if found.offset < old_bytes => is_surely_another_job,
            Some(Handover { old_bytes, .. }) => {
                old_bytes > 0 || found.goes_back && !found.has_gone_back
            }
            None if !self.writers.is_empty() || self.last_writer_lives => false,
            None if open => is_surely_another_job && !self.flushes_at_exit,
            None => writer.is_some() && found.goes_back,
        }
    }

    /// Whether a last stretch with no writer was there before `new` was.
    fn is_older_than(
        &self,
        new: &Writer,
        Handover { end, old_bytes }: Handover,
        clock: Clock,
    ) -> bool {
        let error = || self.ingest.summary().cause.map(|cause| (cause.offset, cause.offset));
        let Some((first, last)) = self.pending.points.or_else(error) else {
            return old_bytes >= end;
        };
        let is_young = new.start_time.is_some_and(|start| clock.now < start + YOUNG_SECONDS);
        first < old_bytes && (last < old_bytes || is_young || self.ingest.has_ended())
    }

    fn end_handover(&mut self, is_old: bool, clock: Clock) {
        let is_all_old = self.handover.take().is_some_and(|it| it.old_bytes >= it.end);
        if is_old || self.writers.len() > 1 && self.pending.points.is_some() {
            let has_live_writer = self.last_writer_lives || !self.cursor.other_writers.is_empty();
            let is_new_line =
                has_live_writer || self.ingest.has_ended() || self.ingest.is_at_break();
            self.cut(is_new_line && !is_all_old, clock);
        }
        self.adopt();
    }

    /// Sends the segment's last batch, and begins one with no writer. The unfinished line goes
    /// to the new segment if `is_new_line`.
    fn cut(&mut self, is_new_line: bool, clock: Clock) {
        if is_new_line {
            self.rewind(&self.ingest.checkpoint());
        }
        let was_open = self.cursor.open;
        self.close(clock);
        self.end_batch(clock);
        self.ingest.next_segment();
        self.clear_segment();
        let cursor = &mut self.cursor;
        (cursor.segment, cursor.segment_start) = (cursor.segment.wrapping_add(1), self.position);
        cursor.open = was_open || !self.writers.is_empty();
        self.pending.changed = true;
        self.move_backlog();
    }

    fn bookmark(&mut self, clock: Clock) -> Bookmark {
        if self.pending.has_samples() {
            self.end_batch(clock);
        }
        Bookmark {
            checkpoint: self.ingest.checkpoint(),
            cursor: self.cursor.clone(),
            batches: self.pending.ready.len(),
            points: self.pending.points,
        }
    }

    fn go_back(&mut self, Bookmark { checkpoint, cursor, batches, points }: Bookmark) {
        self.rewind(&checkpoint);
        self.pending.take();
        self.pending.ready.truncate(batches);
        (self.cursor, self.pending.points, self.pending.changed) = (cursor, points, true);
    }

    fn rewind(&mut self, checkpoint: &Checkpoint) {
        if let Ok(ingest) = Ingest::resume(self.rules.clone(), checkpoint) {
            (self.ingest, self.position) = (ingest, checkpoint.offset);
        }
    }
}
