//! Serves a push agent's connection: its handshake, and then its one call.

use std::{sync::Arc, time::Duration};

use data_encoding::HEXLOWER;
use gpuwatch_core::packing::MAX_BUNDLE_BYTES;
use gpuwatch_proto::{Certificate, JoinRequest, Packed, agent_service_server::AgentService};
use tokio::{
    runtime::Handle,
    sync::Mutex,
    time::{sleep, timeout},
};
use tokio_rustls::{StartHandshake, server::TlsStream};
use tonic::{Request, Response, Status, Streaming, transport::server::Connected};

use super::{PushCall, PushServer, unavailable};
use crate::{
    agent_call::{AgentCall, Directives, serve_calls},
    connections::Connection,
    tls::{self, Key},
};

/// For the handshake, and then for the call to begin.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_JOIN_BYTES: usize = 1024;

impl PushServer {
    pub async fn answer(self, handshake: StartHandshake<Connection>) -> Option<()> {
        let config = self.tls().map_err(unavailable).ok()?.config.clone();
        let stream = timeout(PATIENCE, handshake.into_stream(config)).await.ok()?;
        let stream = stream.inspect_err(|error| tracing::debug!("an agent: {error}")).ok()?;
        let (connection, session) = stream.get_ref();
        let key = session.peer_certificates().and_then(|chain| tls::key_in(chain.first()?));
        if let Some(key) = key {
            connection.connect_info().recognise(&HEXLOWER.encode(&key));
        }
        // Someone with no certificate can only join, which is no work for the fleet's thread.
        let runtime = key.map_or_else(Handle::current, |_| self.thread().runtime.clone());
        // On a new task, which need not keep room for the handshake.
        runtime.spawn(self.serve(Box::new(stream), key));
        Some(())
    }

    async fn serve(self, mut stream: Box<TlsStream<Connection>>, key: Option<Key>) {
        if let Err(error) = stream.get_mut().0.move_to_this_runtime() {
            return tracing::error!("a push agent is turned away: {error}");
        }
        let in_use = Arc::new(Mutex::new(()));
        let max_bytes = if key.is_some() { MAX_BUNDLE_BYTES } else { MAX_JOIN_BYTES };
        let service = AgentConnection { push_server: self, key, in_use: in_use.clone() };
        tokio::select! {
            () = serve_calls(stream, service, max_bytes) => {}
            _ = async { (sleep(PATIENCE).await, in_use.lock().await) } => {}
        }
    }
}

struct AgentConnection {
    push_server: PushServer,
    /// From its certificate.
    key: Option<Key>,
    in_use: Arc<Mutex<()>>,
}

#[tonic::async_trait]
impl AgentService for AgentConnection {
    type AttachStream = Directives;

    async fn attach(
        &self,
        request: Request<Streaming<Packed>>,
    ) -> Result<Response<Directives>, Status> {
        let key = self.key.ok_or_else(|| Status::unauthenticated("this needs a certificate"))?;
        let in_use = self.in_use.clone().try_lock_owned();
        let _connection =
            in_use.map_err(|_| Status::already_exists("this connection has its call"))?;
        let (call, directives) = AgentCall::new(request);
        self.push_server.route(PushCall { call, key, _connection })?;
        Ok(Response::new(directives))
    }

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Certificate>, Status> {
        let JoinRequest { secret, public_key } = request.into_inner();
        let key = Key::try_from(public_key)
            .map_err(|_| Status::invalid_argument("the key is not Ed25519"))?;
        self.push_server.join(&secret, &key).map(Response::new)
    }
}
