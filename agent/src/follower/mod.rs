//! Finds and reads the logs, on a thread of its own so that readings never wait for them.
//!
//! Every log is read at each tick. Between ticks, inotify wakes a quiet log and
//! one that somebody is following; a busy log would wake us at every line.
//! A log that is behind is read on at once, for as long as the [`Allowance`] lasts.

pub mod slurm;
mod waiter;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

use gpuwatch_core::{
    host::Allowance,
    logs::Logs,
    machine::Login,
    process::JobTree,
    tail::Tail,
    text::TextRequests,
    tick::{LogReporter, Reads, Tick},
};
use gpuwatch_proto::{ReadText, Start, report::Kind};

use self::{slurm::Slurm, waiter::Waiter};
use crate::{
    clock::{HostClock, processor_time, steady},
    exits,
    local::{self, Local},
    outbox::{Closed, ReportSender},
    waker::Waker,
};

/// What one log may read before the others get a turn.
const TURN_BYTES: usize = 64 << 10;
/// The same once the allowance is spent: enough for a log of an ordinary pace.
const LEAN_TURN_BYTES: usize = 8 << 10;
const QUEUED_TEXT_REQUESTS: usize = 128;
/// Lets a burst of writes to a followed log finish before it is read.
const SETTLE: Duration = Duration::from_millis(10);

/// The other threads' side of the follower. Its calls never block.
#[derive(Clone)]
pub struct Follower {
    news: Arc<Mutex<LatestInputs>>,
    text_requests: SyncSender<ReadText>,
    waker: Waker,
}

/// Only the newest of each matters.
#[derive(Default)]
struct LatestInputs {
    jobs: Option<Vec<JobTree>>,
    followed: Option<Vec<String>>,
}

impl Follower {
    pub fn spawn(start: Start, login: Login, outbox: ReportSender) -> io::Result<Self> {
        let (waiter, waker) = Waiter::new()?;
        let (text_requests, asked) = mpsc::sync_channel(QUEUED_TEXT_REQUESTS);
        let follower = Self { news: Arc::default(), text_requests, waker };
        let news = follower.news.clone();
        let follower_thread = FollowerThread {
            slurm: Slurm::new(start.slurm, login.uid),
            reporter: LogReporter::new(Logs::new(start, login)),
            texts: TextRequests::default(),
            local: Local::default(),
            clock: HostClock::default(),
            waiter,
            outbox,
            sizes: BTreeMap::new(),
            quiet: BTreeSet::new(),
            followed: Vec::new(),
            allowance: Allowance::new(processor_time()),
            exit_count: 0,
        };
        thread::Builder::new()
            .name("follower".into())
            .spawn(move || follower_thread.run(&news, &asked))?;
        Ok(follower)
    }

    /// Also marks a tick.
    pub fn set_jobs(&self, jobs: Vec<JobTree>) {
        lock(&self.news).jobs = Some(jobs);
        self.waker.ring();
    }

    pub fn set_followed(&self, logs: Vec<String>) {
        lock(&self.news).followed = Some(logs);
        self.waker.ring();
    }

    /// If too many are queued this one is dropped, and the aggregator times it out.
    pub fn read_text(&self, request: ReadText) {
        let _ = self.text_requests.try_send(request);
        self.waker.ring();
    }
}

/// So that a thread whose connection has gone wakes, and ends.
impl Drop for Follower {
    fn drop(&mut self) {
        self.waker.ring();
    }
}

struct FollowerThread {
    reporter: LogReporter,
    slurm: Slurm,
    texts: TextRequests,
    local: Local,
    clock: HostClock,
    waiter: Waiter,
    outbox: ReportSender,
    /// How far each file had been read at the last tick.
    sizes: BTreeMap<String, u64>,
    /// The files that have not grown since the tick before that.
    quiet: BTreeSet<String>,
    /// The logs whose curves a client is waiting on.
    followed: Vec<String>,
    allowance: Allowance,
    /// How many of the agent's exits this connection has taken.
    exit_count: u64,
}

impl FollowerThread {
    fn run(mut self, news: &Mutex<LatestInputs>, asked: &Receiver<ReadText>) -> Result<(), Closed> {
        let mut written = BTreeSet::new();
        loop {
            asked.try_iter().for_each(|request| self.texts.push(request, steady()));
            let LatestInputs { jobs, followed } = std::mem::take(&mut *lock(news));
            if let Some(followed) = followed {
                self.followed = followed;
            }
            let (is_tick, rest) = (jobs.is_some(), self.allowance.rest(processor_time(), steady()));
            self.quiet.retain(|file| !written.contains(file));
            if let Some(jobs) = jobs {
                self.tick(jobs, if rest.is_zero() { TURN_BYTES } else { LEAN_TURN_BYTES })?;
            }
            // Watch before reading, or a write in between would be missed.
            self.watch_files(rest.is_zero());
            if rest.is_zero() {
                let is_due = |tail: &Tail| tail.is_behind() || written.contains(tail.file());
                let requests = self.reporter.logs.requests(TURN_BYTES, is_due);
                let clock = self.clock.now().clock;
                local::complete(self.reporter.read(
                    &mut self.local,
                    &mut self.outbox,
                    &requests,
                    clock,
                ))?;
            }
            local::complete(
                self.reporter.report_if_caught_up(&mut self.outbox, &self.slurm.watch),
            )?;
            for text in local::run(self.texts.answer(&mut self.local, steady())) {
                self.outbox.add(Kind::Text(text))?;
            }
            if is_tick { self.outbox.end_tick() } else { self.outbox.flush() }?;

            let is_behind = self.reporter.is_behind();
            let until_due = self.texts.next_deadline().map(|it| it.saturating_sub(steady()));
            written =
                self.waiter.wait(is_behind.then_some(rest).into_iter().chain(until_due).min());
            if !written.is_empty() && !is_behind {
                thread::sleep(SETTLE);
            }
        }
    }

    fn watch_files(&mut self, has_allowance: bool) {
        let followed = self.reporter.logs.files().filter(|(log, _)| self.followed.contains(log));
        let files = self.quiet.iter().map(String::as_str).chain(self.texts.paths());
        self.waiter.watch(files.chain(followed.map(|(_, it)| it.file())).filter(|_| has_allowance));
    }

    fn tick(&mut self, jobs: Vec<JobTree>, turn_bytes: usize) -> Result<(), Closed> {
        let now = self.clock.now();
        let (slurm_report, exits) = (self.slurm.poll(now), exits::since(&mut self.exit_count));
        let tick = Tick {
            now,
            jobs,
            exits,
            slurm: &self.slurm.watch,
            slurm_report,
            reads: Reads::Each(turn_bytes),
        };
        local::complete(self.reporter.tick(&mut self.local, &mut self.outbox, tick))?;

        let sizes =
            self.reporter.logs.files().map(|(_, tail)| (tail.file().to_owned(), tail.bytes_read()));
        let before = std::mem::replace(&mut self.sizes, sizes.collect());
        let unchanged =
            self.sizes.iter().filter(|(file, size)| before.get(*file).is_none_or(|it| it == *size));
        self.quiet = unchanged.map(|(file, _)| file.clone()).collect();
        self.local.files.retain(|file| self.sizes.contains_key(file));
        Ok(())
    }
}

fn lock(news: &Mutex<LatestInputs>) -> MutexGuard<'_, LatestInputs> {
    news.lock().unwrap_or_else(PoisonError::into_inner)
}
