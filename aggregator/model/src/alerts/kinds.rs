//! What sets the kinds of alert apart.

use gpuwatch_proto::{
    Alert,
    AlertKind::{self, *},
    Outcome, Severity, Word,
};

pub const ALL: [AlertKind; 17] = [
    RunFailed,
    RunKilled,
    RunStalled,
    NonFiniteLoss,
    LossSpike,
    ErrorSurvived,
    RunFinished,
    RunEnded,
    RunShortOfTime,
    Xid,
    GpuBroken,
    GpuHeld,
    ThermalThrottling,
    DiskFilling,
    DiskFull,
    HostGone,
    Storage,
];

/// Some people mean to leave a GPU waiting, or to restart a job at its time limit. So these
/// conditions are raised only if a destination asks for them.
pub const OPTIONAL: [AlertKind; 2] = [GpuHeld, RunShortOfTime];

#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// It is active for as long as it holds.
    Condition,
    /// It happens once, and is active while it is news.
    Mishap,
    /// Healthy runs have these too. It is never active, and goes only to those who ask for it.
    Notice,
}

pub fn nature(kind: AlertKind) -> Lifetime {
    match kind {
        RunFailed | RunKilled | Xid => Lifetime::Mishap,
        LossSpike | ErrorSurvived | RunFinished | RunEnded | Unspecified => Lifetime::Notice,
        RunStalled | NonFiniteLoss | GpuBroken | ThermalThrottling | DiskFilling | DiskFull
        | HostGone | Storage | GpuHeld | RunShortOfTime => Lifetime::Condition,
    }
}

pub fn severity(kind: AlertKind) -> Severity {
    match kind {
        RunFailed | GpuBroken | HostGone | Storage => Severity::Fault,
        RunFinished | RunEnded | Unspecified => Severity::Unspecified,
        _ => Severity::Warning,
    }
}

/// One incident can be of two kinds, as when an Xid breaks a GPU.
pub fn includes(kind: AlertKind, alert: &Alert) -> bool {
    match (kind, alert.kind()) {
        (Xid, GpuBroken) => alert.xid.is_some(),
        (RunEnded, RunKilled) => true,
        (NonFiniteLoss, RunFailed) => alert.outcome() == Outcome::Nan,
        (wanted, kind) => wanted == kind,
    }
}

pub fn defaults() -> Vec<AlertKind> {
    ALL.into_iter()
        .filter(|kind| nature(*kind) != Lifetime::Notice && !OPTIONAL.contains(kind))
        .collect()
}

/// The kind with this name, or those that "default" or "all" stands for.
pub fn named(typed: &str) -> Result<Vec<AlertKind>, String> {
    let word = typed.trim().to_lowercase().replace(['-', ' '], "_");
    match (word.as_str(), ALL.into_iter().find(|kind| kind.word().as_ref() == Some(&word))) {
        (_, Some(kind)) => Ok(vec![kind]),
        ("default", _) => Ok(defaults()),
        ("all", _) => Ok(ALL.into()),
        _ => {
            let words = Vec::from_iter(ALL.into_iter().filter_map(AlertKind::word)).join(", ");
            Err(format!("{typed:?} is not one of {words}, default, all"))
        }
    }
}
