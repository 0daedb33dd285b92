//! Collects what the model and the store know of a run's hosts.

use std::{ops::Range, time::Duration};

use futures_util::future::try_join_all;
use gpuwatch_model::{
    history::{PageQuery, Query},
    why::{HostContext, LEAD_SECONDS, begins_too_late, window},
};
use gpuwatch_proto::{GetHistoryRequest, GetHistoryResponse, Run, TimeRange};
use gpuwatch_store::Store;
use tokio::time::timeout;
use tonic::Status;

use super::history::refused;
use crate::{database, engine::Engine};

/// Twice the time between two flushes.
const SAVE_DEADLINE: Duration = Duration::from_secs(10);
const FIGURES: [&str; 3] = ["cpu_percent", "memory_used_bytes", "fullest_disk_percent"];

pub async fn gather(engine: &Engine, run: &Run, now: f64) -> Result<Vec<HostContext>, Status> {
    let facts =
        engine.fleet.ask_of_run(&run.id, |model, id| model.runs.facts(id, &model.registry)).await?;
    let is_end_timed = facts.is_some_and(|facts| facts.found_time.is_some());
    // A killed job's memory is free at once, so only the readings just before its end can tell.
    if run.end_time.is_some_and(|end| now - end < SAVE_DEADLINE.as_secs_f64()) {
        let _ = timeout(SAVE_DEADLINE, engine.fleet.flush()).await;
    }
    let contexts = run.places().map(|(host, gpus)| context(engine, run, host, gpus, now));
    Ok(try_join_all(contexts)
        .await?
        .into_iter()
        .map(|it| HostContext { is_end_timed, ..it })
        .collect())
}

async fn context(
    Engine { fleet, store, .. }: &Engine,
    run: &Run,
    host: &str,
    gpus: &[u32],
    now: f64,
) -> Result<HostContext, Status> {
    let name = [host.to_owned()];
    let asking = fleet.ask_of_run(&run.id, move |model, id| {
        let boot_id = model.registry.id(&name[0]).and_then(|host| model.runs.boot_of(id, host));
        (model.hosts(&name).pop(), model.facts(&name), boot_id)
    });
    let (live, runs, boot_id) = asking.await?;

    let mut range = window(run, None, now);
    let mut readings = read(store, host, &range).await?;
    if run.start_time < range.start && begins_too_late(&readings, run) {
        let earlier = read(store, host, &(run.start_time..range.start)).await?;
        if let Some(last) = earlier.times.last() {
            range.start = (last - LEAD_SECONDS).max(run.start_time);
            let until = last + f64::from(earlier.step_seconds) + 1.0;
            readings = read(store, host, &(range.start..until)).await?;
        }
    }
    let listing =
        PageQuery::new(vec![host.into()], Some(span(&range)), (0, None), now).map_err(refused)?;
    let (events, holdings) = database::query(store, move |it| {
        Ok((it.events(&listing)?.events, it.holdings(&listing)?.holdings))
    })
    .await?;
    Ok(HostContext {
        host: host.into(),
        gpus: gpus.into(),
        boot_id,
        events,
        holdings,
        live,
        runs,
        is_end_timed: false,
        readings,
    })
}

async fn read(store: &Store, host: &str, range: &Range<f64>) -> Result<GetHistoryResponse, Status> {
    let request = GetHistoryRequest {
        host: host.into(),
        range: Some(span(range)),
        step_seconds: None,
        figures: FIGURES.map(String::from).into(),
    };
    let query = Query::new(request, range.end).map_err(refused)?;
    database::query(store, move |queries| queries.history(&query)).await?.map_err(refused)
}

fn span(range: &Range<f64>) -> TimeRange {
    TimeRange { since: Some(range.start.max(0.0)), until: Some(range.end) }
}
