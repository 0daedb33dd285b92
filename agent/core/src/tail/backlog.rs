//! When the lines were written that a log already had as reading began. Few have timestamps, so
//! they are taken to have come at a steady rate of bytes.

use gpuwatch_proto::{Backlog, LogBatch};

use super::state::Tail;
use crate::{
    ingest::Clock,
    machine::{Machine, Stamp},
};

/// Lines that are younger than this are as good as new.
const LEAST_SECONDS: f64 = 5.0;

impl Tail {
    /// Takes the stamp of a file that is about to be read for the first time on this connection.
    pub(super) async fn find_backlog<M: Machine>(
        &mut self,
        machine: &mut M,
        stamp: Stamp,
        clock: Clock,
    ) -> Result<(), M::Error> {
        let end_time = (stamp.modified as f64).min(clock.now);
        let last_seen = (self.cursor.modified > 0).then_some(self.cursor.modified as f64);
        let is_handed_over = self.cursor.open && self.has_new_writer();
        let job_start = self.job_start().filter(|_| !is_handed_over);
        let earlier = [last_seen, job_start, self.caught_up].into_iter().flatten();
        let start_time = earlier.reduce(f64::max).map_or(end_time, |time| time.min(end_time));
        let is_old = stamp.size > self.position && start_time < clock.now - LEAST_SECONDS;
        // The size of a padded file says nothing of its text.
        self.backlog = (is_old && !self.is_padded(machine, stamp.size).await?).then_some(Backlog {
            start: self.position,
            end: stamp.size,
            start_time: Some(start_time),
            end_time: Some(end_time),
        });
        Ok(())
    }

    /// A segment begins at the position, and its writer can have written nothing before it started.
    pub(super) fn move_backlog(&mut self) {
        let job_start = self.job_start();
        let Some(backlog) = &mut self.backlog else { return };
        let start_time = job_start.unwrap_or(time_at(backlog, self.position));
        backlog.start_time = Some(start_time.max(backlog.start_time()).min(backlog.end_time()));
        backlog.start = self.position;
    }

    fn job_start(&self) -> Option<f64> {
        self.writers.first()?.start_time
    }
}

/// For each of a batch's samples, about when its line was written, if it is from a backlog.
pub fn estimated_times(batch: &LogBatch) -> Vec<Option<f64>> {
    let mut times = vec![None; batch.samples.len()];
    let Some(backlog) = batch.backlog.filter(|it| it.start < it.end) else { return times };
    // A line was written by the time that the next began.
    let mut line_start = batch.cursor.as_ref().map_or(backlog.end, |cursor| cursor.offset);
    let mut line_end = line_start;
    for (time, sample) in times.iter_mut().zip(&batch.samples).rev() {
        if sample.offset < line_start {
            (line_start, line_end) = (sample.offset, line_start);
        }
        *time = (sample.offset < backlog.end).then_some(time_at(&backlog, line_end));
    }
    times
}

fn time_at(backlog: &Backlog, offset: u64) -> f64 {
    let written = offset.min(backlog.end).saturating_sub(backlog.start);
    let share = written as f64 / backlog.end.saturating_sub(backlog.start).max(1) as f64;
    backlog.start_time() + share * (backlog.end_time() - backlog.start_time())
}
