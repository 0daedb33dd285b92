//! One run: what the store knows of it, what has been seen of it since, and what clients are told.

use gpuwatch_proto::{Run, RunState};
use prost::Message;

use super::{
    charts,
    effort::Effort,
    pace::Pace,
    stall::{Patience, Vigil},
    verdict,
};
use crate::store::RunFacts;

#[derive(Default)]
pub(super) struct RunEntry {
    pub facts: RunFacts,
    /// That of the changes which brought them.
    pub serial: u64,
    /// As clients last saw it.
    pub run: Run,
    /// Those that list it.
    pub hosts: Vec<String>,
    pub judged_time: f64,
    pace: Pace,
    vigil: Vigil,
}

/// What the run's hosts show of it now.
#[derive(Clone, Copy)]
pub(super) struct Sight {
    pub in_contact: bool,
    /// `None` unless all of it is in view.
    pub effort: Option<Effort>,
    /// Its process is gone, and Slurm will soon say how its job ended.
    pub awaits_slurm: bool,
}

impl RunEntry {
    pub fn take(&mut self, mut facts: RunFacts, now: f64) {
        charts::rank(&mut facts.run);
        if let Some(progress) = &facts.run.progress {
            self.pace.observe(progress, now);
        }
        if facts.run.pid != self.facts.run.pid {
            self.vigil = Vigil::default();
        }
        self.facts = facts;
    }

    /// Returns the run if it has changed.
    pub fn judge(&mut self, sight: Sight, patience: Patience, now: f64) -> Option<&Run> {
        self.judged_time = now;
        let stall = self.vigil.judge(&self.facts, sight.effort, patience, now);
        let mut run = verdict::run(&self.facts, sight.in_contact, stall, now);
        run.events.extend(self.vigil.return_to_work());
        let is_running = run.state() == RunState::Running;
        if let Some(progress) = run.progress.as_mut().filter(|_| is_running) {
            self.pace.complete(progress);
        }
        run.overrun_seconds = verdict::overrun(&run);
        if sight.awaits_slurm && run.state() == RunState::Ended {
            run.set_state(RunState::Unknown);
        }
        // A NaN loss is not equal to itself, but it is no news either.
        let has_nan = || run.ne(&run);
        if run == self.run || has_nan() && run.encode_to_vec() == self.run.encode_to_vec() {
            return None;
        }
        self.run = run;
        Some(&self.run)
    }
}
