//! How enum values are spelt for people and in JSON.

use crate::{
    AlertKind, AlertStatus, Availability, ComputeMode, DeliveryState, EventKind, Figure,
    FindingKind, GpuState, Grouping, Mode, Outcome, ProblemKind, ProcessKind, Role, RunState,
    Severity, SlurmRole, StallKind, Transport, XidCause,
};

/// An enum whose values have a short name: `GPU_STATE_FREE` is "free".
pub trait Word: Copy + TryFrom<i32> {
    /// The short name, or `None` for the unspecified value.
    fn word(self) -> Option<String>;
}

macro_rules! impl_word {
    ($($kind:ty => $prefix:literal),*) => {$(
        impl Word for $kind {
            fn word(self) -> Option<String> {
                let name = self.as_str_name().strip_prefix($prefix)?;
                (self != Self::Unspecified).then(|| name.to_ascii_lowercase())
            }
        }
    )*};
}

impl_word!(
    AlertKind => "ALERT_KIND_",
    AlertStatus => "ALERT_STATUS_",
    Availability => "AVAILABILITY_",
    ComputeMode => "COMPUTE_MODE_",
    DeliveryState => "DELIVERY_STATE_",
    EventKind => "EVENT_KIND_",
    Figure => "FIGURE_",
    FindingKind => "FINDING_KIND_",
    GpuState => "GPU_STATE_",
    Grouping => "GROUPING_",
    Mode => "MODE_",
    Outcome => "OUTCOME_",
    ProblemKind => "PROBLEM_KIND_",
    ProcessKind => "PROCESS_KIND_",
    Role => "ROLE_",
    RunState => "RUN_STATE_",
    Severity => "SEVERITY_",
    SlurmRole => "SLURM_ROLE_",
    StallKind => "STALL_KIND_",
    Transport => "TRANSPORT_",
    XidCause => "XID_CAUSE_"
);
