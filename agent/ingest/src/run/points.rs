//! Turns the fields of a record into points: names them, and drops repeats and doubtful ones.

use serde::{Deserialize, Serialize};

use super::curves::{Curves, Latest};
use super::kind::{FieldVerdict, Kind};
use super::pending::{LineContext, PendingMetrics, PendingValue};
use super::position::Place;
use crate::Point;
use crate::shapes::{Binding, Field, Record};
use crate::text::{Fingerprint, Split};

/// What all the points of one record share.
#[derive(Clone, Copy)]
pub struct Context {
    pub kind: Kind,
    pub place: Place,
    pub occasion: LineContext,
    /// The record is from a rank that is behind another.
    pub lags: bool,
}

/// The names on one line, as a hash table, since a line may have thousands.
#[derive(Default)]
pub struct SeenNames(Vec<Option<Fingerprint>>);

impl SeenNames {
    fn reset(&mut self, names: usize) {
        self.0.clear();
        self.0.resize((2 * names).next_power_of_two(), None);
    }

    /// Says whether the name is new.
    fn insert(&mut self, id: Fingerprint) -> bool {
        let mut at = id.slot(self.0.len());
        while self.0[at].is_some_and(|other| other != id) {
            at = (at + 1) % self.0.len();
        }
        self.0[at].replace(id).is_none()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Points {
    pub curves: Curves,
    pub pending: PendingMetrics,
}

impl Points {
    /// Ranks that print no rank give themselves away by printing the very same line.
    pub fn repeats_line(&mut self, record: &Record, current_epoch: Option<f64>) -> bool {
        if record.bar.is_some() || !record.has_counter() {
            return false;
        }
        let position = Fingerprint::default()
            .with_number(record.epoch.map(|epoch| epoch.value).or(current_epoch))
            .with_number(record.step.map(|step| step.value))
            .with(record.is_held_out().into());
        let fields =
            record.fields.iter().map(|field| field.meaning.id.with(field.number.value.to_bits()));
        self.curves.repeats_line(fields.fold(position, Fingerprint::and))
    }

    /// Gives `sink` the points of `record`, and says whether any was a training metric.
    pub fn emit(
        &mut self,
        record: &Record,
        context: Context,
        (buffer, seen): (&mut String, &mut SeenNames),
        sink: &mut dyn FnMut(Point<'_>),
    ) -> bool {
        let Context { kind, place, occasion, lags } = context;
        let (moment, layout, time) = (moment_of(record, place), occasion.layout, record.time);
        let mut has_training_metric = false;
        seen.reset(record.fields.len());
        for field in &record.fields {
            let trust = kind.trust(field);
            let (name, id) = curve_name(field, record, buffer);
            if trust == FieldVerdict::None || !seen.insert(id) {
                continue;
            }
            let new = Latest { id, value: field.number.value, moment, layout, rank: record.rank };
            let latest = self.curves.find(id);
            if latest.as_deref().is_some_and(|latest| is_repeat(&new, latest, field, record, lags))
            {
                continue;
            }
            let is_established = latest.as_deref().is_some_and(|latest| {
                latest.layout == layout || occasion.is_in_loop && field.link != Binding::Loose
            });
            let sighting = || PendingValue { id, field, place, time, occasion };
            if trust == FieldVerdict::Doubtful
                && !is_established
                && !self.pending.review(&sighting())
            {
                continue;
            }
            let mut give = |value, Place { step, epoch }, time, offset| {
                sink(Point { name, value, step, epoch, time, offset });
            };
            if let Some(latest) = latest {
                *latest = new;
            } else {
                self.curves.insert(new);
                if let Some(first) = self.pending.release(id, layout) {
                    give(first.value, first.place, first.time, first.offset);
                }
            }
            give(new.value, place, time, field.offset);
            has_training_metric |= !field.is_held_out();
        }
        has_training_metric
    }
}

/// What tells two moments of a run apart.
fn moment_of(record: &Record, place: Place) -> Fingerprint {
    // A bar's last frame and the next epoch's first are at the same step.
    let epoch = place.epoch.filter(|_| record.bar.is_none() || place.step.is_none());
    // All the batches of an evaluation are at one training step.
    let batch = record.step.map(|step| step.value).or(record.bar.map(|bar| bar.current as f64));
    Fingerprint::default()
        .with(place.step.unwrap_or(u64::MAX))
        .with_number(epoch)
        .with_number(batch.filter(|_| record.is_held_out()))
}

/// The printed name, after `val/` or `test/` if only its line says that it is held out.
fn curve_name<'a>(
    field: &Field,
    record: &'a Record,
    buffer: &'a mut String,
) -> (&'a str, Fingerprint) {
    match field.context {
        Some(split)
            if split.is_held_out()
                && field.meaning.split.is_none()
                && field.link != Binding::Pattern =>
        {
            buffer.clear();
            buffer.extend([split.prefix(), record.name(field)]);
            (buffer, Fingerprint::of(buffer))
        }
        _ => (record.name(field), field.meaning.id),
    }
}

fn is_repeat(new: &Latest, latest: &Latest, field: &Field, record: &Record, lags: bool) -> bool {
    let is_same_moment = new.moment == latest.moment;
    if new.rank.is_some() && latest.rank.is_some() && new.rank != latest.rank {
        return lags || is_same_moment;
    }
    if new.value.to_bits() != latest.value.to_bits() {
        return false;
    }
    // An epoch's bar keeps showing the last validation's results.
    let is_left_over = record.bar.is_some()
        && record.epoch.is_some()
        && field.meaning.split.is_some_and(Split::is_held_out);
    let has_own_step = record.step.is_some() || record.bar.is_some();
    let is_restated = new.layout != latest.layout;
    is_left_over || is_same_moment && (has_own_step || is_restated)
}
