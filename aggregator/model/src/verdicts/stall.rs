//! Whether a live run has stalled. A pause is long only against the run's own earlier ones,
//! and it counts only while nothing shows the run to be working.

use gpuwatch_proto::{EventKind, Purpose, Run, RunEvent, Stall, StallKind};

use super::effort::{GpuActivity, Gpus};
use crate::runs::RunFacts;

/// How many of its usual gaps a pause must last.
const MARGIN: f64 = 4.0;
/// How many times longer it must last if there may be a good reason for it.
const LENIENCE: f64 = 6.0;
/// One reading can fall in a lull of a long evaluation.
const CONFIRMATION_SECONDS: f64 = 60.0;
/// Of a GPU's power limit. A kernel that only waits changes its draw by less between two readings.
const WAVERING_POWER: f64 = 0.02;
/// A job keeps a CPU busy if it does for this share of the time. A logger's thread has only bursts.
const BUSY_SHARE: f64 = 1.0 / 3.0;
/// That share is of roughly the last tenth of the shortest stall.
const BUSY_WINDOW: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct StallLimits {
    /// No shorter pause is a stall.
    pub least_seconds: f64,
    /// A command with no server has only its first reading to go by.
    pub confirms: bool,
}

/// What has been seen of one run.
#[derive(Default)]
pub struct StallDetector {
    /// `None` while the run is out of sight.
    watched_since: Option<f64>,
    /// The run's `progress_time` when it was last judged, if it has been.
    progress_time: Option<Option<f64>>,
    /// The last sign of work, which a pause is timed from.
    work_time: f64,
    /// The last sign of something else that it may be doing, such as compiling.
    excuse_time: f64,
    /// Of its GPUs' power limit. `None` until it has been seen to progress.
    peak_power: Option<f64>,
    last_power: Option<f64>,
    last_write: Option<f64>,
    has_worked_gpus: bool,
    /// How much of the recent time its processes were busy, and when that was last worked out.
    busy_share: (f64, f64),
    stalled_since: Option<f64>,
    /// When a stall last ended with work, and not with progress.
    return_time: Option<f64>,
}

/// What a run's pause is measured from.
#[derive(Clone, Copy, PartialEq)]
enum Basis {
    /// Its last step, and the longest that it pauses between two.
    Steps(f64),
    /// The error that it has printed, and has not gone on from.
    Error,
    /// Its last sign of work. It has yet to take a step, or it shows none.
    Work,
}

impl StallDetector {
    /// `effort` is `None` while the run's host or logs are not in full view.
    pub fn judge(
        &mut self,
        facts: &RunFacts,
        effort: Option<GpuActivity>,
        limits: StallLimits,
        now: f64,
    ) -> Option<Stall> {
        let (run, basis) = (&facts.run, Basis::of(facts));
        self.notice_progress(facts, now);
        self.watched_since.take_if(|_| effort.is_none());
        self.note_cpu(effort?, BUSY_WINDOW * limits.least_seconds, now);
        let kind = self.look(facts, basis, effort?, now)?;
        let (watched_since, least) = (self.watched_since?, limits.least_seconds);
        if !self.is_meant_to_work(facts, basis, kind) {
            return self.note_work(now);
        }
        let is_complete = run.progress.as_ref().is_some_and(|progress| progress.complete);
        let (start, usual_gap_seconds, has_excuse) = match basis {
            Basis::Steps(gap) => (run.progress_time(), gap, facts.is_at_chore || is_complete),
            Basis::Error => (run.cause.as_ref().map_or(0.0, |it| it.time()), 0.0, false),
            Basis::Work => (watched_since.max(run.progress_time()), 0.0, true),
        };
        if has_excuse {
            self.excuse_time = now;
        }
        let (limit, quiet_since) =
            (least.max(MARGIN * usual_gap_seconds), start.max(self.work_time));
        let is_excused = now - self.excuse_time.max(facts.last_write) < limit;
        let is_confirmed =
            !limits.confirms || now - watched_since >= CONFIRMATION_SECONDS.min(least);
        if is_confirmed && now - quiet_since >= limit * if is_excused { LENIENCE } else { 1.0 } {
            let has_stepped = facts.usual_gap.is_some() && self.return_time < run.progress_time;
            self.stalled_since.get_or_insert(if has_stepped {
                run.progress_time()
            } else {
                quiet_since
            });
        }
        Some(Stall {
            kind: kind.into(),
            since: self.stalled_since?,
            usual_gap_seconds,
            detail: describe(basis, kind),
        })
    }

    /// The event that tells of a stall's end, where no progress does.
    pub fn return_to_work(&self) -> Option<RunEvent> {
        let (kind, time) = (EventKind::RunResumed.into(), Some(self.return_time?));
        Some(RunEvent { kind, time, ..RunEvent::default() })
    }

    fn notice_progress(&mut self, facts: &RunFacts, now: f64) {
        let progress_time = Some(facts.run.progress_time);
        if std::mem::replace(&mut self.progress_time, progress_time) != progress_time {
            self.stalled_since = facts.stalled_since;
            // The log's own stamp may be by a file server's clock.
            if self.watched_since.is_some() {
                self.work_time = now;
                self.peak_power.get_or_insert(0.0);
            }
        }
    }

    fn note_cpu(&mut self, effort: GpuActivity, window: f64, now: f64) {
        let Some(is_busy) = effort.is_cpu_busy else { return };
        let (share, time) = self.busy_share;
        let weight = ((now - time) / window).clamp(0.0, 1.0);
        self.busy_share = (share + weight * (f64::from(u8::from(is_busy)) - share), now);
    }

    /// Returns what its callers then do: that there is no stall.
    fn note_work<T>(&mut self, now: f64) -> Option<T> {
        self.work_time = now;
        if self.stalled_since.take().is_some() {
            self.return_time = Some(now);
        }
        None
    }

    /// What a stall would look like now. `None` if the run is working, or may be.
    fn look(
        &mut self,
        facts: &RunFacts,
        basis: Basis,
        effort: GpuActivity,
        now: f64,
    ) -> Option<StallKind> {
        if self.watched_since.is_none() {
            (self.watched_since, self.excuse_time) = (Some(now), now);
        }
        self.peak_power = self.peak_power.map(|peak| peak.max(effort.power()));
        let last_power = self.last_power.replace(effort.power());
        let wavers = last_power.is_some_and(|last| (last - effort.power()).abs() > WAVERING_POWER);
        // With no step to go by, a small model at work looks much like a collective that waits.
        let is_lone_and_busy = effort.gpu_count() == 1 && effort.is_cpu_busy != Some(false);
        let may_be_light_work =
            basis == Basis::Work && (wavers || is_lone_and_busy && !has_begun_loop(&facts.run));
        let gpus = match effort.gpus(self.peak_power) {
            Gpus::Spinning if may_be_light_work => Gpus::Working,
            gpus => gpus,
        };
        self.has_worked_gpus |= gpus == Gpus::Working;
        let has_written =
            self.last_write.replace(facts.last_write).is_some_and(|it| it < facts.last_write);
        // The ranks that outlive one that has died may keep a CPU busy polling for it.
        let is_busy = self.busy_share.0 >= BUSY_SHARE && !facts.signs.is_fatal;
        let (kind, is_doubtful) = match (gpus, effort.is_cpu_busy) {
            (Gpus::Spinning, _) => (StallKind::Collective, self.peak_power.is_none()),
            _ if has_written && basis == Basis::Work => return self.note_work(now),
            (Gpus::Idle, Some(true)) if is_busy => return self.note_work(now),
            (Gpus::Idle, cpu) => (StallKind::GpusIdle, cpu != Some(false)),
            (Gpus::Working, _) | (_, Some(true)) => return self.note_work(now),
            (_, None) => return None,
            (gpus, Some(false)) => (StallKind::Unspecified, gpus == Gpus::Unknown),
        };
        if is_doubtful {
            self.excuse_time = now;
        }
        Some(kind)
    }

    /// A model server, a notebook or a debugger is idle most of the time, and well.
    fn is_meant_to_work(&self, facts: &RunFacts, basis: Basis, kind: StallKind) -> bool {
        match facts.signs.purpose {
            Purpose::Interactive => false,
            Purpose::Server => has_loss(&facts.run) || facts.signs.is_fatal,
            Purpose::Training => true,
            // Of another account's job too little is seen to rule out a server.
            Purpose::Unspecified => {
                basis != Basis::Work
                    || kind == StallKind::Collective
                    || has_loss(&facts.run)
                    || has_begun_loop(&facts.run)
                    || self.has_worked_gpus && facts.is_own
                    || self.stalled_since.is_some()
            }
        }
    }
}

impl Basis {
    fn of(facts: &RunFacts) -> Self {
        let run = &facts.run;
        match facts.usual_gap {
            _ if run.outcome().is_printed_error() => Self::Error,
            Some(gap) if has_loss(run) || has_begun_loop(run) => Self::Steps(gap),
            _ => Self::Work,
        }
    }
}

fn has_loss(run: &Run) -> bool {
    run.headline().to_lowercase().contains("loss")
}

/// A bar that has loaded a model is full, though it completes nothing. `Epoch 3/3` is under way.
fn has_begun_loop(run: &Run) -> bool {
    run.progress
        .as_ref()
        .is_some_and(|it| !it.complete && (it.unit == "epoch" || it.total != Some(it.current)))
}

fn describe(basis: Basis, kind: StallKind) -> String {
    let error =
        if basis == Basis::Error { "it has printed an error and not exited, and " } else { "" };
    let look = match kind {
        StallKind::GpusIdle if basis == Basis::Error => "its GPUs are idle",
        StallKind::GpusIdle => "its GPUs are idle, as if it were waiting on data",
        StallKind::Collective => "its GPUs are fully busy at low power, as in a hung collective",
        StallKind::Unspecified => "its processes are idle",
    };
    [error, look].concat()
}

#[cfg(test)]
mod tests;
