//! The outcome so far, with the lines that show it.

use serde::{Deserialize, Serialize};

use super::symptom::{STEP_CANCELLED, Symptom, TRACEBACK, is_exception, symptom_of};
use crate::ingest::shapes::Field;
use crate::ingest::text::{Fingerprint, head};
use crate::ingest::{Evidence, Outcome};

const MAX_EVIDENCE_LINES: usize = 4;
const MAX_EVIDENCE_BYTES: usize = 300;
/// What went wrong is said at the start of a line, even of a very long one.
const SEARCHED_BYTES: usize = 2048;
/// Other ranks may print one more step after a crash, and a job a few after its notice to stop.
const STEPS_TO_SURVIVE_CRASH: u8 = 2;
const STEPS_TO_SURVIVE_CANCELLING: u8 = 5;
/// Python prints a traceback after these, and carries on.
const HARMLESS_INTRODUCTIONS: [&str; 2] = ["exception ignored", "--- logging error ---"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Health {
    failure: Option<Symptom>,
    evidence: Vec<Evidence>,
    steps_since_failure: u8,
    traceback: Traceback,
    /// The loss that is not finite, and the line on which it first was not.
    diverged: Option<(Fingerprint, Evidence)>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Traceback {
    #[default]
    Outside,
    Inside,
    /// Announced as harmless, and perhaps begun.
    Harmless {
        has_begun: bool,
    },
}

/// A line, for the record.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub line: &'a str,
    /// The part after the prefix.
    pub message: &'a str,
    pub offset: u64,
}

impl Witness<'_> {
    fn is_frame(self) -> bool {
        self.message.starts_with([' ', '\t', '│', '╰'])
    }

    fn evidence(self) -> Evidence {
        let text = head(self.line.trim(), MAX_EVIDENCE_BYTES).to_owned();
        Evidence { offset: self.offset, text }
    }
}

impl Health {
    pub fn outcome(&self) -> (Outcome, Vec<Evidence>) {
        match (self.failure, &self.diverged) {
            (Some(Symptom::Exited | Symptom::Diverged) | None, Some((_, line))) => {
                (Outcome::Nan, vec![line.clone()])
            }
            (Some(failure), _) => (failure.outcome(), self.evidence.clone()),
            (None, None) => (Outcome::Ok, Vec::new()),
        }
    }

    /// Whether the line is a traceback's frame, whose code may mention any metric or failure.
    pub fn is_quoting(&self, witness: Witness) -> bool {
        self.traceback == Traceback::Inside
            && witness.is_frame()
            && !is_exception(witness.message.trim_ascii_start())
    }

    /// Looks for a failure on a line that is not plainly metrics.
    pub fn read_line(&mut self, witness: Witness, lower: &mut String) -> Option<Symptom> {
        head(witness.line, SEARCHED_BYTES).clone_into(lower);
        lower.make_ascii_lowercase();
        let message = head(witness.message, SEARCHED_BYTES);

        let starts_traceback = lower.contains(TRACEBACK);
        let before = self.traceback;
        self.traceback = match before {
            _ if HARMLESS_INTRODUCTIONS.iter().any(|phrase| lower.contains(phrase)) => {
                Traceback::Harmless { has_begun: false }
            }
            Traceback::Harmless { has_begun: false } if starts_traceback => {
                Traceback::Harmless { has_begun: true }
            }
            _ if starts_traceback => Traceback::Inside,
            _ if witness.is_frame() => before,
            _ => Traceback::Outside,
        };
        let is_harmless = matches!(self.traceback, Traceback::Harmless { .. })
            || before == Traceback::Harmless { has_begun: true } && !starts_traceback;
        if is_harmless {
            return None;
        }
        let ends_traceback = before == Traceback::Inside && self.failure == Some(Symptom::Crashed);
        let symptom = symptom_of(message.trim_ascii_start(), lower)
            .or(ends_traceback.then_some(Symptom::Crashed))?;
        let symptom = match (symptom, self.failure) {
            // What came first is the cause: the scheduler's signal, or a task's failure.
            (Symptom::Signalled, None) if lower.contains(STEP_CANCELLED) => Symptom::Cancelled,
            (Symptom::Signalled, Some(Symptom::Exited)) => Symptom::Exited,
            _ => symptom,
        };
        self.note(symptom, witness);
        Some(symptom)
    }

    fn note(&mut self, symptom: Symptom, witness: Witness) {
        self.steps_since_failure = 0;
        if Some(symptom) > self.failure {
            self.failure = Some(symptom);
            self.evidence.clear();
        }
        if Some(symptom) == self.failure && self.evidence.len() < MAX_EVIDENCE_LINES {
            self.evidence.push(witness.evidence());
        }
    }

    /// Training has moved on. If it keeps doing so, it has survived or been restarted.
    pub fn note_step(&mut self) {
        self.traceback = Traceback::Outside;
        let Some(failure) = self.failure else { return };
        self.steps_since_failure = self.steps_since_failure.saturating_add(1);
        let needed = match failure.outcome() {
            Outcome::Cancelled => STEPS_TO_SURVIVE_CANCELLING,
            _ => STEPS_TO_SURVIVE_CRASH,
        };
        if self.steps_since_failure >= needed {
            self.failure = None;
            self.evidence.clear();
        }
    }

    pub fn note_loss(&mut self, loss: &Field, witness: Witness) {
        if !loss.number.value.is_finite() {
            self.diverged.get_or_insert_with(|| (loss.meaning.id, witness.evidence()));
        } else {
            self.diverged.take_if(|(id, _)| *id == loss.meaning.id || loss.meaning.is_main_loss);
        }
    }
}
