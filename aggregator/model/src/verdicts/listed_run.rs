//! One listed run: its facts, what has been seen of it since, and what clients are told.

use std::sync::Arc;

use gpuwatch_proto::{Run, RunState, watch_fleet_response::Change};
use prost::Message;

use super::{
    effort::GpuActivity,
    pace::Pace,
    run_state,
    stall::{StallDetector, StallLimits},
};
use crate::{history::RunEvents, notice::Notice, runs::RunFacts};

/// For so long after a run's end, Slurm or its GPUs may have more to say of it.
const SETTLING_SECONDS: f64 = 300.0;

#[derive(Default)]
pub struct ListedRun {
    pub facts: RunFacts,
    /// What clients were last told of it.
    pub published: Option<Arc<Notice>>,
    /// What history has been told.
    pub events: RunEvents,
    pub judged_time: f64,
    has_leftovers: bool,
    pace: Pace,
    stalls: StallDetector,
}

/// What a run's hosts show of it now.
pub struct Observation {
    pub in_contact: bool,
    /// `None` unless all of it is in view.
    pub effort: Option<GpuActivity>,
    /// Its process is gone, and Slurm will soon say how its job ended.
    pub awaits_slurm: bool,
    pub leftovers: Option<String>,
}

impl ListedRun {
    pub fn run(&self) -> Option<&Run> {
        self.published.as_ref()?.run()
    }

    /// Whether no reading could change its verdict.
    pub fn is_settled(&self, now: f64) -> bool {
        self.facts.run.end_time.is_some()
            && now - self.facts.last_active(now) > SETTLING_SECONDS
            && !self.has_leftovers
    }

    pub fn take(&mut self, facts: RunFacts, now: f64) {
        if let Some(progress) = &facts.run.progress {
            self.pace.observe(progress, now);
        }
        if facts.run.pid != self.facts.run.pid {
            self.stalls = StallDetector::default();
        }
        self.facts = facts;
    }

    /// Returns a notice if the run has changed.
    pub fn judge(
        &mut self,
        seen: Observation,
        limits: StallLimits,
        now: f64,
    ) -> Option<Arc<Notice>> {
        (self.judged_time, self.has_leftovers) = (now, seen.leftovers.is_some());
        let stall = self.stalls.judge(&self.facts, seen.effort, limits, now);
        let mut run = run_state::run(&self.facts, seen.in_contact, stall, now);
        run.events.extend(self.stalls.return_to_work());
        run.notes.extend(seen.leftovers);
        let is_running = run.state() == RunState::Running;
        if let Some(progress) = run.progress.as_mut().filter(|_| is_running) {
            self.pace.complete(progress);
        }
        run.overrun_seconds = run_state::overrun(&run);
        if seen.awaits_slurm && run.state() == RunState::Ended {
            run.set_state(RunState::Unknown);
        }
        // A NaN loss is not equal to itself, but it is no news either.
        let has_nan = || run.latest.iter().any(|curve| curve.value.is_nan());
        if self.run().is_some_and(|last| {
            run == *last || has_nan() && run.encode_to_vec() == last.encode_to_vec()
        }) {
            return None;
        }
        let notice = Notice::new(self.facts.hosts.clone(), Change::Run(run));
        Some(self.published.insert(notice).clone())
    }
}
