//! Which run each batch ends up in, and what is kept of it.

mod launches;

use std::fs;

use gpuwatch_core::compact::{CurveSet, MAX_POINTS};
use gpuwatch_proto::{Job, Point, Sample, Search};

use proptest::{prelude::*, test_runner::RngSeed};
use rusqlite::Connection;

use super::*;

const NOW: f64 = 1e6;

struct Host(Store, Source);

/// One batch of `loss`, whose value is its step.
#[derive(Clone, Default)]
struct Lines {
    path: &'static str,
    generation: u32,
    job: Option<u32>,
    steps: std::ops::Range<u64>,
    closed: bool,
}

fn process(pid: u32) -> ProcessId {
    ProcessId { pid, start_ticks: 1, from_slurm: false }
}

fn report(jobs: Vec<Job>) -> Jobs {
    Jobs { boot_id: "boot".into(), jobs, ..Jobs::default() }
}

fn lines(job: impl Into<Option<u32>>, steps: std::ops::Range<u64>) -> Lines {
    Lines { path: "/a.log", job: job.into(), steps, ..Lines::default() }
}

impl Host {
    fn new() -> Self {
        Self(Store::scratch(None).unwrap(), Source { host: "gpu1".into(), login: "ana".into() })
    }

    fn as_login(&self, login: &str) -> Self {
        Self(self.0.clone(), Source { login: login.into(), ..self.1.clone() })
    }

    async fn jobs(&self, pids: &[u32]) {
        let job = |pid: &u32| Job {
            id: Some(process(*pid)),
            training: true,
            own: true,
            ..Job::default()
        };
        self.0
            .record_jobs(&self.1, true, report(pids.iter().map(job).collect()), NOW)
            .await
            .unwrap();
    }

    async fn log(&self, Lines { path, generation, job, steps, closed }: Lines) {
        let job = job.map(process);
        let cursor = Cursor {
            path: path.into(),
            generation,
            writer: job,
            open: job.is_some() && !closed,
            ..Cursor::default()
        };
        let sample = |step| Sample { value: step as f64, step: Some(step), ..Sample::default() };
        let (names, samples) = (vec!["loss".into()], steps.map(sample).collect());
        let batch = LogBatch { cursor: Some(cursor), names, samples, job, ..LogBatch::default() };
        self.0.record_batches(&self.1, "boot", vec![batch], NOW).await.unwrap();
    }

    /// Each run's pid, whether it has ended, and its steps.
    async fn runs(&self) -> Vec<(Option<u32>, bool, Vec<u64>)> {
        let mut runs = Vec::new();
        for RunFacts { run, .. } in self.0.recent_runs("gpu1", NOW).await.unwrap().changed {
            let (curves, _) =
                self.0.curves(&run.id, Vec::new(), MAX_POINTS, Seen::new()).await.unwrap();
            let steps =
                curves.iter().flat_map(|curve| &curve.points).filter_map(|point| point.step);
            runs.push((run.pid, run.end_time.is_some(), steps.collect()));
        }
        runs.sort();
        runs
    }
}

#[tokio::test]
async fn a_run_ends_only_once_its_log_is_read_out() {
    let host = Host::new();
    host.jobs(&[1]).await;
    host.log(lines(1, 1..3)).await;
    host.jobs(&[]).await;
    assert_eq!(host.runs().await, [(Some(1), false, vec![1, 2])]);
    host.log(lines(None, 3..4)).await;
    assert_eq!(host.runs().await, [(Some(1), true, vec![1, 2, 3])]);
}

#[tokio::test]
async fn a_slurm_job_outlives_a_reboot_of_the_login_node_and_ends_only_on_slurms_word() {
    let Host(store, source) = Host::new();
    let job = Job {
        id: Some(ProcessId { from_slurm: true, ..process(7) }),
        training: true,
        own: true,
        ..Job::default()
    };
    let rebooted =
        |jobs, awaits_slurm| Jobs { boot_id: "next".into(), jobs, awaits_slurm, ..Jobs::default() };
    for (report, has_ended) in [
        (report(vec![job.clone()]), false),
        (rebooted(vec![], true), false),
        (rebooted(vec![job], false), false),
        (rebooted(vec![], false), true),
    ] {
        store.record_jobs(&source, true, report, NOW).await.unwrap();
        assert_eq!(Host(store.clone(), source.clone()).runs().await, [(None, has_ended, vec![])]);
    }
}

#[tokio::test]
async fn a_run_is_found_by_its_id_its_command_its_log_or_its_host() {
    let Host(store, source) = Host::new();
    let search = Search { subject: "python é.py".into(), ..Search::default() };
    let job = Job { id: Some(process(1)), training: true, search: Some(search), ..Job::default() };
    let runs = store.record_jobs(&source, true, report(vec![job]), NOW).await.unwrap();
    Host(store.clone(), source).log(lines(None, 1..3)).await;
    for (text, host, names) in [
        (&runs.changed[0].run.id[..7], None, &["é.py"][..]),
        ("é", None, &["é.py"]),
        ("a.log", None, &["a.log"]),
        ("gpu1:0", Some("gpu1"), &["é.py"]),
        ("gpu2:0", Some("gpu2"), &[]),
    ] {
        let found = store.runs_like(text, host).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.run.name)), names, "{text}");
    }
}

#[tokio::test]
async fn a_jobs_own_rotation_continues_its_run() {
    let host = Host::new();
    host.jobs(&[1]).await;
    host.log(lines(1, 5..6)).await;
    host.log(Lines { generation: 1, ..lines(1, 1..2) }).await;
    assert_eq!(host.runs().await, [(Some(1), false, vec![5, 1])]);
}

#[tokio::test]
async fn a_job_adopts_the_run_of_a_log_that_was_seen_before_it() {
    let host = Host::new();
    host.log(lines(None, 1..3)).await;
    host.jobs(&[1]).await;
    host.log(lines(1, 3..4)).await;
    assert_eq!(host.runs().await, [(Some(1), false, vec![1, 2, 3])]);
}

#[tokio::test]
async fn with_no_process_the_steps_tell_a_rotation_from_a_new_run() {
    let host = Host::new();
    host.log(lines(None, 1..3)).await;
    host.log(Lines { generation: 1, ..lines(None, 3..4) }).await;
    host.log(Lines { generation: 2, ..lines(None, 0..0) }).await;
    host.log(Lines { generation: 2, ..lines(None, 1..2) }).await;
    assert_eq!(host.runs().await, [(None, false, vec![1]), (None, false, vec![1, 2, 3])]);
}

#[tokio::test]
async fn a_log_that_was_wrongly_credited_moves_with_its_curves() {
    let host = Host::new();
    host.jobs(&[1, 2]).await;
    host.log(lines(1, 1..3)).await;
    host.log(lines(2, 3..4)).await;
    assert_eq!(host.runs().await, [(Some(1), false, vec![]), (Some(2), false, vec![1, 2, 3])]);
}

#[tokio::test]
async fn the_same_lines_in_a_second_log_are_not_counted_again() {
    let host = Host::new();
    host.jobs(&[1]).await;
    host.log(Lines { closed: true, ..lines(1, 1..3) }).await;
    host.log(Lines { path: "/stdout", closed: true, ..lines(1, 1..3) }).await;
    assert_eq!(host.runs().await, [(Some(1), false, vec![1, 2])]);

    // A restart that keeps only the second log carries the curve on from there.
    host.jobs(&[2]).await;
    host.log(Lines { path: "/stdout", ..lines(2, 3..4) }).await;
    assert_eq!(host.runs().await, [(Some(2), false, vec![1, 2, 3])]);
}

#[tokio::test]
async fn a_second_log_with_other_values_gets_a_curve_of_its_own() {
    let host = Host::new();
    host.jobs(&[1]).await;
    host.log(Lines { path: "/out/0/a.log", ..lines(1, 1..3) }).await;
    host.log(Lines { path: "/out/1/a.log", ..lines(1, 7..9) }).await;
    host.log(Lines { path: "/out/1/a.log", ..lines(1, 1..2) }).await;
    let latest = host.0.recent_runs("gpu1", NOW).await.unwrap().changed.remove(0).run.latest;
    let counts = Vec::from_iter(latest.iter().map(|curve| (curve.name.as_str(), curve.count)));
    assert_eq!(counts, [("loss", 2), ("loss (1/a.log)", 3)]);
}

#[tokio::test]
async fn a_file_that_is_written_out_again_repeats_nothing() {
    let host = Host::new();
    host.jobs(&[1]).await;
    for (generation, steps) in [(0, 1..4), (1, 1..2), (2, 1..3), (2, 3..6)] {
        host.log(Lines { generation, ..lines(1, steps) }).await;
    }
    assert_eq!(host.runs().await, [(Some(1), false, vec![1, 2, 3, 4, 5])]);
}

#[tokio::test]
async fn curves_are_bounded_exactly_as_in_memory_and_survive_reopening() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("odd? name#%.db");
    let store = Store::open(&path).unwrap();
    let source = Host::new().1;
    let mut expected = CurveSet::default();
    let mut run = String::new();
    for round in 0..30_u32 {
        let names: Vec<String> =
            ["loss".into()].into_iter().chain((0..20).map(|at| format!("x{round}-{at}"))).collect();
        let value =
            |at: u32| if at == 700 { f64::INFINITY } else { f64::from(round * 1000 + at).sin() };
        let samples: Vec<Sample> = (0..1000)
            .map(|at| Sample {
                name: if at <= 20 { at } else { 0 },
                value: value(at),
                ..Sample::default()
            })
            .collect();
        for sample in &samples {
            expected.push(
                &names[sample.name as usize],
                Point { value: sample.value, time: Some(NOW), ..Point::default() },
            );
        }
        let batch =
            LogBatch { cursor: Some(Cursor::default()), names, samples, ..LogBatch::default() };
        run = store.record_batches(&source, "boot", vec![batch], NOW).await.unwrap()[0]
            .changed
            .remove(0)
            .run
            .id;
    }
    let expected = expected.into_curves();
    assert!(expected[0].points.len() < 20_000 && expected.len() == 256);
    for store in [Store::scratch(Some(&path)).unwrap(), Store::open(&path).unwrap()] {
        assert!(
            store.curves(&run, Vec::new(), MAX_POINTS, Seen::new()).await.unwrap().0 == expected
        );
    }
}

#[test]
fn a_damaged_newer_or_foreign_database_is_refused_and_left_as_it_was() {
    let sql = |sql| move |path: &Path| Connection::open(path).unwrap().execute_batch(sql).unwrap();
    let edit = |edit: fn(&mut Vec<u8>)| {
        move |path: &Path| {
            let mut bytes = fs::read(path).unwrap();
            edit(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
    };
    let newer_in_its_log = |path: &Path| {
        open::file(path).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    };
    for (spoil, expected) in [
        (&sql("PRAGMA user_version = 99") as &dyn Fn(&Path), "format 99, from a newer gpuwatch"),
        (&newer_in_its_log, "format 99, from a newer gpuwatch"),
        (&sql("PRAGMA user_version = 0"), "not a gpuwatch database"),
        (&sql("PRAGMA application_id = 7"), "not a gpuwatch database"),
        (&edit(|bytes| bytes.truncate(bytes.len() / 2)), "it is damaged"),
        (&edit(|bytes| bytes[5 * 4096..6 * 4096].fill(0xAA)), "it is damaged"),
        (&edit(|bytes| bytes[..16].fill(0)), "it is damaged"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        drop(open::file(&path).unwrap());
        spoil(&path);
        let files =
            || ["db", "db-wal"].map(|it| fs::read(directory.path().join(it)).unwrap_or_default());
        let before = files();
        let error = Store::open(&path).err().unwrap().to_string();
        assert!(error.contains(expected) && error.contains("move it aside"), "{error}");
        assert!(files() == before, "{error}");
    }
}

#[tokio::test]
async fn a_run_expires_once_it_has_ended_or_its_host_is_no_longer_watched() {
    let host = Host::new();
    host.jobs(&[1, 2]).await;
    host.log(Lines { closed: true, ..lines(1, 1..3) }).await;
    host.log(Lines { path: "/b.log", ..lines(2, 5..6) }).await;
    host.jobs(&[2]).await;
    for (days, watched, left) in [(89.0, "gpu1", 2), (91.0, "gpu1", 1), (91.0, "other", 0)] {
        let now = NOW + days * 86_400.0;
        host.0.expire(Retention::default(), vec![watched.into()], now).await.unwrap();
        assert_eq!(host.runs().await.len(), left);
    }
    let sql = "SELECT (SELECT count(*) FROM points) + (SELECT count(*) FROM logs)";
    assert_eq!(
        host.0.call(|db| db.query_row(sql, [], |row| row.get::<_, i64>(0))).await.unwrap(),
        0
    );
}

/// Each step is a kind of change, a pid and a number of points.
async fn a_full_disk_changes_nothing(steps: Vec<(u8, u32, u64)>) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let (roomy, cramped) = (Host::new(), Host(Store::open(&path).unwrap(), Host::new().1));
    let limit = |pages: i64| {
        cramped.0.send(move |writer| {
            writer.on_disk(|db| db.pragma_update(None, "max_page_count", pages))
        })
    };
    let (mut step, mut generation) = (0, 0);
    for (kind, pid, points) in steps {
        generation += u32::from(kind == 1);
        let path = if kind == 2 { "/b.log" } else { "/a.log" };
        for host in [&roomy, &cramped] {
            match kind {
                0 => host.jobs(&[pid]).await,
                3 => host.jobs(&[1, 2]).await,
                _ => host.log(Lines { path, generation, ..lines(pid, step..step + points) }).await,
            }
        }
        step += points;
        if kind == 4 {
            // This writes back what was in memory, and leaves no room for more.
            limit(1).await.unwrap();
        }
        if kind == 5 {
            // Writes now share a transaction, which a failure or the full disk rolls back.
            cramped
                .0
                .send(|writer| {
                    writer.pretend_that_commits_are_slow();
                    Ok(())
                })
                .await
                .unwrap();
        } else if pid == 1 {
            cramped.0.call(|db| db.execute_batch("DELETE FROM runs; nonsense")).await.unwrap_err();
        }
        assert_eq!(cramped.runs().await, roomy.runs().await);
    }
    limit(1).await.unwrap();
    cramped.log(Lines { path: "/c.log", ..lines(None, 0..5000) }).await;
    roomy.log(Lines { path: "/c.log", ..lines(None, 0..5000) }).await;
    assert!(cramped.0.trouble().unwrap().contains("is full"));

    limit(1_000_000).await.unwrap();
    let reopened = Host(Store::open(&path).unwrap(), Host::new().1);
    assert_eq!((cramped.0.trouble(), reopened.runs().await), (None, roomy.runs().await));
    let has_orphans = reopened.0.call(|db| db.prepare("PRAGMA foreign_key_check")?.exists([]));
    assert!(!has_orphans.await.unwrap());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 16, ..ProptestConfig::default() })]

    #[test]
    fn what_is_held_in_memory_is_saved_as_if_there_had_been_room(
        steps in prop::collection::vec((0..6_u8, 1..4_u32, 0..200_u64), 0..20),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(a_full_disk_changes_nothing(steps));
    }
}

#[tokio::test]
async fn each_account_speaks_only_for_its_own_jobs() {
    let ana = Host::new();
    let bo = ana.as_login("bo");
    ana.jobs(&[1]).await;
    bo.jobs(&[2]).await;
    ana.jobs(&[]).await;
    let mut runs = ana.runs().await;
    runs.sort();
    assert_eq!(runs, [(Some(1), true, vec![]), (Some(2), false, vec![])]);
}

#[tokio::test]
async fn a_log_that_two_accounts_read_counts_once_and_passes_on_when_one_leaves() {
    let ana = Host::new();
    let bo = ana.as_login("bo");
    ana.log(lines(None, 0..2)).await;
    bo.log(lines(None, 0..2)).await;
    assert!(bo.0.cursors(&bo.1).await.unwrap().is_empty());

    bo.0.keep_logins("gpu1", &["bo"]).await.unwrap();
    assert_eq!(bo.0.cursors(&bo.1).await.unwrap().len(), 1);
    bo.log(lines(None, 2..3)).await;
    assert_eq!(bo.runs().await, [(None, false, vec![0, 1, 2])]);
}

#[tokio::test]
async fn what_is_read_later_has_a_higher_serial() {
    let store = Host::new().0;
    let serial = async || store.recent_runs("gpu1", NOW).await.unwrap().serial;
    assert!(serial().await < serial().await);
}

#[tokio::test]
async fn last_lines_that_fall_due_together_are_fetched_in_turns_and_an_ended_runs_first() {
    let store = Host::new().0;
    let host =
        |number| Host(store.clone(), Source { host: format!("h{number}"), login: "ana".into() });
    for host in (0..100).map(host) {
        host.jobs(&[1]).await;
        host.log(lines(1, 0..1)).await;
    }
    host(99).log(Lines { closed: true, ..lines(1, 1..2) }).await;
    host(99).jobs(&[]).await;
    let mut turns = Vec::new();
    for _ in 0..4 {
        turns.push(store.stale_lines(Vec::new(), NOW).await.unwrap());
    }
    assert_eq!(Vec::from_iter(turns.iter().map(Vec::len)), [48, 48, 4, 0]);
    assert_eq!(turns[0][0].host, "h99");
}

#[tokio::test]
async fn a_run_lists_its_latest_logs_and_keeps_the_curves_of_the_rest() {
    let host = Host::new();
    host.jobs(&[1]).await;
    host.log(lines(1, 0..3)).await;
    for number in 0..256 {
        host.log(Lines { path: format!("/{number}.log").leak(), ..lines(1, 0..0) }).await;
    }
    let logs = &host.0.recent_runs("gpu1", NOW).await.unwrap().changed[0].run.logs;
    assert_eq!((logs.len(), logs.contains(&"/a.log".into())), (256, false));
    assert_eq!(host.runs().await, [(Some(1), false, vec![0, 1, 2])]);
}
