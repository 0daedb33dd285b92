//! The calls about alerts and silences.

use data_encoding::HEXLOWER;
use gpuwatch_proto::{
    self as proto, Alert, CreateSilenceRequest, DestinationTest, ListAlertsResponse, Role, Run,
};
use prost::Message;
use tonic::Status;

use super::auth::AdmittedCaller;
use crate::{
    access::{Caller, random_bytes},
    alert_filter::Filter,
    alerts::Silence,
    clock::wall,
    engine::Engine,
    settings::Delay,
};

const MAX_SILENCE_BYTES: usize = 4096;
/// Every active alert is compared with every name, twice a second.
const MAX_SILENCED_NAMES: usize = 1000;
const ID_BYTES: usize = 4;

pub async fn list(
    engine: &Engine,
    caller: &Caller,
    active_only: bool,
) -> Result<ListAlertsResponse, Status> {
    let listing = engine.alerts.list(active_only).await;
    let mut listing = listing.map_err(|error| Status::internal(format!("{error:#}")))?;
    listing.alerts.iter_mut().for_each(|alert| censor(alert, caller));
    Ok(listing)
}

/// `run` is the one that the request names.
pub async fn silence(
    engine: &Engine,
    pass: &AdmittedCaller,
    request: CreateSilenceRequest,
    run: Option<Run>,
) -> Result<proto::Silence, Status> {
    let is_long = request.encoded_len() > MAX_SILENCE_BYTES;
    let CreateSilenceRequest { filter, seconds, comment, .. } = request;
    let too_long =
        || Status::invalid_argument("that silence is too long. Use a pattern or a label");
    let filter = Some(filter.unwrap_or_default()).filter(|_| !is_long).ok_or_else(too_long)?;
    let filter = Filter::try_from(filter).map_err(Status::invalid_argument)?;
    if filter.hosts.iter().map(|hosts| hosts.terms.len()).sum::<usize>() > MAX_SILENCED_NAMES {
        return Err(too_long());
    }
    if seconds.to_string().parse::<Delay>().is_err() {
        return Err(Status::invalid_argument("a silence lasts from 1s to 30d"));
    }
    let is_own = run.as_ref().is_some_and(|run| run.user.as_ref() == Some(&pass.user))
        || filter.users == [pass.user.clone()];
    if !is_own {
        pass.require_admin("silence more than their own runs (--run or --mine)")?;
    }

    let (start_time, creator, run) = (wall(), pass.user.clone(), run.map(|run| run.id));
    let id = HEXLOWER.encode(&random_bytes().map_err(unchanged)?[..ID_BYTES]);
    let end_time = start_time + seconds;
    let silence = Silence { id, filter, run, start_time, end_time, creator, comment };
    engine.alerts.edit_silences(|all| all.add(silence.clone())).await.map_err(unchanged)?;
    Ok(silence.into())
}

pub async fn unsilence(
    engine: &Engine,
    pass: &AdmittedCaller,
    id: &str,
) -> Result<proto::Silence, Status> {
    let removed = engine.alerts.edit_silences(|all| all.remove(id, pass)).await;
    Ok(removed.map_err(unchanged)?.into())
}

pub async fn test(engine: &Engine, named: Vec<String>) -> Result<Vec<DestinationTest>, Status> {
    let known = engine.alerts.destinations();
    if known.is_empty() {
        return Err(Status::failed_precondition(
            "the settings have no destination. `aggregator alerts --help` shows how to add one",
        ));
    }
    if let Some(name) = named.iter().find(|name| !known.contains(name)) {
        let known = known.join(", ");
        return Err(Status::not_found(format!("{name:?} is not one of the destinations: {known}")));
    }
    Ok(engine.alerts.test(if named.is_empty() { &known } else { &named }).await)
}

/// A destination's error is about the settings, and may repeat the message.
fn censor(alert: &mut Alert, caller: &Caller) {
    let may_read = caller.may_read_logs_of(alert.user.as_deref());
    alert.cause.take_if(|cause| cause.log.is_some() && !may_read);
    for delivery in &mut alert.deliveries {
        delivery.error.take_if(|_| caller.role != Role::Admin);
    }
}

fn unchanged(error: anyhow::Error) -> Status {
    Status::failed_precondition(format!("{error:#}"))
}
