//! The kinds of failure that a line can show.

use serde::{Deserialize, Serialize};

use crate::Outcome;

/// A sign of failure. Of several, the latest in this order gives the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Symptom {
    /// The shell reports a signal that someone sent, which any of the others would explain.
    Killed,
    /// A traceback has begun.
    Announced,
    /// A launcher reports a failing exit status, which any of the others would explain.
    Exited,
    Diverged,
    /// Told to stop, which a launcher also does to the other ranks when one has crashed.
    Signalled,
    /// A launcher reports that one of its processes has failed.
    Relayed,
    /// A crash whose reason is on another line, if on any.
    Aborted,
    LostPeer,
    Crashed,
    Cancelled,
    Collective,
    OutOfMemory,
}

impl Symptom {
    pub fn outcome(self) -> Outcome {
        match self {
            Symptom::Diverged => Outcome::Nan,
            Symptom::Killed
            | Symptom::Announced
            | Symptom::Exited
            | Symptom::Relayed
            | Symptom::Aborted
            | Symptom::LostPeer
            | Symptom::Crashed => Outcome::Traceback,
            Symptom::Signalled | Symptom::Cancelled => Outcome::Cancelled,
            Symptom::Collective => Outcome::Nccl,
            Symptom::OutOfMemory => Outcome::Oom,
        }
    }

    /// Whether a rank would show it because another has failed.
    pub fn is_fallout(self) -> bool {
        matches!(self, Symptom::LostPeer | Symptom::Collective)
    }
}
