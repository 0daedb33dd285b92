//! Collects what the fleet and the store know of a run's hosts.

use std::{ops::Range, time::Duration};

use futures_util::future::try_join_all;
use gpuwatch_proto::{GetHistoryRequest, GetHistoryResponse, Run, TimeRange};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::{
    outage::begins_too_late,
    scene::{LEAD_SECONDS, Scene, window},
};
use crate::{
    engine::Engine,
    history::{Listing, Query},
    store::{Store, StoreError},
};

/// Twice the time between two saves of history.
const SAVE_DEADLINE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);
const FIGURES: [&str; 3] = ["cpu_percent", "memory_used_bytes", "fullest_disk_percent"];

pub async fn gather(engine: &Engine, run: &Run, now: f64) -> Result<Vec<Scene>, Status> {
    let is_end_timed = engine.store.run(&run.id).await?.is_some_and(|it| it.found_time.is_some());
    let scenes = run.places().map(|(host, gpus)| scene(engine, run, host, gpus, now));
    Ok(try_join_all(scenes).await?.into_iter().map(|it| Scene { is_end_timed, ..it }).collect())
}

async fn scene(
    Engine { fleet, store, .. }: &Engine,
    run: &Run,
    host: &str,
    gpus: &[u32],
    now: f64,
) -> Result<Scene, Status> {
    let name = [host.to_owned()];
    let (live, runs) = fleet.ask(move |it| (it.hosts(&name).pop(), it.facts(&name))).await?;
    // A killed job's memory is free at once, so only the readings just before its end can tell.
    if let Some((end, read)) = run.end_time.zip(live.as_ref().and_then(|host| host.read_time)) {
        timeout(SAVE_DEADLINE, saved(store, host, end.min(read))).await.unwrap_or(Ok(()))?;
    }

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
    let listing = || Listing::new(vec![host.into()], Some(span(&range)), (0, None), now);
    Ok(Scene {
        host: host.into(),
        gpus: gpus.into(),
        boot_id: store.boot_of(&run.id, host).await?,
        events: store.archive().events(listing()?).await?.events,
        holdings: store.archive().holdings(listing()?).await?.holdings,
        live,
        runs,
        is_end_timed: false,
        readings,
    })
}

/// Returns once the host's readings up to `time` are on record, or at once if they never will be.
async fn saved(store: &Store, host: &str, time: f64) -> Result<(), StoreError> {
    // The record has whole milliseconds.
    let is_behind = |last: Option<f64>| last.is_none_or(|last| last < time - 0.001);
    while is_behind(store.archive().last_reading_time(host.into()).await?) && store.is_saving() {
        sleep(LOOK_EVERY).await;
    }
    Ok(())
}

async fn read(store: &Store, host: &str, range: &Range<f64>) -> Result<GetHistoryResponse, Status> {
    let request = GetHistoryRequest {
        host: host.into(),
        range: Some(span(range)),
        step_seconds: None,
        figures: FIGURES.map(String::from).into(),
    };
    Ok(store.archive().history(Query::new(request, range.end)?).await??)
}

fn span(range: &Range<f64>) -> TimeRange {
    TimeRange { since: Some(range.start.max(0.0)), until: Some(range.end) }
}
