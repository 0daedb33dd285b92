//! One line that shows a failure, and which of two is nearer to its root.

use serde::{Deserialize, Serialize};

use super::launcher::rank_in;
use super::phrases::{RELAYS, STEP_CANCELLED};
use super::source_line::Lowered;
use super::traceback::Traceback;
use super::{SourceLine, Symptom};
use crate::Cause;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sign {
    pub symptom: Symptom,
    pub cause: Cause,
    /// The number, among the lines searched, of its own or of its traceback's first.
    began: u64,
    /// It gives an exception's name, and no message.
    is_bare: bool,
    pub is_chained: bool,
    pub is_uncaught: bool,
    /// A launcher printed it, so the job is over.
    pub is_report: bool,
    /// A scheduler stops a step both when it is told to and when one of its tasks has failed.
    pub stops_step: bool,
}

impl Sign {
    pub fn new(
        symptom: Symptom,
        source_line: &SourceLine,
        line: &Lowered,
        traceback: Option<Traceback>,
        now: u64,
    ) -> Self {
        let began = traceback.as_ref().map_or(now, |traceback| traceback.began);
        let Traceback { time, source, is_chained, is_uncaught, .. } = traceback.unwrap_or_default();
        let is_report = symptom == Symptom::Exited || line.has_any(RELAYS);
        let mut cause = source_line.cause(symptom.outcome());
        if is_report || symptom == Symptom::Collective || line.has("srun: ") {
            cause.rank = rank_in(line).or(cause.rank);
        }
        // Julia begins its report of a signal with its pid.
        cause.rank.take_if(|_| line.has("] signal "));
        (cause.time, cause.source) = (cause.time.or(time), source.filter(|_| !is_report));
        let stops_step = symptom == Symptom::Signalled && line.has(STEP_CANCELLED);
        let is_bare = !source_line.searched_message().trim_ascii_end().contains(' ');
        Sign { symptom, cause, began, is_bare, is_chained, is_uncaught, is_report, stops_step }
    }

    pub fn reads_as(&mut self, symptom: Symptom) {
        (self.symptom, self.cause.outcome) = (symptom, symptom.outcome());
    }

    pub fn continues(&self, earlier: &Sign) -> bool {
        self.is_chained && self.cause.rank == earlier.cause.rank
    }

    /// Whether this explains the failure better than `held`, which was printed before it.
    /// `is_apart`: its rank has not been seen to wait for another.
    pub fn displaces(&self, held: &Sign, is_apart: bool) -> bool {
        use Symptom::*;
        match (self.symptom, held.symptom) {
            // Once a collective has failed, the ranks in it go on to fail in all sorts of ways.
            (Crashed, LostPeer | Collective) => is_apart || self.precedes(held),
            (Collective, Crashed | Cancelled) => false,
            (Relayed | LostPeer | Collective, Diverged) => false,
            // A signal after a crash only clears up. Ctrl-C can break workers before it is raised.
            (Cancelled, Crashed) => {
                self.cause.text.contains("KeyboardInterrupt") && self.cause.rank == held.cause.rank
            }
            // A chain may begin with a bare `queue.Empty`, and only then say what is wrong.
            (Crashed, Crashed) if self.continues(held) => held.is_bare,
            (new, old) if new == old => self.precedes(held),
            (new, old) => new > old,
        }
    }

    /// Ranks that share a file may write out of order, so their own times come first.
    fn precedes(&self, other: &Sign) -> bool {
        match (self.cause.time, other.cause.time) {
            (Some(own), Some(theirs)) if own != theirs && !self.is_report => own < theirs,
            _ => self.began < other.began,
        }
    }
}
