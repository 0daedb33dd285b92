//! Jobs that follow each other in one log, or share it, and trials that follow each other in one job.

use gpuwatch_proto::{Cursor, EventKind, LogSummary, Outcome};

use super::host::{Host, Lines, job, lines, process};

/// Job 1 has logged steps 1 to 3 and gone.
fn after_a_job(has_finished: bool) -> Host {
    let host = Host::new();
    host.list(vec![job(1, "python train.py --lr 1")]);
    let outcome = if has_finished { Outcome::Ok } else { Outcome::Traceback }.into();
    let summary = LogSummary { done: has_finished, outcome, ..LogSummary::default() };
    host.log(Lines { closed: true, summary, ..lines(1, 1..4) });
    host.list(Vec::new());
    host
}

#[test]
fn a_job_continues_a_run_only_if_it_is_that_job_again() {
    for (has_finished, command, steps, continues) in [
        (false, "python train.py --lr 1", 1..3, true),
        (false, "python train.py --lr 1 --resume last.pt", 1..3, true),
        (false, "python train.py --lr 2", 1..3, false),
        (false, "python train.py --lr 1 --from last.pt", 3..5, true),
        (true, "python train.py --lr 1", 1..3, false),
        (true, "python train.py --lr 1 --epochs 9", 4..6, true),
    ] {
        let host = after_a_job(has_finished);
        host.list(vec![job(2, command)]);
        host.log(Lines { segment: 1, ..lines(2, steps.clone()) });
        let expected = match continues {
            true => vec![(Some(2), false, (1..4).chain(steps).collect())],
            false => vec![(Some(1), true, vec![1, 2, 3]), (Some(2), false, steps.collect())],
        };
        assert_eq!(host.runs(), expected, "{command} after finishing: {has_finished}");
    }
}

#[test]
fn a_restart_is_marked_where_the_curve_had_got_to() {
    let host = after_a_job(false);
    host.list(vec![job(2, "python train.py --lr 1")]);
    host.log(Lines { segment: 1, ..lines(2, 3..6) });
    let [run] = host.listed().try_into().unwrap();
    let events = Vec::from_iter(run.events.iter().map(|event| (event.kind(), event.detail())));
    assert_eq!(
        events,
        [(EventKind::RunRestarted, "it had reached step 3 when it ended (traceback)")]
    );
    let (curve, _) = host.curves(&run).remove(0);
    assert_eq!((curve.count, curve.restarts), (6, vec![3]));
}

#[test]
fn what_a_log_held_before_is_shown_only_if_a_job_goes_on_from_it() {
    for (steps, expected) in [(1..3, vec![1, 2]), (4..6, vec![1, 2, 3, 4, 5])] {
        let host = Host::new();
        host.jobs(&[1]);
        let cursor = Cursor { is_earlier: true, ..Cursor::default() };
        host.log(Lines { cursor, ..lines(None, 1..4) });
        host.log(Lines { segment: 1, ..lines(1, steps) });
        assert_eq!(host.runs(), [(Some(1), false, expected)]);
    }
}

#[test]
fn a_job_that_came_and_went_unseen_has_ended() {
    let host = after_a_job(true);
    let cursor = Cursor { owner: Some(1000), ..Cursor::default() };
    host.log(Lines { segment: 1, cursor, ..lines(None, 1..3) });
    assert_eq!(host.runs(), [(None, true, vec![1, 2]), (Some(1), true, vec![1, 2, 3])]);
}

#[test]
fn a_mixture_of_two_jobs_lines_is_neithers_curve() {
    let host = Host::new();
    host.jobs(&[1, 2]);
    let cursor = Cursor { other_writers: vec![process(2)], ..Cursor::default() };
    host.log(Lines { cursor, ..lines(1, 1..9) });
    assert_eq!(host.runs(), [(Some(1), false, vec![]), (Some(2), false, vec![])]);
    for run in host.listed() {
        assert!(run.no_curve_reason().contains("Give each job a log of its own"), "{run:?}");
    }
}

#[test]
fn a_process_that_starts_over_in_the_next_log_gives_a_run_for_each() {
    for (second, expected) in [
        ("/1/a.log", vec![(Some(1), false, vec![1, 2]), (Some(1), true, vec![1, 2, 3])]),
        ("/0/eval.log", vec![(Some(1), false, vec![1, 2, 3, 1, 2])]),
    ] {
        let host = Host::new();
        host.jobs(&[1]);
        let dated =
            |time: i64| Cursor { created: Some(time), modified: time + 9, ..Cursor::default() };
        host.log(Lines { path: "/0/a.log", cursor: dated(100), ..lines(1, 1..4) });
        host.log(Lines { path: second, cursor: dated(110), bias: 0.5, ..lines(1, 1..3) });
        assert_eq!(host.runs(), expected);
    }
}
