//! Tells a spike of the training loss from its noise. In doubt, it is noise.

use serde::{Deserialize, Serialize};

use crate::shapes::{Field, Record};
use crate::text::Fingerprint;

/// Nothing is judged until this many values have shown what is usual, nor as soon after a spike.
const WARM_UP_VALUES: u8 = 20;
/// A spike is this many times the recent highs.
const LEAST_FACTOR: f64 = 2.0;
/// It clears them by this many times the largest earlier rise.
const LEAST_RISES: f64 = 5.0;
/// It also undoes this share of the loss at the end of the warm-up, which a blip near zero does not.
const LEAST_SHARE_OF_SCALE: f64 = 0.5;
/// With each value, the recent high comes this much nearer to it.
const HIGH_DECAY: f64 = 0.2;
/// With each value, the largest rise fades by this factor: to a half in 700 values.
const RISE_MEMORY: f64 = 0.999;
/// The losses of reinforcement learning and of adversaries jump in healthy runs.
const RESTLESS_NAMES: [&str; 8] =
    ["rew", "return", "policy", "critic", "actor", "entropy_loss", "disc", "adv"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spikes {
    /// The name and the print statement: an epoch's sum may have the name of a batch's loss.
    watched: Fingerprint,
    /// How many other losses have come since its last value.
    absences: u8,
    values: u8,
    previous: f64,
    /// The count on its latest line.
    count: f64,
    high: f64,
    largest_rise: f64,
    scale: f64,
}

impl Spikes {
    /// Takes a finite loss, and describes it if it is a spike.
    pub fn note(&mut self, loss: &Field, layout: Fingerprint, record: &Record) -> Option<String> {
        let (id, value) = (loss.meaning.id.and(layout), loss.number.value);
        if id != self.watched && self.absences < self.values {
            self.absences += 1;
            return None;
        }
        // A loss that reaches zero or below has no scale to be judged by.
        if id != self.watched || value <= 0.0 || self.previous <= 0.0 {
            *self = Spikes { watched: id, previous: value, high: value, ..Spikes::default() };
        }
        let count = record.step.map(|step| step.value).or(record.bar.map(|bar| bar.current as f64));
        let count = count.unwrap_or_default();
        // A new pass resets running means, and may be a new model's.
        let is_spike = count >= self.count && self.is_far_out(value) && !is_restless(record);
        let before = self.previous;
        self.absorb(value, count);
        is_spike.then(|| {
            self.values = 1;
            format!("{} rose from {} to {}", record.name(loss), rounded(before), rounded(value))
        })
    }

    fn is_far_out(&self, value: f64) -> bool {
        let least_rise = (LEAST_RISES * self.largest_rise).max(LEAST_SHARE_OF_SCALE * self.scale);
        self.values >= WARM_UP_VALUES
            && value >= LEAST_FACTOR * self.high
            && value - self.high >= least_rise
    }

    fn absorb(&mut self, value: f64, count: f64) {
        if self.values < WARM_UP_VALUES {
            (self.values, self.scale) = (self.values + 1, self.high);
        }
        self.largest_rise = (self.largest_rise * RISE_MEMORY).max(value - self.previous);
        self.high = value.max(self.high + (value - self.high) * HIGH_DECAY);
        (self.previous, self.count, self.absences) = (value, count, 0);
    }
}

fn is_restless(record: &Record) -> bool {
    record.fields.iter().any(|field| {
        let name = record.name(field).to_ascii_lowercase();
        let is_player = |letter| {
            name.split(['_', '/', ' ']).any(|word| word == letter) && name.contains("loss")
        };
        RESTLESS_NAMES.iter().any(|word| name.contains(word)) || is_player("d") || is_player("g")
    })
}

/// With three significant digits.
fn rounded(value: f64) -> String {
    match value {
        100.0..1e6 => format!("{value:.0}"),
        10.0..100.0 => format!("{value:.1}"),
        1.0..10.0 => format!("{value:.2}"),
        0.1..1.0 => format!("{value:.3}"),
        0.01..0.1 => format!("{value:.4}"),
        _ => format!("{value:.2e}"),
    }
}
