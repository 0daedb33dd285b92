//! Where a host's reports go, whichever source they come from.

use std::time::Duration;

use gpuwatch_deploy::ShellError;
use gpuwatch_proto::{AskSlurm, Cursor, Disks, Jobs, LogBatch, Reading, SlurmReport, report};
use tokio::{sync::watch, time::sleep};

use super::{
    Stage,
    crew::Crew,
    late::Late,
    limits::{Guard, Offence},
    requests::Refreshes,
    skew::Skew,
    slurm::{SlurmMemory, watched_nodes},
};
use crate::{
    clock::{steady, wall},
    fleet::{Event, Fleet, Session},
    masking,
    names::Source,
    store::{GpuError, LISTED_SECONDS, RunChanges, Store, StoreError},
};

/// Each batch's changes are held until the call ends, and other hosts wait for it.
const BATCHES_A_CALL: usize = 32;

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
    Offence(#[from] Offence),
    /// Starting over from the stored cursors is what keeps a failed write from losing points.
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Sink {
    source: Source,
    fleet: Fleet,
    store: Store,
    stage: watch::Sender<Stage>,
    refreshes: Refreshes,
    /// Whom to lend the GPUs to, if this link reads them.
    crew: Option<Crew>,
    up_since: Option<Duration>,
    has_begun: bool,
    has_read: bool,
    /// A session is announced with its first reading, when it is known to work.
    unannounced: Option<Session>,
    boot_id: String,
    skew: Skew,
    pub(super) late: Late,
    unshown_disks: Option<Disks>,
    /// Those of the last reading.
    gpu_errors: Vec<GpuError>,
    slurm: SlurmMemory,
    /// Those that are about to be stored.
    batches: Vec<LogBatch>,
    pub(super) guard: Guard,
    /// What the fleet was last told of that.
    notice: Option<String>,
    pub(super) uploaded_bytes: usize,
    pub(super) agent_path: Option<String>,
}

impl Sink {
    pub(super) fn new(
        source: Source,
        (fleet, store): (Fleet, Store),
        stage: watch::Sender<Stage>,
        refreshes: Refreshes,
    ) -> Self {
        Self {
            source,
            refreshes,
            crew: None,
            up_since: None,
            has_begun: false,
            has_read: false,
            fleet,
            store: store.with_own_meter(),
            stage,
            unannounced: None,
            boot_id: String::new(),
            skew: Skew::default(),
            late: Late::default(),
            unshown_disks: None,
            gpu_errors: Vec::new(),
            slurm: SlurmMemory::default(),
            batches: Vec::new(),
            guard: Guard::default(),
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

    /// For reports that have been trimmed. Batches that follow one another are stored together.
    pub(super) async fn take_all(
        &mut self,
        reports: Vec<report::Kind>,
    ) -> Result<(), SessionError> {
        self.batches.clear();
        for report in reports {
            if !matches!(report, report::Kind::Batch(_)) || self.batches.len() == BATCHES_A_CALL {
                self.store_batches().await?;
                self.keep_to_quota().await;
            }
            self.guard.admit(&report, steady())?;
            self.take(report).await?;
        }
        self.store_batches().await?;
        self.keep_to_quota().await;
        Ok(())
    }

    async fn keep_to_quota(&mut self) {
        let rest = self.guard.rest(self.store.metered_time(), steady());
        if self.notice.as_deref() != self.guard.notice(steady()) {
            self.notice = self.guard.notice(steady()).map(String::from);
            self.tell(Event::Capped(self.notice.clone())).await;
        }
        if !rest.is_zero() {
            sleep(rest).await;
        }
    }

    async fn take(&mut self, mut report: report::Kind) -> Result<(), StoreError> {
        if let report::Kind::Reading(reading @ Reading { number: 1.., .. }) = &mut report {
            // They come only when they change, so a reading that is not shown must hand them on.
            reading.disks = reading.disks.take().or(self.unshown_disks.take());
            if self.late.was_held_up(reading.time(), wall(), steady()) && self.has_read {
                self.unshown_disks = reading.disks.clone();
                self.record_late(vec![std::mem::take(reading)]).await;
                return Ok(());
            }
        }
        self.skew.correct(&mut report, wall(), steady());
        masking::report(&mut report);
        match report {
            report::Kind::Reading(reading) => self.reading(reading).await?,
            report::Kind::Jobs(jobs) => self.jobs(jobs).await?,
            report::Kind::Batch(batch) if self.slurm.is_left_out(&batch) => {}
            report::Kind::Batch(batch) => self.batches.push(batch),
            report::Kind::Slurm(report) => self.slurm(report).await?,
            report::Kind::CaughtUp(_) => self.tell(Event::CaughtUp).await,
            report::Kind::Hello(hello) => self.late.set_clock(hello.time, wall()),
            report::Kind::LateReadings(readings) => {
                let readings = self.guard.unpack_late(&readings, steady());
                self.record_late(readings).await;
            }
            report::Kind::Text(_) => {}
        }
        Ok(())
    }

    /// Shows the runs that are on record, even if the host never answers.
    pub(super) async fn load_runs(&self) {
        match self.store.recent_runs(&self.source.host, wall()).await {
            Ok(runs) => self.tell(Event::Runs(runs)).await,
            Err(error) => tracing::error!("{}: {error}", self.source.login),
        }
    }

    /// Returns where each log left off, and where the queries of Slurm did.
    pub(super) async fn begin(
        &mut self,
        session: Session,
        crew: Option<Crew>,
    ) -> Result<(Vec<Cursor>, AskSlurm), StoreError> {
        (self.boot_id, self.crew) = (session.boot_id.clone(), crew);
        self.late.interval = session.interval;
        (self.unannounced, self.has_read) = (Some(session), false);
        self.skew = Skew::default();
        // The last session may have ended between a write and its announcement.
        self.load_runs().await;
        if self.store.is_saving() && !std::mem::replace(&mut self.has_begun, true) {
            self.tell(Event::Spells(self.store.spells(&self.source.host).await?)).await;
        }
        let cursors = self.store.cursors(&self.source).await?;
        let slurm = self.slurm.begin(&cursors, steady());
        Ok((cursors, slurm))
    }

    /// A command with no server has no use for the jobs that it would not list.
    pub(super) fn max_record_age(&self) -> Option<f64> {
        self.store.is_scratch.then_some(LISTED_SECONDS)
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

    async fn reading(&mut self, mut reading: Reading) -> Result<(), StoreError> {
        if let Some(session) = self.unannounced.take() {
            self.tell(Event::Session(session)).await;
            self.up_since.get_or_insert(steady());
        }
        let sample = reading.gpus.get_or_insert_default();
        let (gpus, is_pending) = (&mut sample.gpus, sample.pending);
        if let Some(crew) = &self.crew {
            crew.lend(&self.boot_id, gpus);
            self.note_gpu_errors(GpuError::all(gpus, wall())).await?;
        }
        let answers = reading.answers;
        let awaits_slurm = reading.has_slurm && self.slurm.is_awaited && self.crew.is_some();
        self.tell(Event::Reading(Box::new(reading))).await;
        if is_pending || awaits_slurm {
            self.doing(if is_pending { "reading the GPUs" } else { "asking Slurm" });
            return Ok(());
        }
        // A session's first whole reading is as fresh as any could be.
        self.refreshes.answer(if self.has_read { answers } else { u64::MAX });
        self.has_read = true;
        let agent_path = self.agent_path.take();
        self.reach(Stage::Up { uploaded_bytes: self.uploaded_bytes, agent_path });
        Ok(())
    }

    async fn note_gpu_errors(&mut self, errors: Vec<GpuError>) -> Result<(), StoreError> {
        let is_new = |error: &&GpuError| !self.gpu_errors.iter().any(|it| error.repeats(it));
        let new = Vec::from_iter(errors.iter().filter(is_new).cloned());
        if !new.is_empty() {
            let runs = self.store.record_gpu_errors(&self.source.host, new).await?;
            self.tell(Event::Runs(runs)).await;
        }
        self.gpu_errors = errors;
        Ok(())
    }

    async fn record_late(&self, readings: Vec<Reading>) {
        self.late.record(&self.source.host, readings, (&self.fleet, &self.store)).await;
    }

    async fn jobs(&mut self, mut report: Jobs) -> Result<(), StoreError> {
        let (jobs, reads_gpus) = (&mut report.jobs, self.crew.is_some());
        jobs.retain(|job| job.own || reads_gpus);
        let watched =
            watched_nodes(&self.fleet, &self.source.host, self.slurm.nodes_of_new(jobs)).await;
        self.slurm.sift(jobs, &watched);
        let searches = jobs.iter().filter_map(|job| job.search.clone());
        let searches = searches.chain(report.patterns.drain(..)).collect();
        let claimed_gpus = jobs.iter().flat_map(|job| job.claimed_gpus.clone()).collect();
        let is_in_slurm = jobs.iter().any(|job| job.slurm.is_some());
        self.boot_id.clone_from(&report.boot_id);
        let runs = self.store.record_jobs(&self.source, reads_gpus, report, wall()).await?;
        self.count_and_tell(runs).await;
        // Slurm may have told of a job before it was on record.
        if is_in_slurm {
            self.record_slurm().await?;
        }
        self.tell(Event::Jobs(searches, claimed_gpus)).await;
        Ok(())
    }

    async fn slurm(&mut self, report: SlurmReport) -> Result<(), StoreError> {
        self.slurm.take(&report, steady());
        // First, or a run that awaits this would for a moment have ended with no sign.
        self.record_slurm().await?;
        self.tell(Event::Slurm(Box::new(report))).await;
        Ok(())
    }

    async fn record_slurm(&self) -> Result<(), StoreError> {
        let runs = self.store.record_slurm(&self.source.host, self.slurm.jobs.clone()).await?;
        self.tell(Event::Runs(runs)).await;
        Ok(())
    }

    async fn store_batches(&mut self) -> Result<(), StoreError> {
        let batches = std::mem::take(&mut self.batches);
        if !batches.is_empty() {
            for runs in
                self.store.record_batches(&self.source, &self.boot_id, batches, wall()).await?
            {
                self.count_and_tell(runs).await;
            }
        }
        Ok(())
    }

    async fn count_and_tell(&mut self, runs: RunChanges) {
        self.guard.count_runs(runs.changed.iter().map(|it| it.run.id.as_str()), steady());
        self.tell(Event::Runs(runs)).await;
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
