//! What one login's link has said of its host.

use std::time::Duration;

use gpuwatch_proto::{Job, Jobs, Login, Mode, Search, SlurmJob, Transport};

use super::{cpu::CpuMeter, slurm::SlurmView};
use crate::runs::GpuError;

/// A link is offline once its reading is this many seconds later than two intervals.
const GRACE_SECONDS: f64 = 10.0;
/// After the server has slept, a link has this long besides to notice and to connect again.
const WAKING_SECONDS: f64 = 60.0;
const SILENT: &str = "its readings have stopped. The host or the network may be overloaded";

pub struct Enrolment {
    pub mode: Mode,
    pub labels: Vec<String>,
    pub paused: bool,
}

#[derive(Default)]
pub struct Session {
    pub mode: Mode,
    pub reason: Option<String>,
    pub interval: Duration,
    pub reads_gpus: bool,
    /// Empty if the host does not tell.
    pub boot_id: String,
    pub transport: Transport,
    pub transport_reason: Option<String>,
    pub dropped_readings: Option<u64>,
}

/// A worker that has outlived its trainer.
pub struct Leftover {
    pub pid: u32,
    /// `None` if the trainer was never seen.
    pub trainer: Option<u32>,
    pub command: String,
    pub start_time: f64,
}

#[derive(Default)]
pub struct Link {
    pub login: Login,
    pub labels: Vec<String>,
    pub backfilling: bool,
    pub idle: bool,
    /// `None` until it has said which jobs are alive, since contact was last lost.
    pub searches: Option<Vec<Search>>,
    /// Those that `aggregator run` keeps for its live jobs.
    pub claimed_gpus: Vec<u32>,
    pub paused: bool,
    pub reads_gpus: bool,
    pub boot_id: String,
    pub interval: Duration,
    pub read_time: f64,
    pub cpu: CpuMeter,
    pub slurm: SlurmView,
    pub leftovers: Vec<Leftover>,
    /// The boot that its last list of jobs was of.
    pub jobs_boot_id: String,
    /// From Slurm's last answer, which may come before the jobs that it tells of.
    pub slurm_jobs: Vec<SlurmJob>,
    /// Those of its last reading.
    pub gpu_errors: Vec<GpuError>,
    /// Until when a lost connection is put down to the server's own sleep.
    pub excused_until: Option<f64>,
}

impl Link {
    pub fn enrol(&mut self, name: &str, Enrolment { mode, labels, paused }: Enrolment) {
        self.lose_contact("connecting".into());
        self.login.set_mode(mode);
        (self.login.name, self.login.connecting) = (name.into(), true);
        (self.labels, self.paused) = (labels, paused);
        self.login.capped = None;
    }

    pub fn begin(&mut self, session: Session) {
        self.login.set_mode(session.mode);
        self.login.set_transport(session.transport);
        self.login.mode_reason = session.reason;
        self.login.transport_reason = session.transport_reason;
        self.login.agent_version.take_if(|_| session.mode == Mode::Ssh);
        self.login.cost = None;
        self.login.dropped_readings = session.dropped_readings;
        (self.interval, self.reads_gpus) = (session.interval, session.reads_gpus);
        (self.boot_id, self.backfilling) = (session.boot_id, true);
    }

    pub fn rest(&mut self) {
        let was_down = !self.login.online && !self.login.connecting;
        self.excused_until = None;
        if !was_down {
            self.lose_contact(
                "nobody was watching, so sampling stopped. It is starting again".into(),
            );
            self.idle = true;
        }
    }

    pub fn lose_contact(&mut self, error: String) {
        self.go_offline(error);
        self.claimed_gpus.clear();
        self.leftovers.clear();
        (self.searches, self.backfilling, self.reads_gpus, self.idle) = (None, false, false, false);
    }

    fn go_offline(&mut self, error: String) {
        (self.login.online, self.login.error, self.login.cost) = (false, Some(error), None);
        self.login.connecting = self.excused_until.is_some();
    }

    /// What it last said is old, through no fault of its host's.
    pub fn wake(&mut self, now: f64) {
        if self.login.online || self.excused_until.is_some() {
            self.excused_until = Some(now + WAKING_SECONDS + 2.0 * self.interval.as_secs_f64());
            self.go_offline(SILENT.into());
        }
    }

    /// Returns whether it has just been found silent.
    pub fn notice_silence(&mut self, now: f64) -> bool {
        let is_late = self.login.online
            && now - self.read_time > 2.0 * self.interval.as_secs_f64() + GRACE_SECONDS;
        if is_late {
            self.go_offline(SILENT.into());
        }
        let is_overdue = self.excused_until.take_if(|until| now > *until).is_some();
        self.login.connecting &= !is_overdue;
        is_late || is_overdue
    }

    pub fn take_jobs(&mut self, report: &mut Jobs) {
        let leftover = |job: &Job| {
            Some(Leftover {
                pid: job.id?.pid,
                trainer: Some(job.left_by?.pid).filter(|pid| *pid != 0),
                command: job.search.as_ref()?.subject.clone(),
                start_time: job.start_time(),
            })
        };
        let searches = report.jobs.iter().filter_map(|job| job.search.clone());
        self.searches = Some(searches.chain(report.patterns.drain(..)).collect());
        self.claimed_gpus = report.jobs.iter().flat_map(|job| job.claimed_gpus.clone()).collect();
        self.leftovers = report.jobs.iter().filter_map(leftover).collect();
        self.jobs_boot_id.clone_from(&report.boot_id);
    }

    /// `None` unless its readings are the ones that the host's GPUs go by.
    pub fn boot_id_if_reader(&self) -> Option<&str> {
        (self.reads_gpus && !self.paused).then_some(&self.boot_id)
    }

    pub fn is_in_contact(&self) -> bool {
        self.login.online && self.searches.is_some()
    }
}
