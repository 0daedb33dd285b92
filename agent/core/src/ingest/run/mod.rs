//! What records mean for the run: which fields are points, where the run is, and how it fares.

mod counters;
mod curves;
mod health;
mod kind;
mod loops;
mod pace;
mod points;
mod position;
mod probation;
mod progress;
mod reach;
mod section;
mod symptom;

use serde::{Deserialize, Serialize};

pub(super) use health::Witness;

use super::shapes::Record;
use super::text::{Fingerprint, Role};
use super::{Point, Summary};
use health::Health;
use kind::{Kind, Trust};
use points::{Context, Points};
use position::{Place, Position};
use probation::Occasion;
use progress::progress_of;
use section::Section;
use symptom::Symptom;

/// With this many more values than stray words, a line is a report even if it is indented.
const DENSE_FIELDS: usize = 3;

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
    points: Points,
    health: Health,
    metric_lines: u64,
    setting_lines: u64,
    /// Settings were printed more recently than metrics.
    is_among_settings: bool,
    /// Where training was at its latest metric.
    last_trained: Place,
}

impl Run {
    pub fn has_curves(&self) -> bool {
        !self.points.curves.is_empty()
    }

    pub fn summary(&self) -> Summary {
        let (outcome, evidence) = self.health.outcome();
        Summary {
            progress: progress_of(&self.position.loops),
            outcome,
            evidence,
            ..Summary::default()
        }
    }

    pub fn end_writer(&mut self) {
        self.points.curves.forget_lines();
        self.points.curves.forget_moments();
    }

    /// Held values belong to offsets in the old file.
    pub fn next_file(&mut self) {
        self.points.probation.clear();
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
        if record.hints.is_quoted && !self.section.admits_quoted(record) {
            record.reset(record.offset);
        }
        let kind = Kind::of(record).in_context(record, self.is_among_settings, self.has_curves());
        self.section.apply(record, kind);
        let has_fields = record.fields.iter().any(|field| kind.trust(field) != Trust::None);
        let is_measurement = has_fields && kind == Kind::Metrics && record.hints.prose < 2;
        if !is_measurement && let Some(symptom) = self.health.read_line(witness, &mut scratch.text)
        {
            self.position.loops.note_failure();
            self.points.curves.forget_lines();
            // The numbers in an error message are not metrics, but `step 7: loss is nan` is one.
            if symptom != Symptom::Diverged || !record.has_counter() {
                return;
            }
        }
        self.count_line(kind);
        if !has_fields && kind != Kind::Metrics {
            return;
        }
        self.position.resolve(record);
        if has_fields && self.points.repeats_line(record, self.position.epoch()) {
            return;
        }
        let lags = self.position.lags(record);
        let place = if lags { self.position.place() } else { self.position.follow(record) };
        if record.has_result() {
            self.position.loops.note_result();
        }
        let context = Context { kind, place, occasion: self.occasion_of(record), lags };
        if self.points.emit(record, context, scratch, sink) {
            self.note_training(record, place, witness);
        }
    }

    fn count_line(&mut self, kind: Kind) {
        match kind {
            Kind::Metrics => {
                self.metric_lines = self.metric_lines.saturating_add(1);
                self.is_among_settings = false;
                self.points.probation.expire(self.metric_lines);
            }
            Kind::Settings => {
                self.setting_lines = self.setting_lines.saturating_add(1);
                self.is_among_settings = true;
            }
            Kind::Unsure | Kind::Prose => {}
        }
    }

    fn occasion_of(&self, record: &Record) -> Occasion {
        let hints = record.hints;
        let first_name = record.fields.first().map(|field| field.meaning.id).unwrap_or_default();
        let counts = record.fields.len() << 16 ^ hints.prose << 1 ^ usize::from(hints.is_indented);
        let is_dense = record.fields.len() >= DENSE_FIELDS + hints.prose;
        Occasion {
            layout: first_name.with(counts as u64),
            metric_lines: self.metric_lines,
            setting_lines: self.setting_lines,
            is_in_loop: self.metric_lines > 0 && !self.is_among_settings,
            is_bare: !hints.is_indented && hints.prose <= 1 || is_dense,
        }
    }

    fn note_training(&mut self, record: &Record, place: Place, witness: Witness) {
        self.position.loops.note_training_metric();
        // In a log without steps, each result stands for one.
        if place != self.last_trained || place.step.is_none() && record.has_result() {
            self.health.note_step();
        }
        self.last_trained = place;
        let losses = record
            .fields
            .iter()
            .filter(|field| field.meaning.role == Role::Loss && !field.is_held_out());
        if let Some(loss) = losses.min_by_key(|loss| !loss.meaning.is_main_loss) {
            // The rows of a box are no longer at hand.
            let line = if witness.line.is_empty() { record.name(loss) } else { witness.line };
            self.health.note_loss(loss, Witness { line, offset: loss.offset, ..witness });
        }
    }
}
