//! Finds the lines at which another job may have begun to write the log.

use serde::{Deserialize, Serialize};

use super::position::{Move, Position};
use crate::Break;
use crate::shapes::Record;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct BreakDetector {
    /// The counts on the first line of training metrics.
    start: Option<(Option<f64>, Option<f64>)>,
    has_gone_back: bool,
}

impl BreakDetector {
    /// Looks at a line of metrics before `position` has moved to it, and so at the counts as they
    /// are printed. `is_complete` is slow, and is asked only of a line that may be a break.
    pub fn check(
        &mut self,
        record: &Record,
        position: &Position,
        has_failed: bool,
        is_complete: impl Fn() -> bool,
    ) -> Option<Break> {
        let trains = record.fields.iter().any(|field| !field.is_held_out());
        // A job's first `Epoch 1/10` or `0/100` comes before its first metric.
        let has_total = record.counts().any(|count| count.total.is_some()) || record.bar.is_some();
        if record.is_held_out() || !(trains || has_total && record.fields.is_empty()) {
            return None;
        }
        let counts = (record.epoch.map(|it| it.value), record.step.map(|it| it.value));
        let moved = if self.start.is_some() { position.move_to(record) } else { Move::On };
        self.start = self.start.or(trains.then_some(counts));
        if moved == Move::On && !has_failed {
            return None;
        }
        let follows_ending = has_failed || is_complete();
        // A job that is done may name its best step or epoch again.
        let is_recap = follows_ending && !has_failed && !has_total && Some(counts) > self.start;
        let goes_back = !is_recap
            && (moved == Move::Back || moved == Move::MaybeBack && follows_ending && trains);
        let has_gone_back = self.has_gone_back;
        self.has_gone_back |= moved == Move::Back;
        let is_break = goes_back || has_failed && trains;
        is_break.then_some(Break {
            offset: record.offset,
            goes_back,
            follows_ending,
            has_gone_back,
        })
    }
}
