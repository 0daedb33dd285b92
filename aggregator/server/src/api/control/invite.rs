//! Makes a join token, and begins to await its agent.

use std::net::SocketAddr;

use gpuwatch_proto::{HostSpec, InviteResponse};
use tonic::Status;

use super::enrol::check_group;
use crate::{api::reply::failed, engine::Engine, names::own_name};

pub async fn invite(engine: &Engine, mut spec: HostSpec) -> Result<InviteResponse, Status> {
    check_group(engine, &spec)?;
    spec.push = spec.push.or(engine.push_server.listening().map(url_of));
    if spec.push.is_none() {
        return Err(Status::failed_precondition(
            "no server is running, so its address is not known. Start `aggregator serve`, or give --url",
        ));
    }
    let (token, expire_time) = engine.push_server.invite(&spec.name).map_err(failed)?;
    if !engine.links.specs().await.contains(&spec) {
        engine.links.change(vec![spec.clone()], &[]).await;
    }
    Ok(InviteResponse { host: Some(spec), token: token.to_string(), expire_time })
}

fn url_of(listening: SocketAddr) -> String {
    match listening.ip().is_unspecified() {
        true => format!("https://{}:{}", own_name(), listening.port()),
        false => format!("https://{listening}"),
    }
}
