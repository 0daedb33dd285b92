//! Gives the model its reports and the time, and passes its changes on to watchers and the store.

use std::{pin::pin, sync::Arc, time::Duration};

use gpuwatch_model::{Audience, Event, Faults, HostLogin, LISTED_SECONDS, Model, Notice};
use gpuwatch_proto::Host;
use gpuwatch_store::{Queries, Store, StoreError};
use tokio::{
    sync::{broadcast, mpsc, oneshot, watch},
    task::block_in_place,
    time::{Instant, MissedTickBehavior, interval, sleep},
};

use crate::clock::wall;

/// A watcher that falls further behind than this starts again from a snapshot.
const QUEUED_CHANGES: usize = 16_384;
/// Changes are announced no more often than this, so that a watcher wakes once for many.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_secs(1);
/// Half of what a crash may cost, which leaves the other half for a busy disk.
const TICKS_A_FLUSH: u64 = 5;
/// Between two of those, for changes that a crash would lose for good.
const EARLY_FLUSHES: u32 = 20;
const TICKS_AN_EVICTION: u64 = 60;
/// Points take ten times the room in the model that they do in the store.
const MAX_UNSAVED_POINTS: usize = 200_000;
/// With no tick for this long, the server has been asleep or stopped.
const SLEEP_SECONDS: f64 = 6.0;

pub type Message = Box<dyn FnOnce(&mut ModelTask) + Send>;

/// How many runs and logs some events began.
#[derive(Clone, Copy, Debug, Default)]
pub struct NewCounts {
    pub runs: u64,
    pub logs: u64,
}

pub struct ModelTask {
    pub model: Model,
    pub notices: broadcast::Sender<Arc<Notice>>,
    store: Store,
    faults: watch::Sender<Faults>,
    early_flushes: u32,
}

impl ModelTask {
    pub fn new(model: Model, store: Store, faults: watch::Sender<Faults>) -> Self {
        Self {
            model,
            notices: broadcast::Sender::new(QUEUED_CHANGES),
            store,
            faults,
            early_flushes: 0,
        }
    }

    pub async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        let (mut tick, mut ticks, mut awake_time) = (interval(TICK), 0, wall());
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut pause = pin!(sleep(Duration::ZERO));
        loop {
            let message: Message = tokio::select! {
                message = messages.recv() => match message {
                    Some(message) => message,
                    None => return,
                },
                _ = tick.tick() => {
                    ticks += 1;
                    Box::new(move |task| task.tick(ticks))
                }
                () = &mut pause, if self.model.has_news() => {
                    pause.as_mut().reset(Instant::now() + LEAST_PAUSE);
                    Box::new(ModelTask::announce)
                }
            };
            let now = wall();
            if now - std::mem::replace(&mut awake_time, now) > SLEEP_SECONDS {
                self.model.wake(now);
            }
            message(&mut self);
        }
    }

    /// One who starts to watch must not be told afterwards of what the model already shows.
    pub fn announced(&mut self) -> &Model {
        self.announce_to(Audience::Asker);
        &self.model
    }

    pub fn apply(&mut self, source: &HostLogin, events: Vec<Event>) -> NewCounts {
        let (runs, logs, now) = (self.model.runs.new_runs, self.model.runs.new_logs, wall());
        for event in events {
            self.model.missing_runs(source, &event).iter().for_each(|id| self.load_run(id));
            self.model.apply(source, event, now);
        }
        if let Some(changed) = self.model.take_changed_faults() {
            self.faults.send_replace(changed);
        }
        if self.model.runs.is_worth_saving_now() && self.early_flushes < EARLY_FLUSHES {
            self.early_flushes += 1;
            drop(self.flush());
        } else if self.model.runs.unsaved_points() > MAX_UNSAVED_POINTS {
            self.save();
        }
        NewCounts { runs: self.model.runs.new_runs - runs, logs: self.model.runs.new_logs - logs }
    }

    pub fn enrol(&mut self, sources: &[HostLogin]) {
        let (hosts, now) = (self.model.enrol(sources), wall());
        if !hosts.is_empty()
            && let Some(stored) = self.read(|queries| queries.hosts(&hosts, now - LISTED_SECONDS))
        {
            self.model.load_hosts(&hosts, stored, now);
        }
    }

    pub fn load_run(&mut self, id: &str) {
        if self.model.runs.is_on_record(id) && !self.model.runs.is_loaded(id) {
            let records = self.read(|queries| queries.runs_starting_with(id)).unwrap_or_default();
            if records.iter().filter_map(|record| self.model.runs.load(record, wall())).count() == 0
            {
                self.model.runs.forget(id);
            }
        }
    }

    pub fn take_late(&mut self, readings: Vec<Host>) -> Option<()> {
        let (first, last) = (readings.first()?, readings.last()?);
        let (name, range) = (first.name.clone(), (first.read_time(), last.read_time()));
        let host = self.model.registry.id(&name)?;
        let covered = self.read(|queries| queries.covered(host, range))?;
        self.model.take_late(&name, readings, covered);
        // An hour of them takes little room in the store, and much in the model.
        if range.1 - range.0 > TICKS_A_FLUSH as f64 * 4.0 {
            self.save();
        }
        Some(())
    }

    pub fn flush(&mut self) -> oneshot::Receiver<()> {
        self.announce();
        self.save();
        let (done, written) = oneshot::channel();
        self.store.flush(self.model.watched_hosts(), wall(), || _ = done.send(()));
        written
    }

    fn save(&mut self) {
        let health = self.store.health();
        self.store.save(self.model.take_changes(|host| health.has_no_room_for(host)));
    }

    fn tick(&mut self, count: u64) {
        self.model.tick(wall());
        self.store.take_expired().iter().for_each(|id| self.model.runs.forget(id));
        if count.is_multiple_of(TICKS_A_FLUSH) {
            self.early_flushes = 0;
            drop(self.flush());
        }
        if count.is_multiple_of(TICKS_AN_EVICTION) {
            self.model.evict(wall());
        }
    }

    fn announce(&mut self) {
        // A server's alerts always watch.
        let is_watched = self.notices.receiver_count() > usize::from(!self.store.is_scratch());
        self.announce_to(if is_watched { Audience::Watchers } else { Audience::Nobody });
    }

    fn announce_to(&mut self, audience: Audience) {
        for notice in self.model.take_notices(wall(), audience) {
            // Often nobody is watching.
            let _ = self.notices.send(notice);
        }
    }

    /// Every report waits for this, so it is only for what is brief and rare.
    fn read<T>(&self, query: impl FnOnce(&Queries) -> Result<T, StoreError>) -> Option<T> {
        block_in_place(|| query(self.store.queries()))
            .inspect_err(|error| tracing::error!("{error}"))
            .ok()
    }
}
