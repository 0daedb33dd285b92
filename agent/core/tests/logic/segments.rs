//! A job owns the bytes that were written while it lived.

use std::sync::Arc;

use gpuwatch_core::ingest::Ingest;
use proptest::prelude::*;

use crate::lab::{LOG, Lab, OOM, steps};

const TRAIN: &str = "python train.py";

/// The next fold's steps, which are no copies of the first's.
fn fold(last: u32) -> String {
    steps(1, last, 9).replace(".5", ".25")
}

/// Job 7 has been read up to step 3 of 9.
fn watching() -> Lab {
    let mut lab = Lab::new();
    lab.start(7, 1, TRAIN);
    lab.print(7, &steps(1, 3, 9));
    lab.ticks(1);
    lab
}

/// Yesterday's job left this in the log, and job 8 appends to it.
fn after_yesterday(text: &str) -> Lab {
    let mut lab = Lab::new();
    lab.print(7, text);
    lab.wait(86_400);
    lab.start(8, 1, TRAIN);
    lab
}

#[test]
fn one_read_can_hold_a_jobs_end_an_unseen_job_and_the_next_ones_start() {
    for read_limit in [7, 4096] {
        let mut lab = watching();
        lab.read_limit = read_limit;
        lab.print(7, &(steps(4, 5, 9) + OOM));
        lab.end(7);
        lab.print(8, &steps(1, 9, 9));
        lab.start(9, 1, TRAIN);
        lab.print(9, &steps(1, 2, 9));
        lab.ticks(1);
        assert_eq!(lab.outline(), ["7 1-5 failed", "unseen 1-9 complete", "9 1-2 open"]);
    }
}

#[test]
fn with_no_break_all_goes_to_the_old_job_but_the_new_ones_unfinished_line() {
    let mut lab = watching();
    lab.print(7, &steps(4, 9, 9));
    lab.end(7);
    lab.start(8, 1, TRAIN);
    lab.print(8, "loading\nstep 1/9 loss=1");
    lab.ticks(1);
    lab.print(8, ".5\n");
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-9 complete", "8 1-1 open"]);
}

#[test]
fn the_first_frame_of_the_next_jobs_bar_does_not_undo_the_old_jobs_progress() {
    let frame = |step| format!("\r 50%|##  | {step}/9 [00:01<00:01,  9.00it/s, loss=0.{step}]");
    let mut lab = Lab::new();
    lab.start(7, 1, TRAIN);
    lab.print(7, &String::from_iter((1..=6).map(frame)));
    lab.ticks(1);
    lab.end(7);
    lab.start(8, 1, TRAIN);
    lab.print(8, &frame(1));
    lab.ticks(1);
    lab.print(8, &(frame(2) + "\n"));
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-6", "8 1-2 open"]);
}

#[test]
fn steps_that_a_job_flushes_after_its_traceback_stay_its_own() {
    for written in [0, 1 << 20] {
        let mut lab = watching();
        lab.print(7, &(OOM.to_owned() + &steps(4, 4, 9)));
        lab.end(7);
        lab.start(8, 1, TRAIN);
        lab.machine.written.insert(8, written);
        lab.ticks(1);
        assert_eq!(lab.outline(), ["7 1-4 failed", "8 open"]);
    }
}

#[test]
fn a_read_between_ticks_does_not_credit_a_dead_job_with_the_next_ones_lines() {
    let mut lab = watching();
    lab.print(7, &steps(4, 5, 9));
    lab.end(7);
    lab.start(8, 1, TRAIN);
    lab.print(8, &steps(1, 2, 9));
    lab.read();
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-5", "8 1-2 open"]);
}

#[test]
fn nor_does_it_when_the_next_job_goes_on_from_the_dead_ones_last_step() {
    let mut lab = watching();
    lab.end(7);
    lab.ticks(1);
    lab.start(8, 1, TRAIN);
    lab.print(8, &steps(4, 5, 9));
    lab.read();
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-3", "8 4-5 open"]);
}

#[test]
fn a_retry_keeps_the_very_same_lines_that_it_prints_again() {
    let mut lab = watching();
    lab.print(7, &steps(4, 8, 9));
    lab.end(7);
    lab.wait(3);
    lab.start(8, 1, TRAIN);
    lab.print(8, &steps(6, 9, 9));
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-8", "8 6-9 complete open"]);
}

#[test]
fn folds_that_a_job_flushes_as_it_exits_are_all_its_own() {
    let mut lab = Lab::new();
    lab.start(7, 1, TRAIN);
    lab.ticks(2);
    lab.print(7, &(steps(1, 9, 9) + &fold(9)));
    lab.end(7);
    lab.ticks(2);
    assert_eq!(lab.outline(), ["7 1-9 complete"]);
}

#[test]
fn a_jobs_own_folds_are_not_cut_while_it_lives_nor_as_it_ends() {
    let mut lab = watching();
    lab.print(7, &(steps(4, 9, 9) + &fold(9)));
    lab.ticks(1);
    lab.print(7, &fold(9).replace(".25", ".75"));
    lab.end(7);
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-9 complete"]);
}

#[test]
fn with_no_successor_only_a_start_after_an_ending_is_another_job() {
    for (last_lines, expected) in [
        (steps(4, 9, 9) + &fold(2), &["7 1-9 complete", "unseen 1-2"][..]),
        (steps(4, 8, 9) + &fold(2), &["7 1-2"]),
        // Another rank gets one step further.
        (OOM.to_owned() + &steps(4, 4, 9), &["7 1-4 failed"]),
    ] {
        let mut lab = watching();
        lab.print(7, &last_lines);
        lab.end(7);
        lab.ticks(2);
        assert_eq!(lab.outline(), expected);
    }
}

#[test]
fn a_restart_keeps_the_steps_that_it_printed_before_it_was_seen_and_reads_on_under_the_header() {
    let mut lab = Lab::new();
    lab.start(7, 1, TRAIN);
    lab.print(7, "step,loss\n1,0.5\n2,0.4\n");
    lab.ticks(1);
    lab.end(7);
    lab.ticks(3);
    lab.reconnect(|cursor| cursor.parser.clear());
    lab.start(8, 1, TRAIN);
    lab.print(8, "3,0.3\n4,0.2\n");
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-2", "8 3-4 open"]);
}

#[test]
fn a_log_that_each_job_opens_itself_is_handed_over_too() {
    let mut lab = Lab::new();
    for pid in [7, 8] {
        lab.start(pid, 1, TRAIN);
        lab.machine.held.remove(&pid);
        lab.hold(pid, 3, LOG);
        lab.print(pid, &steps(1, 3, 9));
        lab.ticks(1);
        lab.print(pid, &steps(4, 5, 9));
        lab.end(pid);
    }
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-5", "8 1-5"]);
}

#[test]
fn yesterdays_lines_are_not_the_new_jobs_whatever_it_has_printed() {
    for hides_creation in [false, true] {
        for (printed, own) in
            [("".into(), "8 open"), ("loading\n".into(), "8 open"), (steps(1, 2, 9), "8 1-2 open")]
        {
            let mut lab = after_yesterday(&(steps(1, 4, 9) + OOM + &steps(1, 9, 9)));
            lab.machine.hides_creation = hides_creation;
            if !printed.is_empty() {
                lab.print(8, &printed);
            }
            lab.ticks(1);
            assert_eq!(lab.outline(), ["earlier 1-4 failed", "earlier 1-9 complete", own]);
            assert_eq!(lab.segments(LOG)[2].cursor.created, (!hides_creation).then_some(1000));
        }
    }
}

#[test]
fn hours_later_the_last_stretch_is_the_jobs_though_it_has_written_checkpoints() {
    for (first, expected) in [(1, &["earlier 1-5", "8 1-7 open"][..]), (6, &["8 1-7 open"])] {
        let mut lab = after_yesterday(&steps(1, 5, 9));
        lab.wait(7200);
        lab.print(8, &steps(first, 7, 9));
        lab.machine.written.insert(8, 1 << 30);
        lab.ticks(1);
        assert_eq!(lab.outline(), expected);
    }
}

#[test]
fn a_file_that_was_made_or_emptied_for_the_job_is_never_cut_unless_a_loop_holds_it() {
    let folds = steps(1, 9, 9) + &fold(2);
    let mut lab = Lab::new();
    lab.start(8, 1, TRAIN);
    lab.print(8, &folds);
    lab.ticks(1);
    assert_eq!(lab.outline(), ["8 1-2 open"]);

    for (parent, expected) in
        [(1, &["8 1-2 open"][..]), (5, &["earlier 1-9 complete", "8 1-2 open"])]
    {
        let mut lab = Lab::new();
        lab.start(5, 1, "bash sweep.sh");
        lab.wait(60);
        lab.start(8, parent, TRAIN);
        lab.machine.held.insert(8, vec![(1, LOG.into(), false)]);
        lab.print(8, &folds);
        lab.ticks(1);
        assert_eq!(lab.outline(), expected);
    }
}

#[test]
fn a_named_log_with_no_job_is_never_cut() {
    let mut lab = Lab::new();
    lab.named.push(LOG.into());
    lab.reconnect(|_| {});
    for _ in 0..2 {
        lab.print(0, &(steps(1, 9, 9) + &steps(1, 9, 9)));
        lab.ticks(1);
    }
    assert_eq!(lab.outline(), ["unseen 1-9 complete"]);
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Tick,
    /// By the last list of jobs, as when inotify wakes the reader.
    Read,
    /// This many of the last tick's batches are lost.
    Crash(usize),
    Upgrade,
    Rotate,
}

/// A job's last step of 12, whether it fails there, and the events after each piece of its text.
fn job() -> impl Strategy<Value = (u32, bool, Vec<(usize, Event)>)> {
    let event = prop_oneof![
        4 => Just(Event::Tick),
        2 => Just(Event::Read),
        1 => (0..4_usize).prop_map(Event::Crash),
        1 => Just(Event::Upgrade),
        1 => Just(Event::Rotate),
    ];
    (
        prop_oneof![Just(12), 4..12_u32],
        any::<bool>(),
        prop::collection::vec((0..120_usize, event), 0..6),
    )
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn each_segment_equals_a_parse_of_its_jobs_bytes(
        jobs in prop::collection::vec(job(), 1..5),
        read_limit in 20..400_usize,
    ) {
        let (mut lab, mut texts, mut rotations) = (Lab::new(), Vec::new(), 0);
        lab.read_limit = read_limit;
        for (pid, (last, fails, events)) in (10..).zip(jobs) {
            let lines = (1..=last).map(|step| format!("step {step}/12 loss={pid}.{step}\n"));
            let text = String::from_iter(lines) + if fails { OOM } else { "" };
            lab.start(pid, 1, TRAIN);
            // Its first line is whole, as is each that a rotation follows.
            let (first, mut rest) = text.split_at(text.find('\n').unwrap() + 1);
            lab.print(pid, first);
            lab.ticks(1);
            for (bytes, event) in events {
                let (piece, after) = match event {
                    Event::Rotate => rest.split_at(rest.find('\n').map_or(0, |at| at + 1)),
                    _ => rest.split_at(bytes.min(rest.len())),
                };
                lab.print(pid, piece);
                rest = after;
                match event {
                    Event::Tick => lab.ticks(1),
                    Event::Read => lab.read(),
                    Event::Crash(lost) => {
                        let stored = lab.batches.len();
                        lab.ticks(1);
                        lab.batches.truncate(lab.batches.len().saturating_sub(lost).max(stored));
                        lab.reconnect(|_| {});
                    }
                    Event::Upgrade => lab.reconnect(|cursor| cursor.parser = vec![1]),
                    Event::Rotate if rest.starts_with("step") => {
                        rotations += 1;
                        lab.machine.rename(LOG, &format!("{LOG}-2027{rotations:04}"));
                        let (line, after) = rest.split_at(rest.find('\n').unwrap() + 1);
                        lab.print(pid, line);
                        rest = after;
                        lab.ticks(1);
                    }
                    Event::Rotate => {}
                }
            }
            lab.print(pid, rest);
            lab.end(pid);
            texts.push((pid, text));
        }
        lab.ticks(2);

        let segments = lab.segments(LOG);
        prop_assert_eq!(segments.len(), texts.len(), "{:?}", lab.outline());
        for (segment, (pid, text)) in segments.into_iter().zip(texts) {
            let (mut ingest, mut points) = (Ingest::new(Arc::default()), Vec::new());
            ingest.feed(text.as_bytes(), lab.machine.clock(), &mut |it| points.push((it.name.to_owned(), it.step, it.value)));
            prop_assert_eq!((segment.cursor.writer.map(|it| it.pid), segment.cursor.open), (Some(pid), false));
            prop_assert_eq!(segment.points, points);
            prop_assert_eq!(segment.summary.cause.map(|it| it.text), ingest.summary().cause.map(|it| it.text));
        }
    }
}
