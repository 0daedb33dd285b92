//! Runs, their curves, their logs' cursors and the fleet's history, in SQLite, on a thread of its own.
//!
//! A batch of points and the cursor that follows them are committed together. That
//! is why no outage, restart or change of mode loses or repeats a point.

mod alerts;
mod db;
mod history;
mod logs;
mod runs;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use gpuwatch_proto::{Cursor, Curve, Jobs, LogBatch, PointId, ProcessId, SlurmJob};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::{Semaphore, oneshot, watch};

pub use self::{
    alerts::{Saved, Unsaved},
    history::archive::{Archive, back_up},
    logs::{Whereabouts, curves::Place, last_lines::StaleLines},
    runs::{
        LISTED_SECONDS, MAX_LISTED_RUNS, RunChanges, RunFacts, gpu_errors::GpuError,
        slurm_jobs::JOB_END_SLACK_SECONDS,
    },
};
use self::{
    db::{
        open,
        overlay::{self, Access},
        writer::Writer,
    },
    history::{expiry, hosts, pending::Pending},
    logs::{curves, last_lines},
    runs::{attempts, gpu_errors, joining, rhythm, slurm_jobs},
};
use crate::{history::Spell, names::Source, settings::Retention};

const QUEUED_CALLS: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Stands for a boot id in the attempts that are known only from Slurm.
const SLURM_BOOT: &str = "slurm";

type Call = Box<dyn FnOnce(&mut Writer) + Send>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {}. {}", .0, advice(.0))]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Open(#[from] anyhow::Error),
    #[error("the disk is full")]
    NoRoom,
    #[error("the database has been closed")]
    Closed,
}

fn advice(error: &rusqlite::Error) -> &'static str {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
            "If it is damaged, restore a backup or move it aside"
        }
        Some(_) => "Check the free space in the state directory",
    }
}

#[derive(Clone)]
pub struct Store {
    calls: mpsc::Sender<Call>,
    /// It is what bounds `calls`.
    places: Arc<Semaphore>,
    trouble: watch::Receiver<Option<String>>,
    archive: Archive,
    pending: Arc<Pending>,
    /// Microseconds of work for this handle and its clones.
    meter: Arc<AtomicU64>,
    /// It is a command's own, and nothing in it is saved.
    pub is_scratch: bool,
}

/// How much of each curve a reader already has, by name: its id in the store if the reader
/// knows that, and its count.
pub type Seen = HashMap<String, (Option<i64>, u64)>;

impl Store {
    /// The server's own, which is created if need be.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::spawn(Writer::new(open::file(path)?, Some(path)), Some(path))
    }

    /// One in memory, for a command that runs with no server. It starts out as
    /// the database at `saved`, if there is one, and never writes to that.
    pub fn scratch(saved: Option<&Path>) -> anyhow::Result<Self> {
        let store = Self::spawn(Writer::new(overlay::open(saved, Access::Read)?, None), saved)?;
        Ok(Self { is_scratch: true, ..store })
    }

    /// Why nothing is being saved, as when the disk is full.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.borrow().clone()
    }

    /// Whether what it is given reaches the archive.
    pub fn is_saving(&self) -> bool {
        !self.is_scratch && self.trouble().is_none()
    }

    pub fn with_own_meter(self) -> Self {
        Self { meter: Arc::default(), ..self }
    }

    /// How long its calls have taken, without their waits and commits.
    pub fn metered_time(&self) -> Duration {
        Duration::from_micros(self.meter.load(Relaxed))
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    /// For a source that begins to report.
    pub async fn cursors(&self, source: &Source) -> Result<Vec<Cursor>, StoreError> {
        let source = source.clone();
        self.call(move |db| rhythm::interrupt(db, &source.host).and(logs::cursors(db, &source)))
            .await
    }

    /// Leaves what a host's former logins were reporting to those that it has now.
    pub async fn keep_logins(&self, host: &str, logins: &[&str]) -> Result<(), StoreError> {
        let (host, logins) = (host.to_owned(), serde_json::json!(logins).to_string());
        self.call(move |db| {
            ["attempts", "logs"].iter().try_for_each(|table| {
                let sql = format!(
                    "UPDATE {table} SET login = NULL
                     WHERE host = ? AND login NOT IN (SELECT value FROM json_each(?))"
                );
                db.execute(&sql, [&host, &logins]).map(drop)
            })
        })
        .await
    }

    pub async fn recent_runs(&self, host: &str, now: f64) -> Result<RunChanges, StoreError> {
        let host = host.to_owned();
        self.call(move |db| runs::changes(db, runs::recent(db, &host, now)?)).await
    }

    /// Takes every live job that a login sees. Those that are not among them have ended.
    pub async fn record_jobs(
        &self,
        source: &Source,
        reads_gpus: bool,
        jobs: Jobs,
        now: f64,
    ) -> Result<RunChanges, StoreError> {
        let boot = Boot::new(source, &jobs.boot_id);
        self.call(move |db| {
            runs::settle(db, attempts::record(db, &boot, reads_gpus, jobs.clone(), now)?, now)
        })
        .await
    }

    pub async fn record_slurm(
        &self,
        host: &str,
        jobs: Vec<SlurmJob>,
    ) -> Result<RunChanges, StoreError> {
        let host = host.to_owned();
        self.call(move |db| runs::changes(db, slurm_jobs::record(db, &host, &jobs)?)).await
    }

    pub async fn spells(&self, host: &str) -> Result<Vec<(String, Spell)>, StoreError> {
        let host = host.to_owned();
        self.call(move |db| hosts::spells(db, &host)).await
    }

    /// Returns what each batch has changed.
    pub async fn record_batches(
        &self,
        source: &Source,
        boot_id: &str,
        batches: Vec<LogBatch>,
        now: f64,
    ) -> Result<Vec<RunChanges>, StoreError> {
        let boot = Boot::new(source, boot_id);
        self.call(move |db| {
            let record = |batch| runs::settle(db, logs::record(db, &boot, batch, now)?, now);
            batches.iter().map(record).collect()
        })
        .await
    }

    pub async fn record_gpu_errors(
        &self,
        host: &str,
        errors: Vec<GpuError>,
    ) -> Result<RunChanges, StoreError> {
        let host = host.to_owned();
        self.call(move |db| runs::changes(db, gpu_errors::record(db, &host, &errors)?)).await
    }

    pub async fn run(&self, id: &str) -> Result<Option<RunFacts>, StoreError> {
        let id = id.to_owned();
        self.call(move |db| runs::facts(db, &id)).await
    }

    /// The latest runs that were on `host`, or whose id or name `text` could be.
    pub async fn runs_like(
        &self,
        text: &str,
        host: Option<&str>,
    ) -> Result<Vec<RunFacts>, StoreError> {
        let (text, host) = (text.to_owned(), host.map(String::from));
        self.call(move |db| Ok(runs::changes(db, runs::like(db, &text, host.as_deref())?)?.changed))
            .await
    }

    /// The runs that have taken in one whose id started with `prefix`.
    pub async fn heirs(&self, prefix: &str) -> Result<Vec<RunFacts>, StoreError> {
        let prefix = prefix.to_owned();
        self.call(move |db| Ok(runs::changes(db, joining::heirs(db, &prefix)?)?.changed)).await
    }

    /// A few of the runs whose ids start with `prefix`.
    pub async fn find_runs(&self, prefix: &str) -> Result<Vec<RunFacts>, StoreError> {
        let prefix = prefix.to_owned();
        self.call(move |db| Ok(runs::changes(db, runs::starting_with(db, &prefix)?)?.changed)).await
    }

    /// The points that are not yet `seen` of these curves, or of all, with at most `limit` in each.
    pub async fn curves(
        &self,
        run: &str,
        names: Vec<String>,
        limit: usize,
        seen: Seen,
    ) -> Result<(Vec<Curve>, Seen), StoreError> {
        let run = run.to_owned();
        self.call(move |db| {
            let mut seen = seen.clone();
            Ok((curves::read(db, &run, &names, limit, &mut seen)?, seen))
        })
        .await
    }

    pub async fn place_of(&self, run: &str, point: PointId) -> Result<Option<Place>, StoreError> {
        let run = run.to_owned();
        self.call(move |db| curves::place(db, &run, &point)).await
    }

    /// `None` if another run has overwritten what this one wrote there.
    pub async fn find_log(&self, run: &str, name: &str) -> Result<Option<Whereabouts>, StoreError> {
        let (run, name) = (run.to_owned(), name.to_owned());
        self.call(move |db| logs::find(db, &run, &name)).await
    }

    /// Logs whose last lines are due to be fetched, on hosts that are not `busy`.
    pub async fn stale_lines(
        &self,
        busy: Vec<String>,
        now: f64,
    ) -> Result<Vec<StaleLines>, StoreError> {
        self.call(move |db| last_lines::take_due(db, &busy, now)).await
    }

    pub async fn save_last_lines(
        &self,
        stale: StaleLines,
        text: Option<String>,
        now: f64,
    ) -> Result<(), StoreError> {
        self.call(move |db| last_lines::save(db, &stale, text.as_deref(), now)).await
    }

    /// The end of a run's log, and when it was saved.
    pub async fn last_lines(
        &self,
        run: &str,
        path: &str,
    ) -> Result<Option<(String, f64)>, StoreError> {
        let (run, path) = (run.to_owned(), path.to_owned());
        self.call(move |db| last_lines::read(db, &run, &path)).await
    }

    pub async fn expire(
        &self,
        keep: Retention,
        watched: Vec<String>,
        now: f64,
    ) -> Result<(), StoreError> {
        self.send(move |writer| {
            writer.on_disk(|db| expiry::expire(db, &keep, &watched, now))?;
            Ok(writer.expect_hosts(watched.len())?)
        })
        .await
    }

    /// Leaves everything in the one file if it can. If not, the next server finds it all the same.
    pub async fn checkpoint(&self) {
        let _ = self.send(Writer::checkpoint).await;
    }

    fn spawn(writer: Writer, saved: Option<&Path>) -> anyhow::Result<Self> {
        let ((calls, queue), places) = (mpsc::channel(), Arc::new(Semaphore::new(QUEUED_CALLS)));
        let (trouble, archive) = (writer.trouble(), Archive::new(saved));
        thread::Builder::new().name("store".into()).spawn(move || serve(writer, &queue))?;
        let (pending, meter) = Default::default();
        Ok(Self { calls, places, trouble, archive, pending, meter, is_scratch: false })
    }

    /// Does all of `work`, or none.
    async fn call<T: Send + 'static>(
        &self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let meter = self.meter.clone();
        let metered = move |db: &Connection| {
            let (start, result) = (Instant::now(), work(db));
            meter.fetch_add(start.elapsed().as_micros() as u64, Relaxed);
            result
        };
        self.send(|writer| writer.anywhere(metered)).await
    }

    async fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let place = self.places.clone().acquire_owned().await;
        // The caller may have been cancelled.
        let call: Call = Box::new(|writer| drop((reply.send(work(writer)), place)));
        self.calls.send(call).map_err(|_| StoreError::Closed)?;
        answer.await.map_err(|_| StoreError::Closed)?
    }
}

/// A commit that fails here is tried again, and the next caller hears of it.
fn serve(mut writer: Writer, calls: &mpsc::Receiver<Call>) {
    loop {
        match calls.recv_timeout(writer.patience().map_or(Duration::MAX, |it| it.max(RETRY_PAUSE)))
        {
            Ok(call) => call(&mut writer),
            Err(RecvTimeoutError::Timeout) => drop(writer.commit()),
            Err(RecvTimeoutError::Disconnected) => return drop(writer.commit()),
        }
    }
}

/// One boot of one host, as a login sees it. Within it, a pid and a start time name a process.
struct Boot {
    host: String,
    login: String,
    id: String,
}

impl Boot {
    fn new(source: &Source, id: &str) -> Self {
        Self { host: source.host.clone(), login: source.login.clone(), id: id.into() }
    }

    /// A job on other nodes outlives the login node's boot.
    fn id_for(&self, process: ProcessId) -> &str {
        if process.from_slurm { SLURM_BOOT } else { &self.id }
    }
}
