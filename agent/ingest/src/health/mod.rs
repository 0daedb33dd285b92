//! How the job fares: its failure and the cause of that, its events, and whether it is at a chore.

mod classify;
mod ending;
mod events;
mod failure;
mod launcher;
mod phrases;
mod remark;
mod sign;
mod source_line;
mod spike;
mod symptom;
mod traceback;

use serde::{Deserialize, Serialize};

pub use classify::Echo;
pub(super) use ending::Ending;
pub(super) use remark::{Remark, is_prompt};
pub(super) use source_line::SourceLine;
pub(super) use symptom::Symptom;

use super::shapes::{Field, Record};
use super::text::Fingerprint;
use super::{Cause, EventKind, Outcome, Summary};
use classify::{is_exception, symptom_of};
use events::Events;
use failure::Failure;
pub(super) use failure::Step;
use phrases::{CHORES, GPU_ERRORS, START_UP};
use sign::Sign;
use source_line::Lowered;
use spike::Spikes;
use traceback::Tracebacks;

/// Until it has a loss to show, a bar may show NaN in its place for this many steps.
const PLACEHOLDER_STEPS: u64 = 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Health {
    failure: Option<Failure>,
    tracebacks: Tracebacks,
    /// The loss that is not finite, and the line on which it first was not.
    diverged: Option<(Fingerprint, Cause)>,
    has_had_finite_loss: bool,
    spikes: Spikes,
    events: Events,
    /// The latest training step.
    step: Option<u64>,
    /// How many lines have been searched. Unlike offsets, this goes on rising through a rotation.
    lines: u64,
}

/// What a line that is not plainly metrics has to say.
#[derive(Clone, Copy, Default)]
pub(super) struct Finding {
    pub symptom: Option<Symptom>,
    pub is_chore: bool,
    pub remark: Option<Remark>,
}

impl Health {
    pub fn summary(&self) -> Summary {
        let mut summary = Summary { events: self.events.latest(), ..Summary::default() };
        if let Some(failure) = &self.failure {
            failure.describe(&mut summary);
            summary.fatal = failure.is_fatal();
        }
        if let Some((_, cause)) = &self.diverged {
            if self.failure.as_ref().is_none_or(Failure::is_only_an_exit) {
                (summary.outcome, summary.evidence) = (Outcome::Nan, vec![cause.evidence()]);
            }
            if self.failure.as_ref().is_none_or(Failure::is_unexplained) {
                summary.cause = Some(cause.clone());
            }
        }
        summary
    }

    pub fn has_failure(&self) -> bool {
        self.failure.is_some()
    }

    /// The program has gone on from its error, if that is one that it can go on from. Returns it then.
    pub fn carry_on(&mut self) -> Option<Cause> {
        let failure = self.failure.as_ref().filter(|failure| !failure.is_fatal())?;
        self.events.extend(Some(failure.as_survived("the job")?));
        self.failure.take().map(Failure::into_cause)
    }

    /// Takes the line if it is a traceback's frame, whose code may mention any metric or failure.
    pub fn read_frame(&mut self, source_line: &SourceLine) -> bool {
        if !source_line.is_indented() {
            return false;
        }
        if let Some(failure) = &mut self.failure {
            failure.read_dumped_frame(source_line);
        }
        self.tracebacks.read_frame(source_line, self.lines)
    }

    /// Whether the line ends a traceback, though it may look like metrics: `ValueError: loss=7`.
    pub fn is_awaited(&self, source_line: &SourceLine) -> bool {
        !self.tracebacks.is_empty() && is_exception(source_line.message)
    }

    /// `is_under_way` says whether the job's loop has steps left.
    pub fn read_line(
        &mut self,
        source_line: &SourceLine,
        buffer: &mut String,
        is_under_way: &dyn Fn() -> bool,
    ) -> Finding {
        let line = Lowered::of(source_line.line, buffer);
        self.lines = self.lines.saturating_add(1);
        let symptom = self.find_symptom(source_line, &line, is_under_way);
        if symptom.is_none()
            && let Some(failure) = &mut self.failure
            && line.has_any(START_UP)
        {
            failure.note_start_up();
        }
        let remark = match symptom {
            Some(_) => Remark::of_failure(&line),
            // The message of an exception may go on over indented lines.
            None if source_line.is_indented() && self.has_failure() => None,
            None => Remark::of(&line),
        };
        Finding { symptom, is_chore: symptom.is_none() && line.has_any(CHORES), remark }
    }

    pub fn tells_of_chore(line: &str) -> bool {
        Lowered::of(line, &mut String::new()).has_any(CHORES)
    }

    fn find_symptom(
        &mut self,
        source_line: &SourceLine,
        line: &Lowered,
        is_under_way: &dyn Fn() -> bool,
    ) -> Option<Symptom> {
        if self.failure.as_mut().is_some_and(|failure| failure.read_report(source_line, line))
            || self.tracebacks.read_introduction(source_line, line, self.lines)
        {
            return None;
        }
        let is_raised = self.tracebacks.is_ended_by(source_line);
        let symptom = symptom_of(source_line.searched_message(), line, is_raised);
        let traceback = self.tracebacks.follow(source_line, symptom, self.lines);
        let stops_training = || line.has_any(GPU_ERRORS) && is_under_way();
        if traceback.as_ref().is_some_and(|traceback| traceback.is_harmless && !stops_training()) {
            // Only its frames may have shown that.
            if symptom != Some(Symptom::Announced) {
                self.failure.take_if(|failure| failure.is_only_announced());
            }
            return None;
        }
        let symptom = symptom?;
        if symptom == Symptom::Diverged {
            self.events.note_non_finite_loss(source_line, self.step, "the loss is nan".into());
        }
        self.note(Sign::new(symptom, source_line, line, traceback, self.lines));
        Some(symptom)
    }

    fn note(&mut self, sign: Sign) {
        if let Some(earlier) = self.failure.take_if(|failure| failure.is_superseded_by(&sign)) {
            self.events.extend(earlier.survival());
        }
        match &mut self.failure {
            Some(failure) => failure.add(sign),
            None => self.failure = Some(Failure::new(sign, self.step)),
        }
    }

    /// If training keeps moving on, it has survived its failure or been restarted.
    pub fn note_step(&mut self, step: Step) {
        self.step = step.number;
        if step.goes_back {
            self.spikes = Spikes::default();
        }
        if let Some(past) = self.failure.take_if(|failure| failure.is_outlived_by(step)) {
            self.events.extend(past.survival());
        }
        match self.failure {
            Some(_) => self.tracebacks.interrupt(step.rank),
            None => self.tracebacks.clear(),
        }
    }

    /// Takes the training loss of a line, with the layout that tells which statement printed it.
    pub fn note_loss(
        &mut self,
        loss: &Field,
        layout: Fingerprint,
        record: &Record,
        at: &SourceLine,
    ) {
        let (id, value) = (loss.meaning.id, loss.number.value);
        if value.is_finite() {
            self.has_had_finite_loss = true;
            self.diverged.take_if(|(known, _)| *known == id || loss.meaning.is_main_loss);
            if self.diverged.is_none() {
                self.events.note_finite_loss();
            }
            if let Some(detail) = self.spikes.note(loss, layout, record) {
                self.events.extend(Some(at.event(EventKind::LossSpike, self.step, detail)));
            }
        } else if self.diverged.is_none() && !self.is_placeholder(record) {
            self.diverged = Some((id, at.cause(Outcome::Nan)));
            let word = if value.is_nan() { "nan" } else { "infinite" };
            let detail = format!("{} is {word}", record.name(loss));
            self.events.note_non_finite_loss(at, self.step, detail);
        }
    }

    fn is_placeholder(&self, record: &Record) -> bool {
        !self.has_had_finite_loss && record.bar.is_some_and(|bar| bar.current < PLACEHOLDER_STEPS)
    }
}
