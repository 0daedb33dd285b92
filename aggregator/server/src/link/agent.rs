//! Takes an agent's reports from its call, and gives it its directives.

use std::time::Duration;

use gpuwatch_core::packing::MAX_BUNDLE_BYTES;
use gpuwatch_deploy::Attached;
use gpuwatch_proto::{
    Certificate, Hello, JoinRequest, Packed, Reading, Received, Start,
    agent_service_server::AgentService, directive, report,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};
use tonic::{Code, Request, Response, Status, Streaming};

use super::{Inbox, SessionError, Sink, limits::Violation};
use crate::{
    agent_call::{AgentCall, Directives, serve_calls},
    clock::steady,
};

/// How late an agent may be, beyond two intervals, before it counts as dead.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// A push agent is told this long after a reading that it has arrived. By then the store has
/// written it, and those from an outage before it.
const RECEIPT_DELAY: Duration = Duration::from_secs(8);

/// Passes an attached agent's reports on until it ends, and then says how it did.
pub(super) async fn serve(
    agent: Attached,
    start: Start,
    sink: &mut Sink,
    inbox: &mut Inbox,
) -> Result<String, SessionError> {
    let (stream, mut stderr) = agent.into_parts();
    let (handoff, mut calls) = mpsc::channel::<AgentCall>(1);
    let conversation = async {
        match timeout(PATIENCE, calls.recv()).await {
            Ok(Some(mut call)) => match call.check_version() {
                Ok(()) => converse(&mut call, start, sink, inbox).await,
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

/// A push agent's first message, if that is one.
pub(super) async fn hello(
    call: &mut AgentCall,
    sink: &mut Sink,
) -> Result<Option<Hello>, SessionError> {
    let Ok(Ok(Some(packed))) = timeout(PATIENCE, call.messages.message()).await else {
        return Ok(None);
    };
    match sink.guard.unpack((&mut call.packing, &packed), steady())?.pop() {
        Some(report::Kind::Hello(hello)) => Ok(Some(hello)),
        _ => Ok(None),
    }
}

/// Returns how the agent ended.
pub(super) async fn converse(
    AgentCall { messages, packing, directives, .. }: &mut AgentCall,
    start: Start,
    sink: &mut Sink,
    inbox: &mut Inbox,
) -> Result<String, SessionError> {
    let patience = PATIENCE + Duration::from_secs_f64(2.0 * start.interval);
    directives.send(directive::Kind::Start(start));
    let (mut deadline, mut receipt) = (Instant::now() + patience, None);
    // While a message is held, tonic cannot reuse its buffer, and so lets go of a large one.
    let mut last_message;
    loop {
        tokio::select! {
            message = messages.message() => match message {
                Ok(Some(packed)) => {
                    last_message = packed;
                    let reports = sink.guard.unpack((packing, &last_message), steady())?;
                    let mut for_sink = Vec::with_capacity(reports.len());
                    for kind in reports {
                        if let report::Kind::Reading(Reading { number: newest @ 1.., .. }) = &kind {
                            if let Some((number, _)) = receipt.take_if(|(_, due)| *due <= Instant::now()) {
                                directives.send(directive::Kind::Received(Received { number }));
                            }
                            receipt.get_or_insert((*newest, Instant::now() + RECEIPT_DELAY));
                        }
                        match kind {
                            report::Kind::Text(text) => inbox.answer(text),
                            kind => for_sink.push(kind),
                        }
                    }
                    // Every link would otherwise hold room for this while it waits.
                    Box::pin(sink.take_all(for_sink)).await?;
                    deadline = Instant::now() + patience;
                }
                Ok(None) => return Ok("it hung up".into()),
                Err(status) if std::error::Error::source(&status).is_some() => {
                    return Ok("the connection was lost".into());
                }
                Err(status) if status.code() == Code::OutOfRange => return Err(Violation::TooLarge.into()),
                Err(status) => return Ok(status.message().into()),
            },
            directive = inbox.next() => directives.send(directive),
            () = sleep_until(deadline) => return Ok(format!("it was silent for {} s", patience.as_secs())),
        }
    }
}

/// Hands the call over to the link's own task.
struct Handoff(mpsc::Sender<AgentCall>);

#[tonic::async_trait]
impl AgentService for Handoff {
    type AttachStream = Directives;

    async fn attach(
        &self,
        request: Request<Streaming<Packed>>,
    ) -> Result<Response<Directives>, Status> {
        let (call, directives) = AgentCall::new(request);
        let handed = self.0.try_send(call);
        handed.map_err(|_| Status::already_exists("this channel already has its call"))?;
        Ok(Response::new(directives))
    }

    async fn join(&self, _: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        Err(Status::unimplemented("an attached agent needs no certificate"))
    }
}
