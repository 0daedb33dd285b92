//! Where a host's reports go, whichever source they come from.

use std::time::Duration;

use gpuwatch_deploy::ShellError;
use gpuwatch_model::{Event, HostLogin, LISTED_SECONDS, Session, masking};
use gpuwatch_proto::{AskSlurm, Cursor, Disks, Jobs, Reading, report};
use tokio::{
    sync::{oneshot, watch},
    time::sleep,
};

use super::{
    gpu_reader::GpuReaderRole,
    host_clock::ClockEstimate,
    late,
    limits::{LoginLimiter, Violation},
    requests::Refreshes,
    slurm::{SlurmMemory, watched_nodes},
};
use crate::{
    clock::{steady, wall},
    fleet::{Fleet, NewCounts},
};

/// Other hosts wait while a message is applied.
const EVENTS_A_MESSAGE: usize = 32;

/// How a link's first attempt is going. It changes no more once it is up or down.
#[derive(Clone, Debug)]
pub enum Stage {
    Doing(String),
    Up { uploaded_bytes: usize, agent_path: Option<String> },
    Down(String),
}

/// Why a connection is given up.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("the connection was lost. Reconnecting")]
    ConnectionLost,
    #[error("{0}")]
    Version(String),
    #[error(transparent)]
    Shell(#[from] ShellError),
    #[error("it was cut off for sending {0}. If that goes on, remove the host and look into it")]
    Violation(#[from] Violation),
}

pub struct Sink {
    source: HostLogin,
    fleet: Fleet,
    /// It is a command's own, with no server.
    is_scratch: bool,
    stage: watch::Sender<Stage>,
    refreshes: Refreshes,
    /// Set if this link reads the GPUs.
    reader_role: Option<GpuReaderRole>,
    up_since: Option<Duration>,
    has_read: bool,
    /// The last request for a reading that has been answered.
    answered: u64,
    /// A session is announced with its first reading, when it is known to work.
    unannounced: Option<Session>,
    boot_id: String,
    clock: ClockEstimate,
    /// The host's GPUs are watched, through this login or another.
    pub(super) has_gpus: bool,
    unshown_disks: Option<Disks>,
    slurm: SlurmMemory,
    /// Those that are about to go to the model,
    events: Vec<Event>,
    /// and its answer to the last ones, which is waited for before it is sent more.
    answer: Option<oneshot::Receiver<NewCounts>>,
    pub(super) guard: LoginLimiter,
    /// What the model was last told of that.
    notice: Option<String>,
    pub(super) uploaded_bytes: usize,
    pub(super) agent_path: Option<String>,
}

impl Sink {
    pub(super) fn new(
        source: HostLogin,
        (fleet, is_scratch): (Fleet, bool),
        stage: watch::Sender<Stage>,
        refreshes: Refreshes,
    ) -> Self {
        Self {
            source,
            fleet,
            is_scratch,
            stage,
            refreshes,
            reader_role: None,
            up_since: None,
            has_read: false,
            answered: 0,
            unannounced: None,
            boot_id: String::new(),
            clock: ClockEstimate::default(),
            has_gpus: false,
            unshown_disks: None,
            slurm: SlurmMemory::default(),
            events: Vec::new(),
            answer: None,
            guard: LoginLimiter::default(),
            notice: None,
            uploaded_bytes: 0,
            agent_path: None,
        }
    }

    pub async fn report(&mut self, report: report::Kind) -> Result<(), SessionError> {
        self.report_all(vec![report]).await
    }

    pub async fn report_all(&mut self, reports: Vec<report::Kind>) -> Result<(), SessionError> {
        let reports = self.guard.trim(reports, steady())?;
        self.take_all(reports).await
    }

    /// For reports that have been trimmed.
    pub(super) async fn take_all(
        &mut self,
        reports: Vec<report::Kind>,
    ) -> Result<(), SessionError> {
        self.events.clear();
        for report in reports {
            self.guard.admit(&report, steady())?;
            self.take(report).await;
            if self.events.len() >= EVENTS_A_MESSAGE || !self.guard.rest(steady()).is_zero() {
                self.send().await;
                self.keep_to_quota().await;
            }
        }
        self.send().await;
        self.keep_to_quota().await;
        Ok(())
    }

    async fn keep_to_quota(&mut self) {
        let rest = self.guard.rest(steady());
        if self.notice.as_deref() != self.guard.notice(steady()) {
            self.notice = self.guard.notice(steady()).map(String::from);
            self.tell(Event::Capped(self.notice.clone())).await;
        }
        if !rest.is_zero() {
            sleep(rest).await;
        }
    }

    async fn take(&mut self, mut report: report::Kind) {
        if let report::Kind::Reading(reading) = &mut report {
            // They come only when they change, so a reading that is not shown must hand them on.
            reading.disks = reading.disks.take().or(self.unshown_disks.take());
            let was_held_up =
                reading.time.is_some_and(|it| self.clock.was_held_up(it, wall(), steady()));
            if was_held_up && self.has_read && reading.number > 0 {
                self.unshown_disks = reading.disks.clone();
                return self.take_late(vec![std::mem::take(reading)]).await;
            }
        }
        self.clock.correct(&mut report);
        masking::report(&mut report);
        match report {
            report::Kind::Reading(reading) => self.reading(reading).await,
            report::Kind::Jobs(jobs) => self.jobs(jobs).await,
            report::Kind::Batch(batch) if self.slurm.is_left_out(&batch) => {}
            report::Kind::Batch(batch) => self.events.push(Event::Batch(Box::new(batch))),
            report::Kind::Slurm(report) => {
                self.slurm.take(&report, steady());
                self.events.push(Event::Slurm(Box::new(report)));
            }
            report::Kind::CaughtUp(_) => self.events.push(Event::CaughtUp),
            report::Kind::Hello(hello) if hello.time.is_finite() => {
                self.clock.set(hello.time, wall(), steady())
            }
            report::Kind::LateReadings(readings) => {
                let readings = self.guard.unpack_late(&readings, steady());
                self.take_late(readings).await;
            }
            report::Kind::Hello(_) | report::Kind::Text(_) => {}
        }
    }

    /// Returns where each log left off, and where the queries of Slurm did.
    pub(super) async fn begin(
        &mut self,
        session: Session,
        reader_role: Option<GpuReaderRole>,
    ) -> (Vec<Cursor>, AskSlurm) {
        (self.boot_id, self.reader_role, self.clock) =
            (session.boot_id.clone(), reader_role, ClockEstimate::default());
        self.clock.interval = session.interval;
        (self.unannounced, self.has_read) = (Some(session), false);
        let source = self.source.clone();
        let cursors =
            self.fleet.change(move |model| model.cursors(&source)).await.unwrap_or_default();
        let slurm = self.slurm.begin(&cursors, steady());
        (cursors, slurm)
    }

    /// A command with no server has no use for the jobs that it would not list.
    pub(super) fn max_record_age(&self) -> Option<f64> {
        self.is_scratch.then_some(LISTED_SECONDS)
    }

    pub(super) fn doing(&self, what: &str) {
        self.reach(Stage::Doing(what.into()));
    }

    /// How long readings have been coming, since it was last down.
    pub(super) fn up_for(&self, now: Duration) -> Duration {
        now.saturating_sub(self.up_since.unwrap_or(now))
    }

    pub(super) async fn rest(&self) {
        self.tell(Event::Idle).await;
    }

    pub(super) async fn down(&mut self, error: String) {
        self.up_since = None;
        self.tell(Event::Down(error.clone())).await;
        self.reach(Stage::Down(error));
    }

    async fn reading(&mut self, mut reading: Reading) {
        if let Some(session) = self.unannounced.take() {
            self.events.push(Event::Session(session));
            self.up_since.get_or_insert(steady());
        }
        let sample = reading.gpus.get_or_insert_default();
        self.reader_role
            .iter()
            .for_each(|reader_role| reader_role.share(&self.boot_id, &sample.gpus));
        let (is_pending, answers) = (sample.pending, reading.answers);
        let awaits_slurm = reading.has_slurm && self.slurm.is_awaited && self.reader_role.is_some();
        self.events.push(Event::Reading(Box::new(reading)));
        if is_pending || awaits_slurm {
            return self.doing(if is_pending { "reading the GPUs" } else { "asking Slurm" });
        }
        // Whoever waits for this reading must find it in the model.
        if !self.has_read || std::mem::replace(&mut self.answered, answers) != answers {
            self.send().await;
        }
        // A session's first whole reading is as fresh as any could be.
        self.refreshes.answer(if self.has_read { answers } else { u64::MAX });
        self.has_read = true;
        let agent_path = self.agent_path.take();
        self.reach(Stage::Up { uploaded_bytes: self.uploaded_bytes, agent_path });
    }

    async fn take_late(&mut self, readings: Vec<Reading>) {
        self.send().await;
        self.fleet
            .take_late(late::hosts(&self.source.host, readings, &self.clock, self.has_gpus, wall()))
            .await;
    }

    async fn jobs(&mut self, mut jobs: Jobs) {
        let reads_gpus = self.reader_role.is_some();
        jobs.jobs.retain(|job| job.own || reads_gpus);
        let nodes = self.slurm.nodes_of_new(&jobs.jobs);
        if !nodes.is_empty() {
            self.send().await;
        }
        self.slurm
            .sift(&mut jobs.jobs, &watched_nodes(&self.fleet, &self.source.host, nodes).await);
        self.boot_id.clone_from(&jobs.boot_id);
        self.events.push(Event::Jobs { jobs, reads_gpus });
    }

    async fn send(&mut self) {
        if self.events.is_empty() {
            return;
        }
        if let Some(answer) = self.answer.take() {
            self.guard.count_new(answer.await.unwrap_or_default(), steady());
        }
        self.answer =
            Some(self.fleet.tell_all(&self.source, std::mem::take(&mut self.events)).await);
    }

    async fn tell(&self, event: Event) {
        self.fleet.tell(&self.source, event).await;
    }

    fn reach(&self, next: Stage) {
        self.stage.send_if_modified(|stage| {
            let under_way = matches!(stage, Stage::Doing(_));
            if under_way {
                *stage = next;
            }
            under_way
        });
    }
}
