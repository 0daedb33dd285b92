//! Gives each line a step and an epoch, from its own counters or from those before it.

use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::loops::{Loop, LoopId, Loops};
use crate::shapes::{Bar, Count, Record};
use crate::text::{Split, Unit};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub step: Option<u64>,
    pub epoch: Option<f64>,
}

/// Where a line's counters lie from the present position.
#[derive(Clone, Copy, PartialEq)]
pub enum Move {
    On,
    /// As a lagging rank, a redraw or another loop would also have them.
    MaybeBack,
    Back,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub loops: Loops,
    counters: Counters,
    epoch: Option<f64>,
    /// The loop whose count is the step of lines that print none.
    source: Option<LoopId>,
    /// It is only a bar that happened to be running.
    source_is_borrowed: bool,
    /// The rank that has come furthest.
    leader: Option<u32>,
}

impl Position {
    pub fn epoch(&self) -> Option<f64> {
        self.epoch
    }

    pub fn place(&self) -> Place {
        let step = self.source.and_then(|id| self.loops.get(id)).map(Loop::step);
        Place { step, epoch: self.epoch }
    }

    /// Settles what the numbers on a line count, where that depends on earlier lines.
    pub fn resolve(&mut self, record: &mut Record) {
        self.resolve_index(record);
        self.counters.resolve(record, self.epoch, &mut self.loops);
    }

    /// A leading number is the step in a log that has no other, and else a launcher's rank.
    fn resolve_index(&self, record: &mut Record) {
        let Some(index) = record.index else { return };
        let has_other_steps = self.source.is_some_and(|id| id.unit() != Unit::Index);
        if record.hints.has_firm_index && record.step.is_none()
            || !record.has_counter() && !has_other_steps && self.epoch.is_none()
        {
            let value = index.into();
            record.step = Some(Count { unit: Unit::Index, value, total: None, is_firm: false });
        } else {
            record.rank = record.rank.or(Some(index));
        }
    }

    /// Whether the line is from a rank that is behind another, and so repeats what that one said.
    pub fn lags(&self, record: &Record) -> bool {
        if record.rank.is_none() || record.rank == self.leader {
            return false;
        }
        let epoch = record.epoch.map(|epoch| epoch.value).or(self.epoch);
        let step = record.step.filter(|_| !record.is_held_out());
        match step.and_then(|step| Some((step.value as u64, self.loops.get(LoopId::of(step))?))) {
            Some((step, known)) => (epoch, step) < (known.epoch, known.current),
            None => epoch < self.epoch,
        }
    }

    /// Compares the counts as they are printed, before passes are added up.
    pub fn move_to(&self, record: &Record) -> Move {
        if self.lags(record) && !self.is_finished() {
            return Move::On;
        }
        let bar = record.bar.map(|bar| count_of(bar, record));
        let (epoch_bar, bar) =
            if bar.is_some_and(|bar| bar.unit == Unit::Epoch) { (bar, None) } else { (None, bar) };
        let epoch = record.epoch.or(epoch_bar).filter(|&epoch| !self.is_foreign(epoch, record));
        let epoch = epoch.map(|epoch| epoch.value).or(self.epoch);
        if epoch < self.epoch {
            return Move::Back;
        }
        let source = self.source.and_then(|id| self.loops.get(id));
        let Some((count, known)) = record.step.or(bar).zip(source) else { return Move::On };
        let value = count.value as u64;
        match () {
            _ if epoch > known.epoch || self.starts_evaluation(count) => Move::On,
            _ if LoopId::of(count) != known.id && count.unit == known.id.unit() => Move::MaybeBack,
            _ if LoopId::of(count) != known.id => Move::On,
            _ if value >= known.current && count.total.is_some() && count.total != known.total => {
                Move::MaybeBack
            }
            _ if value >= known.current => Move::On,
            // The next epoch's first frame may still show the name of the last.
            _ if epoch.is_some() && known.is_finished() => Move::MaybeBack,
            // Ranks that print no rank make the count fall back a little.
            _ if value > known.current / 2 || known.current <= 2 => Move::MaybeBack,
            _ => Move::Back,
        }
    }

    fn is_finished(&self) -> bool {
        self.loops.outermost(|_| true).is_some_and(Loop::is_finished)
    }

    /// Moves to where `record` is, and gives its place.
    pub fn follow(&mut self, record: &mut Record) -> Place {
        let start = self.place();
        if let Some(epoch) = record.epoch.filter(|&epoch| !self.is_foreign(epoch, record)) {
            self.epoch = Some(epoch.value);
            self.loops.update(epoch, self.epoch, record);
        }
        if let Some(bar) = record.bar.filter(|_| !record.is_held_out()) {
            self.follow_bar(bar, record);
        }
        if let Some(count) = record.other_count.filter(|_| !record.is_held_out()) {
            self.loops.update(count, self.epoch, record).trains = true;
        }
        if record.marker.is_none() && record.step.is_some_and(|step| self.starts_evaluation(step)) {
            record.mark_all(Split::Validation);
        }
        let mut own_step = None;
        match record.step {
            Some(step) if record.is_held_out() => {
                own_step = self.training_step_in(step);
                if own_step > start.step {
                    self.follow_step(step, record);
                }
            }
            Some(step) => self.follow_step(step, record),
            None if !record.fields.is_empty() && record.bar.is_none() => self.borrow_step(record),
            None => {}
        }
        let place = self.place();
        if place != start {
            self.leader = record.rank;
        }
        Place { step: own_step.or(place.step), ..place }
    }

    /// Beside the script's `5/10`, a library may count the same epochs from 0, or announce its own.
    fn is_foreign(&self, epoch: Count, record: &Record) -> bool {
        let is_ahead = |known: &Loop| {
            let lead = known.current as f64 - epoch.value;
            known.total.is_some() && (lead == 1.0 || lead > 0.0 && record.fields.is_empty())
        };
        epoch.total.is_none() && self.loops.get(LoopId::of(epoch)).is_some_and(is_ahead)
    }

    /// Within one epoch, `step 1/40` after `step 200/200` counts an evaluation's batches.
    fn starts_evaluation(&self, step: Count) -> bool {
        let has_trained = |known: &Loop| {
            known.is_finished() && known.total != step.total && known.epoch == self.epoch
        };
        step.total.is_some()
            && self.epoch.is_some()
            && (self.loops.get(LoopId::of(step)).is_some_and(has_trained)
                || self.is_second_pass(step))
    }

    /// New batches within one epoch, after those with the metrics have run out, are an evaluation.
    fn is_second_pass(&self, count: Count) -> bool {
        let has_trained = |known: &Loop| {
            known.id.unit() == Unit::Batch
                && known.trains
                && known.is_finished()
                && known.epoch == self.epoch
        };
        count.unit == Unit::Batch
            && self.epoch.is_some()
            && self.loops.get(LoopId::of(count)).is_none()
            && self.loops.iter().any(has_trained)
    }

    fn follow_step(&mut self, step: Count, record: &Record) {
        let updated = self.loops.update(step, self.epoch, record);
        updated.trains |= !record.fields.is_empty();
        (self.source, self.source_is_borrowed) = (Some(updated.id), false);
    }

    fn follow_bar(&mut self, bar: Bar, record: &mut Record) {
        let count @ Count { unit, .. } = count_of(bar, record);
        if unit == Unit::Epoch {
            self.epoch = Some(count.value);
        }
        let evaluates = record.marker.is_none() && self.is_second_pass(count);
        let updated = self.loops.update(count, self.epoch, record);
        updated.pace.note_bar(bar);
        updated.is_drawn = true;
        updated.evaluates |= evaluates;
        if updated.evaluates {
            record.mark_all(Split::Validation);
        } else if unit == Unit::Batch && !record.fields.is_empty() {
            updated.trains = true;
            (self.source, self.source_is_borrowed) = (Some(updated.id), false);
        }
    }

    /// An evaluation counts its own batches, but may also say at which training step it ran.
    fn training_step_in(&self, step: Count) -> Option<u64> {
        let is_comparable = |known: &Loop| {
            known.passed == 0 && step.total.is_none_or(|total| known.total == Some(total))
        };
        let is_training_step = match self.loops.get(LoopId::of(step)) {
            Some(known) => is_comparable(known),
            None => step.total.is_none(),
        };
        (step.unit != Unit::Batch && is_training_step).then_some(step.value as u64)
    }

    /// Metrics printed beside a running bar take its count, unless they sum up an epoch.
    fn borrow_step(&mut self, record: &Record) {
        let sums_up_epoch = record.epoch.is_some_and(|epoch| epoch.value.fract() == 0.0);
        if (self.source.is_none() || self.source_is_borrowed) && !sums_up_epoch {
            let is_running = |known: &Loop| {
                known.id.unit() == Unit::Batch && (known.trains || !known.is_finished())
            };
            if let Some(bar) = self.loops.outermost(is_running) {
                (self.source, self.source_is_borrowed) = (Some(bar.id), true);
            }
        }
    }
}

fn count_of(bar: Bar, record: &Record) -> Count {
    let unit = if bar.counts_epochs && record.epoch.is_none() { Unit::Epoch } else { Unit::Batch };
    Count { unit, value: bar.current as f64, total: bar.total, is_firm: true }
}
