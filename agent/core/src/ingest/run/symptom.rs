//! The lines with which jobs die, and how to tell them from talk about dying.

use serde::{Deserialize, Serialize};

use crate::ingest::Outcome;
use crate::ingest::text::{Quantity, head, take_while};

/// A sign of failure. Of several, the latest in this order is the root cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Symptom {
    /// A launcher reports a failing exit status, which any of the others would explain.
    Exited,
    Diverged,
    /// Told to stop, which a launcher also does to the other ranks when one has crashed.
    Signalled,
    Crashed,
    /// The shell reports SIGKILL, which may be the kernel's OOM killer or a user's `kill -9`.
    Killed,
    Cancelled,
    Collective,
    OutOfMemory,
}

impl Symptom {
    pub fn outcome(self) -> Outcome {
        match self {
            Symptom::Diverged => Outcome::Nan,
            Symptom::Exited | Symptom::Crashed | Symptom::Killed => Outcome::Traceback,
            Symptom::Signalled | Symptom::Cancelled => Outcome::Cancelled,
            Symptom::Collective => Outcome::Nccl,
            Symptom::OutOfMemory => Outcome::Oom,
        }
    }
}

pub const TRACEBACK: &str = "traceback (most recent call last)";
/// A scheduler says this both when it is told to stop a job and when one of its tasks has failed.
pub const STEP_CANCELLED: &str = " cancelled at 2";

const PHRASES: &[(Symptom, &[&str])] = &[
    (
        Symptom::OutOfMemory,
        &[
            "out of memory",
            "outofmemory",
            "out_of_memory",
            "out-of-memory",
            "memoryerror",
            "t allocate memory",
            "resourceexhaustederror",
            "resource_exhausted",
            "oom-kill",
            "oom_kill event",
            "oomkilled",
            "oom when allocating",
            "bad_alloc",
            "status_alloc_failed",
            "exceeded job memory limit",
            "exceeded memory limit",
            "job killed: mem",
            "not enough memory",
            "running low on memory",
            "resource exhausted: ",
            "memory allocation of ",
            "term_memlimit",
        ],
    ),
    (
        Symptom::Collective,
        &[
            "nccl error",
            "nccl failure",
            "nccl: unhandled",
            "nccl operation nccl",
            "nccl watchdog",
            "nccl's watchdog got stuck",
            "detected by watchdog",
            "nccl timeout",
            "nccl operations have failed",
            "nccl communicator was aborted",
            "collective operation timeout",
            "distbackenderror",
            "ncclsystemerror",
            "ncclinternalerror",
            "ncclremoteerror",
            "ncclunhandledcudaerror",
        ],
    ),
    (
        Symptom::Cancelled,
        &[
            "detected keyboardinterrupt",
            "keyboardinterrupt",
            "due to time limit",
            "due to preemption",
            "death signal",
            "signalexception",
            "job killed: walltime",
            "term_runlimit",
            "term_owner",
            "interrupted by user",
            "control-c event",
            "sending ctrl-c",
        ],
    ),
    (
        Symptom::Crashed,
        &[
            TRACEBACK,
            "segmentation fault",
            "(core dumped)",
            "terminate called",
            "fatal python error",
            "panicked at",
            "error: loaderror",
            "check failed: ",
            "exception in thread \"main\"",
        ],
    ),
    (
        Symptom::Signalled,
        &[STEP_CANCELLED, "received sigterm", "received sigint", "received signal 15"],
    ),
    (
        Symptom::Diverged,
        &["loss is nan", "nan loss", "nan in loss", "loss became nan", "loss = nan"],
    ),
    (Symptom::Exited, &["exited with exit code", "exits with return code", "failed (exitcode"]),
];

const SHELL_REPORTS: [(&str, Symptom); 7] = [
    ("aborted", Symptom::Crashed),
    ("bus error", Symptom::Crashed),
    ("illegal instruction", Symptom::Crashed),
    ("killed", Symptom::Killed),
    ("terminated", Symptom::Signalled),
    ("hangup", Symptom::Signalled),
    ("^c", Symptom::Signalled),
];

/// These are meant even in a warning.
const UNMISTAKABLE: [&str; 3] = [TRACEBACK, "death signal", "detected keyboardinterrupt"];
/// Running out of memory is everyday speech, unless one of these is on the line.
const ALARMS: &[&str] = &["error", "fatal", "fail", "kill", "abort", "cuda", "hip ", "allocat"];
/// Before a phrase, these make it advice, a setting or a passing trouble.
const HEDGES: &[&str] = &[
    "warn",
    "hint",
    "tip:",
    "note:",
    "if ",
    "avoid",
    "prevent",
    "may ",
    "might ",
    "could ",
    "no ",
    "without",
    "in case",
    "except ",
    "catch",
    " handl",
    "press ",
    "will ",
    "check for",
    "retry",
];
/// These do so anywhere on a line that is not an exception's.
const RECOVERIES: &[&str] =
    &["skipping", "retrying", "recover", "trying again", "reducing", "ignor", "not a failure"];
/// Right after a phrase, these make it a setting or a report that all is well.
const HARMLESS_SEQUELS: &[&str] =
    &["=", "_", " is ", " set", " 0", " = 0", " thread started", " thread terminated normally"];

/// `message` is a line without its prefix, and `lower` the whole line in lower case.
pub fn symptom_of(message: &str, lower: &str) -> Option<Symptom> {
    let prefix = head(lower, lower.len().saturating_sub(message.len()));
    let is_exception =
        is_exception(message) && !prefix.contains("warn") && !prefix.contains("info");
    let pairs = LetterPairs::of(lower);
    let is_meant = |phrase: &&str| {
        let Some((before, after)) =
            pairs.may_hold(phrase).then(|| lower.split_once(phrase)).flatten()
        else {
            return false;
        };
        let is_setting = HARMLESS_SEQUELS.iter().any(|sequel| after.starts_with(sequel))
            || before.ends_with("on_")
            || before.ends_with("setting ")
            || phrase.ends_with("timeout")
                && after.strip_prefix(':').and_then(Quantity::parse).is_some();
        let is_hedged = HEDGES.iter().any(|hedge| before.contains(hedge))
            || RECOVERIES.iter().any(|recovery| lower.contains(recovery));
        let is_mention =
            phrase.ends_with(" memory") && !ALARMS.iter().any(|alarm| lower.contains(alarm));
        is_exception || UNMISTAKABLE.contains(phrase) || !(is_hedged || is_setting || is_mention)
    };
    let named = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(is_meant));
    match named.map(|&(symptom, _)| symptom) {
        Some(Symptom::Signalled) if lower.contains("*** job ") => Some(Symptom::Cancelled),
        Some(Symptom::Diverged | Symptom::Exited) if is_exception => Some(Symptom::Crashed),
        None if is_exception => Some(Symptom::Crashed),
        None if SHELL_REPORTS.iter().any(|(word, _)| pairs.may_hold(word)) => {
            shell_report(lower.trim_ascii())
        }
        symptom => symptom,
    }
}

/// Which pairs of neighbouring bytes a line has, roughly. It rules out most phrases at a glance.
struct LetterPairs([u32; 32]);

impl LetterPairs {
    fn of(line: &str) -> Self {
        let mut pairs = [0; 32];
        for pair in line.as_bytes().windows(2) {
            pairs[usize::from(pair[0] % 32)] |= 1 << (pair[1] % 32);
        }
        LetterPairs(pairs)
    }

    fn may_hold(&self, phrase: &str) -> bool {
        phrase
            .as_bytes()
            .windows(2)
            .all(|pair| self.0[usize::from(pair[0] % 32)] >> (pair[1] % 32) & 1 == 1)
    }
}

/// `ValueError: …` or `torch.OutOfMemoryError: …`, at the start of a message.
pub fn is_exception(message: &str) -> bool {
    let (name, rest) =
        take_while(message, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'));
    let Some(detail) = rest.strip_prefix(": ") else { return false };
    let has_suffix = |suffix| name.strip_suffix(suffix).is_some_and(|kind: &str| !kind.is_empty());
    // `RelativeError: 0.25` is a metric.
    (has_suffix("Error") || has_suffix("Exception")) && Quantity::parse(detail).is_none()
}

/// `Killed`, or `run.sh: line 3: 4711 Killed   python train.py`.
fn shell_report(line: &str) -> Option<Symptom> {
    let report = match line.split_once(": line ") {
        Some((_, rest)) => {
            rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':' || c == ' ')
        }
        None => line,
    };
    let report = report.split("  ").next()?;
    SHELL_REPORTS.iter().find(|(word, _)| *word == report).map(|&(_, symptom)| symptom)
}
