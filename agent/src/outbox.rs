//! Carries reports from the threads to the connection. A tick's leave as one message, since to wake
//! sshd and the network costs more than the bytes do.

use std::{
    convert::Infallible,
    future::poll_fn,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::stream::{self, BoxStream};
use gpuwatch_core::{packing::Packing, tick::ReportSink};
use gpuwatch_proto::{Packed, report::Kind};
use tokio::{sync::mpsc, time::timeout};

const QUEUED_BUNDLES: usize = 1;
/// With this much, a bundle leaves at once, so that a reading never waits behind much.
const FULL_BYTES: usize = 64 << 10;
/// The longest that a reading waits for the logs of its tick.
const GATHERING: Duration = Duration::from_millis(20);

/// Where the follower hands in its reports. Sending blocks while the link is busy.
pub struct ReportSender {
    sender: mpsc::Sender<Vec<Kind>>,
    held: Vec<Kind>,
    held_bytes: usize,
}

/// Nobody wants the thread's reports any more.
pub struct Closed;

impl From<Infallible> for Closed {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl ReportSink for ReportSender {
    type Error = Closed;

    async fn send(&mut self, reports: Vec<Kind>) -> Result<(), Closed> {
        reports.into_iter().try_for_each(|report| self.add(report))
    }
}

impl ReportSender {
    /// Also returns what to send: each of the `urgent` reports ahead of any in the outbox.
    pub fn open(
        urgent: impl FnMut(&mut Context<'_>) -> Poll<Option<Kind>> + Send + 'static,
    ) -> (Self, BoxStream<'static, Packed>) {
        let (sender, bulk) = mpsc::channel(QUEUED_BUNDLES);
        let reports = stream::unfold((urgent, bulk, Packing::default()), |mut state| async {
            let (urgent, bulk, packing) = &mut state;
            let kinds = next_bundle(urgent, bulk).await?;
            Some((packing.pack(kinds), state))
        });
        (Self { sender, held: Vec::new(), held_bytes: 0 }, Box::pin(reports))
    }

    pub fn add(&mut self, report: Kind) -> Result<(), Closed> {
        self.held_bytes += report.encoded_len();
        self.held.push(report);
        if self.held_bytes >= FULL_BYTES { self.end_tick() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<(), Closed> {
        if self.held.is_empty() && !self.sender.is_closed() { Ok(()) } else { self.end_tick() }
    }

    /// Sends what is held even if that is nothing, as the tick's reading is waiting for it.
    pub fn end_tick(&mut self) -> Result<(), Closed> {
        self.held_bytes = 0;
        self.sender.blocking_send(std::mem::take(&mut self.held)).map_err(|_| Closed)
    }
}

async fn next_bundle(
    urgent: &mut impl FnMut(&mut Context<'_>) -> Poll<Option<Kind>>,
    bulk: &mut mpsc::Receiver<Vec<Kind>>,
) -> Option<Vec<Kind>> {
    loop {
        let next = poll_fn(|context| match urgent(context) {
            Poll::Ready(report) => Poll::Ready(report.map(|report| vec![report])),
            Poll::Pending => bulk.poll_recv(context),
        });
        let mut kinds = next.await?;
        if let [Kind::Reading(_)] = kinds[..] {
            kinds.append(&mut timeout(GATHERING, bulk.recv()).await.unwrap_or(Some(Vec::new()))?);
        }
        if !kinds.is_empty() {
            return Some(kinds);
        }
    }
}
