//! Holds the first value of a doubtful name. A setting is printed once; a metric comes back.

use serde::{Deserialize, Serialize};

use super::position::Place;
use crate::shapes::{Binding, Field};
use crate::text::{Fingerprint, Form, Role};

/// A line with more names than this is taken for metrics at once.
pub const MAX_HELD: usize = 96;
/// After this many lines of metrics, what was printed before training is not coming back.
const START_UP_EXPIRY: u64 = 200;

/// The circumstances in which a line was printed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LineContext {
    /// Lines from the same print statement have the same layout.
    pub layout: Fingerprint,
    /// How many lines of metrics, and how many of settings, came before it.
    pub metric_lines: u64,
    pub setting_lines: u64,
    /// Metrics were printed more recently than settings.
    pub is_in_loop: bool,
    /// It is neither an entry in an indented list nor part of a sentence.
    pub is_bare: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HeldValue {
    pub value: f64,
    pub place: Place,
    pub time: Option<f64>,
    pub offset: u64,
    id: Fingerprint,
    occasion: LineContext,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PendingMetrics {
    /// The oldest first.
    held: Vec<HeldValue>,
}

/// One sighting of a doubtful field.
pub struct PendingValue<'a> {
    pub id: Fingerprint,
    pub field: &'a Field,
    pub place: Place,
    pub time: Option<f64>,
    pub occasion: LineContext,
}

impl PendingMetrics {
    /// Says whether this sighting shows a metric. If not, holds its value or an earlier one.
    pub fn review(&mut self, now: &PendingValue) -> bool {
        let earlier = self.held.iter().position(|held| held.id == now.id);
        if let Some(at) = earlier {
            let held = &self.held[at];
            if held.occasion.layout == now.occasion.layout {
                if shows_metric(held, now) {
                    return true;
                }
                if held.value == now.field.number.value {
                    return false;
                }
            }
        }
        if let Some(replaced) = earlier.or((self.held.len() >= MAX_HELD).then_some(0)) {
            self.held.remove(replaced);
        }
        self.held.push(HeldValue {
            value: now.field.number.value,
            place: now.place,
            time: now.time,
            offset: now.field.offset,
            id: now.id,
            occasion: now.occasion,
        });
        false
    }

    /// Gives back the first value of a name that has proved a metric, if it was on a like line.
    pub fn release(&mut self, id: Fingerprint, layout: Fingerprint) -> Option<HeldValue> {
        let at = self.held.iter().position(|held| held.id == id)?;
        Some(self.held.remove(at)).filter(|held| held.occasion.layout == layout)
    }

    /// Keeps checkpoints small once training is under way.
    pub fn expire(&mut self, metric_lines: u64) {
        if metric_lines.is_multiple_of(START_UP_EXPIRY) {
            self.held.retain(|held| held.occasion.metric_lines > 0);
        }
    }

    pub fn clear(&mut self) {
        self.held.clear();
    }
}

fn shows_metric(held: &HeldValue, now: &PendingValue) -> bool {
    let (then, field, now) = (held.occasion, now.field, now.occasion);
    let has_changed = held.value != field.number.value;
    if field.meaning.role == Role::Setting {
        return has_changed;
    }
    if now.metric_lines > then.metric_lines {
        return has_changed || then.is_in_loop && now.is_in_loop;
    }
    // With no sign of a training loop, a key may just recur in two sections of a configuration.
    let stands_alone = now.setting_lines == then.setting_lines && now.is_bare;
    let is_measured = field.link == Binding::Joined
        || field.link == Binding::Spaced && field.number.form == Form::Decimal;
    let is_result = field.meaning.role.is_result() || field.meaning.role == Role::ValueField;
    has_changed && (is_result || stands_alone && is_measured)
}
