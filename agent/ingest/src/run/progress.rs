//! The job's progress: how far its outermost loop has come, and what remains of it.

use super::loops::{Loop, Loops};
use crate::Progress;
use crate::text::Unit;

/// A loop that is reported in fewer strides than this must show its very last step.
const LEAST_STRIDES: u64 = 20;

/// `stride` is how many steps lie between two reports.
pub fn progress_of(loops: &Loops, stride: u64) -> Option<Progress> {
    let outer = loops.outermost(|_| true).or_else(|| loops.latest(|_| true))?;
    // A bar counts what is done, while `Epoch 3/10` names what is under way.
    let is_under_way = outer.id.unit() == Unit::Epoch && !outer.is_drawn;
    let inner = loops
        .latest(|known| known.id.unit() != Unit::Epoch && known.trains && !known.evaluates)
        .filter(|_| is_under_way);
    let share_left = if is_under_way { share_left_of_epoch(loops, outer, inner) } else { 0.0 };
    let per_second = outer.pace.per_second().or_else(|| {
        let inner = inner?;
        Some(inner.pace.per_second()? / inner.epoch_length().filter(|&length| length > 0)? as f64)
    });
    let complete = has_made_last_report(outer, stride) && share_left == 0.0 && spans_job(outer);
    let seconds_left = outer
        .pace
        .seconds_left()
        .or_else(|| Some((outer.remaining()? as f64 + share_left) / per_second?));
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
        complete,
    })
}

/// A loop that reports every tenth step from 0 ends with `990/1000`.
fn has_made_last_report(outer: &Loop, stride: u64) -> bool {
    let skips_steps = outer.id.unit() != Unit::Epoch
        && !outer.is_drawn
        && outer.total.is_some_and(|total| stride <= total / LEAST_STRIDES);
    outer.remaining().is_some_and(|steps| steps == 0 || skips_steps && steps < stride)
}

/// From 1 when the epoch has only been announced, to 0 when the log shows its end.
fn share_left_of_epoch(loops: &Loops, epochs: &Loop, inner: Option<&Loop>) -> f64 {
    match inner.filter(|inner| inner.epoch == epochs.epoch) {
        Some(inner) if inner.remaining() == Some(0) || inner.reach.is_as_far_as_before() => 0.0,
        Some(inner) => inner.epoch_length().map_or(1.0, |length| {
            length.saturating_sub(inner.reach.in_epoch()).max(1) as f64 / length.max(1) as f64
        }),
        None if loops.has_result_for(epochs) => 0.0,
        None => 1.0,
    }
}

/// A full bar may only have loaded data, or gone through one of an unknown number of epochs.
fn spans_job(outer: &Loop) -> bool {
    // A log that gives epochs as fractions counts its steps across them.
    let is_in_epoch = outer.epoch.is_some_and(|epoch| epoch.fract() == 0.0);
    let may_be_inner = is_in_epoch && !outer.reach.has_crossed_epochs();
    matches!(outer.id.unit(), Unit::Epoch | Unit::GlobalStep)
        || outer.trains && outer.passed == 0 && !may_be_inner
}
