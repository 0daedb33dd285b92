//! From the hosts' reports, through a real database, to the API's replies.

mod late;
mod usage;

use gpuwatch_model::{
    Event,
    history::{Bucket, Cell, PageQuery, Query, QueryError, TIERS, millis},
};
use gpuwatch_proto::{
    EventKind, GetHistoryRequest, GetHistoryResponse, Gpu, GpuProcess, GpuReading, Host, TimeRange,
};
use proptest::prelude::*;

use super::readings;
use crate::{
    db::open,
    fold::{StillChanging, fold},
    pending::Pending,
    tests::{DAY, HOUR, RETENTION, START, Server, noise, seeded},
};

fn gpu(uuid: &str, utilization: Option<u32>) -> GpuReading {
    GpuReading {
        uuid: Some(uuid.into()),
        utilization_percent: utilization,
        ..GpuReading::default()
    }
}

/// With enough figures to be judged by.
fn sound() -> GpuReading {
    GpuReading { memory_used_bytes: Some(0), memory_total_bytes: Some(9), ..gpu("a", Some(0)) }
}

/// With unknown as `None`, so that it can be compared.
fn known(values: &[f64]) -> Vec<Option<f64>> {
    values.iter().map(|value| Some(*value).filter(|value| !value.is_nan())).collect()
}

fn everything(page: (u32, Option<u64>)) -> PageQuery {
    PageQuery::new(Vec::new(), None, page, START + DAY).unwrap()
}

fn query((since, until): (f64, f64), step_seconds: Option<u32>) -> Result<Query, QueryError> {
    let range = Some(TimeRange { since: Some(START + since), until: Some(START + until) });
    let request =
        GetHistoryRequest { host: "gpu1".into(), range, step_seconds, figures: Vec::new() };
    Query::new(request, START)
}

impl Server {
    fn ask(
        &self,
        range: (f64, f64),
        step_seconds: Option<u32>,
    ) -> Result<GetHistoryResponse, QueryError> {
        self.queries().history(&query(range, step_seconds)?).unwrap()
    }

    /// Readings from an outage of "gpu1", each with its seconds after [`START`].
    fn read_late(&mut self, readings: impl IntoIterator<Item = (f64, Vec<Gpu>)>, interval: f64) {
        let host = |(second, gpus)| {
            let (interval, read_time) = (Some(interval), Some(START + second));
            Host { online: true, interval, read_time, gpus, ..Host::default() }
        };
        let readings = Vec::from_iter(readings.into_iter().map(host));
        let range = (readings[0].read_time(), readings[readings.len() - 1].read_time());
        let covered = self.queries().covered(1, range).unwrap();
        self.model.take_late("gpu1", readings, covered);
    }

    fn events(&mut self) -> Vec<(f64, EventKind)> {
        self.flush();
        let events = self.queries().events(&everything((0, None))).unwrap().events;
        events.iter().rev().map(|event| (event.time - START, event.kind())).collect()
    }
}

#[test]
fn a_gpu_keeps_its_history_when_its_index_changes_and_unknown_is_not_zero() {
    let mut server = Server::new();
    server.read("gpu1", 0.0, [gpu("a", Some(10)), gpu("b", Some(20))]);
    server.restart();
    server.read("gpu1", 1.0, [gpu("b", Some(21)), gpu("a", None)]);
    server.read("gpu1", 2.0, [gpu("b", Some(22)), gpu("a", Some(0))]);
    server.flush();
    let series = server.ask((0.0, 9.0), Some(0)).unwrap().series;
    let seen =
        Vec::from_iter(series.iter().map(|it| (&*it.gpu.as_ref().unwrap().id, known(&it.mean))));
    assert_eq!(
        seen,
        [("b", vec![Some(20.0), Some(21.0), Some(22.0)]), ("a", vec![Some(10.0), None, Some(0.0)])]
    );
}

#[test]
fn a_damaged_row_does_not_stop_the_saving() {
    let mut server = Server::new();
    server.read("gpu1", 0.0, [gpu("a", Some(10))]);
    server.restart();
    let damage = "UPDATE readings SET cells = x'ff'; UPDATE minutes SET buckets = x'ff'";
    server.store.call(|writer| writer.write(|db| db.execute_batch(damage))).unwrap();
    server.read("gpu1", 1.0, [gpu("a", Some(20))]);
    server.restart();
    for step in [0, 3600] {
        assert_eq!(server.ask((0.0, 9.0), Some(step)).unwrap().series[0].mean, [20.0]);
    }
}

#[test]
fn an_outage_is_a_gap_and_a_long_interval_is_not() {
    let mut server = Server::new();
    server.connect("gpu1", 30, "");
    for second in [0.0, 30.0, 60.0, 200.0] {
        server.read("gpu1", second, [gpu("a", Some(5))]);
    }
    server.flush();
    let past = server.ask((0.0, 300.0), Some(10)).unwrap();
    assert_eq!(past.times, [0.0, 30.0, 60.0, 70.0, 200.0].map(|second| START + second));
    assert_eq!(known(&past.series[0].max), [Some(5.0), Some(5.0), Some(5.0), None, Some(5.0)]);
    assert_eq!(past.series[0].seconds, [1.0, 30.0, 30.0, 0.0, 1.0]);
}

#[test]
fn a_peak_outlives_the_fine_tiers_and_what_they_lost_is_refused() {
    let mut server = Server::new();
    for second in 0..100 {
        server.read("gpu1", second.into(), [gpu("a", Some(if second == 50 { 100 } else { 0 }))]);
    }
    server.flush();
    for (age, too_fine, finest) in [(DAY, 0, 10), (3.0 * DAY, 10, 60), (31.0 * DAY, 60, 3600)] {
        server.idle_until(age);
        assert_eq!(server.ask((0.0, 100.0), Some(too_fine)), Err(QueryError::TooFine(finest)));
        let past = server.ask((0.0, 100.0), None).unwrap();
        assert_eq!(past.step_seconds, finest);
        assert!(past.series[0].max.contains(&100.0) && past.series[0].min[0] == 0.0);
    }
    assert_eq!(server.ask((0.0, 100.0), None).unwrap().series[0].mean, [1.0]);
    server.idle_until(732.0 * DAY);
    assert!(server.ask((0.0, 100.0), None).unwrap().times.is_empty());
}

#[test]
fn a_bad_or_oversized_query_is_refused() {
    let mut server = Server::new();
    for range in [(5.0, 5.0), (f64::NAN, 1.0), (0.0, f64::INFINITY), (-2.0 * START, 0.0)] {
        assert_eq!(server.ask(range, None), Err(QueryError::BadRange));
    }
    server.read("gpu1", 0.0, (0..250).map(|at| gpu(&at.to_string(), Some(1))));
    for second in 1..=2000 {
        server.read("gpu1", second.into(), []);
        if second % 250 == 0 {
            server.flush();
        }
    }
    assert_eq!(server.ask((0.0, 2000.0), Some(0)).unwrap().times.len(), 2000);
    assert_eq!(server.ask((0.0, 2001.0), Some(0)), Err(QueryError::TooManyPoints));
    assert_eq!(server.ask((-START, DAY), Some(u32::MAX)).unwrap().times.len(), 1);
}

#[test]
fn a_long_wait_for_the_disk_costs_detail_but_no_peak() {
    let mut server = Server::new();
    server.read("gpu1", 0.0, [gpu("a", Some(1))]);
    let (db, mut pending) = (open::reader(None).unwrap(), Pending::default());
    let mut changes = server.model.take_changes(|_| false);
    super::hosts::put(&db, 1, &changes.hosts[&1]).unwrap();
    pending.merge(Pending::take_from(&mut changes));
    for second in 1..3000 {
        server.read("gpu1", second.into(), [gpu("a", Some(if second == 5 { 61 } else { 1 }))]);
        pending.merge(Pending::take_from(&mut server.model.take_changes(|_| false)));
    }
    let detailed_bytes = pending.bytes;
    pending.coarsen();
    assert!(pending.bytes < detailed_bytes / 50);

    let check = |waiting| {
        let past = readings::read(&db, 1, waiting, &query((0.0, DAY), Some(60)).unwrap());
        let load = past.unwrap().unwrap().series.remove(0);
        assert_eq!((load.max[0], load.mean[0], load.seconds), (61.0, 2.0, vec![60.0; 50]));
    };
    check(&pending.history[&1].readings);
    fold(&db, &pending, &StillChanging::default()).unwrap();
    check(&[]);
}

#[test]
fn each_event_is_recorded_once_across_restarts() {
    use EventKind::*;
    let mut server = Server::new();
    let xid =
        |second| gpuwatch_proto::Xid { code: 79, time: Some(START + second), ..Default::default() };
    let broken = |xid| GpuReading { fault: Some("lost".into()), xids: vec![xid], ..gpu("a", None) };
    let down = || Event::Down("lost".into());
    server.apply("gpu1", down());
    for (second, gpu) in [(1.0, sound()), (3.0, broken(xid(2.0))), (4.0, broken(xid(3.5)))] {
        server.restart();
        server.connect("gpu1", 1, "first");
        server.read("gpu1", second, [gpu]);
    }
    for (second, event) in [(5.0, Event::Idle), (6.0, down()), (7.0, down())] {
        server.restart();
        server.now = START + second;
        server.apply("gpu1", event);
    }
    server.restart();
    server.now = START + 8.0;
    server.connect("gpu1", 1, "second");
    server.read("gpu1", 8.0, [sound()]);
    assert_eq!(
        server.events(),
        [
            (2.0, Xid),
            (3.0, GpuBroken),
            (6.0, HostGone),
            (8.0, Reboot),
            (8.0, HostBack),
            (8.0, GpuRecovered)
        ]
    );

    let queries = server.queries();
    let first = queries.events(&everything((2, None))).unwrap();
    let rest = queries.events(&everything((4, first.next_page))).unwrap();
    assert_eq!((rest.events.len(), rest.events[0].kind(), rest.next_page), (4, Reboot, None));
    server.idle_until(90.0 * DAY + 7.0);
    assert_eq!(server.events().len(), 3);
}

#[test]
fn holdings_are_paged_whole_from_the_tables_and_from_memory() {
    let mut server = Server::new();
    let held = |uuid, user: &str| {
        let process = GpuProcess { user: Some(user.into()), ..GpuProcess::default() };
        GpuReading { processes: vec![process], ..gpu(uuid, Some(9)) }
    };
    for second in 1..=150 {
        let user = if second <= 50 { "ana" } else { "bo" };
        server.read("gpu1", second.into(), [held("a", "cy"), held("b", user), held("c", user)]);
        // It leaves the holdings that go on partly in the tables.
        if second == 100 { server.restart() } else { server.flush() }
    }
    let expected = [
        ("c", "bo", 50, 150),
        ("b", "bo", 50, 150),
        ("c", "ana", 0, 50),
        ("b", "ana", 0, 50),
        ("a", "cy", 0, 150),
    ];
    for size in 1..=5 {
        let (mut all, mut after) = (Vec::new(), None);
        for _ in 0..5_u32.div_ceil(size) {
            let page = server.queries().holdings(&everything((size, after))).unwrap();
            all.extend(page.holdings);
            after = page.next_page;
        }
        let second = |time: f64| (time - START) as u32;
        let found = all.iter().map(|it| {
            (&*it.gpu.as_ref().unwrap().id, it.user(), second(it.start_time), second(it.end_time))
        });
        assert_eq!((Vec::from_iter(found), after), (expected.to_vec(), None));
    }
}

#[test]
fn hosts_that_share_minutes_each_get_their_own_readings() {
    let mut server = Server::new();
    let hosts = [("gpu1", [0, 3, 7]), ("gpu2", [1, 3, 4]), ("gpu3", [0, 4, 6])];
    for (load, (host, minutes)) in (0..).zip(hosts) {
        server.watch(host, &[]);
        for minute in minutes {
            server.read(host, f64::from(minute) * 60.0, [gpu(host, Some(load))]);
        }
    }
    server.restart();
    for (load, (host, minutes)) in (0..).zip(hosts) {
        let mut query = query((0.0, 600.0), Some(10)).unwrap();
        query.host = host.into();
        let past = server.queries().history(&query).unwrap().unwrap();
        let loads = past.times.iter().zip(known(&past.series[0].mean));
        let found = loads.filter_map(|(time, load)| Some((time - START, load?)));
        assert_eq!(
            Vec::from_iter(found),
            minutes.map(|it| (f64::from(it) * 60.0, f64::from(load)))
        );
    }
}

/// A host with one GPU is the worst case, as that GPU bears all the cost of the host's own figures.
#[test]
fn a_year_takes_under_25_mb_for_each_gpu() {
    let mut server = Server::new();
    // A GPU has five figures, and a host seven. These are larger than most real ones.
    let subjects =
        (0..5).map(|figure| (Some(1), figure)).chain((0..7).map(|figure| (None, figure)));
    let mut buckets = Vec::new();
    let mut end = millis(START);
    for (tier, (width, kept)) in TIERS.into_iter().zip(RETENTION.tiers).enumerate() {
        let (weight, since) = (width.max(1000), millis(START - kept.min(366.0 * DAY)));
        for start in (since..end).step_by(weight as usize) {
            let cell = |(gpu, figure): (Option<u32>, u8)| {
                let bits =
                    noise(start.cast_unsigned() + u64::from(figure) + 7 * u64::from(gpu.is_some()));
                let (min, weight) = (bits as u32 % 1_000_000, weight.cast_unsigned());
                let max = min + if tier == 0 { 0 } else { (bits >> 32) as u32 % 1_000_000 };
                Cell { gpu, figure, min, max, weight, sum: u64::from(max) * weight }
            };
            let cells = subjects.clone().map(cell).collect();
            buckets.push((tier, start, Bucket { since: start - 500, cells }));
        }
        end = since;
    }
    server.store.call(|writer| writer.write(|db| readings::add(db, 1, buckets))).unwrap();
    server.restart();
    let bytes = server.path().metadata().unwrap().len();
    println!("a year of a host with one GPU takes {:.1} MB", bytes as f64 / 1e6);
    assert!((5_000_000..25_000_000).contains(&bytes), "{bytes}");
}

/// The seconds since the last reading, the load, who is on the GPU, and whether a flush follows.
type Reading = (u32, Option<u32>, Option<&'static str>, bool);

fn agrees_with_the_readings(readings: Vec<Reading>, step: u32) {
    let (mut server, mut now) = (Server::new(), 0);
    server.retention.tiers = [2.0 * DAY; 4];
    server.restart();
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
        server.read("gpu1", now.into(), [gpu]);
        if is_saved {
            server.flush();
        }
    }
    server.flush();

    let past = server.ask((0.0, DAY), Some(step)).unwrap();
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

    let holdings = server.queries().holdings(&everything((0, None))).unwrap().holdings;
    let second = |time: f64| (time - START) as u32;
    let stored =
        holdings.iter().rev().map(|it| (it.user(), second(it.start_time), second(it.end_time)));
    assert_eq!(Vec::from_iter(stored), held);
}

proptest! {
    #![proptest_config(seeded(32))]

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
        agrees_with_the_readings(readings, step);
    }
}
