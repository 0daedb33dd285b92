//! Takes a tail from one file to the next.

use super::{
    rotation,
    state::{SLICE_BYTES, Tail},
};
use crate::{
    ingest::{Clock, Ingest},
    machine::{FileInfo, Listing, Machine, ReadResult},
};

impl Tail {
    /// Goes on in `file`, if that is this tail's own file under a new name.
    pub(crate) async fn follow_into<M: Machine>(
        &mut self,
        machine: &mut M,
        file: &FileInfo,
    ) -> Result<bool, M::Error> {
        let may_be = self.cursor.inode == Some(file.stamp.inode) && self.cursor.anchor_end > 0;
        if !may_be
            || rotation::first_with_anchor(machine, &self.cursor, vec![file.clone()])
                .await?
                .is_none()
        {
            return Ok(false);
        }
        self.read_from(Some(file.clone()));
        Ok(true)
    }

    /// Finds the log and the parts that rotation has made of it.
    pub(crate) fn parts(&self) -> Listing {
        rotation::parts(&self.cursor)
    }

    /// Starts a new tail on the oldest of its `parts` that its job has already rotated away.
    pub(crate) fn go_back_to(&mut self, job_start: f64, parts: Vec<FileInfo>) {
        if let Some(oldest) = rotation::oldest_since(&self.cursor, parts, job_start) {
            self.adopt();
            self.is_dated = false;
            self.read_from(Some(oldest));
        }
    }

    /// Goes on in the file's new place, if it was moved or copied within its directory.
    pub(super) async fn follow_move<M: Machine>(
        &mut self,
        machine: &mut M,
    ) -> Result<bool, M::Error> {
        let Some(moved) = rotation::find_moved(machine, &self.cursor).await? else {
            return Ok(false);
        };
        self.read_from(Some(moved));
        Ok(true)
    }

    /// Starts on the file after this one: `next`, or whatever the log's path names.
    pub(super) async fn next_generation<M: Machine>(
        &mut self,
        machine: &mut M,
        next: Option<FileInfo>,
        clock: Clock,
    ) -> Result<(), M::Error> {
        // The new file may be the work of a job that has replaced ours since the jobs were listed.
        self.notice_death(machine).await?;
        let rotated = self.cursor.rotated_path.is_some();
        let at_path = next.as_ref().is_none_or(|next| next.path == self.cursor.path);
        let mut is_new_writers = self.has_new_writer() && at_path;
        // The last job may have rotated its log and written on, before the new one began.
        if is_new_writers
            && self.cursor.open
            && let Some((new, next)) = self.writers.first().zip(next.as_ref())
        {
            is_new_writers =
                new.old_bytes(machine, next.stamp, next.created).await?.unwrap_or(0) == 0;
        }
        let goes_on = !is_new_writers && (rotated || !self.writers.is_empty());
        if goes_on || !self.cursor.open {
            self.finish(clock)
        } else {
            self.close(clock)
        }
        self.end_batch(clock);
        if self.replay.take().is_some() || !goes_on {
            self.ingest = Ingest::new(self.rules.clone());
        } else {
            self.ingest.next_file();
        }
        if !goes_on {
            self.clear_segment();
            (self.cursor.is_earlier, self.cursor.created, self.is_dated) = (false, None, false);
        }
        (self.handover, self.cut_at, self.likely_start) = (None, None, None);
        self.cursor.segment_start = 0;
        self.pending.points = self.pending.points.map(|_| (0, 0));
        (self.position, self.sizes, self.text_end, self.cursor.padded_size) = (0, None, 0, None);
        self.cursor.generation = self.cursor.generation.wrapping_add(1);
        self.cursor.follows_rotation = rotated;
        (self.cursor.anchor_end, self.cursor.anchor_hash) = (0, 0);
        self.read_from(next);
        self.pending.changed = true;

        // Until some of it is read, nothing would identify the file if it were rotated again.
        if let Some(ReadResult::Bytes { stamp, bytes }) =
            machine.read(&[self.request(SLICE_BYTES)]).await?.pop()
            && self.cursor.inode.is_none_or(|inode| inode == stamp.inode)
        {
            self.feed(machine, (0, &bytes), stamp, clock).await?;
            self.behind = true;
        }
        Ok(())
    }

    fn read_from(&mut self, file: Option<FileInfo>) {
        self.cursor.inode = file.as_ref().map(|file| file.stamp.inode);
        self.cursor.rotated_path =
            file.map(|file| file.path).filter(|path| *path != self.cursor.path);
        self.restart_replay();
        self.seen = None;
        self.behind = true;
    }
}
