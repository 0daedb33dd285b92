//! The live streams. Each pulls at its client's pace, so a slow client slows no host.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_core::compact::MAX_POINTS;
use gpuwatch_model::Notice;
use gpuwatch_proto::{
    EncodedWatchFleetResponse, Run, Summary, WatchCurvesResponse, watch_fleet_response::Change,
};
use tokio::{
    sync::{Semaphore, broadcast::Receiver},
    time::{Instant, Interval, MissedTickBehavior, interval_at},
};
use tonic::Status;

use super::{
    curves::{self, Seen},
    detail::Detail,
};
use crate::{clock::wall, engine::Engine, fleet::Stopped, link::FollowGuard};

/// Each stream asks for the summary this often, so its cost does not grow with the readings.
const SUMMARY_PERIOD: Duration = Duration::from_secs(1);
/// After this much silence, a reply that says nothing is sent at the next look at the summary.
const HEARTBEAT: Duration = Duration::from_secs(3);

/// A snapshot is several times larger until it is encoded, and after a restart all clients want one.
static SNAPSHOTS: Semaphore = Semaphore::const_new(1);

/// The newest change to each host and run. Hosts come first, since runs refer to them.
#[derive(Default)]
struct CoalescedChanges(BTreeMap<(bool, u64), Arc<Notice>>);

impl CoalescedChanges {
    fn add(&mut self, notice: Arc<Notice>) {
        self.0.insert(notice.subject, notice);
    }

    fn take(&mut self) -> Vec<Arc<Notice>> {
        std::mem::take(&mut self.0).into_values().collect()
    }
}

/// `hosts` are in order. With `rounds`, changes are sent that far apart.
pub fn fleet(
    engine: Engine,
    hosts: Vec<String>,
    detail: Detail,
    rounds: Option<Duration>,
) -> impl Stream<Item = Result<EncodedWatchFleetResponse, Status>> {
    try_stream! {
        loop {
            // A task of its own, since this one stands still for as long as its client does.
            let starting = tokio::spawn(start(engine.clone(), hosts.clone(), detail.clone()));
            let (snapshot, mut summary, mut notices) = starting.await.map_err(|_| Stopped)??;
            yield snapshot.at(wall());

            let (mut round, mut last_sent) = (CoalescedChanges::default(), Instant::now());
            let (mut looks, mut ends) = (every(SUMMARY_PERIOD), every(rounds.unwrap_or(HEARTBEAT)));
            loop {
                let changes = tokio::select! {
                    notice = notices.recv() => {
                        // Changes were missed, so start again.
                        let Ok(notice) = notice else { break };
                        let is_wanted = |host| hosts.binary_search(host).is_ok();
                        if !hosts.is_empty() && !notice.hosts.iter().any(is_wanted) { continue }
                        if rounds.is_some() {
                            round.add(notice);
                            continue;
                        }
                        vec![notice]
                    }
                    _ = ends.tick(), if rounds.is_some() => round.take(),
                    _ = looks.tick() => {
                        let hosts = hosts.clone();
                        let Ok(now) = engine.fleet.ask(move |state| state.recent_summary(&hosts, wall())).await else { break };
                        let before = std::mem::replace(&mut summary, engine.with_storage_problems(now));
                        let notice = || Notice::new(Vec::new(), Change::Summary(summary.clone()));
                        Vec::from_iter((summary != before).then(notice))
                    }
                };
                let is_overdue = changes.is_empty() && last_sent.elapsed() >= HEARTBEAT;
                let replies = changes.into_iter().map(|notice| detail.encode_shared(&notice));
                for reply in replies.chain(is_overdue.then(EncodedWatchFleetResponse::default)) {
                    yield reply.at(wall());
                    last_sent = Instant::now();
                }
            }
        }
    }
}

/// The snapshot, its summary, and what follows it.
async fn start(
    engine: Engine,
    hosts: Vec<String>,
    detail: Detail,
) -> Result<(EncodedWatchFleetResponse, Summary, Receiver<Arc<Notice>>), Stopped> {
    let _turn = SNAPSHOTS.acquire().await;
    let (mut snapshot, notices) = engine.fleet.watch(hosts).await?;
    let summary = engine.with_storage_problems(snapshot.summary.unwrap_or_default());
    snapshot.summary = Some(summary.clone());
    Ok((detail.encode(Change::Snapshot(snapshot)), summary, notices))
}

fn every(period: Duration) -> Interval {
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Points come from the store; the model only says when to look. `limit` is for those so far.
pub fn curves(
    engine: Engine,
    mut run: Run,
    names: Vec<String>,
    mut limit: usize,
) -> impl Stream<Item = Result<WatchCurvesResponse, Status>> {
    try_stream! {
        let (_, mut notices) = engine.fleet.watch(vec![run.host.clone()]).await?;
        let (mut seen, mut _interest) = (Seen::new(), follow(&engine, &run).await?);
        loop {
            for curve in curves::read(&engine, &run.id, (&names, limit), &mut seen).await? {
                yield WatchCurvesResponse { curve: Some(curve) };
            }
            limit = MAX_POINTS;
            loop {
                match notices.recv().await.as_ref().map(|notice| &notice.change) {
                    Ok(Change::Run(changed)) if changed.id == run.id => {
                        if changed.logs != run.logs {
                            run.logs.clone_from(&changed.logs);
                            _interest = follow(&engine, &run).await?;
                        }
                        break;
                    }
                    Ok(Change::RunRemoved(id)) if *id == run.id => return,
                    Ok(_) => {}
                    Err(_) => {
                        (_, notices) = engine.fleet.watch(vec![run.host.clone()]).await?;
                        break;
                    }
                }
            }
        }
    }
}

async fn follow(engine: &Engine, run: &Run) -> Result<FollowGuard, Stopped> {
    let logs =
        engine.fleet.ask_of_run(&run.id, |model, id| model.runs.open_logs(id, &model.registry));
    Ok(engine.links.follow(logs.await?))
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Host;

    use super::*;

    #[test]
    fn a_round_has_the_newest_of_each_host_and_then_of_each_run() {
        let host = |online| Change::Host(Host { online, ..Host::default() });
        let run = |id: &str| Change::Run(Run { id: id.into(), ..Run::default() });
        let (gone, ended) = (Change::HostRemoved("a".into()), Change::RunRemoved("a".into()));
        let mut round = CoalescedChanges::default();
        for change in [run("a"), host(false), run("b"), gone, ended.clone(), host(true)] {
            round.add(Notice::new(vec!["a".into()], change));
        }
        let changes = Vec::from_iter(round.take().iter().map(|notice| notice.change.clone()));
        assert!(changes.len() == 3 && changes.contains(&ended) && changes.contains(&run("b")));
        assert_eq!(changes[0], host(true));
        assert!(round.take().is_empty());
    }
}
