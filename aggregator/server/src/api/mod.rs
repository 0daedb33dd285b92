//! The gRPC services and the plain HTTP routes, and where each is served.

mod alerts;
mod auth;
mod control;
mod curves;
mod detail;
mod fleet;
mod headers;
mod history;
mod http;
mod log_text;
mod reply;
mod scrape;
mod selection;
mod sharing;
mod streams;
mod upkeep;
mod web;
mod which_run;
mod why;

use std::{io, time::Duration};

use anyhow::Result;
use futures_util::Stream;
use gpuwatch_proto::{
    DESCRIPTORS,
    control_service_server::ControlServiceServer,
    fleet_service_server::{self, FleetServiceServer},
};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::{
    service::{Routes, interceptor::InterceptedService},
    transport::{Server, server::Connected},
};
use tonic_health::{ServingStatus, server::health_reporter};
use tonic_web::GrpcWebLayer;
use tower::Layer;

pub use self::auth::Authenticator;
use self::{control::ControlApi, fleet::FleetApi};
use crate::engine::Engine;

/// A watcher that vanished without a word is noticed by pinging it.
const PING_INTERVAL: Duration = Duration::from_secs(60);
const MAX_CALLS_PER_CONNECTION: u32 = 256;
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// So that a stream that nobody reads cannot use up its connection's window, and stall the others.
pub const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

/// Every service, for connections that can only be the owner's.
pub async fn serve_owner<C>(
    engine: Engine,
    connections: impl Stream<Item = io::Result<C>>,
) -> Result<()>
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let gate = Authenticator::Owner(engine.owner.clone());
    serve(engine, connections, gate).await
}

/// With a gate that wants tokens, only the public API and the dashboard. All data needs one.
pub async fn serve<C>(
    engine: Engine,
    connections: impl Stream<Item = io::Result<C>>,
    gate: Authenticator,
) -> Result<()>
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let is_owners = matches!(gate, Authenticator::Owner(_));
    let plain = http::routes(engine.clone(), gate.clone());
    let mut routes = add_services(plain.into(), engine, gate.clone()).await?;
    if let Authenticator::Token(public) = gate {
        routes = web::around(routes.into_axum_router(), public).into();
    }
    Server::builder()
        .accept_http1(true)
        .initial_connection_window_size(is_owners.then_some(CONNECTION_WINDOW_BYTES))
        .max_concurrent_streams((!is_owners).then_some(MAX_CALLS_PER_CONNECTION))
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .add_routes(routes)
        .serve_with_incoming(connections)
        .await?;
    Ok(())
}

async fn add_services(routes: Routes, engine: Engine, gate: Authenticator) -> Result<Routes> {
    let (reporter, health) = health_reporter();
    reporter.set_service_status(fleet_service_server::SERVICE_NAME, ServingStatus::Serving).await;
    let control = matches!(gate, Authenticator::Owner(_))
        .then(|| ControlServiceServer::new(ControlApi::new(engine.clone())));
    let fleet =
        FleetServiceServer::new(FleetApi(engine)).max_decoding_message_size(MAX_REQUEST_BYTES);

    // The descriptors also name services that are not served here.
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME)
            .with_service_name(fleet_service_server::SERVICE_NAME);
        match gate {
            Authenticator::Owner(_) => {
                builder.with_service_name(gpuwatch_proto::control_service_server::SERVICE_NAME)
            }
            Authenticator::Token(_) => builder,
        }
    };
    let routes = routes
        .add_service(health)
        .add_service(GrpcWebLayer::new().layer(InterceptedService::new(fleet, gate.clone())))
        .add_service(InterceptedService::new(reflection().build_v1()?, gate.clone()))
        .add_service(InterceptedService::new(reflection().build_v1alpha()?, gate.clone()));
    Ok(control.into_iter().fold(routes, Routes::add_service))
}
