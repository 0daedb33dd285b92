//! Which run each batch ends up in, and what is kept of it.

mod host;
mod launches;
mod restarts;

use gpuwatch_proto::{Cursor, Job, Jobs, LogBatch, ProcessId, Sample};

use self::host::{Host, Lines, NOW, job, lines, process};

#[test]
fn a_run_ends_only_once_its_log_is_read_out() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(lines(1, 1..3));
    host.jobs(&[]);
    assert_eq!(host.runs(), [(Some(1), false, vec![1, 2])]);
    host.log(lines(None, 3..4));
    assert_eq!(host.runs(), [(Some(1), true, vec![1, 2, 3])]);
}

#[test]
fn a_jobs_own_rotation_continues_its_run() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(lines(1, 5..6));
    host.log(Lines { generation: 1, ..lines(1, 1..2) });
    assert_eq!(host.runs(), [(Some(1), false, vec![5, 1])]);
}

#[test]
fn a_run_tells_of_the_steps_that_went_with_a_truncation() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(lines(1, 1..5));
    host.log(Lines { generation: 1, ..lines(1, 5..9) });
    assert_eq!(host.listed()[0].notes, [""; 0]);
    host.log(Lines { generation: 2, ..lines(1, 10..12) });
    let [note] = &host.listed()[0].notes[..] else { panic!() };
    assert!(note.starts_with("/a.log: points may be missing after step 8, where"), "{note}");
}

#[test]
fn a_job_adopts_the_run_of_a_log_that_was_seen_before_it() {
    let host = Host::new();
    host.log(lines(None, 1..3));
    host.jobs(&[1]);
    host.log(lines(1, 3..4));
    assert_eq!(host.runs(), [(Some(1), false, vec![1, 2, 3])]);
}

#[test]
fn with_no_process_the_steps_tell_a_rotation_from_a_new_run() {
    let host = Host::new();
    host.log(lines(None, 1..3));
    host.log(Lines { generation: 1, ..lines(None, 3..4) });
    host.log(Lines { generation: 2, ..lines(None, 0..0) });
    host.log(Lines { generation: 2, ..lines(None, 1..2) });
    assert_eq!(host.runs(), [(None, false, vec![1]), (None, false, vec![1, 2, 3])]);
}

#[test]
fn a_log_that_was_wrongly_credited_moves_with_its_curves() {
    let host = Host::new();
    host.jobs(&[1, 2]);
    host.log(lines(1, 1..3));
    host.log(lines(2, 3..4));
    assert_eq!(host.runs(), [(Some(1), false, vec![]), (Some(2), false, vec![1, 2, 3])]);
}

#[test]
fn the_same_lines_in_a_second_log_are_not_counted_again() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(Lines { closed: true, ..lines(1, 1..3) });
    host.log(Lines { path: "/stdout", closed: true, ..lines(1, 1..3) });
    assert_eq!(host.runs(), [(Some(1), false, vec![1, 2])]);

    // A restart that keeps only the second log carries the curve on from there.
    host.jobs(&[2]);
    host.log(Lines { path: "/stdout", segment: 1, ..lines(2, 3..4) });
    assert_eq!(host.runs(), [(Some(2), false, vec![1, 2, 3])]);
}

#[test]
fn a_second_log_with_other_values_gets_a_curve_of_its_own() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(Lines { path: "/out/0/a.log", ..lines(1, 1..3) });
    host.log(Lines { path: "/out/1/a.log", ..lines(1, 7..9) });
    host.log(Lines { path: "/out/1/a.log", ..lines(1, 9..10) });
    let latest = host.listed().remove(0).latest;
    let counts = Vec::from_iter(latest.iter().map(|curve| (curve.name.as_str(), curve.count)));
    assert_eq!(counts, [("loss", 2), ("loss (1/a.log)", 3)]);
}

#[test]
fn a_file_that_is_written_out_again_repeats_nothing() {
    let host = Host::new();
    host.jobs(&[1]);
    for (generation, steps) in [(0, 1..4), (1, 1..2), (2, 1..3), (2, 3..6)] {
        host.log(Lines { generation, ..lines(1, steps) });
    }
    assert_eq!(host.runs(), [(Some(1), false, vec![1, 2, 3, 4, 5])]);
}

#[test]
fn each_account_speaks_only_for_its_own_jobs() {
    let ana = Host::new();
    let bo = ana.as_login("bo");
    ana.jobs(&[1]);
    bo.jobs(&[2]);
    ana.jobs(&[]);
    let mut runs = ana.runs();
    runs.sort();
    assert_eq!(runs, [(Some(1), true, vec![]), (Some(2), false, vec![])]);
}

#[test]
fn a_slurm_job_outlives_a_reboot_of_the_login_node_and_ends_only_on_slurms_word() {
    let host = Host::new();
    let job = Job { id: Some(ProcessId { from_slurm: true, ..process(7) }), ..job(7, "") };
    for (boot_id, jobs, awaits_slurm, has_ended) in [
        ("boot", vec![job.clone()], false, false),
        ("next", vec![], true, false),
        ("next", vec![job], false, false),
        ("next", vec![], false, true),
    ] {
        host.report(Jobs { boot_id: boot_id.into(), jobs, awaits_slurm, ..Jobs::default() });
        assert_eq!(host.runs(), [(None, has_ended, vec![])]);
    }
}

#[test]
fn a_log_that_two_accounts_read_counts_once_and_passes_on_when_one_leaves() {
    let ana = Host::new();
    let bo = ana.as_login("bo");
    ana.log(lines(None, 0..2));
    bo.log(lines(None, 0..2));
    assert!(bo.table.borrow_mut().cursors(bo.id, "bo").is_empty());

    bo.table.borrow_mut().keep_logins(bo.id, &["bo".into()]);
    assert_eq!(bo.table.borrow_mut().cursors(bo.id, "bo").len(), 1);
    bo.log(lines(None, 2..3));
    assert_eq!(bo.runs(), [(None, false, vec![0, 1, 2])]);
}

#[test]
fn last_lines_that_fall_due_together_are_fetched_in_turns_and_an_ended_runs_first() {
    let first = Host::new();
    let host = |number| first.beside(&format!("h{number}"));
    for host in (0..100).map(host) {
        host.jobs(&[1]);
        host.log(lines(1, 0..1));
    }
    host(99).log(Lines { closed: true, ..lines(1, 1..2) });
    host(99).jobs(&[]);
    let turn =
        |_| first.table.borrow_mut().take_stale_lines(&first.registry.borrow(), |_| true, NOW);
    let turns = Vec::from_iter((0..4).map(turn));
    assert_eq!(Vec::from_iter(turns.iter().map(Vec::len)), [48, 48, 4, 0]);
    assert_eq!(turns[0][0].host, "h99");
}

#[test]
fn a_flat_curve_loses_nothing_to_a_rotation() {
    let host = Host::new();
    host.jobs(&[1]);
    for generation in 0..3 {
        let cursor = Cursor {
            generation,
            writer: Some(process(1)),
            follows_rotation: generation > 0,
            ..Cursor::default()
        };
        let sample =
            |offset| Sample { value: 0.001, epoch: Some(1.0), offset, ..Sample::default() };
        host.send(LogBatch {
            job: cursor.writer,
            cursor: Some(cursor),
            names: vec!["lr".into()],
            samples: (0..5).map(sample).collect(),
            ..LogBatch::default()
        });
    }
    assert_eq!(host.curves(&host.listed()[0])[0].1.len(), 15);
}

#[test]
fn past_2000_curves_the_first_stay_whole_and_the_rest_are_counted() {
    let host = Host::new();
    for step in 0..3 {
        let sample = |name| Sample { name, step: Some(step), offset: step, ..Sample::default() };
        host.send(LogBatch {
            cursor: Some(Cursor::default()),
            names: (0..2003).map(|at| format!("m{at}")).collect(),
            samples: (0..2003).map(sample).collect(),
            ..LogBatch::default()
        });
    }
    let [run] = host.listed().try_into().unwrap();
    let counts = Vec::from_iter(host.curves(&run).iter().map(|(_, points)| points.len()));
    assert_eq!(counts, [3; 2000]);
    assert!(run.notes[0].starts_with("curves left out, past the 2000 that a run keeps: 3."));
}

#[test]
fn points_that_there_is_no_room_for_are_counted() {
    let host = Host::new();
    host.jobs(&[1]);
    host.log(lines(1, 0..7));
    assert!(host.table.borrow_mut().take_changes(|_| true).points.is_empty());
    assert_eq!(host.listed()[0].notes, ["points left out, as there was no room to keep them: 7"]);
}
