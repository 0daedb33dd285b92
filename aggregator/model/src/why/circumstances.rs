//! One of a run's hosts, at the time in question.

use std::ops::Range;

use gpuwatch_proto::{Finding, FindingKind, Host, Run};

use super::context::HostContext;

pub struct Circumstances<'a> {
    pub run: &'a Run,
    pub context: &'a HostContext,
    pub window: Range<f64>,
    /// The last time at which the run is known to have been alive.
    pub last_alive: f64,
    /// The host as it is now, if that is soon enough.
    pub live: Option<&'a Host>,
    pub now: f64,
}

impl Circumstances<'_> {
    pub fn finding(
        &self,
        kind: FindingKind,
        time: f64,
        gpu: Option<u32>,
        detail: String,
    ) -> Finding {
        Finding { kind: kind.into(), time, host: self.context.host.clone(), gpu, detail }
    }
}
