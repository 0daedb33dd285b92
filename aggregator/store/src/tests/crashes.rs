//! What a crash, a full disk or a deleted file costs.

use std::{collections::BTreeMap, fs, sync::Arc, thread};

use gpuwatch_model::{
    changes::{LastLines, LogRow},
    history::{News, PageQuery, Query, UsageQuery},
};
use gpuwatch_proto::{
    Alert, AlertMessage, EventKind, GetHistoryRequest, GetUsageRequest, GpuProcess, GpuReading,
};
use proptest::prelude::*;

use super::*;
use crate::{Store, StoreError, UnsavedAlerts};

const RUNS: u64 = 3;
const ROOMY: i64 = 1_000_000;

#[derive(Clone, Debug)]
enum Step {
    /// This many points more for one of the runs, and a reading.
    Save(u64, u64),
    Delete(u64),
    Flush,
    Fold,
    Crash,
    Restart,
    FillDisk,
    FreeDisk,
}

/// What the store has been given.
#[derive(Clone, Debug, Default)]
struct Given {
    /// Of points, by the run's number.
    counts: BTreeMap<u64, u64>,
    deleted: Vec<u64>,
    last_id: u64,
    readings: u32,
}

struct Trial {
    server: Server,
    given: Given,
    /// As it was at the last flush that did not fail.
    durable: Given,
}

impl Trial {
    fn new() -> Self {
        let mut server = Server::new();
        // So that a full disk has no free pages to use.
        server.flush();
        rusqlite::Connection::open(server.path()).unwrap().execute_batch("VACUUM").unwrap();
        Self { server, given: Given::default(), durable: Given::default() }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Save(place, count) => self.save(place, count),
            Step::Delete(place) => self.delete(place),
            Step::Flush => self.flush(),
            Step::Fold => {
                self.server.now += 60.0;
                self.flush();
            }
            Step::Crash => {
                self.server.crash();
                self.given = self.durable.clone();
            }
            Step::Restart => {
                self.server.limit_pages(ROOMY);
                self.server.restart();
                self.durable = self.given.clone();
            }
            Step::FillDisk => self.server.limit_pages(1),
            Step::FreeDisk => self.server.limit_pages(ROOMY),
        }
        self.check_runs(self.server.queries());
    }

    fn save(&mut self, place: u64, count: u64) {
        let Self { server, given, .. } = self;
        let number = given.counts.keys().nth(place as usize).copied().unwrap_or(given.last_id + 1);
        let before = given.counts.get(&number).copied().unwrap_or(0);
        let run =
            TestRun { number, host: 1, is_live: count.is_multiple_of(2), last_active: server.now };
        let mut changes = run.with_points(before..before + count);
        let text = (before + count).to_string();
        let log = LogRow { read_time: server.now, record: format!("{number}:{text}").into() };
        changes.logs.insert((1, run_id(number)), Some(log));
        changes.last_lines.insert(number, LastLines { time: server.now, text });
        let started = News::Run { id: run_id(number), kind: EventKind::RunStarted, detail: None };
        changes.news.push((1, server.now, started));
        server.store.save(changes);
        given.counts.insert(number, before + count);
        given.last_id = given.last_id.max(number);

        let process = GpuProcess { user: Some("ana".into()), ..GpuProcess::default() };
        let gpu = GpuReading {
            uuid: Some("a".into()),
            utilization_percent: Some(50),
            memory_used_bytes: Some(5),
            memory_total_bytes: Some(9),
            processes: vec![process],
            ..GpuReading::default()
        };
        server.read("gpu1", server.now - START + 1.0, [gpu]);
        server.save();
        given.readings += 1;
    }

    fn delete(&mut self, place: u64) {
        let Some(&number) = self.given.counts.keys().nth(place as usize) else { return };
        self.server.store.save(Changes {
            runs: [(run_id(number), None)].into(),
            logs: [((1, run_id(number)), None)].into(),
            dropped_segments: vec![number],
            ..Changes::default()
        });
        self.given.counts.remove(&number);
        self.given.deleted.push(number);
    }

    fn flush(&mut self) {
        self.server.flush();
        if let Some(error) = self.server.store.health().error {
            assert!(error.contains("is full"), "{error}");
        } else {
            self.durable = self.given.clone();
        }
    }

    /// Each run's record, cursor, last lines and points all end at the same place.
    fn check_runs(&self, queries: &Queries) {
        let counts = &self.given.counts;
        let stored = queries.hosts(&[1], 0.0).unwrap();
        assert_eq!(stored.runs, Vec::from_iter(counts.values().map(u64::to_string)));
        let cursors = counts.iter().map(|(number, count)| format!("{number}:{count}"));
        assert!(stored.logs.into_iter().map(|(_, record)| record).eq(cursors));
        for (&number, &count) in counts {
            assert!(curve_of(queries, number) == points(number, 0..count), "run {number}");
            assert_eq!(queries.last_lines(number).unwrap().unwrap().text, count.to_string());
        }
    }

    /// Each reading stands for a second in every tier, in the usage and in the holdings.
    fn check_history(&self) {
        let (queries, now) = (self.server.queries(), self.server.now + 1.0);
        let expected = f64::from(self.given.readings);
        for step in [0, 10, 60, 3600] {
            let (host, step_seconds) = ("gpu1".into(), Some(step));
            let request = GetHistoryRequest { host, step_seconds, ..Default::default() };
            let past = queries.history(&Query::new(request, now).unwrap()).unwrap().unwrap();
            let seconds: f64 = past.series.iter().take(1).flat_map(|series| &series.seconds).sum();
            assert_eq!(seconds, expected, "in steps of {step} s");
        }
        let query = UsageQuery::new(GetUsageRequest::default(), Vec::new(), now).unwrap();
        let usage = queries.usage(&query).unwrap().unwrap().total.unwrap();
        assert_eq!((usage.held_hours() * HOUR).round(), expected);

        let all = PageQuery::new(Vec::new(), None, (0, None), now).unwrap();
        let holdings = queries.holdings(&all).unwrap().holdings;
        assert_eq!(holdings.iter().map(|it| it.end_time - it.start_time).sum::<f64>(), expected);
        let events = queries.events(&all).unwrap().events;
        let started = events.iter().rev().filter_map(|event| event.run.clone());
        assert!(started.eq(self.given.counts.keys().copied().map(run_id)));
    }

    fn finish(mut self) {
        for step in [Step::FreeDisk, Step::Flush] {
            self.take(step);
        }
        assert_eq!(self.server.store.health().error, None);
        self.check_history();

        let (scratch, known) = Store::scratch(Some(&self.server.path())).unwrap();
        self.check_runs(scratch.queries());
        assert!(known.runs.into_iter().eq(self.given.counts.keys().copied().map(run_id)));
        assert_eq!(known.last_id, self.given.last_id);

        for step in [Step::Crash, Step::Restart] {
            self.take(step);
            self.check_history();
        }
        // Reading would hide a point that is stored twice.
        let stored = |number| self.server.stored_points(number);
        self.given.counts.iter().for_each(|(number, count)| assert_eq!(stored(*number), *count));
        self.given.deleted.iter().for_each(|number| assert_eq!(stored(*number), 0));
    }
}

fn ordinary_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..RUNS, 1..400_u64).prop_map(|(place, count)| Step::Save(place, count)),
        1 => (0..RUNS).prop_map(Step::Delete),
        4 => Just(Step::Flush),
        3 => Just(Step::Fold),
    ]
}

fn try_steps(steps: impl IntoIterator<Item = Step>) {
    let mut trial = Trial::new();
    steps.into_iter().for_each(|step| trial.take(step));
    trial.finish();
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_crash_keeps_just_what_was_flushed(
        steps in prop::collection::vec(
            prop_oneof![12 => ordinary_step(), 2 => Just(Step::Crash), 1 => Just(Step::Restart)],
            0..40,
        ),
    ) {
        try_steps(steps);
    }

    #[test]
    fn what_is_held_in_memory_is_saved_as_if_there_had_been_room(
        steps in prop::collection::vec(
            prop_oneof![
                20 => ordinary_step(),
                3 => Just(Step::FillDisk),
                1 => Just(Step::FreeDisk),
                1 => Just(Step::Crash),
            ],
            0..40,
        ),
    ) {
        try_steps([Step::FillDisk].into_iter().chain(steps));
    }
}

#[test]
fn a_save_of_megabytes_survives_a_crash_between_two_small_ones() {
    let mut server = Server::new();
    let (now, counts) = (server.now, [5, 20_000, 5]);
    let run = |number| TestRun { number, host: 1, is_live: true, last_active: now };
    for (first, count) in [0, 20, 40].into_iter().zip(counts) {
        let mut changes = run(first + 1).with_points(0..count);
        for number in first + 2..=first + 20 {
            changes.points.append(&mut run(number).with_points(0..count).points);
        }
        server.store.save(changes);
        server.flush();
    }
    server.crash();
    for (number, count) in [20, 40, 60].into_iter().zip(counts) {
        assert!(curve_of(server.queries(), number) == points(number, 0..count), "{number}");
    }
}

#[test]
fn a_large_fleet_is_folded_at_the_half_minute_and_a_small_one_is_not() {
    for (runs, is_folded) in [(1, false), (40, true)] {
        let mut server = Server::new();
        server.flush();
        for number in 1..=runs {
            let run = TestRun { number, host: 1, is_live: true, last_active: server.now };
            server.store.save(run.with_points(0..20_000));
        }
        server.now = START + 31.0;
        server.flush();
        let db = rusqlite::Connection::open(server.path()).unwrap();
        let has_chunks = db.query_row("SELECT count(*) > 0 FROM chunks", [], |row| row.get(0));
        assert_eq!(has_chunks, Ok(is_folded));
    }
}

#[test]
fn a_full_disk_is_reported_until_there_is_room() {
    let mut trial = Trial::new();
    for step in [Step::FillDisk, Step::Save(0, 5000), Step::Flush, Step::Save(0, 9), Step::Fold] {
        trial.take(step);
    }
    assert!(trial.server.store.health().error.unwrap().contains("is full"));

    let alert = Alert { id: "x".repeat(100_000), ..Alert::default() };
    let unsaved = UnsavedAlerts { alerts: vec![("a".into(), Some(alert))], messages: Vec::new() };
    let refusal = trial.server.store.save_alerts(Arc::new(unsaved));
    assert!(matches!(refusal, Err(StoreError::NoRoom)), "{refusal:?}");
    trial.finish();
}

#[test]
fn alerts_and_their_messages_are_saved_at_once_and_can_be_deleted() {
    let mut server = Server::new();
    let alert = |id: &str| Alert { id: id.into(), ..Alert::default() };
    let message = AlertMessage { alerts: vec![alert("a")], ..AlertMessage::default() };
    let added = UnsavedAlerts {
        alerts: ["a", "b"].map(|id| (id.into(), Some(alert(id)))).into(),
        messages: [1, 2].map(|number| (number, Some(message.clone()))).into(),
    };
    let deleted = UnsavedAlerts { alerts: vec![("b".into(), None)], messages: vec![(1, None)] };
    for unsaved in [added, deleted] {
        server.store.save_alerts(Arc::new(unsaved)).unwrap();
    }
    server.crash();
    let saved = server.queries().alerts().unwrap();
    assert_eq!((saved.alerts, saved.messages), (vec![alert("a")], [(2, message)].into()));
}

#[test]
fn a_query_during_a_fold_misses_no_point() {
    let mut server = Server::new();
    let (run, queries) = (
        TestRun { number: 1, host: 1, is_live: true, last_active: START },
        server.queries().clone(),
    );
    thread::scope(|scope| {
        let writing = scope.spawn(move || {
            for round in 0..100 {
                server.store.save(run.with_points(round..round + 1));
                server.fold();
            }
        });
        let mut seen = 0;
        while !writing.is_finished() {
            let curve = curve_of(&queries, 1);
            assert!(curve.len() >= seen && curve == points(1, 0..curve.len() as u64));
            seen = curve.len();
        }
    });
}

#[test]
fn a_deleted_database_is_noticed_and_queries_go_on() {
    let mut server = Server::new();
    let run = TestRun { number: 1, host: 1, is_live: true, last_active: START };
    server.store.save(run.with_points(0..5));
    server.idle_until(600.0);
    fs::remove_dir_all(server.path().parent().unwrap()).unwrap();
    server.flush();
    assert!(server.store.health().error.unwrap().contains("has been deleted"));

    server.store.save(run.with_points(5..9));
    server.fold();
    assert!(server.store.health().error.unwrap().contains("has been deleted"));
    assert_eq!(curve_of(server.queries(), 1), points(1, 0..9));
}

#[test]
fn last_lines_that_are_saved_alone_survive_a_crash() {
    let mut server = Server::new();
    let last_lines = [(1, LastLines { time: START, text: "done".into() })].into();
    server.store.save(Changes { last_lines, ..Changes::default() });
    server.flush();
    server.crash();
    assert_eq!(server.queries().last_lines(1).unwrap().unwrap().text, "done");
}

#[test]
fn a_host_may_take_the_name_that_another_has_just_given_up() {
    let mut server = Server::new();
    server.watch("gpu2", &[]);
    server.flush();
    server.model.registry.enrol("gpu3", vec!["gpu2".into()], |_| false);
    server.model.registry.enrol("gpu2", vec!["gpu1".into()], |_| false);
    server.flush();
    assert_eq!(server.store.health().error, None);
    let (_, known) = Store::scratch(Some(&server.path())).unwrap();
    assert_eq!(Vec::from_iter(known.hosts.values().map(|host| &host.name)), ["gpu2", "gpu3"]);
}

#[test]
fn a_time_that_is_not_a_number_stops_nothing_from_being_saved() {
    let mut server = Server::new();
    let run = TestRun { number: 1, host: 1, is_live: true, last_active: f64::NAN };
    let mut changes = run.with_points(0..5);
    let started = News::Run { id: run_id(1), kind: EventKind::RunStarted, detail: None };
    changes.news.push((1, f64::NAN, started));
    server.store.save(changes);
    server.idle_until(600.0);
    server.crash();
    assert_eq!(curve_of(server.queries(), 1), points(1, 0..5));
}
