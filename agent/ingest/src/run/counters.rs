//! Counters that only the lines before them can explain.

use serde::{Deserialize, Serialize};

use super::loops::{LoopId, Loops};
use crate::shapes::{Count, Record};
use crate::text::Unit;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counters {
    /// The latest `batch 3/100` on a line of training metrics that has no epoch.
    latest_batch: Option<(f64, u64)>,
    /// In this log `batch 3/100` is batch 100 of epoch 3.
    slash_follows_epoch: bool,
    /// The line before began with a step that has no total.
    after_open_step: bool,
}

impl Counters {
    /// Corrects the counters of `record`. `epoch` is where the run was before it.
    pub fn resolve(&mut self, record: &mut Record, epoch: Option<f64>, loops: &mut Loops) {
        let after_open_step = std::mem::take(&mut self.after_open_step);
        let Some(step) = record.step.filter(|step| step.is_firm) else { return };
        match (step.unit, step.total) {
            (Unit::Step, None) => {
                self.after_open_step = !record.hints.has_late_step && !record.is_held_out()
            }
            // The second line of a report may end with how far the epoch has come.
            (Unit::Step, Some(_)) if after_open_step && record.hints.has_late_step => {
                record.step = None;
            }
            (Unit::Batch, Some(total)) if record.epoch.is_none() => {
                if !record.is_held_out() && epoch.is_none_or(|epoch| epoch == step.value) {
                    self.watch_total(step, total, loops);
                }
                if self.slash_follows_epoch {
                    record.epoch = Some(Count { unit: Unit::Epoch, total: None, ..step });
                    record.step = Some(Count { value: total as f64, total: None, ..step });
                }
            }
            _ => {}
        }
    }

    /// A total that rises while the count stands still is the real count.
    fn watch_total(&mut self, step: Count, total: u64, loops: &mut Loops) {
        if let Some((value, earlier)) = self.latest_batch.replace((step.value, total))
            && value == step.value
            && earlier < total
        {
            self.slash_follows_epoch = true;
            loops.forget(LoopId::of(Count { total: Some(earlier), ..step }));
        }
    }
}
