//! Picks the agents out of the connections to the server's one port, and serves them.
//!
//! They ask for a server name of their own. So they get mutual TLS whatever the port gives other
//! clients, and a browser is never asked for a certificate.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, future::ready};
use gpuwatch_core::packing::MAX_BUNDLE_BYTES;
use gpuwatch_proto::{Certificate, JoinRequest, Packed, agent_service_server::AgentService};
use gpuwatch_uplink::tls::SERVER_NAME;
use tokio::{
    net::TcpStream,
    sync::{Mutex, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tonic::{Request, Response, Status, Streaming};

use super::{Reception, Visit, unavailable};
use crate::{
    agent_call::{Call, Directives, serve_calls},
    tls::{self, Key},
};

/// For a connection to show what it is, and then for its call to begin.
const PATIENCE: Duration = Duration::from_secs(10);
const UNSORTED_AT_ONCE: usize = 4096;
const HANDSHAKES_AT_ONCE: usize = 512;
const TLS_HANDSHAKE: u8 = 0x16;
/// An agent's first message is a few hundred bytes, and comes in one piece.
const HELLO_BYTES: usize = 512;
const MAX_JOIN_BYTES: usize = 1024;

impl Reception {
    /// Returns the connections that are not from agents.
    pub fn divert<S: Stream<Item = io::Result<TcpStream>>>(
        &self,
        connections: S,
    ) -> impl Stream<Item = io::Result<TcpStream>> + use<S> {
        let (reception, handshakes) = (self.clone(), Arc::new(Semaphore::new(HANDSHAKES_AT_ONCE)));
        let sorted = connections.map(move |connection| {
            let (reception, handshakes) = (reception.clone(), handshakes.clone());
            async move {
                match connection {
                    Ok(tcp) if is_agent(&tcp).await => {
                        // One that finds no room is hung up on, and calls again.
                        tokio::spawn(serve(reception, tcp, handshakes.try_acquire_owned().ok()?));
                        None
                    }
                    other => Some(other),
                }
            }
        });
        sorted.buffer_unordered(UNSORTED_AT_ONCE).filter_map(ready)
    }
}

async fn is_agent(tcp: &TcpStream) -> bool {
    let mut hello = [0; HELLO_BYTES];
    let Ok(Ok(length)) = timeout(PATIENCE, tcp.peek(&mut hello)).await else { return false };
    hello[0] == TLS_HANDSHAKE
        && memchr::memmem::find(&hello[..length], SERVER_NAME.as_bytes()).is_some()
}

async fn serve(reception: Reception, tcp: TcpStream, turn: OwnedSemaphorePermit) -> Option<()> {
    let (acceptor, peer) =
        (reception.tls().map_err(unavailable).ok()?.acceptor.clone(), tcp.peer_addr().ok()?);
    let handshake = timeout(PATIENCE, acceptor.accept(tcp)).await.ok()?;
    let stream =
        handshake.inspect_err(|error| tracing::debug!("an agent at {peer}: {error}")).ok()?;
    let key = stream.get_ref().1.peer_certificates().and_then(|chain| tls::key_in(chain.first()?));
    // A stranger keeps its turn for as long as it stays.
    let _turn = key.is_none().then_some(turn);

    let line = Arc::new(Mutex::new(()));
    let max_bytes = if key.is_some() { MAX_BUNDLE_BYTES } else { MAX_JOIN_BYTES };
    let caller = Caller { reception, key, line: line.clone() };
    tokio::select! {
        () = serve_calls(stream, caller, max_bytes) => {}
        _ = async { (sleep(PATIENCE).await, line.lock().await) } => {}
    }
    Some(())
}

struct Caller {
    reception: Reception,
    /// From its certificate.
    key: Option<Key>,
    line: Arc<Mutex<()>>,
}

#[tonic::async_trait]
impl AgentService for Caller {
    type AttachStream = Directives;

    async fn attach(
        &self,
        request: Request<Streaming<Packed>>,
    ) -> Result<Response<Directives>, Status> {
        let key = self.key.ok_or_else(|| Status::unauthenticated("this needs a certificate"))?;
        let line = self.line.clone().try_lock_owned();
        let _line = line.map_err(|_| Status::already_exists("this connection has its call"))?;
        let (call, directives) = Call::new(request);
        self.reception.show_in(Visit { call, key, _line })?;
        Ok(Response::new(directives))
    }

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        let JoinRequest { secret, public_key } = request.into_inner();
        let key = Key::try_from(public_key)
            .map_err(|_| Status::invalid_argument("the key is not Ed25519"))?;
        self.reception.join(&secret, &key).map(Response::new)
    }
}
