//! The gRPC client.

use std::{
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{future::BoxFuture, stream::BoxStream};
use gpuwatch_proto::{
    Credentials, Directive, JoinRequest, Packed, agent_service_client::AgentServiceClient,
};
use hyper::{Request, Response, Uri, body::Incoming, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::task::AbortHandle;
use tonic::{Status, Streaming, body::Body};

use crate::{Version, Wire, tls};

/// With these, an aggregator that has fallen silent is noticed within 45 s.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_DEADLINE: Duration = Duration::from_secs(30);
/// Little is buffered, so a reading never waits behind much backfill.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// `Start` holds a cursor for each log that was ever read.
const MAX_DIRECTIVE_BYTES: usize = 32 << 20;

/// One connection, which lasts as long as this does.
pub struct Client {
    service: AgentServiceClient<Channel>,
    connection: AbortHandle,
}

struct Channel(http2::SendRequest<Body>);

impl Client {
    pub async fn over(wire: Box<dyn Wire>) -> Result<Self, hyper::Error> {
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_DEADLINE)
            .max_send_buf_size(SEND_BUFFER_BYTES)
            .handshake(TokioIo::new(wire))
            .await?;
        let origin = Uri::from_static("http://aggregator");
        let service = AgentServiceClient::with_origin(Channel(sender), origin)
            .max_decoding_message_size(MAX_DIRECTIVE_BYTES);
        Ok(Self { service, connection: tokio::spawn(connection).abort_handle() })
    }

    pub async fn attach(
        &mut self,
        version: Version,
        reports: BoxStream<'static, Packed>,
    ) -> Result<Streaming<Directive>, Status> {
        let mut request = tonic::Request::new(reports);
        version.write(request.metadata_mut());
        Ok(self.service.attach(request).await?.into_inner())
    }

    /// Trades the secret for a certificate, which the next connection will show.
    pub async fn join(&mut self, credentials: &mut Credentials) -> Result<(), Status> {
        let public_key = tls::public_key(&credentials.private_key)
            .ok_or_else(|| Status::data_loss("the agent's key is damaged"))?;
        let request = JoinRequest { secret: credentials.secret.clone(), public_key };
        credentials.certificate = self.service.join(request).await?.into_inner().der;
        credentials.secret.clear();
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl tower::Service<Request<Body>> for Channel {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}
