//! A failure, from its first sign until the job has ended or outlived it.

use serde::{Deserialize, Serialize};

use super::launcher::Report;
use super::sign::Sign;
use super::source_line::Lowered;
use super::traceback::{frame, is_own};
use super::{SourceLine, Symptom};
use crate::{Cause, Event, EventKind, Evidence, Outcome, Summary};

const MAX_EVIDENCE_LINES: usize = 4;
/// Other ranks may print one more step after a crash, and a job a few after its notice to stop.
const STEPS_TO_SURVIVE_CRASH: u8 = 2;
const STEPS_TO_SURVIVE_CANCELLING: u8 = 5;
/// The steps of one rank say little about another.
const STEPS_TO_VOUCH_FOR_ANOTHER_RANK: u8 = 10;
/// `python -m` prints its traceback first, and only then the output that it had buffered.
const BUFFERED_BYTES: u64 = 16 << 10;

/// Training has moved on.
#[derive(Clone, Copy)]
pub struct Step {
    pub number: Option<u64>,
    pub rank: Option<u32>,
    pub offset: u64,
    /// It lies before the step that came before it, as after a restart from a checkpoint.
    pub goes_back: bool,
    /// It completes the job's progress.
    pub is_last: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    /// It gives the outcome, which `evidence` shows.
    worst: Symptom,
    evidence: Vec<Evidence>,
    /// The sign that is nearest to the root.
    root: Sign,
    /// The ranks that have waited for another in vain, a bit each.
    waiting: u64,
    report: Report,
    /// The training step at its first sign.
    step: Option<u64>,
    steps_since: u8,
    /// Where an exception was printed that nothing caught.
    uncaught_at: Option<u64>,
    /// The job is known to have died, so any training after this is a restart.
    was_fatal: bool,
    has_started_up: bool,
}

impl Failure {
    pub fn new(mut sign: Sign, step: Option<u64>) -> Self {
        if sign.stops_step {
            sign.reads_as(Symptom::Cancelled);
        }
        let mut failure = Failure {
            worst: sign.symptom,
            evidence: Vec::new(),
            root: sign.clone(),
            waiting: 0,
            report: Report::default(),
            step,
            steps_since: 0,
            uncaught_at: None,
            was_fatal: false,
            has_started_up: false,
        };
        failure.add(sign);
        failure
    }

    pub fn describe(&self, summary: &mut Summary) {
        (summary.outcome, summary.evidence) = (self.worst.outcome(), self.evidence.clone());
        let cause = summary.cause.insert(self.root.cause.clone());
        // A launcher's other lines count the ranks of their own host only.
        if let Report::Named(rank) = self.report
            && (self.root.is_report || cause.rank.is_none())
        {
            cause.rank = Some(rank);
        }
    }

    pub fn into_cause(self) -> Cause {
        self.root.cause
    }

    /// Whether a traceback has begun, and nothing else has gone wrong.
    pub fn is_only_announced(&self) -> bool {
        self.worst == Symptom::Announced && self.evidence.len() == 1
    }

    /// Whether a launcher or the interpreter has shown that a process died of it.
    pub fn is_fatal(&self) -> bool {
        // PyTorch puts the rank before the lines of an exception that nothing has caught.
        let is_a_ranks =
            self.root.cause.text.starts_with("[rank") && self.root.cause.source.is_some();
        self.was_fatal || is_a_ranks
    }

    /// Whether a loss that is not finite is the worse news.
    pub fn is_only_an_exit(&self) -> bool {
        self.worst <= Symptom::Diverged
    }

    /// Whether such a loss would be the better explanation.
    pub fn is_unexplained(&self) -> bool {
        self.root.symptom <= Symptom::Diverged || self.root.symptom == Symptom::Relayed
    }

    pub fn add(&mut self, mut sign: Sign) {
        if sign.symptom == Symptom::Signalled && self.worst == Symptom::Exited {
            sign.reads_as(Symptom::Exited);
        }
        // Only its last line will show whether a traceback is of this failure or of a new one.
        if sign.symptom != Symptom::Announced {
            (self.steps_since, self.has_started_up) = (0, false);
        }
        self.was_fatal |= sign.is_report || sign.is_uncaught;
        self.uncaught_at = sign.is_uncaught.then_some(sign.cause.offset).or(self.uncaught_at);
        if sign.symptom > self.worst {
            self.worst = sign.symptom;
            self.evidence.clear();
        }
        if sign.symptom == self.worst && self.evidence.len() < MAX_EVIDENCE_LINES {
            self.evidence.push(sign.cause.evidence());
        }
        let bit = sign.cause.rank.map_or(0, |rank| 1 << (rank % u64::BITS));
        let is_apart = bit & !self.waiting != 0;
        self.waiting |= if sign.symptom.is_fallout() { bit } else { 0 };

        let is_chain = sign.continues(&self.root);
        if sign.displaces(&self.root, is_apart) {
            std::mem::swap(&mut self.root, &mut sign);
        }
        // Of a chain of exceptions, only one may have passed through the job's own code.
        if is_chain && !self.root.cause.source.as_ref().is_some_and(is_own) {
            let own = sign.cause.source.filter(is_own);
            self.root.cause.source = own.or(self.root.cause.source.take());
        }
    }

    /// After a segmentation fault Python may dump its stack, the innermost frame first.
    pub fn read_dumped_frame(&mut self, source_line: &SourceLine) {
        let cause = &mut self.root.cause;
        if cause.source.is_none() && cause.text.contains("Fatal Python error") {
            let dumped =
                frame(source_line.searched_message()).filter(|it| it.1.starts_with(" in "));
            cause.source = dumped.map(|(source, _)| source).filter(is_own);
        }
    }

    /// Follows a launcher's closing report, and says whether the line is about a later failure.
    pub fn read_report(&mut self, source_line: &SourceLine, line: &Lowered) -> bool {
        if self.was_fatal {
            self.report.read(source_line.searched_message().trim_ascii_end(), line);
        }
        self.report == Report::LaterFailures
    }

    pub fn note_start_up(&mut self) {
        self.has_started_up = true;
    }

    /// Whether `sign` is of a new failure, in a job that went on from this one or was restarted.
    pub fn is_superseded_by(&self, sign: &Sign) -> bool {
        let is_cancelled = self.root.cause.outcome == Outcome::Cancelled;
        let went_on = self.has_started_up || self.steps_since > 0 && !is_cancelled;
        let is_new_error = !sign.is_report
            && !sign.is_chained
            && sign.cause.rank == self.root.cause.rank
            && matches!(sign.symptom, Symptom::Crashed | Symptom::Cancelled | Symptom::OutOfMemory);
        went_on && is_new_error || self.was_fatal && self.has_started_up && !sign.is_report
    }

    /// Counts a training step, and says whether the failure is now a thing of the past.
    pub fn is_outlived_by(&mut self, step: Step) -> bool {
        if step.goes_back {
            (self.was_fatal, self.has_started_up, self.uncaught_at) = (true, true, None);
        }
        let flushed = |at: u64| (at..at.saturating_add(BUFFERED_BYTES)).contains(&step.offset);
        if self.uncaught_at.is_some_and(flushed) {
            return false;
        }
        self.steps_since = self.steps_since.saturating_add(1);
        let rank = self.root.cause.rank;
        let is_another_rank = rank.is_some() && rank != step.rank && !self.was_fatal;
        let needed = match (self.worst.outcome(), is_another_rank, step.is_last) {
            (Outcome::Cancelled, ..) => STEPS_TO_SURVIVE_CANCELLING,
            (_, true, false) => STEPS_TO_VOUCH_FOR_ANOTHER_RANK,
            (_, false, true) if !self.was_fatal => 1,
            _ => STEPS_TO_SURVIVE_CRASH,
        };
        self.steps_since >= needed
    }

    /// The event of a failure that is past, if training went on from it without a restart.
    pub fn survival(&self) -> Option<Event> {
        self.as_survived("training").filter(|_| self.steps_since > 0)
    }

    /// `None` unless it is an error that a process can go on from.
    pub fn as_survived(&self, subject: &str) -> Option<Event> {
        let what = match self.root.symptom {
            _ if self.was_fatal => return None,
            Symptom::Announced | Symptom::LostPeer | Symptom::Crashed => "an error",
            Symptom::Collective => "an NCCL error",
            Symptom::OutOfMemory => "running out of memory",
            _ => return None,
        };
        let (offset, time) = (self.root.cause.offset, self.root.cause.time);
        let detail = format!("{subject} went on after {what}");
        Some(Event { kind: EventKind::ErrorSurvived, offset, step: self.step, time, detail })
    }
}
