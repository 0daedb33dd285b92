//! What records mean for the run: which fields are points, and where the run is.

mod breaks;
mod counters;
mod curves;
mod kind;
mod loops;
mod pace;
mod pending;
mod points;
mod position;
mod progress;
mod reach;
mod section;
mod units;

use serde::{Deserialize, Serialize};

use super::health::{Ending, Finding, Health, Remark, SourceLine, Step, Symptom};
use super::shapes::{Field, Record};
use super::text::Role;
use super::{Break, Point, Progress, Summary};
use breaks::BreakDetector;
use kind::{FieldVerdict, Kind};
use pending::LineContext;
use points::{Context, Points, SeenNames};
use position::{Place, Position};
use progress::progress_of;
use section::Section;
use units::Units;

/// With this many more values than stray words, a line is a report even if it is indented.
const DENSE_FIELDS: usize = 3;

/// Memory that is reused from line to line, and is in no checkpoint.
#[derive(Default)]
pub(super) struct Scratch {
    pub text: String,
    seen: SeenNames,
    /// Those found in the bytes that are being fed.
    pub breaks: Vec<Break>,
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
    at_chore: bool,
    units: Units,
    ending: Ending,
    /// How many steps lay between the last two reports of training.
    stride: u64,
    breaks: BreakDetector,
}

impl Run {
    pub fn has_curves(&self) -> bool {
        !self.points.curves.is_empty()
    }

    pub fn summary(&self) -> Summary {
        let mut summary =
            Summary { progress: self.progress(), at_chore: self.at_chore, ..self.health.summary() };
        self.ending.describe(&mut summary);
        summary
    }

    fn progress(&self) -> Option<Progress> {
        let mut progress = progress_of(&self.position.loops, self.stride)?;
        progress.complete |= self.ending.is_done();
        Some(progress)
    }

    fn is_complete(&self) -> bool {
        self.ending.is_done() || self.progress().is_some_and(|progress| progress.complete)
    }

    pub fn has_ended(&self) -> bool {
        self.health.has_failure() || self.is_complete()
    }

    pub fn end_writer(&mut self) {
        self.points.curves.forget_lines();
        self.points.curves.forget_moments();
    }

    /// Held values belong to offsets in the old file.
    pub fn next_file(&mut self) {
        self.points.pending.clear();
    }

    pub fn read(
        &mut self,
        record: &mut Record,
        source_line: &SourceLine,
        scratch: &mut Scratch,
        sink: &mut dyn FnMut(Point<'_>),
    ) {
        if record.bar.is_none() && self.health.read_frame(source_line) {
            return self.ending.note_frame(source_line);
        }
        if record.hints.is_quoted && !self.section.admits_quoted(record) {
            record.reset(record.offset);
        }
        let kind = Kind::of(record).in_context(record, self.is_among_settings, self.has_curves());
        self.section.apply(record, kind);
        let has_fields = record.fields.iter().any(|field| kind.trust(field) != FieldVerdict::None);
        let is_measurement = has_fields && kind == Kind::Metrics && record.hints.prose < 2;
        let (loops, stride, is_done) = (&self.position.loops, self.stride, self.ending.is_done());
        let is_under_way = || !is_done && progress_of(loops, stride).is_some_and(|it| !it.complete);
        let finding = match is_measurement && !self.health.is_awaited(source_line) {
            true => Finding { remark: remark_of(record), ..Finding::default() },
            false => self.health.read_line(source_line, &mut scratch.text, &is_under_way),
        };
        let was_complete = self.health.has_failure() && self.is_complete();
        self.ending.note_line((source_line, finding), &mut self.health, was_complete);
        if let Some(symptom) = finding.symptom {
            self.position.loops.note_failure();
            self.points.curves.forget_lines();
            // The numbers in an error message are not metrics, but `step 7: loss is nan` is one.
            if symptom != Symptom::Diverged || !record.has_counter() {
                return;
            }
        }
        self.count_line(kind);
        self.at_chore |= finding.is_chore || record.is_held_out();
        if !has_fields && kind != Kind::Metrics {
            return;
        }
        let fields = record.fields.iter_mut().filter(|field| field.scale.is_some());
        fields
            .filter(|it| kind.trust(it) != FieldVerdict::None)
            .for_each(|it| self.units.convert(it));
        self.position.resolve(record);
        if kind == Kind::Metrics {
            let mut breaks = self.breaks;
            let has_failed = self.health.has_failure();
            scratch
                .breaks
                .extend(breaks.check(record, &self.position, has_failed, || self.is_complete()));
            self.breaks = breaks;
        }
        if has_fields && self.points.repeats_line(record, self.position.epoch()) {
            return;
        }
        let lags = self.position.lags(record);
        let start = self.position.place();
        let place = if lags { start } else { self.position.follow(record) };
        let is_chore = finding.is_chore || is_evaluation(record);
        self.at_chore = is_chore || self.at_chore && place == start;
        if record.has_result() {
            self.position.loops.note_result();
        }
        let context = Context { kind, place, occasion: self.occasion_of(record), lags };
        if self.points.emit(record, context, (&mut scratch.text, &mut scratch.seen), sink) {
            self.note_training(record, context, source_line);
            self.at_chore &= is_chore || place.step.is_some() || !record.has_result();
        }
    }

    fn count_line(&mut self, kind: Kind) {
        match kind {
            Kind::Metrics => {
                self.metric_lines = self.metric_lines.saturating_add(1);
                self.is_among_settings = false;
                self.points.pending.expire(self.metric_lines);
            }
            Kind::Settings => {
                self.setting_lines = self.setting_lines.saturating_add(1);
                self.is_among_settings = true;
            }
            Kind::Unsure | Kind::Prose => {}
        }
    }

    fn occasion_of(&self, record: &Record) -> LineContext {
        let hints = record.hints;
        let first_name = record.fields.first().map(|field| field.meaning.id).unwrap_or_default();
        let counts = record.fields.len() << 16 ^ hints.prose << 1 ^ usize::from(hints.is_indented);
        let is_dense = record.fields.len() >= DENSE_FIELDS + hints.prose;
        LineContext {
            layout: first_name.with(counts as u64),
            metric_lines: self.metric_lines,
            setting_lines: self.setting_lines,
            is_in_loop: self.metric_lines > 0 && !self.is_among_settings,
            is_bare: !hints.is_indented && hints.prose <= 1 || is_dense,
        }
    }

    fn note_training(&mut self, record: &Record, context: Context, source_line: &SourceLine) {
        let (place, last) =
            (context.place, std::mem::replace(&mut self.last_trained, context.place));
        self.position.loops.note_training_metric();
        let losses = record
            .fields
            .iter()
            .filter(|field| field.meaning.role == Role::Loss && !field.is_held_out());
        let loss = losses.min_by_key(|loss| !loss.meaning.is_main_loss);
        if let Some((step, last)) = place.step.zip(last.step).filter(|(step, last)| step > last) {
            self.stride = step - last;
        }
        // In a log without steps, each result stands for one.
        if place != last || place.step.is_none() && record.has_result() {
            let step = Step {
                number: place.step,
                rank: record.rank,
                offset: source_line.offset,
                goes_back: place.step < last.step || place.epoch < last.epoch,
                is_last: self.health.has_failure() && self.is_complete(),
            };
            self.health.note_step(step);
            self.ending.note_step(step, loss.is_some());
        }
        if sums_up_training(record) {
            self.ending.note_done();
        }
        if let Some(loss) = loss {
            // The rows of a box are no longer at hand.
            let line =
                if source_line.line.is_empty() { record.name(loss) } else { source_line.line };
            let source_line =
                SourceLine { line, offset: loss.offset, rank: record.rank, ..*source_line };
            self.health.note_loss(loss, context.occasion.layout, record, &source_line);
        }
    }
}

/// What a line of metrics says: an evaluation's result is work done.
fn remark_of(record: &Record) -> Option<Remark> {
    (is_evaluation(record) && record.has_result()).then_some(Remark::Result)
}

/// Transformers says that it is done only by giving the time that it took.
fn sums_up_training(record: &Record) -> bool {
    record.fields.first().is_some_and(|field| record.name(field) == "train_runtime")
}

fn is_evaluation(record: &Record) -> bool {
    record.is_held_out() || record.has_values() && record.fields.iter().all(Field::is_held_out)
}
