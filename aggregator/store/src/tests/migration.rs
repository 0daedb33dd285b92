//! Format 1 opens whole. What is expected comes from the format 1 file, by SQL.

use std::{fs, path::Path};

use gpuwatch_model::{
    Event,
    history::{PageQuery, Query, UsageQuery},
};
use gpuwatch_proto::{
    Alert, Cursor, GetHistoryRequest, GetUsageRequest, Job, Jobs, LogBatch, RunState, Sample,
};
use prost::Message;
use rusqlite::{Connection, Params, Row, types::FromSql};
use tempfile::TempDir;

use super::*;
use crate::{
    Store,
    db::{format, open, sql::Sql},
    is_outdated, upgrade,
};

/// As the released server wrote it, for one job that crashed.
const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/databases/format-1.db");
/// Just after its last reading.
const NOW: f64 = 1_798_622_400.0;

/// Adds what the released file lacks: a restart, a second log with a curve of its own, a copy of
/// the first log, NaN, thinned points, a rotation, and a run that is known by its log alone.
const MORE: &str = "
    INSERT INTO attempts SELECT 2, run_id, host, boot_id, pid + 1, start_ticks, 0, login, job, start_time + 3, 2,
        NULL, 'aaaaaaaa', 12, NULL, NULL FROM attempts;
    UPDATE run_logs SET attempt_id = 2;
    INSERT INTO restarts VALUES (1, 12), (2, 12);
    INSERT INTO logs SELECT 2, host, '/home/tester/job/eval.log', login, NULL, 0, read_time, run_id, 0 FROM logs WHERE id = 1;
    INSERT INTO logs SELECT 3, host, '/home/tester/job/stdout', login, NULL, 0, read_time, run_id, 0 FROM logs WHERE id = 1;
    INSERT INTO run_logs VALUES ('570db995', 2, 2, x'', NULL, 2, 0), ('570db995', 3, 2, x'', NULL, 3, 0);
    INSERT INTO echoes VALUES (1, 3);
    INSERT INTO curves VALUES (3, '570db995', 'loss (eval.log)', 2, 0, 0, 2, 2, NULL, NULL, 2.0, 9);
    INSERT INTO points VALUES (3, 0, 2, 0, 0, 7.5, NULL, 1.0, 1798622353), (3, 1, 2, 0, 9, NULL, NULL, 2.0, 1798622354);

    INSERT INTO runs VALUES ('0000beef', 'gpu2', NULL, 1798622000, NULL, 1798622300);
    INSERT INTO logs VALUES (4, 'gpu2', '/b.log', NULL, NULL, 0, 1798622300, '0000beef', 1);
    INSERT INTO run_logs VALUES ('0000beef', 4, NULL, x'', NULL, 4, 0);
    INSERT INTO curves VALUES (4, '0000beef', 'loss', 4, 1, 0, 79985, 5000, 0.5, 79984, NULL, 9);
    WITH RECURSIVE each(at) AS (SELECT 0 UNION ALL SELECT at + 16 FROM each WHERE at < 79984)
    INSERT INTO points SELECT 4, at, 4, at / 40000, at % 40000 * 30, at % 1000 / 8.0, at, NULL, 1798622000 + at / 512.0 FROM each;
";

/// A format 1 file that is only ever read.
struct Old {
    db: Connection,
    directory: TempDir,
}

impl Old {
    fn new(changes: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        fs::write(&path, fs::read(RELEASED).unwrap()).unwrap();
        Connection::open(&path).unwrap().execute_batch(changes).unwrap();
        Self { db: Connection::open(path).unwrap(), directory }
    }

    fn copy_to(&self, path: &Path) {
        fs::copy(self.directory.path().join("db"), path).unwrap();
    }

    fn migrated(&self) -> Server {
        watching(Server::with_files(|path| self.copy_to(path)))
    }

    fn rows<T>(&self, sql: &str, parameters: impl Params) -> Vec<T>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        self.db.all(sql, parameters, |row| row.try_into()).unwrap()
    }

    fn value<T: FromSql>(&self, sql: &str) -> T {
        self.db.value(sql, []).unwrap().unwrap()
    }

    /// The same ids, names, counts, restarts and points.
    fn check_curves(&self, server: &Server) {
        let ids = Vec::from_iter(
            self.rows("SELECT id FROM runs ORDER BY id", []).into_iter().map(|(id,)| id),
        );
        assert_eq!(Store::scratch(Some(&server.path())).unwrap().1.runs, ids as Vec<String>);
        for (id,) in self.rows::<(String,)>("SELECT id FROM runs", []) {
            let (mut plans, _) = server.model.runs.curves(&id, &server.model.registry).unwrap();
            plans.sort_by(|a, b| a.name.cmp(&b.name));
            let sql = "SELECT id, name, count FROM curves WHERE run_id = ? ORDER BY name";
            let curves: Vec<(i64, String, u32)> = self.rows(sql, [&id]);
            assert_eq!(plans.len(), curves.len(), "{plans:?}");
            for (plan, (curve, name, count)) in plans.into_iter().zip(curves) {
                assert_eq!((&plan.name, plan.count), (&name, count.into()));
                let restarts =
                    self.rows("SELECT position FROM restarts WHERE curve_id = ?", [curve]);
                assert!(plan.restarts.iter().map(|it| (*it as u32,)).eq(restarts), "{plan:?}");
                let stored = server.queries().curves(&query([plan])).unwrap().remove(0);
                let sql = "SELECT position, value, step, epoch, time, offset FROM points
                           WHERE curve_id = ? ORDER BY position";
                assert!(stored.iter().map(as_row).eq(self.rows(sql, [curve])), "{name}");
            }
        }
    }
}

fn as_row(point: &Point) -> (u32, Option<f64>, Option<u32>, Option<f64>, Option<f64>, u32) {
    let Point { index, value, step, epoch, time, offset } = *point;
    let value = Some(value).filter(|value| !value.is_nan());
    (index as u32, value, step.map(|it| it as u32), epoch, time, offset as u32)
}

fn watching(mut server: Server) -> Server {
    server.now = NOW;
    server.watch("gpu1", &[]);
    server.watch("gpu2", &[]);
    server
}

#[test]
fn every_run_keeps_its_id_and_every_point() {
    for changes in ["", MORE] {
        let old = Old::new(changes);
        let mut server = old.migrated();
        old.check_curves(&server);
        server.restart();
        old.check_curves(&server);
    }
}

#[test]
fn a_run_keeps_its_job_its_ending_its_cursor_and_its_last_lines() {
    let old = Old::new("");
    let mut server = old.migrated();
    let (id, job): (String, Vec<u8>) = old.rows("SELECT id, job FROM runs", []).remove(0);
    let (run, job) = (server.model.run(&id, NOW).unwrap(), Job::decode(&job[..]).unwrap());
    let facts = (run.host.clone(), run.start_time, run.end_time, run.pid);
    let sql = "SELECT runs.host, runs.start_time, end_time, pid FROM runs, attempts";
    assert_eq!([facts], old.rows(sql, [])[..]);
    assert_eq!((run.command(), &run.gpus), (&*job.search.unwrap().subject, &job.gpus));
    assert_eq!((run.state(), run.logs.len()), (RunState::Failed, 1));

    let cursor = Cursor::decode(&old.value::<Vec<u8>>("SELECT cursor FROM logs")[..]).unwrap();
    assert_eq!(server.model.runs.cursors(1, "gpu1"), [cursor]);
    let segment = server.model.runs.segments_named(&id, &run.logs[0], &server.model.registry)[0];
    let lines = server.queries().last_lines(segment.id).unwrap().unwrap();
    assert_eq!([(lines.time, lines.text)], old.rows("SELECT time, text FROM last_lines", [])[..]);

    let highest = segment.series.iter().map(|series| series.id).chain([segment.id]).max();
    assert!(Some(server.model.take_changes(|_| false).last_id) >= highest);
}

#[test]
fn a_live_run_goes_on_with_the_same_curve() {
    let alive =
        "UPDATE attempts SET alive = 1; UPDATE runs SET end_time = NULL; UPDATE logs SET open = 1";
    let old = Old::new(alive);
    let mut server = old.migrated();
    let job = Job::decode(&old.value::<Vec<u8>>("SELECT job FROM attempts")[..]).unwrap();
    let cursor = server.model.runs.cursors(1, "gpu1").remove(0);
    let sample = Sample { value: 0.5, step: Some(21), offset: cursor.offset, ..Sample::default() };
    let batch = LogBatch {
        job: job.id,
        cursor: Some(Cursor { offset: cursor.offset + 30, ..cursor }),
        names: vec!["loss".into()],
        samples: vec![sample],
        ..LogBatch::default()
    };
    let boot_id = old.value("SELECT boot_id FROM attempts");
    let jobs = Jobs { boot_id, jobs: vec![job], ..Jobs::default() };
    server.apply("gpu1", Event::Jobs { jobs, reads_gpus: true });
    server.apply("gpu1", Event::Batch(Box::new(batch)));
    server.restart();

    let id: String = old.value("SELECT id FROM runs");
    let (plans, _) = server.model.runs.curves(&id, &server.model.registry).unwrap();
    assert!(plans.len() == 2 && plans[0].restarts.is_empty(), "{plans:?}");
    let loss = server.queries().curves(&query(plans)).unwrap().remove(0);
    assert!(loss.iter().map(|point| point.step).eq((1..=21).map(Some)));
}

#[test]
fn history_events_holdings_usage_and_alerts_are_kept() {
    let old = Old::new("");
    let server = old.migrated();
    let queries = server.queries();

    // Usage counted the same readings, and was summed apart from them.
    let sql = "SELECT uuid, sum(seconds), sum(joules) FROM usage JOIN gpus ON gpus.id = gpu_id
               GROUP BY uuid ORDER BY uuid";
    let energy: Vec<(String, f64, f64)> = old.rows(sql, []);
    for (tier, step) in [0, 10, 60, 3600].into_iter().enumerate() {
        let request = GetHistoryRequest {
            host: "gpu1".into(),
            step_seconds: Some(step),
            figures: vec!["power_watts".into()],
            range: None,
        };
        let past = queries.history(&Query::new(request, NOW).unwrap()).unwrap().unwrap();
        let times = old.rows("SELECT time FROM readings WHERE tier = ? ORDER BY key", [tier as u8]);
        assert!(past.times.iter().map(|time| (*time,)).eq(times));
        assert_eq!(past.series.len(), energy.len());
        for (power, (uuid, seconds, joules)) in past.series.iter().zip(&energy) {
            assert_eq!(&power.gpu.as_ref().unwrap().id, uuid);
            assert!((power.seconds.iter().sum::<f64>() - seconds).abs() < 1e-6);
            let drawn: f64 = power.mean.iter().zip(&power.seconds).map(|(a, b)| a * b).sum();
            assert!((drawn - joules).abs() < 1.0, "{drawn} J of {joules}");
        }
    }

    let all = PageQuery::new(Vec::new(), None, (0, None), NOW).unwrap();
    let events = queries.events(&all).unwrap().events.into_iter();
    let sql = "SELECT time, kind, run_id, detail FROM events ORDER BY time DESC";
    assert_eq!(
        Vec::from_iter(events.map(|it| (it.time, it.kind, it.run, it.detail))),
        old.rows(sql, [])
    );

    let holdings = queries.holdings(&all).unwrap().holdings.into_iter();
    let holdings = holdings.map(|it| (it.user, it.start_time, it.end_time, it.command));
    let sql = "SELECT user, start_time, end_time, command FROM holdings";
    assert_eq!(Vec::from_iter(holdings), old.rows(sql, []));

    let query = UsageQuery::new(GetUsageRequest::default(), Vec::new(), NOW).unwrap();
    let rows = queries.usage(&query).unwrap().unwrap().rows.into_iter();
    let held = rows.map(|row| ((row.held_hours() * HOUR * 1000.0).round(), row.name));
    let sql = "SELECT round(seconds * 1000), nullif(user, '') FROM usage WHERE held ORDER BY seconds DESC";
    assert_eq!(Vec::from_iter(held), old.rows(sql, []));

    let idle = queries.hosts(&[1], 0.0).unwrap().idle.into_iter();
    let sql = "SELECT uuid, idle_since FROM gpus WHERE idle_since NOTNULL";
    assert_eq!(Vec::from_iter(idle.map(|(_, gpu, it)| (gpu, it.since))), old.rows(sql, []));

    let alert = Alert::decode(&old.value::<Vec<u8>>("SELECT alert FROM alerts")[..]).unwrap();
    let saved = queries.alerts().unwrap();
    assert_eq!((saved.alerts, saved.reached), (vec![alert], vec!["gpu1".into()]));
}

#[test]
fn progress_is_reported_up_to_the_last_point_and_only_once() {
    let (old, directory) = (Old::new(MORE), tempfile::tempdir().unwrap());
    let path = directory.path().join("db");
    old.copy_to(&path);
    let error = Store::scratch(Some(&path)).err().unwrap().to_string();
    assert!(is_outdated(&path) && error.contains("older format 1"), "{error}");

    let mut reports = Vec::new();
    upgrade(&path, &mut |done, total| reports.push((done, total))).unwrap();
    let total = old.value::<u32>("SELECT count(*) FROM points").into();
    assert!(reports.len() > 3 && reports.is_sorted(), "{reports:?}");
    assert_eq!(reports.last(), Some(&(total, total)));

    assert!(!is_outdated(&path));
    upgrade(&path, &mut |_, _| panic!("it is upgraded again")).unwrap();
}

#[test]
fn a_migration_that_is_killed_leaves_format_1_to_be_migrated_later() {
    // More than SQLite's cache holds, so that it writes to the files before it commits.
    let events = "WITH RECURSIVE each(at) AS (SELECT 1 UNION ALL SELECT at + 1 FROM each WHERE at < 1000)
                  INSERT INTO events SELECT NULL, 1, at, 1, NULL, NULL, hex(zeroblob(2000)) FROM each";
    for (mode, journal) in [("WAL", "-wal"), ("DELETE", "-journal")] {
        let old = Old::new(&format!("{MORE}; {events}; PRAGMA journal_mode = {mode}"));
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        old.copy_to(&path);
        let server = Server::with_files(|killed| {
            // What a kill leaves is the files as they are at that moment.
            let copy = |suffix| {
                fs::copy(
                    format!("{}{suffix}", path.display()),
                    format!("{}{suffix}", killed.display()),
                )
            };
            let mut kill = |done, total| {
                if 0 < done && done < total {
                    assert!(copy("").unwrap() > 0 && copy(journal).unwrap() > 0);
                }
            };
            upgrade(&path, &mut kill).unwrap();
            assert!(is_outdated(killed), "{mode}");
        });
        old.check_curves(&watching(server));
    }
}

#[test]
fn too_little_room_is_said_beforehand() {
    let old = Old::new("UPDATE curves SET stored = 1e15");
    let path = old.directory.path().join("db");
    let before = fs::read(&path).unwrap();
    let error = upgrade(&path, &mut |_, _| panic!("it has begun")).unwrap_err().to_string();
    assert!(error.contains("of free space") && error.contains("untouched"), "{error}");
    assert!(fs::read(&path).unwrap() == before);
}

#[test]
fn the_room_that_is_asked_for_is_enough_for_points_that_do_not_compress() {
    let noisy = "
        WITH RECURSIVE each(at, bits) AS (
            SELECT 20, 1 UNION ALL SELECT at + 1, bits * 48271 % 2147483647 FROM each WHERE at < 199999)
        INSERT INTO points SELECT 1, at, 1, 0, at * 900 + bits % 900, 1e7 / bits - 0.01, at * 100 + bits % 97,
            (at + bits % 991 / 991.0) / 7, 1798622000 + at + bits % 999983 / 999983.0 FROM each;
        UPDATE curves SET count = 200000, stored = 200000 WHERE id = 1;
        PRAGMA journal_mode = WAL";
    let (old, directory) = (Old::new(noisy), tempfile::tempdir().unwrap());
    let path = directory.path().join("db");
    old.copy_to(&path);
    let before = path.metadata().unwrap().len();
    let _open = open::file(&path, &mut |_, _| {}).unwrap();
    let files = fs::read_dir(directory.path()).unwrap();
    let after: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    let asked = format::room_to_migrate(&old.db).unwrap();
    assert!(after - before <= asked, "it took {} bytes, not {asked}", after - before);
}

#[test]
fn a_migration_that_fails_changes_nothing() {
    let old = Old::new("UPDATE run_logs SET summary = x'ff'");
    let path = old.directory.path().join("db");
    let before = fs::read(&path).unwrap();
    let error = upgrade(&path, &mut |_, _| {}).unwrap_err().to_string();
    assert!(error.contains("it is damaged"), "{error}");
    assert!(fs::read(&path).unwrap() == before);
}
