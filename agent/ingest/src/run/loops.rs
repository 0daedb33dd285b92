//! The loops that a log counts through, and which of them is the outermost.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use super::reach::EpochCounts;
use crate::shapes::{Count, Record};
use crate::text::Unit;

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
    /// Its count comes from a bar.
    pub is_drawn: bool,
    pub pace: Pace,
    pub reach: EpochCounts,
    began_at_zero: bool,
    claimed_total: Option<u64>,
    has_risen: bool,
    first_update: u64,
    last_move: u64,
    last_update: u64,
}

impl Loop {
    pub fn step(&self) -> u64 {
        self.passed.saturating_add(self.current)
    }

    pub fn is_finished(&self) -> bool {
        self.total.is_some_and(|total| self.current >= total)
    }

    /// A loop that is counted from 0 ends at `199/200`, but a bar goes from 0 to its total.
    pub fn remaining(&self) -> Option<u64> {
        let total = self.total?;
        // People plan round numbers of epochs, so the 99 of `0/99` is the last one's number.
        let names_last = self.id.unit() == Unit::Epoch && total % 5 == 4 && total > 4;
        let last =
            total.saturating_sub((self.began_at_zero && !self.is_drawn && !names_last).into());
        Some(last.saturating_sub(self.current))
    }

    /// How many of its steps make an epoch.
    pub fn epoch_length(&self) -> Option<u64> {
        self.total.filter(|_| !self.reach.has_crossed_epochs()).or(self.reach.before())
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
    /// The same for a loss or a score on any data.
    last_result: u64,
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
        let restarts = updated.starts_pass(count, epoch, record, self.after_failure);
        let is_new_epoch = epoch != updated.epoch && count.value as u64 > updated.current;
        updated.reach.note(count.value as u64, is_new_epoch && updated.passed == 0, restarts);
        if restarts {
            let length = updated.current.saturating_add(u64::from(count.value == 0.0));
            updated.passed = updated.passed.saturating_add(updated.total.unwrap_or(length));
        } else {
            updated.trains |= self.last_metric >= updated.last_update && !updated.is_finished();
        }
        updated.has_risen |= count.value as u64 > updated.current;
        if count.value as u64 != updated.current {
            (updated.current, updated.last_move) = (count.value as u64, self.updates);
        }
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
            is_drawn: false,
            pace: Pace::default(),
            reach: EpochCounts::default(),
            began_at_zero: current == 0,
            claimed_total: None,
            has_risen: false,
            first_update: self.updates,
            last_move: self.updates,
            last_update: self.updates,
        });
        self.loops.len() - 1
    }

    pub fn forget(&mut self, id: LoopId) {
        self.loops.retain(|known| known.id != id);
    }

    pub fn note_training_metric(&mut self) {
        (self.last_metric, self.after_failure) = (self.updates, false);
    }

    pub fn note_result(&mut self) {
        self.last_result = self.updates;
    }

    /// Whether a result was printed since `known` got to its present count.
    pub fn has_result_for(&self, known: &Loop) -> bool {
        self.last_result >= known.last_move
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

    pub fn latest(&self, eligible: impl Fn(&Loop) -> bool) -> Option<&Loop> {
        self.loops.iter().filter(|known| eligible(known)).max_by_key(|known| known.last_update)
    }
}
