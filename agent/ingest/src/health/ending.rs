//! What a log says of its end: that training is done, that a process has died, or that the
//! program has carried on from an error which no training step follows.

use serde::{Deserialize, Serialize};

use super::remark::Remark;
use super::traceback::frame;
use super::{Finding, Health, SourceLine, Step, Symptom};
use crate::{Cause, Outcome, Purpose, Summary};

/// The line that says so may itself give a step, and another rank may print one more.
const STEPS_AFTER_DONE: u8 = 2;
/// After this many, an error is too far from the end of the log to explain an exit.
const LINES_AFTER_ERROR: u8 = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ending {
    done: Option<Done>,
    has_trained: bool,
    serves: bool,
    /// A process is known to have died of the present failure.
    has_died: bool,
    traceback: TracebackStart,
    /// The last line was a warning, or said that the program goes on.
    is_excused: bool,
    /// The last error that has not counted as a failure, and for how many more lines it is kept.
    last_error: Option<(Cause, u8)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Done {
    /// How many more steps show that training has gone on. `None` if only a step back does.
    steps_allowed: Option<u8>,
}

/// How far out the latest traceback goes. One that nothing caught begins at the program's top.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum TracebackStart {
    #[default]
    Top,
    /// Its first frame is yet to come.
    Awaited,
    /// It begins in a function, which caught the exception and printed it.
    Handler,
}

impl Ending {
    pub fn is_done(&self) -> bool {
        self.done.is_some()
    }

    pub fn describe(&self, summary: &mut Summary) {
        summary.done = self.is_done();
        summary.fatal |= self.has_died && summary.cause.is_some();
        summary.last_error = self.last_error.clone().map(|(cause, _)| cause);
        summary.purpose = self.serves.then_some(Purpose::Server);
    }

    /// Takes a line of a traceback.
    pub fn note_frame(&mut self, source_line: &SourceLine) {
        let Some((_, function)) = frame(source_line.searched_message()) else { return };
        if self.traceback == TracebackStart::Awaited {
            // A process that `multiprocessing` started prints its own death.
            let is_worker = function.ends_with("in _bootstrap");
            let is_top = is_worker || function.contains("in <module>");
            self.has_died |= is_worker;
            self.traceback = if is_top { TracebackStart::Top } else { TracebackStart::Handler };
        }
    }

    /// Takes any other line. `is_complete` says whether training had come to its end before it.
    pub fn note_line(
        &mut self,
        (source_line, finding): (&SourceLine, Finding),
        health: &mut Health,
        is_complete: bool,
    ) {
        // A script around a job that has crashed says "Retrying" or "Training finished" all the same.
        let was_handled = self.traceback == TracebackStart::Handler;
        let carries_on = match (finding.symptom, finding.remark) {
            (_, Some(Remark::Death)) => {
                self.has_died = true;
                false
            }
            (Some(Symptom::Announced), _) => {
                self.traceback = TracebackStart::Awaited;
                return;
            }
            (Some(_), _) => was_handled && (self.is_excused || self.serves),
            (_, Some(Remark::Continuation)) => was_handled || is_complete,
            (_, Some(Remark::Result)) => is_complete,
            (_, Some(Remark::Completion)) => was_handled && is_complete,
            _ => false,
        };
        let survived = (carries_on && !self.has_died).then(|| health.carry_on()).flatten();
        let is_complaint = finding.remark == Some(Remark::Complaint) && !health.has_failure();
        match survived.or_else(|| is_complaint.then(|| source_line.cause(Outcome::Ok))) {
            Some(cause) => self.last_error = Some((cause, LINES_AFTER_ERROR)),
            None => drop(self.last_error.take_if(|(_, lines_left)| {
                *lines_left = lines_left.saturating_sub(1);
                *lines_left == 0
            })),
        }
        self.has_died &= health.has_failure();
        self.is_excused = matches!(finding.remark, Some(Remark::Continuation | Remark::Warning));
        match finding.remark {
            _ if health.has_failure() => {}
            Some(Remark::TrainerStop) => self.done = Some(Done { steps_allowed: None }),
            Some(Remark::EarlyStop) if !self.has_trained => {}
            Some(Remark::Completion | Remark::EarlyStop) => self.note_done(),
            Some(Remark::Greeting) => self.serves = true,
            _ => {}
        }
    }

    pub fn note_done(&mut self) {
        self.done.get_or_insert(Done { steps_allowed: Some(STEPS_AFTER_DONE) });
    }

    pub fn note_step(&mut self, step: Step, is_loss: bool) {
        (self.has_trained, self.last_error) = (true, None);
        self.serves &= !is_loss;
        self.done.take_if(|Done { steps_allowed }| {
            *steps_allowed = steps_allowed.map(|steps| steps.saturating_sub(1));
            step.goes_back || *steps_allowed == Some(0)
        });
    }
}
