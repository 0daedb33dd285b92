//! Non-finite losses, spikes and survived errors, and the healthy logs that must have none.

use gpuwatch_ingest::EventKind::{self, ErrorSurvived, LossSpike, NonFiniteLoss};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::Reading;

const ERROR: &str =
    "Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: secret\n";

fn lines(steps: std::ops::Range<u32>, mut loss: impl FnMut(u32) -> f64) -> String {
    steps.map(|step| format!("step={step} loss={:.6}\n", loss(step))).collect()
}

fn events(log: &str) -> Vec<(EventKind, u64)> {
    let events = Reading::of(log).summary().events;
    events.into_iter().map(|event| (event.kind, event.step.expect("the log has steps"))).collect()
}

fn falling(step: u32) -> f64 {
    0.3 + 2.0 * (-f64::from(step) / 30.0).exp() + 0.02 * f64::from(step).sin()
}

#[test]
fn a_stretch_of_non_finite_losses_is_one_event() {
    let loss = |step| if matches!(step, 3..6 | 9..) { f64::NAN } else { 1.0 };
    let log = lines(0..12, loss) + "Loss is nan, stopping\n";
    assert_eq!(events(&log), [(NonFiniteLoss, 3), (NonFiniteLoss, 9)]);
}

#[test]
fn a_spike_is_one_event_at_its_line() {
    let log = lines(0..300, |step| if (200..205).contains(&step) { 9.2 } else { falling(step) });
    let [spike] = &Reading::of(&log).summary().events[..] else { panic!("{:?}", events(&log)) };
    assert_eq!((spike.kind, spike.detail.as_str()), (LossSpike, "loss rose from 0.285 to 9.20"));
    assert!(log[spike.offset as usize..].starts_with("step=200 "));
}

#[test]
fn so_is_a_loss_that_explodes() {
    let loss = |step: u32| falling(step) * 30_f64.powi(step.saturating_sub(50) as i32);
    assert_eq!(events(&lines(0..60, loss)), [(LossSpike, 51)]);
}

#[test]
fn healthy_jumps_are_no_spikes() {
    let with = |at: u32, jump: f64, usual: fn(u32) -> f64| {
        lines(0..300, move |step| if step == at { jump } else { usual(step) })
    };
    let fold = || (1..=200).map(|at| format!("batch {at}/200 loss={:.4}\n", falling(at)));
    for (name, log) in [
        ("warm-up", with(8, 30.0, falling)),
        ("near zero", with(250, 0.2, |step| 2.0 * 0.96_f64.powi(step as i32) + 0.001)),
        ("around zero", with(250, 5.0, |step| 0.1 * f64::from(step).sin())),
        ("negative", with(250, 5.0, |step| falling(step) - 3.0)),
        ("restart", lines(0..200, falling) + &lines(0..200, falling)),
        ("next fold", fold().chain(fold()).collect()),
        ("an epoch's sum", lines(0..200, falling) + "finished the epoch with total loss=170.5\n"),
        ("held out", lines(0..200, falling) + "[eval] step=199 loss=9.5\n"),
        ("reinforcement", with(250, 9.0, falling).replace('\n', " reward=0.5\n")),
        ("adversaries", with(250, 9.0, falling).replace("loss", "D_loss")),
    ] {
        assert_eq!(events(&log), [], "{name}");
    }
}

#[test]
fn noise_is_no_spike() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut uniform = || (f64::from(random.next_u32()) + 1.0) / (f64::from(u32::MAX) + 2.0);
    for _ in 0..10 {
        // The losses of single examples are spread about this widely.
        assert_eq!(events(&lines(0..1000, |step| falling(step) * -uniform().ln())), []);
    }
}

#[test]
fn a_survived_error_is_an_event_without_its_text() {
    let log = lines(0..3, falling) + ERROR + &lines(3..5, falling);
    let summary = Reading::of(&log).summary();
    assert_eq!((events(&log), summary.cause), (vec![(ErrorSurvived, 2)], None));
    assert_eq!(summary.events[0].detail, "training went on after an error");
    assert!(log[summary.events[0].offset as usize..].starts_with("OSError"));
}

#[test]
fn an_error_before_a_restart_was_not_survived() {
    let log = lines(0..9, falling) + ERROR + &lines(5..9, falling);
    assert_eq!((events(&log), Reading::of(&log).summary().cause), (vec![], None));
}

#[test]
fn a_flood_of_errors_hides_no_other_event() {
    let flood: String = (2..50).map(|step| lines(step..step + 1, falling) + ERROR).collect();
    let survived = [46, 47, 48].map(|step| (ErrorSurvived, step));
    assert_eq!(
        events(&format!("step=1 loss=nan\n{flood}")),
        [&[(NonFiniteLoss, 1)], &survived[..]].concat()
    );
}
