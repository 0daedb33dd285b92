//! The one task that owns the model, and the handle by which all others reach it.

mod task;
mod thread;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use gpuwatch_model::{Claim, Event, Faults, HostLogin, Model, Notice, Thresholds};
use gpuwatch_proto::{Host, Snapshot, watch_fleet_response::Change};
use gpuwatch_store::Store;
use tokio::{
    sync::{broadcast, mpsc, oneshot, watch},
    task::JoinHandle,
    time::timeout,
};

use self::task::{Message, ModelTask};
pub use self::{task::NewCounts, thread::FleetThread};
use crate::clock::wall;

const QUEUED_MESSAGES: usize = 1024;
/// The longest that a request waits for hosts.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Fleet {
    messages: mpsc::Sender<Message>,
    thread: FleetThread,
}

/// The aggregator is shutting down.
pub struct Stopped;

impl Fleet {
    /// Each change to the model's faults is put in `faults`.
    pub fn spawn(
        model: Model,
        store: Store,
        faults: watch::Sender<Faults>,
        thread: FleetThread,
    ) -> Self {
        let (messages, queue) = mpsc::channel(QUEUED_MESSAGES);
        thread.runtime.spawn(ModelTask::new(model, store, faults).run(queue));
        Self { messages, thread }
    }

    /// Runs a task on the model's thread, which suits light work on each of the model's changes.
    pub fn spawn_beside(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.thread.runtime.spawn(task)
    }

    pub async fn tell(&self, source: &HostLogin, event: Event) {
        self.tell_all(source, vec![event]).await;
    }

    /// The answer comes once the events have been applied.
    pub async fn tell_all(
        &self,
        source: &HostLogin,
        events: Vec<Event>,
    ) -> oneshot::Receiver<NewCounts> {
        let (source, (reply, answer)) = (source.clone(), oneshot::channel());
        self.send(move |task| _ = reply.send(task.apply(&source, events))).await;
        answer
    }

    /// Takes all the logins that are about to be watched, and loads what is on record of their hosts.
    pub async fn enrol(&self, sources: Vec<HostLogin>) {
        self.send(move |task| task.enrol(&sources)).await;
    }

    /// Takes a host's readings from an outage, oldest first.
    pub async fn take_late(&self, readings: Vec<Host>) {
        let _ = self.call(move |task| task.take_late(readings)).await;
    }

    pub async fn set_thresholds(&self, thresholds: Thresholds) {
        self.send(move |task| task.model.set_thresholds(thresholds, wall())).await;
    }

    pub async fn set_claims(&self, claims: Vec<Claim>) {
        self.send(move |task| task.model.set_claims(claims, wall())).await;
    }

    /// Looks at the model, on its task. `read` must be quick.
    pub async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Model) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.call(|task| read(task.announced())).await
    }

    /// The same, with a run in memory if it is on record.
    pub async fn ask_of_run<T: Send + 'static>(
        &self,
        id: &str,
        read: impl FnOnce(&Model, &str) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let id = id.to_owned();
        self.call(move |task| {
            task.load_run(&id);
            read(task.announced(), &id)
        })
        .await
    }

    /// Puts stored runs in memory for a while. Returns the ids of those that are still on record.
    pub async fn load(&self, records: Vec<Bytes>) -> Result<Vec<String>, Stopped> {
        self.change(move |model| {
            records.iter().filter_map(|it| model.runs.load(it, wall())).collect()
        })
        .await
    }

    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Model) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.call(|task| change(&mut task.model)).await
    }

    /// Returns once all that is known so far is in the store, and written if it can be.
    pub async fn flush(&self) {
        let flush = |task: &mut ModelTask| {
            task.announced();
            task.flush()
        };
        if let Ok(written) = self.call(flush).await {
            let _ = written.await;
        }
    }

    /// A snapshot of these hosts, or of all, and every change to any host from that moment on.
    pub async fn watch(
        &self,
        hosts: Vec<String>,
    ) -> Result<(Snapshot, broadcast::Receiver<Arc<Notice>>), Stopped> {
        self.call(move |task| {
            let model = task.announced();
            let (runs, summary) = (model.runs(&hosts), Some(model.summary(&hosts, wall())));
            (Snapshot { hosts: model.hosts(&hosts), runs, summary }, task.notices.subscribe())
        })
        .await
    }

    /// Shows `observe` a snapshot and each change, until the shutdown. If it falls behind, it gets a
    /// new snapshot in place of the changes that it missed.
    pub async fn follow(&self, mut observe: impl FnMut(&Arc<Notice>)) {
        while let Ok((snapshot, mut notices)) = self.watch(Vec::new()).await {
            observe(&Notice::new(Vec::new(), Change::Snapshot(snapshot)));
            while let Ok(notice) = notices.recv().await {
                observe(&notice);
            }
        }
    }

    /// These hosts, or all, once none of them is busy or patience has run out.
    pub async fn wait_while(
        &self,
        names: Vec<String>,
        is_busy: fn(&Host) -> bool,
    ) -> Result<Vec<Host>, Stopped> {
        let wait = async {
            loop {
                let names = names.clone();
                let waiting = self.call(move |task| {
                    let is_busy = task.announced().each_host(&names).any(is_busy);
                    is_busy.then(|| task.notices.subscribe())
                });
                let Ok(Some(mut notices)) = waiting.await else { return };
                // Only a host that is no longer busy can end the wait.
                while notices.recv().await.is_ok_and(|notice| match &notice.change {
                    Change::Host(host) => is_busy(host),
                    change => !matches!(change, Change::HostRemoved(_)),
                }) {}
            }
        };
        let _ = timeout(PATIENCE, wait).await;
        self.ask(move |model| model.hosts(&names)).await
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ModelTask) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        self.send(|task| drop(reply.send(work(task)))).await;
        self.thread.hurry();
        answer.await.map_err(|_| Stopped)
    }

    async fn send(&self, work: impl FnOnce(&mut ModelTask) + Send + 'static) {
        // The task ends only at shutdown, when nobody needs the news.
        let _ = self.messages.send(Box::new(work)).await;
    }
}
