//! From the fleet's changes, through a real database, to the API's replies.

mod late;
mod usage;

use std::sync::Arc;

use gpuwatch_proto::{
    EventKind, GetHistoryRequest, GetHistoryResponse, Gpu, GpuProcess, GpuReading, GpuState, Host,
    TimeRange, watch_fleet_response::Change,
};
use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;

use super::{
    figures::{OF_GPU, OF_HOST},
    *,
};
use crate::{settings::Retention, store::Store};

/// A midnight.
const START: f64 = 1_728_000_000.0;
const DAY: f64 = 86_400.0;

struct Server {
    store: Store,
    directory: TempDir,
}

fn gpu(uuid: &str, utilization: Option<u32>) -> GpuReading {
    GpuReading {
        uuid: Some(uuid.into()),
        utilization_percent: utilization,
        ..GpuReading::default()
    }
}

fn host(second: f64, gpus: impl IntoIterator<Item = GpuReading>) -> Host {
    let judge = |(index, reading): (u32, GpuReading)| Gpu {
        state: if reading.fault.is_some() { GpuState::Broken } else { GpuState::Busy }.into(),
        reading: Some(GpuReading { index: Some(index), ..reading }),
        ..Gpu::default()
    };
    Host {
        name: "gpu1".into(),
        online: true,
        interval: Some(1.0),
        read_time: Some(START + second),
        gpus: (0..).zip(gpus).map(judge).collect(),
        ..Host::default()
    }
}

/// With unknown as `None`, so that it can be compared.
fn known(values: &[f64]) -> Vec<Option<f64>> {
    values.iter().map(|value| Some(*value).filter(|value| !value.is_nan())).collect()
}

fn everything(page: (u32, Option<u64>)) -> Listing {
    Listing::new(Vec::new(), None, page, START + DAY).unwrap()
}

impl Server {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&directory.path().join("db")).unwrap();
        Self { store, directory }
    }

    fn see(&mut self, host: Host) {
        let now = host.read_time();
        self.store.observe(&Change::Host(host), now);
    }

    async fn save(&mut self) {
        self.store.save_history().await.unwrap();
    }

    async fn restart(&mut self) {
        self.save().await;
        self.store.observe(&Change::Snapshot(Default::default()), START);
    }

    async fn ask(
        &self,
        (since, until): (f64, f64),
        step_seconds: Option<u32>,
    ) -> Result<GetHistoryResponse, Refusal> {
        let range = Some(TimeRange { since: Some(START + since), until: Some(START + until) });
        let request =
            GetHistoryRequest { host: "gpu1".into(), range, step_seconds, figures: Vec::new() };
        self.store.archive().history(Query::new(request, START)?).await.unwrap()
    }

    async fn events(&mut self) -> Vec<(f64, EventKind)> {
        self.save().await;
        let events = self.store.archive().events(everything((0, None))).await.unwrap().events;
        events.iter().rev().map(|event| (event.time - START, event.kind())).collect()
    }
}

#[tokio::test]
async fn a_gpu_keeps_its_history_when_its_index_changes_and_unknown_is_not_zero() {
    let mut server = Server::new();
    server.see(host(0.0, [gpu("a", Some(10)), gpu("b", Some(20))]));
    server.restart().await;
    server.see(host(1.0, [gpu("b", Some(21)), gpu("a", None)]));
    server.see(host(2.0, [gpu("b", Some(22)), gpu("a", Some(0))]));
    server.save().await;
    let series = server.ask((0.0, 9.0), Some(0)).await.unwrap().series;
    let seen =
        Vec::from_iter(series.iter().map(|it| (&*it.gpu.as_ref().unwrap().id, known(&it.mean))));
    assert_eq!(
        seen,
        [("b", vec![Some(20.0), Some(21.0), Some(22.0)]), ("a", vec![Some(10.0), None, Some(0.0)])]
    );
}

#[tokio::test]
async fn an_outage_is_a_gap_and_a_long_interval_is_not() {
    let mut server = Server::new();
    for second in [0.0, 30.0, 60.0, 200.0] {
        server.see(Host { interval: Some(30.0), ..host(second, [gpu("a", Some(5))]) });
    }
    server.save().await;
    let past = server.ask((0.0, 300.0), Some(10)).await.unwrap();
    assert_eq!(past.times, [0.0, 30.0, 60.0, 70.0, 200.0].map(|second| START + second));
    assert_eq!(known(&past.series[0].max), [Some(5.0), Some(5.0), Some(5.0), None, Some(5.0)]);
    assert_eq!(past.series[0].seconds, [1.0, 30.0, 30.0, 0.0, 1.0]);
}

#[tokio::test]
async fn a_peak_outlives_the_fine_tiers_and_what_they_lost_is_refused() {
    let mut server = Server::new();
    for second in 0..100 {
        server.see(host(second.into(), [gpu("a", Some(if second == 50 { 100 } else { 0 }))]));
    }
    server.save().await;
    for (age, too_fine, finest) in [(DAY, 0, 10), (3.0 * DAY, 10, 60), (31.0 * DAY, 60, 3600)] {
        server.store.expire(Retention::default(), Vec::new(), START + age).await.unwrap();
        assert_eq!(server.ask((0.0, 100.0), Some(too_fine)).await, Err(Refusal::TooFine(finest)));
        let past = server.ask((0.0, 100.0), None).await.unwrap();
        assert_eq!(past.step_seconds, finest);
        assert!(past.series[0].max.contains(&100.0) && past.series[0].min[0] == 0.0);
    }
    assert_eq!(server.ask((0.0, 100.0), None).await.unwrap().series[0].mean, [1.0]);
    server.store.expire(Retention::default(), Vec::new(), START + 732.0 * DAY).await.unwrap();
    assert!(server.ask((0.0, 100.0), None).await.unwrap().times.is_empty());
}

#[tokio::test]
async fn a_bad_or_oversized_query_is_refused() {
    let mut server = Server::new();
    for range in [(5.0, 5.0), (f64::NAN, 1.0), (0.0, f64::INFINITY), (-2.0 * START, 0.0)] {
        assert_eq!(server.ask(range, None).await, Err(Refusal::BadRange));
    }
    server.see(host(0.0, (0..250).map(|at| gpu(&at.to_string(), Some(1)))));
    for second in 1..=2000 {
        server.see(host(second.into(), []));
        if second % 250 == 0 {
            server.save().await;
        }
    }
    assert_eq!(server.ask((0.0, 2000.0), Some(0)).await.unwrap().times.len(), 2000);
    assert_eq!(server.ask((0.0, 2001.0), Some(0)).await, Err(Refusal::TooManyPoints));
    assert_eq!(server.ask((-START, DAY), Some(u32::MAX)).await.unwrap().times.len(), 1);
}

#[tokio::test]
async fn a_long_wait_for_the_disk_costs_detail_but_no_peak() {
    let mut server = Server::new();
    for second in 0..3000 {
        server.see(host(second.into(), [gpu("a", Some(if second == 5 { 99 } else { 1 }))]));
    }
    server.save().await;
    assert_eq!(server.ask((0.0, DAY), Some(0)).await.unwrap().times.len(), 360);
    assert_eq!(server.ask((0.0, DAY), Some(10)).await.unwrap().series[0].max[0], 99.0);
}

#[tokio::test]
async fn each_event_is_recorded_once_across_restarts() {
    use EventKind::*;
    let mut server = Server::new();
    let offline = |second| Host { online: false, ..host(second, []) };
    let booted = |id: &str, host| Host { boot_id: Some(id.into()), ..host };
    let xid =
        |second| gpuwatch_proto::Xid { code: 79, time: Some(START + second), ..Default::default() };
    let broken = |xid| GpuReading { fault: Some("lost".into()), xids: vec![xid], ..gpu("a", None) };
    for seen in [
        offline(0.0),
        booted("first", host(1.0, [gpu("a", None)])),
        booted("first", host(3.0, [broken(xid(2.0))])),
        booted("first", host(4.0, [broken(xid(3.5))])),
        Host { idle: true, ..offline(5.0) },
        offline(6.0),
        offline(7.0),
        booted("second", host(8.0, [gpu("a", None)])),
    ] {
        server.see(seen);
        server.restart().await;
    }
    assert_eq!(
        server.events().await,
        [
            (2.0, Xid),
            (3.0, GpuBroken),
            (6.0, HostGone),
            (8.0, HostBack),
            (8.0, Reboot),
            (8.0, GpuRecovered)
        ]
    );

    let archive = server.store.archive();
    let first = archive.events(everything((2, None))).await.unwrap();
    let rest = archive.events(everything((4, first.next_page))).await.unwrap();
    assert_eq!((rest.events.len(), rest.events[0].kind(), rest.next_page), (4, HostBack, None));
    server.store.expire(Retention::default(), Vec::new(), START + 90.0 * DAY + 7.0).await.unwrap();
    assert_eq!(server.events().await.len(), 3);
}

/// A host with one GPU is the worst case, as that GPU bears all the cost of the host's own figures.
#[tokio::test]
async fn a_year_takes_under_25_mb_for_each_gpu() {
    let server = Server::new();
    let gpu_cells = (0..OF_GPU.len()).map(|figure| (Some(0), figure));
    let subjects = Vec::from_iter(gpu_cells.chain((0..OF_HOST.len()).map(|figure| (None, figure))));
    let kept = Retention::default().tiers().map(|age| millis(age.min(366.0 * DAY)));
    let mut journal = Journal::default();
    let page = journal.page("gpu1");
    page.gpu(&gpu("a", None));
    for ((buckets, width), kept) in page.buckets.iter_mut().zip(TIERS).zip(kept) {
        let weight = width.max(1000).unsigned_abs();
        // Larger than most real figures, which take fewer bytes.
        let (min, max) = (500_000, 2_000_000);
        let cell = |&(gpu, figure): &(Option<u32>, usize)| Cell {
            gpu,
            figure: figure as u8,
            min,
            max,
            weight,
            sum: u64::from(max) * weight,
        };
        let cells = Vec::from_iter(subjects.iter().map(cell));
        for start in (millis(START) - kept..millis(START)).step_by(weight as usize) {
            buckets.insert(start, Bucket { since: start - 500, cells: cells.clone() });
        }
    }
    server.store.save_journal(Arc::new(journal)).await.unwrap();
    server.store.checkpoint().await;
    let bytes = server.directory.path().join("db").metadata().unwrap().len();
    println!("a year of a host with one GPU takes {:.1} MB", bytes as f64 / 1e6);
    assert!((10_000_000..25_000_000).contains(&bytes), "{bytes}");
}

/// The seconds since the last reading, the load, who is on the GPU, and whether the journal is then saved.
type Reading = (u32, Option<u32>, Option<&'static str>, bool);

async fn agrees_with_the_readings(readings: Vec<Reading>, step: u32) {
    let (mut server, mut now) = (Server::new(), 0);
    let (mut loads, mut held) = (Vec::new(), Vec::<(&str, u32, u32)>::new());
    for (at, (pause, load, user, is_saved)) in readings.into_iter().enumerate() {
        now += pause;
        let weight = if pause <= 4 && at > 0 { pause } else { 1 };
        loads.extend(load.map(|load| (now, f64::from(load), f64::from(weight))));
        match (held.last_mut(), user) {
            (Some(last), Some(user)) if (last.0, last.2) == (user, now - weight) => last.2 = now,
            (_, user) => held.extend(user.map(|user| (user, now - weight, now))),
        }
        let process =
            user.map(|user| GpuProcess { user: Some(user.into()), ..GpuProcess::default() });
        let gpu = GpuReading { processes: Vec::from_iter(process), ..gpu("a", load) };
        server.see(host(now.into(), [gpu]));
        if is_saved {
            server.save().await;
        }
    }
    server.save().await;

    let past = server.ask((0.0, DAY), Some(step)).await.unwrap();
    let expected = loads.chunk_by(|a, b| a.0 / step == b.0 / step).map(|loads| {
        let values = || loads.iter().map(|(_, load, _)| *load);
        let weight: f64 = loads.iter().map(|(.., weight)| weight).sum();
        let sum: f64 = loads.iter().map(|(_, load, weight)| load * weight).sum();
        let start = START + f64::from(loads[0].0 / step * step);
        [start, values().fold(100.0, f64::min), values().fold(0.0, f64::max), weight, sum]
    });
    let stored = past.series.iter().flat_map(|it| {
        let known = (0..past.times.len()).filter(|at| !it.mean[*at].is_nan());
        let sum = |at: usize| (it.mean[at] * it.seconds[at]).round();
        let times = &past.times;
        known.map(move |at| [times[at], it.min[at], it.max[at], it.seconds[at], sum(at)])
    });
    assert_eq!(Vec::from_iter(stored), Vec::from_iter(expected));

    let holdings = server.store.archive().holdings(everything((0, None))).await.unwrap().holdings;
    let second = |time: f64| (time - START) as u32;
    let stored =
        holdings.iter().rev().map(|it| (it.user(), second(it.start_time), second(it.end_time)));
    assert_eq!(Vec::from_iter(stored), held);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

    #[test]
    fn every_resolution_and_every_holding_agrees_with_the_readings(
        readings in prop::collection::vec(
            (
                prop_oneof![9 => 1..6_u32, 1 => 6..2000_u32],
                prop::option::weighted(0.9, 0..=100_u32),
                prop::sample::select(&[None, Some("ana"), Some("ana"), Some("bo")][..]),
                prop::bool::weighted(0.1),
            ),
            0..60,
        ),
        step in prop::sample::select(&[1_u32, 9, 10, 30, 60, 300, 3600][..]),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(agrees_with_the_readings(readings, step));
    }
}
