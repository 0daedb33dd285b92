//! All that is known of one of a run's hosts, around the time in question.

use std::ops::Range;

use gpuwatch_proto::{FleetEvent, GetHistoryResponse, Holding, Host, Run};

use crate::runs::RunFacts;

/// How long before an end or a stall something counts as having happened then.
pub const LEAD_SECONDS: f64 = 300.0;
/// A driver's error can be noticed after the end that it caused.
const TRAIL_SECONDS: f64 = 15.0;
/// Longer steps say too little about one moment.
const MAX_STEP_SECONDS: u32 = 60;

#[derive(Clone, Debug, Default)]
pub struct HostContext {
    pub host: String,
    /// The indexes of the run's GPUs there.
    pub gpus: Vec<u32>,
    /// The boot that the run was last started in.
    pub boot_id: Option<String>,
    /// As it is now, if it is watched.
    pub live: Option<Host>,
    /// The listed runs there.
    pub runs: Vec<RunFacts>,
    /// The run's `end_time` is that of its exit, and not when it was found to be gone.
    pub is_end_timed: bool,
    /// Those of the [`window`] or, if an outage fills that, of the time before the outage.
    pub readings: GetHistoryResponse,
    pub events: Vec<FleetEvent>,
    pub holdings: Vec<Holding>,
}

impl HostContext {
    pub fn is_recorded(&self) -> bool {
        !self.readings.series.is_empty() && self.readings.step_seconds <= MAX_STEP_SECONDS
    }

    /// Whether the run was last started in the boot that the host is in now.
    pub fn is_of_this_boot(&self) -> bool {
        let boot_id = self.live.as_ref().and_then(|host| host.boot_id.as_ref());
        boot_id.is_some() && boot_id == self.boot_id.as_ref()
    }

    /// The highest value of one of the host's figures, and its time.
    pub fn peak(&self, figure: &str, within: &Range<f64>) -> Option<(f64, f64)> {
        let series = self.readings.series.iter().find(|it| it.figure == figure && it.gpu.is_none());
        let step = f64::from(self.readings.step_seconds);
        let values = series.filter(|_| self.is_recorded())?.max.iter().zip(&self.readings.times);
        let values = values.filter(|(value, time)| {
            !value.is_nan() && within.start <= **time + step && **time <= within.end
        });
        let highest = values.max_by(|a, b| a.0.total_cmp(b.0));
        highest.map(|(value, time)| (*value, time.max(within.start)))
    }
}

/// The time in question. `unseen_since` is when an outage began that hid the run's end.
pub fn window(run: &Run, unseen_since: Option<f64>, now: f64) -> Range<f64> {
    let stalled = run.stall.as_ref().map(|stall| stall.since);
    let moment = unseen_since.or(run.end_time).or(stalled).unwrap_or(now);
    let until = run.end_time.unwrap_or(now) + TRAIL_SECONDS;
    (moment - LEAD_SECONDS).max(run.start_time.min(moment))..until
}
