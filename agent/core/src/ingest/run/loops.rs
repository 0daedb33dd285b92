//! The loops that a log counts through, and which of them is the job's progress.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use crate::ingest::Progress;
use crate::ingest::shapes::{Count, Record};
use crate::ingest::text::Unit;

const MAX_LOOPS: usize = 8;

/// Batches have no name, so only their totals tell their loops apart.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LoopId(Unit, Option<u64>);

impl LoopId {
    pub fn of(count: Count) -> Self {
        LoopId(count.unit, count.total.filter(|_| count.unit == Unit::Batch))
    }

    pub fn unit(self) -> Unit {
        self.0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Loop {
    pub id: LoopId,
    pub current: u64,
    pub total: Option<u64>,
    /// The steps of all earlier passes. Only an inner loop has any.
    pub passed: u64,
    /// The epoch in which it last moved.
    pub epoch: Option<f64>,
    /// Training metrics were printed while it ran.
    pub trains: bool,
    /// It runs over held-out data, though nothing on its lines says so.
    pub evaluates: bool,
    pub pace: Pace,
    claimed_total: Option<u64>,
    has_risen: bool,
    first_update: u64,
    last_update: u64,
}

impl Loop {
    pub fn step(&self) -> u64 {
        self.passed.saturating_add(self.current)
    }

    pub fn is_finished(&self) -> bool {
        self.total.is_some_and(|total| self.current >= total)
    }

    fn seconds_left(&self) -> Option<f64> {
        self.pace.seconds_left().or_else(|| Some(self.remaining()? / self.pace.per_second()?))
    }

    fn remaining(&self) -> Option<f64> {
        self.total.map(|total| total.saturating_sub(self.current) as f64)
    }

    /// A count that falls has begun another pass, unless the job went back to a checkpoint.
    fn starts_pass(
        &self,
        count: Count,
        epoch: Option<f64>,
        record: &Record,
        after_failure: bool,
    ) -> bool {
        let current = count.value as u64;
        let is_next_epoch = epoch > self.epoch && epoch.is_some_and(|epoch| epoch.fract() == 0.0);
        match self.id.unit() {
            Unit::Epoch | Unit::GlobalStep | Unit::Index => false,
            // Some logs print one line an epoch, always at the same batch.
            _ if current == self.current => {
                let is_redraw =
                    record.fields.is_empty() || record.bar.is_some() && !self.is_finished();
                is_next_epoch && (count.total.is_some() || !self.has_risen) && !is_redraw
            }
            _ if current > self.current => false,
            _ if is_next_epoch => true,
            _ if after_failure && self.passed == 0 => false,
            // Ranks that each draw a bar make its count fall back a little.
            Unit::Batch => current <= self.current / 2 && (self.current > 2 || self.is_finished()),
            _ => self.passed > 0 && epoch != self.epoch,
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Loops {
    loops: Vec<Loop>,
    updates: u64,
    /// The value of `updates` when a training metric was last printed.
    last_metric: u64,
    /// The job has failed, and printed no training metric since.
    after_failure: bool,
}

impl Loops {
    pub fn get(&self, id: LoopId) -> Option<&Loop> {
        self.loops.iter().find(|known| known.id == id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Loop> {
        self.loops.iter()
    }

    pub fn update(&mut self, count: Count, epoch: Option<f64>, record: &Record) -> &mut Loop {
        self.updates = self.updates.saturating_add(1);
        let id = LoopId::of(count);
        let known = self.loops.iter().position(|known| known.id == id);
        let at = known.unwrap_or_else(|| self.begin(id, count.value as u64, epoch));
        let updated = &mut self.loops[at];
        if updated.starts_pass(count, epoch, record, self.after_failure) {
            let length = updated.current.saturating_add(u64::from(count.value == 0.0));
            updated.passed = updated.passed.saturating_add(updated.total.unwrap_or(length));
        } else {
            updated.trains |= self.last_metric >= updated.last_update && !updated.is_finished();
        }
        updated.has_risen |= count.value as u64 > updated.current;
        updated.current = count.value as u64;
        let claim = record
            .claimed_total
            .filter(|&total| id.unit() == Unit::Step && total >= updated.current);
        let confirmed_claim = claim.filter(|_| updated.has_risen && claim == updated.claimed_total);
        (updated.total, updated.claimed_total) =
            (count.total.or(confirmed_claim).or(updated.total), claim);
        (updated.epoch, updated.last_update) = (epoch, self.updates);
        updated.pace.note_time(updated.step(), record.time);
        updated
    }

    fn begin(&mut self, id: LoopId, current: u64, epoch: Option<f64>) -> usize {
        if self.loops.len() >= MAX_LOOPS {
            let worth = |at: &usize| {
                let known = &self.loops[*at];
                (
                    known.id.unit() != Unit::Batch,
                    known.trains && known.passed == 0 && !known.is_finished(),
                    known.last_update,
                )
            };
            self.loops.remove((0..self.loops.len()).min_by_key(worth).unwrap_or(0));
        }
        self.loops.push(Loop {
            id,
            current,
            total: None,
            passed: 0,
            epoch,
            trains: id.unit() == Unit::Epoch,
            evaluates: false,
            pace: Pace::default(),
            claimed_total: None,
            has_risen: false,
            first_update: self.updates,
            last_update: self.updates,
        });
        self.loops.len() - 1
    }

    pub fn note_training_metric(&mut self) {
        (self.last_metric, self.after_failure) = (self.updates, false);
    }

    pub fn note_failure(&mut self) {
        self.after_failure = true;
    }

    /// The outermost of the `eligible` loops: one that never restarts, and that no later one has
    /// taken over from.
    pub fn outermost(&self, eligible: impl Fn(&Loop) -> bool) -> Option<&Loop> {
        let is_over = |old: &Loop| {
            let succeeds =
                |new: &Loop| new.first_update > old.last_update && (new.trains || !old.trains);
            old.is_finished() && old.id.unit() != Unit::Epoch && self.loops.iter().any(succeeds)
        };
        self.loops
            .iter()
            .filter(|known| {
                eligible(known) && known.passed == 0 && !known.evaluates && !is_over(known)
            })
            .max_by_key(|known| {
                // Without a total, steps say more than epochs do.
                let is_telling = (known.id.unit() == Unit::Epoch) == known.total.is_some();
                (known.trains, known.total.is_some(), is_telling, Reverse(known.first_update))
            })
    }

    pub fn progress(&self) -> Option<Progress> {
        let latest = || self.loops.iter().max_by_key(|known| known.last_update);
        let outer = self.outermost(|_| true).or_else(latest)?;

        let inner = self.inner_bar(outer);
        let per_second = outer.pace.per_second().or_else(|| {
            let inner = inner?;
            Some(inner.pace.per_second()? / inner.total.filter(|&total| total > 0)? as f64)
        });
        let rest_of_pass = inner.and_then(Loop::seconds_left).unwrap_or(0.0);
        let seconds_left = outer
            .pace
            .seconds_left()
            .or_else(|| Some(outer.remaining()? / per_second? + rest_of_pass));
        let unit = match outer.id.unit() {
            Unit::Epoch => "epoch",
            Unit::Episode => "episode",
            Unit::Round => "round",
            Unit::Index | Unit::Batch | Unit::Step | Unit::GlobalStep => "step",
        };
        Some(Progress {
            current: outer.current,
            total: outer.total,
            unit: unit.to_owned(),
            per_second,
            seconds_left,
        })
    }

    /// The loop over one epoch's batches.
    fn inner_bar(&self, outer: &Loop) -> Option<&Loop> {
        let is_inner =
            |known: &&Loop| known.id.unit() == Unit::Batch && known.trains && !known.evaluates;
        let inner = self.loops.iter().filter(is_inner).max_by_key(|known| known.last_update);
        inner.filter(|_| outer.id.unit() == Unit::Epoch)
    }
}
