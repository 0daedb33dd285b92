//! What records mean for the run: which fields are points, where the run is, and how it fares.

mod curves;
mod health;
mod kind;
mod loops;
mod pace;
mod position;
mod probation;
mod section;
mod symptom;

use serde::{Deserialize, Serialize};

pub(super) use health::Witness;

use super::shapes::{Field, Link, Record};
use super::text::{Fingerprint, Form, Role, Split};
use super::{Point, Summary};
use curves::{Curves, Latest};
use health::Health;
use kind::{Kind, Trust};
use position::{Place, Position};
use probation::{Occasion, Probation, Sighting};
use section::Section;
use symptom::Symptom;

/// Memory that is reused from line to line, and holds nothing between them.
#[derive(Default)]
pub(super) struct Scratch {
    pub text: String,
    seen: Vec<Fingerprint>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Run {
    position: Position,
    section: Section,
    curves: Curves,
    probation: Probation,
    health: Health,
    metric_lines: u64,
    setting_lines: u64,
    /// Settings were printed more recently than metrics.
    is_among_settings: bool,
    /// Where training was at its latest metric.
    last_trained: Place,
}

/// What all the points of one record share.
#[derive(Clone, Copy)]
struct Context {
    kind: Kind,
    place: Place,
    moment: Fingerprint,
    occasion: Occasion,
    lags: bool,
}

impl Run {
    pub fn has_curves(&self) -> bool {
        !self.curves.is_empty()
    }

    pub fn summary(&self) -> Summary {
        let (outcome, evidence) = self.health.outcome();
        Summary {
            progress: self.position.loops.progress(),
            outcome,
            evidence,
            ..Summary::default()
        }
    }

    /// Held values belong to offsets in the old file.
    pub fn next_file(&mut self) {
        self.probation.clear();
    }

    pub fn read(
        &mut self,
        record: &mut Record,
        witness: Witness,
        scratch: &mut Scratch,
        sink: &mut dyn FnMut(Point<'_>),
    ) {
        if self.health.is_quoting(witness) && record.bar.is_none() {
            return;
        }
        let kind = self.judge(record);
        self.section.apply(record, kind);
        let has_fields = record.fields.iter().any(|field| kind.trust(field) != Trust::None);
        let is_measurement = has_fields && kind == Kind::Metrics && record.hints.prose < 2;
        if !is_measurement && let Some(symptom) = self.health.read_line(witness, &mut scratch.text)
        {
            self.position.loops.note_failure();
            if symptom != Symptom::Diverged || !record.has_counter() {
                return;
            }
        }
        if kind == Kind::Settings {
            self.setting_lines = self.setting_lines.saturating_add(1);
            self.is_among_settings = true;
        }
        if !has_fields && kind != Kind::Metrics {
            return;
        }
        self.position.resolve_index(record);
        if has_fields && self.repeats_line(record) {
            return;
        }
        let context = self.locate(record, kind);
        scratch.seen.clear();
        let mut trains = false;
        for field in &record.fields {
            let is_point = self.read_field(field, record, context, scratch, sink);
            trains |= is_point && !field.split().is_some_and(Split::is_held_out);
        }
        if trains {
            self.note_training(record, context.place, witness);
        }
    }

    /// An indented `aux_loss: 0.4` in the midst of settings is one of them, unless it comes back.
    fn judge(&self, record: &Record) -> Kind {
        let is_entry = record.hints.is_indented
            && record.bar.is_none()
            && record.fields.len() + usize::from(record.has_counter()) == 1
            && [record.epoch, record.step].iter().flatten().all(|count| count.total.is_none());
        let is_lone_decimal = matches!(&record.fields[..], [field] if field.number.form == Form::Decimal)
            && record.hints.texts == 0
            && record.hints.settings == 1;
        match Kind::of(record) {
            Kind::Metrics if is_entry && self.is_among_settings && !self.has_curves() => {
                Kind::Unsure
            }
            // A schedule may print its `epsilon: 0.95` on a line of its own.
            Kind::Settings if self.has_curves() && is_lone_decimal => Kind::Unsure,
            kind => kind,
        }
    }

    /// Ranks that print no rank give themselves away by printing the very same line.
    fn repeats_line(&mut self, record: &Record) -> bool {
        if record.bar.is_some() || !record.has_counter() {
            return false;
        }
        let epoch = record.epoch.map(|epoch| epoch.value).or(self.position.epoch());
        let position = Fingerprint::default()
            .with_number(epoch)
            .with_number(record.step.map(|step| step.value))
            .with(record.is_held_out().into());
        let add = |line: Fingerprint, field: &Field| {
            line.and(field.meaning.id).with(field.number.value.to_bits())
        };
        self.curves.repeats_line(record.fields.iter().fold(position, add))
    }

    fn locate(&mut self, record: &mut Record, kind: Kind) -> Context {
        let lags = self.position.lags(record);
        let place = if lags { self.position.place() } else { self.position.follow(record) };
        // All the batches of an evaluation are at one training step.
        let batch = record.step.map(|step| step.value).or(record.bar.map(|bar| bar.current as f64));
        let moment = Fingerprint::default()
            .with(place.step.unwrap_or(u64::MAX))
            .with_number(place.epoch.filter(|_| record.bar.is_none() || place.step.is_none()))
            .with_number(batch.filter(|_| record.is_held_out()));
        if kind == Kind::Metrics {
            self.metric_lines = self.metric_lines.saturating_add(1);
            self.is_among_settings = false;
            self.probation.expire(self.metric_lines);
        }
        let first_name = record.fields.first().map(|field| field.meaning.id).unwrap_or_default();
        let occasion = Occasion {
            layout: first_name
                .with(record.fields.len() as u64)
                .with(record.hints.prose as u64)
                .with(record.hints.is_indented.into()),
            metric_lines: self.metric_lines,
            setting_lines: self.setting_lines,
            is_in_loop: self.metric_lines > 0 && !self.is_among_settings,
            is_bare: !record.hints.is_indented && record.hints.prose <= 1,
        };
        Context { kind, place, moment, occasion, lags }
    }

    /// Gives `sink` the field's point if it is one, and says whether it was.
    fn read_field(
        &mut self,
        field: &Field,
        record: &Record,
        context: Context,
        scratch: &mut Scratch,
        sink: &mut dyn FnMut(Point<'_>),
    ) -> bool {
        let trust = context.kind.trust(field);
        let (name, id) = curve_name(field, record, &mut scratch.text);
        if trust == Trust::None || scratch.seen.contains(&id) {
            return false;
        }
        scratch.seen.push(id);
        let Context { place, moment, occasion, .. } = context;
        let (value, time) = (field.number.value, record.time);
        let new = Latest { id, value, moment, layout: occasion.layout, rank: record.rank };
        let latest = self.curves.find(id);
        if latest
            .as_ref()
            .is_some_and(|latest| is_repeat(&new, latest, field, record, context.lags))
        {
            return false;
        }
        let is_established = latest.as_ref().is_some_and(|latest| {
            latest.layout == new.layout || occasion.is_in_loop && field.link != Link::Loose
        });
        if trust == Trust::Doubtful && !is_established {
            let sighting = Sighting { name, id, field, place, time, occasion };
            if !self.probation.review(&sighting) {
                return false;
            }
        }
        if latest.is_none()
            && let Some(first) = self.probation.release(id, new.layout)
        {
            let Place { step, epoch } = first.place;
            sink(Point {
                name,
                value: first.value,
                step,
                epoch,
                time: first.time,
                offset: first.offset,
            });
        }
        match latest {
            Some(latest) => *latest = new,
            None => self.curves.insert(new),
        }
        sink(Point {
            name,
            value,
            step: place.step,
            epoch: place.epoch,
            time,
            offset: field.offset,
        });
        true
    }

    fn note_training(&mut self, record: &Record, place: Place, witness: Witness) {
        self.position.loops.note_training_metric();
        if place != self.last_trained
            || place.step.is_none()
                && record.fields.iter().any(|field| field.meaning.role.is_result())
        {
            self.health.note_step();
        }
        self.last_trained = place;
        let mut losses = record.fields.iter().filter(|field| {
            field.meaning.role == Role::Loss && !field.split().is_some_and(Split::is_held_out)
        });
        if let Some(loss) =
            losses.clone().find(|loss| loss.meaning.is_main_loss).or_else(|| losses.next())
        {
            self.health.note_loss(loss, witness);
        }
    }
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
                && field.link != Link::Pattern =>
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
