//! What kind of failure a line shows, if it does more than talk about one.

use super::phrases::*;
use super::source_line::Lowered;
use super::symptom::Symptom;
use crate::text::{Quantity, head, take_while};

/// An error that only reflects the failure of another process, which may have a log of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Echo {
    LostPeer,
    /// A launcher's or a shell's report of a process that died of a signal.
    SuddenDeath,
    /// A launcher's report of any other failure.
    Report,
}

impl Echo {
    /// `text` is the line of a [`Cause`](crate::Cause).
    pub fn of(text: &str) -> Option<Echo> {
        let mut buffer = String::new();
        let line = Lowered::of(text, &mut buffer);
        if shell_report(&line) == Some(Symptom::Killed) {
            return Some(Echo::SuddenDeath);
        }
        match symptom_of(text, &line, true)? {
            Symptom::LostPeer => Some(Echo::LostPeer),
            Symptom::Crashed if line.has_any(SUDDEN_DEATHS) => Some(Echo::SuddenDeath),
            Symptom::Relayed => Some(Echo::Report),
            _ => (symptom_of("", &line, false)? == Symptom::Exited).then_some(Echo::Report),
        }
    }
}

/// `message` is `line` without its prefix. If `is_raised`, it is known to end a traceback.
pub fn symptom_of(message: &str, line: &Lowered, is_raised: bool) -> Option<Symptom> {
    let prefix = head(line.text, line.text.len().saturating_sub(message.len()));
    let is_exception = is_raised
        || message.starts_with("what():")
        || is_exception(message) && !prefix.contains("warn") && !prefix.contains("info");
    let is_meant = |phrase: &&str| {
        line.split(phrase).is_some_and(|around| is_exception || !is_talk(phrase, around, line))
    };
    let named = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(is_meant));
    match named.map(|&(symptom, _)| symptom) {
        _ if is_exception && line.has(RERAISED) => Some(Symptom::Aborted),
        Some(Symptom::Signalled) if line.has("*** job ") => Some(Symptom::Cancelled),
        Some(Symptom::Relayed) if line.has_any(SUDDEN_DEATHS) => Some(Symptom::Crashed),
        None | Some(Symptom::Diverged | Symptom::Exited) if is_exception => {
            Some(if line.has_any(LOST_PEERS) { Symptom::LostPeer } else { Symptom::Crashed })
        }
        None => shell_report(line),
        symptom => symptom,
    }
}

/// Whether `phrase` is only quoted, or part of advice, a setting or a passing trouble.
pub fn is_talk(phrase: &str, (before, after): (&str, &str), line: &Lowered) -> bool {
    let is_setting = HARMLESS_SEQUELS.iter().any(|sequel| after.starts_with(sequel))
        || before.ends_with("on_")
        || before.ends_with("setting ")
        || phrase.ends_with("timeout")
            && after.strip_prefix(':').and_then(Quantity::parse).is_some();
    let is_hedged = HEDGES.iter().any(|hedge| before.contains(hedge)) || line.has_any(RECOVERIES);
    let is_mention = phrase.ends_with(" memory") && !line.has_any(ALARMS);
    is_quoted(before) || !UNMISTAKABLE.contains(&phrase) && (is_hedged || is_setting || is_mention)
}

/// Whether `before` leaves a quotation open, such as a sample of a model's text.
fn is_quoted(before: &str) -> bool {
    let (mut open, mut previous) = (None, b' ');
    for (at, byte) in before.bytes().enumerate() {
        match open {
            _ if previous == b'\\' => {}
            Some((quote, _)) if byte == quote => open = None,
            // An apostrophe opens nothing, nor does the one in `an instance of 'std::bad_alloc'`.
            None if byte == b'\''
                && (previous.is_ascii_alphabetic() || before[..at].ends_with("of ")) => {}
            None if b"\"'`".contains(&byte) => open = Some((byte, at)),
            _ => {}
        }
        previous = byte;
    }
    open.is_some_and(|(_, at)| !ERROR_LABELS.iter().any(|label| before[..at].contains(label)))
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

/// `Killed`, `run.sh: line 3: 4711 Killed   python train.py`, `[1]+  Killed`, `zsh: killed` or
/// `srun: error: gpu1: task 0: Killed`.
pub fn shell_report(line: &Lowered) -> Option<Symptom> {
    let reported = |&(words, symptom): &(&str, Symptom)| {
        let (before, after) = line.split(words)?;
        let before = before.trim_ascii_start();
        let speaker =
            before.trim_end_matches(|c: char| c.is_ascii_digit() || " :[]+-,".contains(c));
        let names_command = after.starts_with("  ");
        let is_shell = before.is_empty()
            || speaker.is_empty() && (names_command || before.ends_with(": "))
            || speaker == "zsh"
            || speaker.ends_with(": line")
            || speaker.starts_with("srun: error: ")
            // A bar leaves its line unended.
            || before.ends_with(']');
        (is_shell && (names_command || after.trim_ascii_end().is_empty())).then_some(symptom)
    };
    SHELL_REPORTS.iter().find_map(reported)
}
