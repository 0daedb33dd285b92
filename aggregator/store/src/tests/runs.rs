//! Finding runs, and their expiry.

use bytes::Bytes;
use gpuwatch_model::{
    Audience, Event,
    changes::{LastLines, LogRow},
    history::News,
    runs::RunRecord,
};
use gpuwatch_proto::{Cursor, EventKind, Job, Jobs, LogBatch, ProcessId, Sample, Search};
use prost::Message;

use super::*;

fn ids(records: Vec<Bytes>) -> Vec<String> {
    records.into_iter().map(|record| RunRecord::decode(record).unwrap().id).collect()
}

#[test]
fn a_run_is_found_by_its_id_its_command_its_log_or_its_host() {
    let mut server = Server::new();
    let job = Job {
        id: Some(ProcessId { pid: 1, start_ticks: 1, from_slurm: false }),
        training: true,
        search: Some(Search { subject: "python é.py".into(), ..Search::default() }),
        ..Job::default()
    };
    let jobs = Jobs { jobs: vec![job], ..Jobs::default() };
    server.apply("gpu1", Event::Jobs { jobs, reads_gpus: true });
    server.now += 1.0;
    let batch = LogBatch {
        cursor: Some(Cursor { path: "/a.log".into(), ..Cursor::default() }),
        names: vec!["loss".into()],
        samples: vec![Sample::default()],
        ..LogBatch::default()
    };
    server.apply("gpu1", Event::Batch(Box::new(batch)));
    server.model.take_notices(server.now, Audience::Asker);
    let runs = server.model.runs(&[]);
    let [job, log] = [0, 1].map(|at| runs[at].id.as_str());

    // First in memory, and then in the tables.
    for store in [Server::flush, Server::restart] {
        store(&mut server);
        let queries = server.queries();
        assert_eq!(ids(queries.runs_starting_with(&log[..7]).unwrap()), [log]);
        assert_eq!(queries.hosts_of_runs(job).unwrap(), ["gpu1"]);
        for (text, host, expected) in [
            (&job[..7], None, &[job][..]),
            ("é", None, &[job]),
            ("a.log", None, &[log]),
            ("%", None, &[]),
            ("gpu1:0", Some(1), &[log, job]),
            ("gpu2:0", Some(2), &[]),
        ] {
            assert_eq!(ids(queries.runs_like(text, host).unwrap()), expected, "{text}");
        }
    }
}

#[test]
fn a_host_s_recent_runs_are_those_alive_or_lately_active_on_it() {
    let mut server = Server::new();
    for (number, host, is_live, last_active) in
        [(1, 1, true, 0.0), (2, 1, false, -1.0), (3, 1, false, 0.0), (4, 2, true, 0.0)]
    {
        let run = TestRun { number, host, is_live, last_active: START + last_active };
        server.store.save(run.with_points(0..number));
    }
    for store in [Server::flush, Server::restart] {
        store(&mut server);
        assert_eq!(server.queries().hosts(&[1], START).unwrap().runs, ["1", "3"]);
        assert_eq!(server.queries().hosts(&[1], START + 1.0).unwrap().runs, ["1"]);
    }
}

#[test]
fn a_run_expires_once_it_has_ended_or_its_host_is_no_longer_watched() {
    let mut server = Server::new();
    for (number, is_live) in [(1, false), (2, true)] {
        let run = TestRun { number, host: 1, is_live, last_active: START };
        let mut changes = run.with_points(0..3);
        let log = LogRow { read_time: START, ..LogRow::default() };
        changes.logs.insert((1, run_id(number)), Some(log));
        changes.last_lines.insert(number, LastLines { time: START, text: "done".into() });
        let started = News::Run { id: run_id(number), kind: EventKind::RunStarted, detail: None };
        changes.news.push((1, START, started));
        server.store.save(changes);
    }
    let rows = |server: &Server| {
        let tables = ["runs", "chunks", "last_lines", "events", "logs"];
        tables.map(|table| server.select::<u32>(&format!("SELECT count(*) FROM {table}")))
    };
    server.idle_until(89.0 * DAY);
    assert_eq!((rows(&server), server.store.take_expired()), ([2; 5], vec![]));

    server.idle_until(91.0 * DAY);
    assert_eq!((rows(&server), server.store.take_expired()), ([1, 1, 1, 1, 2], vec![run_id(1)]));

    server.apply("gpu1", Event::Removed);
    server.fold();
    assert_eq!((rows(&server), server.store.take_expired()), ([0; 5], vec![run_id(2)]));
}

#[test]
fn an_old_run_that_has_just_gone_on_does_not_expire() {
    let mut server = Server::new();
    let run = TestRun { number: 1, host: 1, is_live: false, last_active: START };
    server.store.save(run.with_points(0..3));
    server.idle_until(DAY);
    server.now = START + 91.0 * DAY;
    server.store.save(TestRun { last_active: server.now, ..run }.with_points(3..5));
    server.flush();
    assert_eq!(curve_of(server.queries(), 1), points(1, 0..5));
}
