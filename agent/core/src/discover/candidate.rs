//! A file that may be a job's log.

use crate::tail::Holder;

/// Logs that are written in turn, as ranks' are, must not keep taking each other's places.
const STALE_SECONDS: i64 = 60;

/// How sure it is that a file is a job's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// The job's stdout or stderr ends up in it.
    Stream,
    /// The job has it open, though perhaps only to give to a child.
    Open,
    /// The command line points to it, and it has been written since the job started.
    Named,
    /// It is where a tool that the job may be using writes.
    Guessed,
    /// It is a recent log near the job. That counts only if there is no other.
    Nearby,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Candidate {
    pub path: String,
    pub reason: String,
    pub strength: Strength,
    /// Its size, if it has been listed in this very update.
    pub size: Option<u64>,
    /// Its size when it was first listed.
    pub first_size: Option<u64>,
    /// When it was last written, if it has been listed.
    pub modified: Option<i64>,
    /// Who had it open for the job at the last look.
    pub holder: Option<Holder>,
    /// The job has too many logs, and this one is among its older.
    pub is_surplus: bool,
}

impl Candidate {
    pub fn new(path: String, reason: String, strength: Strength) -> Self {
        let (size, first_size, modified, holder) = (None, None, None, None);
        Self { path, reason, strength, size, first_size, modified, holder, is_surplus: false }
    }

    /// Whether the job's lines go to it as they are written.
    pub fn is_held(&self) -> bool {
        self.strength == Strength::Stream || self.holder.is_some()
    }

    /// Whether the job has left this log for a newer one.
    pub fn gives_way_to(&self, newer: &Self) -> bool {
        let was_closed = self.strength == Strength::Open && self.modified <= newer.modified;
        let is_stale = self
            .modified
            .zip(newer.modified)
            .is_some_and(|(ours, theirs)| ours + STALE_SECONDS < theirs);
        !self.is_held() && (newer.is_held() || was_closed || is_stale)
    }
}
