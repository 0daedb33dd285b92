//! Carries requests to a host's link, and the answers back.

use std::{collections::HashMap, future::pending, time::Duration};

use gpuwatch_core::text::MAX_WAIT;
use gpuwatch_proto::{LentGpus, LogText, ReadNow, ReadText, directive::Kind};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{following::FollowedLogs, gpu_reader::SharedGpus};

const QUEUED_REQUESTS: usize = 64;
const DEADLINE: Duration = MAX_WAIT.saturating_add(Duration::from_secs(15));

/// Whether a request is worth a round trip of its own, where those cost the host something.
#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    WithNextPoll,
}

type Asked = Box<(ReadText, Urgency, oneshot::Sender<LogText>)>;

/// Requests for a reading are counted, so that any number at once cost one reading.
#[derive(Clone, Default)]
pub(super) struct Refreshes {
    wanted: watch::Sender<u64>,
    answered: watch::Sender<u64>,
}

impl Refreshes {
    pub fn answer(&self, id: u64) {
        let id = id.min(*self.wanted.borrow());
        self.answered.send_if_modified(|last| std::mem::replace(last, id.max(*last)) < id);
    }

    pub fn answer_all(&self) {
        self.answer(u64::MAX);
    }
}

pub(super) fn channel(refreshes: &Refreshes, followed: FollowedLogs) -> (RequestSender, Inbox) {
    let (texts, queue) = mpsc::channel(QUEUED_REQUESTS);
    let inbox = Inbox {
        queue,
        asked: HashMap::new(),
        last_id: 0,
        wanted: refreshes.wanted.subscribe(),
        refreshes: refreshes.clone(),
        updates: None,
        followed,
    };
    (RequestSender { texts, refreshes: refreshes.clone() }, inbox)
}

#[derive(Clone)]
pub(super) struct RequestSender {
    texts: mpsc::Sender<Asked>,
    refreshes: Refreshes,
}

impl RequestSender {
    pub async fn ask(&self, request: ReadText, urgency: Urgency) -> Option<LogText> {
        let (reply, answer) = oneshot::channel();
        let exchange = async {
            self.texts.send(Box::new((request, urgency, reply))).await.ok()?;
            answer.await.ok()
        };
        timeout(DEADLINE, exchange).await.ok()?
    }

    /// Returns once the fleet has a reading that began after now, or knows the host to be down.
    pub async fn refresh(&self) {
        let Refreshes { wanted, answered } = &self.refreshes;
        wanted.send_modify(|id| *id += 1);
        let (id, mut answered) = (*wanted.borrow(), answered.subscribe());
        tokio::select! {
            _ = answered.wait_for(|answered| *answered >= id) => {}
            () = self.texts.closed() => {}
        }
    }
}

pub struct Inbox {
    queue: mpsc::Receiver<Asked>,
    asked: HashMap<u64, (Urgency, oneshot::Sender<LogText>)>,
    last_id: u64,
    wanted: watch::Receiver<u64>,
    refreshes: Refreshes,
    /// Where another link reads the GPUs: what it sees, and our own boot id.
    updates: Option<(watch::Receiver<SharedGpus>, String)>,
    followed: FollowedLogs,
}

impl Inbox {
    /// The next request for the host. Safe to cancel.
    pub async fn next(&mut self) -> Kind {
        tokio::select! {
            Some(asked) = self.queue.recv() => {
                let (request, urgency, reply) = *asked;
                self.asked.retain(|_, (_, reply)| !reply.is_closed());
                self.last_id += 1;
                self.asked.insert(self.last_id, (urgency, reply));
                Kind::ReadText(ReadText { id: self.last_id, ..request })
            }
            Ok(()) = self.wanted.changed() => {
                Kind::ReadNow(ReadNow { id: *self.wanted.borrow_and_update() })
            }
            gpus = next_loan(&mut self.updates) => Kind::LentGpus(gpus),
            Some(logs) = self.followed.next() => Kind::Followed(logs),
        }
    }

    pub fn can_wait(&self, request: &ReadText) -> bool {
        self.asked.get(&request.id).is_some_and(|(urgency, _)| *urgency == Urgency::WithNextPoll)
    }

    pub fn answer(&mut self, text: LogText) {
        if let Some((_, reply)) = self.asked.remove(&text.id) {
            // The asker may have left.
            let _ = reply.send(text);
        }
    }

    /// Fails the requests that the last session took with it.
    pub(super) fn begin(&mut self, updates: Option<(watch::Receiver<SharedGpus>, String)>) {
        self.asked.clear();
        self.updates = updates;
        self.followed.rewind();
    }

    /// Waits, and meanwhile fails each request at once, since the host is out of reach.
    pub(super) async fn refuse_for(&mut self, duration: Duration) {
        self.updates = None;
        let refuse = async {
            loop {
                self.asked.clear();
                self.refreshes.answer_all();
                self.next().await;
            }
        };
        let _ = timeout(duration, refuse).await;
    }
}

async fn next_loan(updates: &mut Option<(watch::Receiver<SharedGpus>, String)>) -> LentGpus {
    let Some((updates, boot_id)) = updates else { return pending().await };
    if updates.changed().await.is_err() {
        return pending().await;
    }
    let shared = updates.borrow_and_update();
    if shared.boot_id == *boot_id { shared.lent() } else { LentGpus::default() }
}
