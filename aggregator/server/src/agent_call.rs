//! An agent's one gRPC call, on the channel that it was started on or the connection that it made.

use futures_util::{StreamExt, stream::BoxStream};
use gpuwatch_core::packing::Packing;
use gpuwatch_proto::{
    Directive, Packed,
    agent_service_server::{AgentService, AgentServiceServer},
    directive,
};
use gpuwatch_uplink::{Version, Wire};
use hyper::server::conn::http2;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, Streaming};

/// A small window keeps backfill from queueing up ahead of readings.
const WINDOW_BYTES: u32 = 256 << 10;
const QUEUED_DIRECTIVES: usize = 128;

pub type Directives = BoxStream<'static, Result<Directive, Status>>;

pub struct AgentCall {
    pub messages: Streaming<Packed>,
    pub packing: Packing,
    pub directives: DirectiveSender,
    /// Whether the agent speaks our protocol.
    version: Result<(), String>,
}

/// A channel makes room for 32 at once, so each is boxed.
#[derive(Clone)]
pub struct DirectiveSender(mpsc::Sender<Box<Result<Directive, Status>>>);

impl AgentCall {
    /// Also returns the stream that answers the call.
    pub fn new(request: Request<Streaming<Packed>>) -> (Self, Directives) {
        let (version, packing) = (Version::OURS.check(request.metadata()), Packing::default());
        let (sender, replies) = mpsc::channel(QUEUED_DIRECTIVES);
        let (messages, directives) = (request.into_inner(), DirectiveSender(sender));
        (
            Self { messages, packing, directives, version },
            ReceiverStream::new(replies).map(|reply| *reply).boxed(),
        )
    }

    pub fn refuse(&self, why: Status) {
        // It has only just come, so there is room.
        let _ = self.directives.0.try_send(Box::new(Err(why)));
    }

    /// Tells the agent too, if it is of a version that we cannot work with.
    pub fn check_version(&self) -> Result<(), String> {
        self.version.clone().inspect_err(|why| self.refuse(Status::failed_precondition(why)))
    }
}

impl DirectiveSender {
    /// A directive that finds the queue full is dropped, and its asker times out.
    pub fn send(&self, kind: directive::Kind) {
        let _ = self.0.try_send(Box::new(Ok(Directive { kind: Some(kind) })));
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
