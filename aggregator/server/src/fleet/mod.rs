//! The fleet's present state. One task owns it and makes every verdict once.

mod arrivals;
pub mod charts;
mod claim;
mod effort;
mod faults;
mod filling;
mod heat;
mod host;
mod idleness;
mod notice;
mod pace;
mod problems;
mod run;
mod slurm;
mod sparkline;
mod stall;
mod state;
mod summary;
mod users;
mod verdict;

use std::{pin::pin, sync::Arc, time::Duration};

use gpuwatch_proto::{Host, Snapshot, watch_fleet_response::Change};
use tokio::{
    sync::{broadcast, mpsc, oneshot, watch},
    time::{Instant, sleep, timeout},
};

pub use self::{
    claim::{Claim, ClaimedGpu, Hold, machine},
    faults::Faults,
    host::{Enrolment, Session},
    notice::{Form, Notice},
    stall::Patience,
    state::{Event, State},
    summary::with_storage_error,
    verdict::by_reading,
};
use crate::{clock::wall, names::Source, settings::Thresholds};

const QUEUED_MESSAGES: usize = 1024;
/// A watcher that falls further behind than this starts again from a snapshot.
const QUEUED_CHANGES: usize = 16_384;
/// Changes are announced no more often than this, so that a watcher wakes once for many.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
/// The longest that a request waits for hosts.
pub const PATIENCE: Duration = Duration::from_secs(20);
const TICK: Duration = Duration::from_secs(1);

type Notices = broadcast::Sender<Arc<Notice>>;
type Question = Box<dyn FnOnce(&State, &Notices) + Send>;

enum Message {
    Event(Source, Event),
    Question(Question),
    Thresholds(Thresholds),
    Claims(Vec<Claim>),
}

#[derive(Clone)]
pub struct Fleet(mpsc::Sender<Message>);

/// The aggregator is shutting down.
pub struct Stopped;

impl Fleet {
    /// It starts with the `faults`, and puts each change to them there.
    pub fn spawn(
        thresholds: Thresholds,
        patience: Patience,
        faults: watch::Sender<Faults>,
    ) -> Self {
        let (sender, messages) = mpsc::channel(QUEUED_MESSAGES);
        let state = State::new(thresholds, patience).with_faults(faults.borrow().clone());
        tokio::spawn(run(state, messages, faults));
        Self(sender)
    }

    pub async fn tell(&self, source: &Source, event: Event) {
        // The task ends only at shutdown, when nobody needs the news.
        let _ = self.0.send(Message::Event(source.clone(), event)).await;
    }

    pub async fn set_thresholds(&self, thresholds: Thresholds) {
        let _ = self.0.send(Message::Thresholds(thresholds)).await;
    }

    pub async fn set_claims(&self, claims: Vec<Claim>) {
        let _ = self.0.send(Message::Claims(claims)).await;
    }

    /// Looks at the state, on its task. `read` must be quick.
    pub async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&State) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.call(|state, _| read(state)).await
    }

    /// A snapshot of these hosts, or of all, and every change to any host from that moment on.
    pub async fn watch(
        &self,
        hosts: Vec<String>,
    ) -> Result<(Snapshot, broadcast::Receiver<Arc<Notice>>), Stopped> {
        self.call(move |state, notices| {
            let (runs, summary) = (state.runs(&hosts), Some(state.summary(&hosts, wall())));
            (Snapshot { hosts: state.hosts(&hosts), runs, summary }, notices.subscribe())
        })
        .await
    }

    /// Shows `observe` a snapshot and each change, until the shutdown. If it falls behind, it gets a
    /// new snapshot in place of the changes that it missed.
    pub async fn follow(&self, mut observe: impl FnMut(&Change)) {
        while let Ok((snapshot, mut notices)) = self.watch(Vec::new()).await {
            observe(&Change::Snapshot(snapshot));
            while let Ok(notice) = notices.recv().await {
                observe(&notice.change);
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
                let waiting = self.call(move |state, notices| {
                    state.each_host(&names).any(is_busy).then(|| notices.subscribe())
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
        self.ask(move |state| state.hosts(&names)).await
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&State, &Notices) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        let (reply, answer) = oneshot::channel();
        let question: Question = Box::new(|state, notices| drop(reply.send(work(state, notices))));
        self.0.send(Message::Question(question)).await.map_err(|_| Stopped)?;
        answer.await.map_err(|_| Stopped)
    }
}

async fn run(
    mut state: State,
    mut messages: mpsc::Receiver<Message>,
    faults: watch::Sender<Faults>,
) {
    let notices = broadcast::Sender::new(QUEUED_CHANGES);
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut pause = pin!(sleep(Duration::ZERO));
    let announce = |state: &mut State| {
        // Often nobody is watching.
        state.take_changes().into_iter().for_each(|notice| drop(notices.send(notice)));
    };
    loop {
        tokio::select! {
            message = messages.recv() => match message {
                Some(Message::Event(source, event)) => {
                    state.apply(&source, event, wall());
                    if let Some(changed) = state.take_changed_faults() {
                        faults.send_replace(changed);
                    }
                }
                Some(Message::Question(question)) => {
                    // One who starts to watch must not be told of what the state already shows.
                    announce(&mut state);
                    question(&state, &notices);
                }
                Some(Message::Thresholds(thresholds)) => state.set_thresholds(thresholds, wall()),
                Some(Message::Claims(claims)) => state.set_claims(claims, wall()),
                None => return,
            },
            _ = tick.tick() => state.tick(wall()),
            () = &mut pause, if state.has_changes() => {
                announce(&mut state);
                pause.as_mut().reset(Instant::now() + LEAST_PAUSE);
            }
        }
    }
}
