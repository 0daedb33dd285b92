//! Serves an agent's one gRPC call, on the channel that it was started on or the connection that it made.

use std::time::Duration;

use gpuwatch_core::packing::{MAX_BUNDLE_BYTES, Packing};
use gpuwatch_deploy::Attached;
use gpuwatch_proto::{
    Certificate, Directive, Hello, JoinRequest, Packed, Received, Start,
    agent_service_server::{AgentService, AgentServiceServer},
    directive, report,
};
use gpuwatch_uplink::{Version, Wire};
use hyper::server::conn::http2;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};

use super::{Inbox, SessionError, Sink, limits::Offence};
use crate::clock::steady;

/// How late an agent may be, beyond two intervals, before it counts as dead.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// A small window keeps backfill from queueing up ahead of readings.
const WINDOW_BYTES: u32 = 256 << 10;
const QUEUED_DIRECTIVES: usize = 128;
/// A push agent is told once for this many readings that they have arrived.
const READINGS_A_RECEIPT: u64 = 5;

pub type Directives = ReceiverStream<Result<Directive, Status>>;

pub struct Call {
    messages: Streaming<Packed>,
    packing: Packing,
    pub(super) director: Director,
    /// Whether the agent speaks our protocol.
    version: Result<(), String>,
}

#[derive(Clone)]
pub(super) struct Director(mpsc::Sender<Result<Directive, Status>>);

impl Call {
    /// And what the call is to be answered with.
    pub fn new(request: Request<Streaming<Packed>>) -> (Self, Directives) {
        let (version, packing) = (Version::OURS.check(request.metadata()), Packing::default());
        let (sender, directives) = mpsc::channel(QUEUED_DIRECTIVES);
        let (messages, director) = (request.into_inner(), Director(sender));
        (Self { messages, packing, director, version }, directives.into())
    }

    pub(super) fn refuse(&self, why: Status) {
        // It has only just come, so there is room.
        let _ = self.director.0.try_send(Err(why));
    }

    /// Tells the agent too, if it is of a version that we cannot work with.
    pub(super) fn check_version(&self) -> Result<(), String> {
        self.version.clone().inspect_err(|why| self.refuse(Status::failed_precondition(why)))
    }

    /// A push agent's first message, if that is one.
    pub(super) async fn hello(&mut self, sink: &mut Sink) -> Result<Option<Hello>, SessionError> {
        let Ok(Ok(Some(packed))) = timeout(PATIENCE, self.messages.message()).await else {
            return Ok(None);
        };
        match sink.guard.unpack((&mut self.packing, &packed), steady())?.pop() {
            Some(report::Kind::Hello(hello)) => Ok(Some(hello)),
            _ => Ok(None),
        }
    }
}

impl Director {
    /// A directive that finds the queue full is dropped, and its asker times out.
    pub fn send(&self, kind: directive::Kind) {
        let _ = self.0.try_send(Ok(Directive { kind: Some(kind) }));
    }
}

/// Returns when the connection ends.
pub async fn serve_calls(wire: impl Wire + 'static, service: impl AgentService, max_bytes: usize) {
    let service = AgentServiceServer::new(service).max_decoding_message_size(max_bytes);
    let connection = http2::Builder::new(TokioExecutor::new())
        .initial_stream_window_size(WINDOW_BYTES)
        .max_concurrent_streams(1)
        .serve_connection(TokioIo::new(wire), TowerToHyperService::new(service));
    // Whoever has its call finds out.
    let _ = connection.await;
}

/// Passes an attached agent's reports on until it ends, and then says how it did.
pub(super) async fn serve(
    agent: Attached,
    start: Start,
    sink: &mut Sink,
    inbox: &mut Inbox,
) -> Result<String, SessionError> {
    let (stream, mut stderr) = agent.into_parts();
    let (handoff, mut calls) = mpsc::channel::<Call>(1);
    let conversation = async {
        match timeout(PATIENCE, calls.recv()).await {
            Ok(Some(call)) => match call.check_version() {
                Ok(()) => converse(call, start, sink, inbox).await,
                Err(why) => Ok(why),
            },
            _ => Ok("it never called".into()),
        }
    };
    let how = tokio::select! {
        () = serve_calls(stream, Handoff(handoff), MAX_BUNDLE_BYTES) => "it closed its output".into(),
        how = conversation => how?,
    };
    Ok(stderr.last_words().await.unwrap_or(how))
}

/// Returns how the agent ended.
pub(super) async fn converse(
    Call { mut messages, mut packing, director, .. }: Call,
    start: Start,
    sink: &mut Sink,
    inbox: &mut Inbox,
) -> Result<String, SessionError> {
    let patience = PATIENCE + Duration::from_secs_f64(2.0 * start.interval);
    director.send(directive::Kind::Start(start));
    let (mut deadline, mut receipted) = (Instant::now() + patience, 0);
    loop {
        tokio::select! {
            message = messages.message() => match message {
                Ok(Some(packed)) => {
                    let reports = sink.guard.unpack((&mut packing, &packed), steady())?;
                    let mut for_sink = Vec::with_capacity(reports.len());
                    for kind in reports {
                        if let report::Kind::Reading(reading) = &kind
                            && reading.number.saturating_sub(receipted) >= READINGS_A_RECEIPT
                        {
                            receipted = reading.number;
                            director.send(directive::Kind::Received(Received { number: receipted }));
                        }
                        match kind {
                            report::Kind::Text(text) => inbox.answer(text),
                            kind => for_sink.push(kind),
                        }
                    }
                    sink.take_all(for_sink).await?;
                    deadline = Instant::now() + patience;
                }
                Ok(None) => return Ok("it hung up".into()),
                Err(status) if std::error::Error::source(&status).is_some() => {
                    return Ok("the connection was lost".into());
                }
                Err(status) if status.code() == Code::OutOfRange => return Err(Offence::TooLarge.into()),
                Err(status) => return Ok(status.message().into()),
            },
            directive = inbox.next() => director.send(directive),
            () = sleep_until(deadline) => return Ok(format!("it was silent for {} s", patience.as_secs())),
        }
    }
}

/// Hands the call over to the link's own task.
struct Handoff(mpsc::Sender<Call>);

#[tonic::async_trait]
impl AgentService for Handoff {
    type AttachStream = Directives;

    async fn attach(
        &self,
        request: Request<Streaming<Packed>>,
    ) -> Result<Response<Directives>, Status> {
        let (call, directives) = Call::new(request);
        let handed = self.0.try_send(call);
        handed.map_err(|_| Status::already_exists("this channel already has its call"))?;
        Ok(Response::new(directives))
    }

    async fn join(&self, _: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        Err(Status::unimplemented("an attached agent needs no certificate"))
    }
}
