//! Sorts the connections to the server's one port into push agents and clients.
//!
//! An agent asks for a server name of its own. So it gets mutual TLS whatever the port gives
//! clients, and a browser is never asked for a certificate.

use std::{io, time::Duration};

use futures_util::{Stream, StreamExt, future::ready};
use gpuwatch_uplink::tls::SERVER_NAME;
use tokio::time::timeout;
use tokio_rustls::{
    LazyConfigAcceptor, StartHandshake, rustls::server::Acceptor, server::TlsStream,
};

use crate::{connections::Connection, push::PushServer, tls::Tls};

/// For a connection to show what it is, and to finish its handshake.
const PATIENCE: Duration = Duration::from_secs(10);
/// How a TLS connection starts.
const HANDSHAKE_RECORD: u8 = 0x16;

/// The clients of a port that speaks plain text.
pub fn plain_clients(
    connections: impl Stream<Item = Connection>,
    agents: PushServer,
) -> impl Stream<Item = io::Result<Connection>> {
    all_at_once(connections.map(move |mut connection| {
        let agents = agents.clone();
        async move {
            if connection.first_byte().await.ok()? != HANDSHAKE_RECORD {
                return Some(connection);
            }
            unless_agent(connection, agents).await;
            None
        }
    }))
}

/// The clients of a port that speaks TLS, once their handshakes have succeeded.
pub fn tls_clients(
    connections: impl Stream<Item = Connection>,
    agents: PushServer,
    mut tls: Tls,
) -> impl Stream<Item = io::Result<TlsStream<Connection>>> {
    all_at_once(connections.map(move |connection| {
        let (agents, config) = (agents.clone(), tls.current());
        async move { unless_agent(connection, agents).await?.into_stream(config).await.ok() }
    }))
}

/// Reads a TLS client's first message, and hands an agent over.
async fn unless_agent(
    connection: Connection,
    agents: PushServer,
) -> Option<StartHandshake<Connection>> {
    let handshake = LazyConfigAcceptor::new(Acceptor::default(), connection).await.ok()?;
    if handshake.client_hello().server_name() != Some(SERVER_NAME) {
        return Some(handshake);
    }
    tokio::spawn(agents.answer(handshake));
    None
}

/// So that a slow connection holds up no other. Their number is bounded where they are accepted.
fn all_at_once<T>(
    sortings: impl Stream<Item = impl Future<Output = Option<T>>>,
) -> impl Stream<Item = io::Result<T>> {
    let sorted = sortings.map(|sorting| timeout(PATIENCE, sorting)).buffer_unordered(usize::MAX);
    sorted.filter_map(|client| ready(client.ok().flatten().map(Ok)))
}
