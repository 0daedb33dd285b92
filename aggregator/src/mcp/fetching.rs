//! What the tools share as they fetch: a deadline, and a run's hosts.

use std::time::Duration;

use anyhow::{Result, bail};
use gpuwatch_proto::{GetFleetRequest, Run};
use gpuwatch_server::clock::wall;
use tokio::time::timeout;
use tonic::Code;

use super::text::HostSnapshot;
use crate::client::FleetClient;

/// So that the model hears from us, and not from its client's own timeout.
const DEADLINE: Duration = Duration::from_secs(50);

pub async fn promptly<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(DEADLINE, work).await.unwrap_or_else(|_| {
        bail!("none came in {} s. The server or the host may be overloaded", DEADLINE.as_secs())
    })
}

/// A run outlasts the enrolment of its hosts.
pub async fn snapshot_of(fleet: &mut FleetClient, run: &Run) -> Result<HostSnapshot> {
    let hosts = run.places().map(|(host, _)| host.clone()).collect();
    let request = GetFleetRequest { hosts, refresh: false };
    match fleet.get_fleet(request).await.map(tonic::Response::into_inner) {
        Ok(reply) => Ok(HostSnapshot { hosts: reply.hosts, now: reply.time }),
        Err(status) if status.code() == Code::NotFound => {
            Ok(HostSnapshot { hosts: vec![], now: wall() })
        }
        Err(status) => Err(status.into()),
    }
}
