//! What the API has to say, as one stream that outlasts the server's restarts.

use std::{mem, time::Duration};

use anyhow::{Result, anyhow};
use async_stream::{stream, try_stream};
use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use gpuwatch_deploy::Backoff;
use gpuwatch_proto::{
    FollowLogRequest, GetHistoryRequest, GetUsageRequest, Grouping, ListEventsRequest, TimeRange,
    WatchCurvesRequest, WatchFleetRequest, WatchFleetResponse,
};
use gpuwatch_server::clock::wall;
use tokio::{sync::watch, time::sleep};
use tonic::{Code, Status, Streaming};

use super::state::{CURVE_POINTS, Subject, Update};
use crate::client::{FleetClient, Redial, describe};

const REDIAL: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
/// How soon a view's own calls are made again. History is saved no more often.
const AGAIN: Duration = Duration::from_secs(5);
const LOG_BYTES: u64 = 64 << 10;
const EVENTS: u32 = 20;
const USAGE_STEPS: u32 = 30;
const FIGURES: [&str; 6] = [
    "utilization_percent",
    "memory_used_bytes",
    "cpu_percent",
    "received_bytes_per_second",
    "sent_bytes_per_second",
    "fullest_disk_percent",
];

/// The newest connection.
type Connection = watch::Receiver<FleetClient>;

pub struct Feed {
    connection: Connection,
    /// Those that were named.
    hosts: Vec<String>,
    fleet: BoxStream<'static, Result<Update>>,
    subject: Subject,
    detail: BoxStream<'static, Update>,
    /// Those of the open run's curves that are fetched, sorted.
    curve_names: Vec<String>,
    curves: BoxStream<'static, Update>,
}

impl Feed {
    /// With no `redial`, to lose the stream is an error.
    pub async fn open(
        mut client: FleetClient,
        hosts: Vec<String>,
        redial: Option<Redial>,
    ) -> Result<Self> {
        let request = WatchFleetRequest {
            hosts: hosts.clone(),
            sparklines: true,
            brief: false,
            coalesce_seconds: 0.5,
        };
        let changes = client.watch_fleet(request.clone()).await?.into_inner();
        let (sender, connection) = watch::channel(client);
        let fleet = fleet(changes, request, redial, sender).boxed();
        let (detail, curves) = (stream::empty().boxed(), stream::empty().boxed());
        Ok(Self {
            connection,
            hosts,
            fleet,
            subject: Subject::Fleet,
            detail,
            curve_names: Vec::new(),
            curves,
        })
    }

    /// Starts the calls that a view needs, and ends those of the one before.
    pub fn follow(&mut self, subject: Subject, mut curve_names: Vec<String>) {
        // A change in their order alone needs no new call.
        curve_names.sort_unstable();
        let has_new_curves = mem::replace(&mut self.curve_names, curve_names) != self.curve_names;
        if subject != self.subject {
            self.subject = subject;
            self.restart_detail();
        } else if has_new_curves {
            self.restart_curves();
        }
    }

    /// An error is one that waiting cannot mend. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Update> {
        if self.connection.has_changed().unwrap_or(false) {
            self.connection.mark_unchanged();
            self.restart_detail();
        }
        tokio::select! {
            update = self.fleet.next() => update.unwrap_or_else(|| Err(anyhow!("the stream has ended"))),
            Some(update) = self.detail.next() => Ok(update),
            Some(update) = self.curves.next() => Ok(update),
        }
    }

    fn restart_detail(&mut self) {
        let client = self.connection.borrow().clone();
        let detail = match self.subject.clone() {
            Subject::Fleet => stream::empty().boxed(),
            Subject::Host { name, seconds } => past(client, name, seconds).boxed(),
            Subject::Usage { days, by } => usage(client, self.hosts.clone(), days, by).boxed(),
            Subject::Run { id, .. } => log(client, id).boxed(),
        };
        self.detail = detail.fuse().boxed();
        self.restart_curves();
    }

    fn restart_curves(&mut self) {
        self.curves = match &self.subject {
            Subject::Run { id, .. } if !self.curve_names.is_empty() => {
                curves(self.connection.borrow().clone(), id.clone(), self.curve_names.clone())
                    .boxed()
            }
            _ => stream::empty().boxed(),
        };
    }
}

fn fleet(
    mut changes: Streaming<WatchFleetResponse>,
    request: WatchFleetRequest,
    redial: Option<Redial>,
    connection: watch::Sender<FleetClient>,
) -> impl Stream<Item = Result<Update>> {
    try_stream! {
        let mut backoff = Backoff::new(REDIAL.0, REDIAL.1);
        loop {
            let mut error = loop {
                match changes.message().await {
                    Ok(Some(response)) => yield Update::Fleet(Box::new(response)),
                    Ok(None) => break anyhow!("the server has stopped"),
                    Err(status) => break status.into(),
                }
                backoff.reset();
            };
            changes = loop {
                let is_refusal = |status: &Status| status.code() == Code::Unauthenticated;
                let dial = match &redial {
                    Some(redial) if !error.downcast_ref().is_some_and(is_refusal) => redial(),
                    _ => Err(anyhow!(describe(&error)))?,
                };
                yield Update::Lost(describe(&error));
                sleep(backoff.next_delay()).await;
                let attempt = async {
                    let mut client = dial.await?;
                    let changes = client.watch_fleet(request.clone()).await?.into_inner();
                    connection.send_replace(client);
                    anyhow::Ok(changes)
                };
                match attempt.await {
                    Ok(changes) => break changes,
                    Err(next) => error = next,
                }
            };
        }
    }
}

fn past(mut client: FleetClient, host: String, seconds: u32) -> impl Stream<Item = Update> {
    stream! {
        loop {
            let range = Some(TimeRange { since: Some(wall() - f64::from(seconds)), until: None });
            let figures = FIGURES.map(String::from).into();
            let request = GetHistoryRequest { host: host.clone(), range, step_seconds: None, figures };
            let readings = client.get_history(request).await;
            yield Update::History(readings.map(|reply| reply.into_inner()).map_err(reason));

            let hosts = vec![host.clone()];
            let request = ListEventsRequest { hosts, range, page_size: EVENTS, page: None };
            if let Ok(reply) = client.list_events(request).await {
                yield Update::Events(reply.into_inner().events);
            }
            // Over a long range, a bar takes long to change.
            sleep(AGAIN.max(Duration::from_secs(seconds.into()) / 1000)).await;
        }
    }
}

fn usage(
    mut client: FleetClient,
    hosts: Vec<String>,
    days: u32,
    by: Grouping,
) -> impl Stream<Item = Update> {
    stream! {
        loop {
            let range = Some(TimeRange { since: Some(wall() - f64::from(days) * 86_400.0), until: None });
            let step_hours = (days * 24).div_ceil(USAGE_STEPS);
            let reply = client.get_usage(GetUsageRequest { hosts: hosts.clone(), range, by: by.into(), step_hours }).await;
            yield Update::Usage(reply.map(|reply| reply.into_inner()).map_err(reason));
            sleep(AGAIN * days.min(12)).await;
        }
    }
}

fn curves(mut client: FleetClient, run: String, names: Vec<String>) -> impl Stream<Item = Update> {
    stream! {
        loop {
            let (run, max_points) = (run.clone(), CURVE_POINTS as u32);
            let request = WatchCurvesRequest { run, names: names.clone(), max_points };
            let mut replies = flatten(client.watch_curves(request).await);
            while let Some(reply) = replies.next().await {
                yield Update::Curve(reply.map(|it| it.curve.unwrap_or_default()).map_err(reason));
            }
            sleep(AGAIN).await;
        }
    }
}

/// Whether the caller may read it is the server's to say.
fn log(mut client: FleetClient, run: String) -> impl Stream<Item = Update> {
    stream! {
        loop {
            let (run, last_bytes) = (run.clone(), Some(LOG_BYTES));
            let request = FollowLogRequest { run, last_bytes, ..FollowLogRequest::default() };
            let mut pieces = flatten(client.follow_log(request).await);
            let (mut is_first, mut is_settled) = (true, true);
            while let Some(piece) = pieces.next().await {
                is_settled = match &piece {
                    Ok(piece) => piece.saved_because.is_none(),
                    Err(status) => status.code() == Code::PermissionDenied,
                };
                yield Update::Log { piece: piece.map_err(reason), is_first };
                is_first = false;
            }
            if is_settled {
                break;
            }
            sleep(AGAIN).await;
        }
    }
}

/// A call's replies, or its refusal as the only one.
fn flatten<T: Send + 'static>(
    call: Result<tonic::Response<Streaming<T>>, Status>,
) -> BoxStream<'static, Result<T, Status>> {
    match call {
        Ok(replies) => replies.into_inner().boxed(),
        Err(status) => stream::iter([Err(status)]).boxed(),
    }
}

fn reason(status: Status) -> String {
    describe(&status.into())
}
