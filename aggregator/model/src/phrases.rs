//! Phrases that alerts share with the commands.

use gpuwatch_proto::{Cause, Run};

use crate::units;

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
