//! Logs that are still being written.

use std::sync::Arc;

use gpuwatch_ingest::{Checkpoint, Ingest, Outcome, StateError};

use crate::support::Reading;

#[test]
fn a_line_gives_its_points_as_soon_as_it_ends() {
    let mut reading = Reading::new();
    assert!(reading.feed("step=1 loss=2.3 wibble=4").take().is_empty());
    assert_eq!(reading.feed("\n").take(), ["loss=2.3@1", "wibble=4@1"]);
}

#[test]
fn a_point_has_the_time_and_offset_of_its_line() {
    let reading = Reading::of("hello\n2026-03-02T09:00:00.5Z epoch=2 step=7 loss=1.5\nloss=1.25\n");
    let [first, second] = &reading.points[..] else { panic!("{:?}", reading.points) };
    assert_eq!((first.time, first.offset), (Some(1_772_442_000.5), 6));
    assert_eq!((second.time, second.offset), (None, 53));
    assert_eq!((second.epoch, second.step), (Some(2.0), Some(7)));
}

#[test]
fn a_doubtful_name_gives_both_points_when_it_comes_back() {
    let mut reading = Reading::new();
    assert!(reading.feed("wibble=0.5\n").take().is_empty());
    assert_eq!(reading.feed("wibble=0.25\n").take(), ["wibble=0.5", "wibble=0.25"]);
}

#[test]
fn a_bar_shows_progress_before_its_line_ends() {
    let mut reading = Reading::new();
    reading.feed("\r 30%|███       | 3/10 [00:06<00:14,  2.00s/it, loss=0.5]");
    let progress = reading.summary().progress.unwrap();
    assert_eq!((progress.current, progress.total), (3, Some(10)));
    assert_eq!((progress.per_second, progress.seconds_left), (Some(0.5), Some(14.0)));

    assert_eq!(reading.feed("\r 40%|████      | 4/1").take(), ["loss=0.5@3"]);
    assert_eq!(reading.summary().progress, Some(progress));
}

#[test]
fn timestamps_give_the_rate_and_the_time_left() {
    let reading = Reading::of("09:00:00 step 10/100 loss 2.5\n09:00:05 step 20/100 loss 2.0\n");
    let progress = reading.summary().progress.unwrap();
    assert_eq!((progress.per_second, progress.seconds_left), (Some(2.0), Some(40.0)));
}

#[test]
fn an_inner_bar_gives_the_time_left_of_all_epochs() {
    let reading =
        Reading::of("Epoch 2/5:  30%|███       | 3/10 [00:03<00:07,  1.00it/s, loss=0.5]");
    let progress = reading.summary().progress.unwrap();
    assert_eq!((progress.unit.as_str(), progress.seconds_left), ("epoch", Some(37.0)));
}

#[test]
fn finishing_releases_an_open_box() {
    let mut reading = Reading::new();
    assert!(reading.feed("| loss | 0.5 |\n| step | 8 |\n").take().is_empty());
    assert_eq!(reading.finish().take(), ["loss=0.5@8"]);
    assert!(reading.finish().take().is_empty());
}

#[test]
fn a_restarted_job_appends_and_is_well_again() {
    let mut reading = Reading::of("step=1 loss=2.5\nMemoryError: no room for the batch");
    assert_eq!(reading.summary().outcome, Outcome::Oom);
    assert_eq!(reading.summary().evidence[0].offset, 16);
    reading.feed("step=2 loss=2.25\nstep=3 loss=2\n");
    assert_eq!(reading.summary().outcome, Outcome::Ok);
    assert_eq!(reading.take(), ["loss=2.5@1", "loss=2.25@2", "loss=2@3"]);
}

#[test]
fn a_new_segment_keeps_the_header_and_nothing_else() {
    let mut reading = Reading::of("step,loss\n7,nan\nMemoryError: no room for the batch");
    reading.take();
    reading.ingest.next_segment();
    assert_eq!(reading.summary(), Reading::new().summary());
    assert_eq!(reading.feed("8,0.5\n").take(), ["loss=0.5@8"]);
}

#[test]
fn a_header_carries_over_to_a_rotated_file() {
    let mut reading = Reading::of("step,loss\n1,2.5\n");
    reading.ingest.next_file();
    reading.feed("2,1.5\n");
    assert_eq!(reading.points[1].offset, 0);
    assert_eq!(reading.take(), ["loss=2.5@1", "loss=1.5@2"]);
}

#[test]
fn a_number_under_a_secrets_name_is_no_curve() {
    let mut reading = Reading::new();
    reading.feed("step=1 loss=1.5 api_key=12345678 db_password=4321 tokens=12345678\n");
    assert_eq!(reading.take(), ["loss=1.5@1", "tokens=12345678@1"]);
}

#[test]
fn skipping_ahead_drops_the_broken_line() {
    let text = "step=1 val_loss=9.5\nstep=2 loss=1.5\n";
    let utf16 = Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    for (log, offset, line_start) in [(text.as_bytes(), 11, 20), (&utf16, 21, 42)] {
        let mut reading = Reading::new();
        reading.feed(&log[..2]).ingest.skip_to(offset as u64);
        assert_eq!(reading.feed(&log[offset..]).points[0].offset, line_start);
        assert_eq!(reading.take(), ["loss=1.5@2"]);
    }
}

#[test]
fn a_checkpoint_is_small_and_versioned() {
    let mut checkpoint =
        Reading::new().feed("step=1 loss=2.5 lr=0.1\nstep=2 lo").ingest.checkpoint();
    assert_eq!(checkpoint.offset, 23);
    assert!(checkpoint.state.len() < 400, "{} bytes", checkpoint.state.len());

    let error = |checkpoint: &Checkpoint| Ingest::resume(Arc::default(), checkpoint).err();
    checkpoint.state.truncate(10);
    assert_eq!(error(&checkpoint), Some(StateError::Damaged));
    checkpoint.state[0] += 1;
    assert_eq!(error(&checkpoint), Some(StateError::OtherVersion));
}

#[test]
fn a_file_made_again_gives_its_points_again() {
    let mut reading = Reading::of("step=1 loss=2.5\n");
    reading.ingest.next_file();
    assert_eq!(reading.feed("step=1 loss=2.5\n").take(), ["loss=2.5@1", "loss=2.5@1"]);
}

#[test]
fn a_curve_stays_in_its_first_unit_also_across_a_checkpoint() {
    let mut reading = Reading::of("step=1 step_time=980ms mem: 900 MiB, iter time: 0.5 s\n");
    reading.take();
    reading.ingest = Ingest::resume(Arc::default(), &reading.ingest.checkpoint()).unwrap();
    assert_eq!(
        reading.feed("step=2 step_time=1.1s mem: 1.5 GiB, iter time: 450 ms\n").take(),
        ["step_time=1100@2", "mem=1536@2", "iter time=0.45@2"]
    );
}
