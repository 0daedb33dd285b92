//! Points come back as they were given, thinned as in memory, and take little room.

use gpuwatch_core::compact::CurveSet;
use rusqlite::Connection;

use super::*;
use crate::Store;

const RUN: TestRun = TestRun { number: 1, host: 1, is_live: true, last_active: START };

/// For the segment of [`RUN`].
fn changes(points: Points) -> Changes {
    Changes { points: [(1, (1, points))].into(), ..RUN.with_points(0..0) }
}

/// So that NaN equals itself.
fn exact(points: &[Point]) -> Vec<(u64, Point)> {
    points.iter().map(|point| (point.value.to_bits(), Point { value: 0.0, ..*point })).collect()
}

#[test]
fn curves_are_bounded_exactly_as_in_memory_and_survive_reopening() {
    let (mut server, mut expected) = (Server::new(), CurveSet::default());
    let odd = |point: Point| match point.index % 7001 {
        700 => Point { value: f64::INFINITY, step: None, ..point },
        701 | 702 => Point { value: f64::NAN, epoch: Some(0.5), time: None, ..point },
        1000..2000 => Point { value: 0.25, ..point },
        _ => point,
    };
    // Each series with its points a round. The first log is rotated every ten rounds.
    let paces = [(1, 3001), (2, 700), (3, 1)];
    for round in 0..40 {
        let mut new = Points::new();
        for (series, pace) in paces {
            let points = points(series, round * pace..(round + 1) * pace);
            let points = Vec::from_iter(points.into_iter().map(odd));
            points.iter().for_each(|point| expected.push(&series.to_string(), *point));
            new.insert((series, round as u32 / 10), points);
        }
        server.store.save(changes(new));
        if round % 3 == 1 { server.fold() } else { server.flush() }
    }
    let expected = Vec::from_iter(expected.into_curves().iter().map(|it| exact(&it.points)));
    let check = |queries: &Queries| {
        let all = query(paces.map(|(series, pace)| plan(1, series, 40 * pace)));
        assert!(queries.curves(&all).unwrap().iter().map(|it| exact(it)).eq(expected.clone()));
    };
    check(server.queries());
    check(Store::scratch(Some(&server.path())).unwrap().0.queries());
    server.restart();
    check(server.queries());
    let stored = server.stored_points(1);
    assert!(stored < 3 * MAX_POINTS as u64, "{stored} of 148,080 points are stored");
}

#[test]
fn a_restarted_curve_is_thinned_as_the_whole_would_be() {
    let (mut server, mut expected) = (Server::new(), CurveSet::default());
    let mut parts = Vec::new();
    for (number, stored) in [(1, 0..30_001), (2, 30_001..70_000)] {
        points(number, stored.clone()).into_iter().for_each(|it| expected.push("loss", it));
        server.store.save(TestRun { number, ..RUN }.with_points(stored.clone()));
        server.restart();
        parts.push(Part { segment: number, series: number, first: stored.start, stored });
    }
    let whole = query([CurvePlan { parts, ..plan(0, 0, 70_000) }]);
    assert!(server.queries().curves(&whole).unwrap()[0] == expected.into_curves()[0].points);
}

#[test]
fn a_curve_is_read_from_any_index_across_its_parts_wherever_they_are() {
    let mut server = Server::new();
    let part = |number, stored, first| Part { segment: number, series: number, stored, first };
    server.store.save(RUN.with_points(0..10));
    server.store.save(TestRun { number: 2, ..RUN }.with_points(100..110));
    server.restart();
    server.store.save(TestRun { number: 2, ..RUN }.with_points(110..120));
    // The model's copy of these overlaps what has since been saved.
    let unsaved = Points::from([((2, 1), points(2, 115..130))]);

    let given = [points(1, 0..10), points(2, 100..130)].concat();
    let whole = Vec::from_iter((0..).zip(given).map(|(index, it)| Point { index, ..it }));
    for from in [0, 9, 10, 19, 20, 27, 39, 40, 41] {
        let parts = vec![part(1, 0..10, 0), part(2, 100..130, 10)];
        let curves = vec![(CurvePlan { parts, ..plan(0, 0, 40) }, from)];
        let query = CurveQuery { curves, limit: 100, unsaved: [(2, unsaved.clone())].into() };
        let expected = whole.get(from as usize..).unwrap_or_default();
        assert_eq!(server.queries().curves(&query).unwrap(), [expected]);
    }
    for (index, place) in [(10, (0, 4000)), (22, (0, 4480)), (39, (1, 5160))] {
        let found = server.queries().place(&part(2, 100..130, 10), index, &unsaved).unwrap();
        assert_eq!(found, Some(place));
    }
}

#[test]
fn a_damaged_chunk_is_an_error_and_never_other_points() {
    let mut server = Server::new();
    server.store.save(RUN.with_points(0..20));
    server.restart();
    let whole: Vec<u8> = server.select("SELECT columns FROM chunks");
    let db = Connection::open(server.path()).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        for damaged in [&flipped[..], &whole[..at]] {
            db.execute("UPDATE chunks SET columns = ?", [damaged]).unwrap();
            match server.queries().curves(&query([plan(1, 1, 20)])) {
                Ok(curves) => assert_eq!(curves, [points(1, 0..20)], "byte {at}"),
                Err(error) => assert!(error.to_string().contains("restore a backup"), "{error}"),
            }
        }
    }
}

/// The bytes that a point takes once its run has ended. Each line has a value of 4 to 6 digits
/// for each metric, and a step and a time that are not quite regular.
fn bytes_a_point(metrics: u64, seconds_a_line: u64, lines: u64) -> f64 {
    let mut server = Server::new();
    server.restart();
    let (empty, mut step, mut offset) = (server.used_bytes(), 0, 0);
    for index in 0..lines {
        server.now = START + (index * seconds_a_line) as f64;
        step += 1 + noise(index) % 100;
        offset += 15 * metrics + noise(step) % 50;
        let time = Some((server.now * 1000.0 + (noise(offset) % 1000) as f64) / 1000.0);
        let point = |series: u64| {
            let scale = 10_u64.pow(4 + series as u32 % 3);
            let value = (noise(series << 32 | index) % scale) as f64 / scale as f64;
            ((series, 0), vec![Point { value, step: Some(step), epoch: None, time, offset, index }])
        };
        server.store.save(changes((0..metrics).map(|at| point(at + 2)).collect()));
        if (index * seconds_a_line).is_multiple_of(60) {
            server.flush();
        }
    }
    server.store.save(TestRun { is_live: false, ..RUN }.with_points(0..0));
    (0..2).for_each(|_| server.fold());
    assert_eq!(server.stored_points(1), metrics * lines);
    let bytes = (server.used_bytes() - empty) as f64 / (metrics * lines) as f64;
    println!("{metrics} metrics every {seconds_a_line} s: {bytes:.1} bytes a point");
    bytes
}

#[test]
fn a_point_of_many_metrics_takes_at_most_12_bytes() {
    assert!(bytes_a_point(200, 1, 1200) <= 12.0);
}

#[test]
fn a_point_of_one_slow_curve_takes_at_most_12_bytes() {
    assert!(bytes_a_point(1, 10, 4320) <= 12.0);
}
