//! Phrases that alerts share with the commands.

use gpuwatch_model::units;
use gpuwatch_proto::{Cause, Run};

/// Control characters, and those that reverse the direction of what follows.
pub fn is_harmful(char: char) -> bool {
    char.is_control() || matches!(char, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that must stay on one line. Anything harmful is shown as its escape, such as `\n`.
pub fn harmless_line(text: &str) -> String {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for char in text.chars() {
        if is_harmful(char) { safe.extend(char.escape_default()) } else { safe.push(char) }
    }
    safe
}

/// Such as "with exit code 7" or "with signal SIGKILL".
pub fn exit_status(run: &Run) -> Option<String> {
    let relayed = run.fatal_signal().map(|signal| format!(", which stands for {signal}"));
    match (&run.signal, run.exit_code) {
        (Some(signal), _) => Some(format!("with signal {signal}")),
        (_, code) => Some(format!("with exit code {}{}", code?, relayed.unwrap_or_default())),
    }
}

pub fn overrun(run: &Run) -> Option<String> {
    let more = units::duration(run.overrun_seconds?);
    Some(format!(
        "at this pace it needs {more} more than Slurm job {}'s limit allows",
        run.slurm.as_ref()?.id
    ))
}

/// Such as "rank 2, train.py:88: RuntimeError: …".
pub fn quote(cause: &Cause) -> String {
    let line = cause.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = [
        cause.host.clone(),
        cause.rank.map(|rank| format!("rank {rank}")),
        cause.file.as_ref().map(|file| format!("{file}{line}")),
    ];
    match place.into_iter().flatten().reduce(|a, b| format!("{a}, {b}")) {
        Some(place) => format!("{place}: {}", cause.text),
        None => cause.text.clone(),
    }
}
