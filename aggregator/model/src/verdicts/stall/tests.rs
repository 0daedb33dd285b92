use gpuwatch_proto::{GpuReading, Progress};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const PATIENCE: StallLimits = StallLimits { least_seconds: 300.0, confirms: true };
const TICK: f64 = 10.0;
/// When the run last progressed.
const PAUSE: f64 = 10_000.0;

/// Utilisation, and watts of 700.
type Load = (u32, f64);
const TRAINING: Load = (99, 650.0);
const IDLE: Load = (0, 120.0);
const SPINNING: Load = (100, 130.0);

fn effort(gpus: &[Load], is_cpu_busy: bool) -> GpuActivity {
    let mut effort = GpuActivity::default();
    effort.is_cpu_busy = Some(is_cpu_busy);
    for &(percent, watts) in gpus {
        let gpu = GpuReading {
            utilization_percent: Some(percent),
            power_watts: Some(watts),
            power_limit_watts: Some(700.0),
            ..GpuReading::default()
        };
        effort.add_gpu(Some(&gpu), false);
    }
    effort
}

fn facts(progress_time: f64, longest_gap: f64) -> RunFacts {
    RunFacts {
        run: Run {
            headline: Some("train/loss".into()),
            progress_time: Some(progress_time),
            ..Run::default()
        },
        last_write: progress_time,
        usual_gap: Some(longest_gap),
        ..RunFacts::default()
    }
}

/// It has seen the run train up to the pause.
fn detector(load: Load) -> StallDetector {
    let mut detector = StallDetector::default();
    for now in (0..=1000).map(|tick| f64::from(tick) * TICK) {
        assert_eq!(
            detector.judge(&facts(now, TICK), Some(effort(&[load], true)), PATIENCE, now),
            None
        );
    }
    detector
}

/// How long into a day's pause it is called a stall, and of which kind.
fn stall(
    detector: &mut StallDetector,
    facts: &RunFacts,
    effort: GpuActivity,
) -> Option<(f64, StallKind)> {
    (1..8640).map(|tick| f64::from(tick) * TICK).find_map(|pause| {
        Some((pause, detector.judge(facts, Some(effort), PATIENCE, PAUSE + pause)?.kind()))
    })
}

#[test]
fn a_pause_is_a_stall_only_while_nothing_works() {
    use StallKind::*;
    for (gpus, is_cpu_busy, expected) in [
        (&[IDLE, IDLE][..], false, Some((300.0, GpusIdle))),
        (&[SPINNING, SPINNING], true, Some((300.0, Collective))),
        // The rank that the others wait for.
        (&[SPINNING, IDLE], true, Some((300.0, Collective))),
        (&[], false, Some((300.0, Unspecified))),
        // Compiling, saving a checkpoint, or evaluating on the CPU.
        (&[IDLE], true, None),
        // Evaluating, or training with its output in a buffer.
        (&[TRAINING], false, None),
        (&[SPINNING, TRAINING], true, None),
        (&[SPINNING, (40, 150.0)], true, None),
        (&[(100, 330.0)], true, None),
        (&[], true, None),
    ] {
        let seen = stall(&mut detector(TRAINING), &facts(PAUSE, TICK), effort(gpus, is_cpu_busy));
        assert_eq!(seen, expected, "{gpus:?} {is_cpu_busy}");
    }
}

#[test]
fn bursts_of_cpu_delay_a_stall_and_do_not_prevent_it() {
    let (mut detector, facts) = (detector(TRAINING), facts(PAUSE, TICK));
    let first = (1..4000).find(|second| {
        let effort = effort(&[IDLE], second % 15 == 0);
        detector.judge(&facts, Some(effort), PATIENCE, PAUSE + f64::from(*second)).is_some()
    });
    assert!((1800..1900).contains(&first.unwrap()), "{first:?}");
}

#[test]
fn a_run_is_measured_against_itself() {
    let idle = effort(&[IDLE], false);
    let slow = stall(&mut detector(TRAINING), &facts(PAUSE, 900.0), idle);
    assert_eq!(slow, Some((3600.0, StallKind::GpusIdle)));
    // A small model never draws more.
    assert_eq!(
        stall(&mut detector(SPINNING), &facts(PAUSE, TICK), effort(&[SPINNING], true)),
        None
    );
}

#[test]
fn a_pause_with_a_likely_reason_must_last_far_longer() {
    let after =
        |facts: RunFacts, effort| stall(&mut detector(TRAINING), &facts, effort).map(|it| it.0);
    let (plain, idle) = (|| facts(PAUSE, TICK), effort(&[IDLE], false));
    assert_eq!(after(RunFacts { is_at_chore: true, ..plain() }, idle), Some(1800.0));
    assert_eq!(after(RunFacts { last_write: PAUSE + 200.0, ..plain() }, idle), Some(500.0));

    let mut shared = effort(&[], false);
    shared.add_gpu(Some(&GpuReading { utilization_percent: Some(99), ..Default::default() }), true);
    assert_eq!(after(plain(), shared), Some(1800.0));

    let mut done = plain();
    done.run.progress = Some(Progress { current: 4, complete: true, ..Progress::default() });
    assert_eq!(after(done.clone(), idle), Some(1800.0));
    // A server that has loaded its model.
    done.run.headline = Some("throughput".into());
    assert_eq!(after(done, idle), None);
    // It has been restarted, and has yet to take a step.
    assert_eq!(after(RunFacts { usual_gap: None, ..plain() }, idle), Some(1800.0));
}

/// A job of the login's own, with no curve, that has been seen at this load up to the pause.
fn without_curve(purpose: Purpose, load: Load) -> (StallDetector, RunFacts) {
    let mut facts = RunFacts { is_own: true, ..RunFacts::default() };
    facts.signs.purpose = purpose;
    let mut detector = StallDetector::default();
    for now in [PAUSE - TICK, PAUSE] {
        assert_eq!(detector.judge(&facts, Some(effort(&[load], true)), PATIENCE, now), None);
    }
    (detector, facts)
}

#[test]
fn a_job_with_no_curve_stalls_if_it_is_meant_to_work() {
    use {Purpose::*, StallKind::*};
    let unknown = Purpose::Unspecified;
    for (purpose, before, gpus, is_cpu_busy, expected) in [
        (unknown, TRAINING, &[IDLE][..], false, Some(GpusIdle)),
        (Training, IDLE, &[IDLE], false, Some(GpusIdle)),
        (Training, IDLE, &[], false, Some(StallKind::Unspecified)),
        (unknown, SPINNING, &[SPINNING, SPINNING], true, Some(Collective)),
        (unknown, SPINNING, &[SPINNING], false, Some(Collective)),
        // It only keeps a GPU for later.
        (unknown, IDLE, &[IDLE], false, None),
        // A small model at work.
        (Training, SPINNING, &[SPINNING], true, None),
        (Training, TRAINING, &[IDLE], true, None),
        (Server, TRAINING, &[IDLE], false, None),
        (Interactive, TRAINING, &[IDLE], false, None),
    ] {
        let (mut detector, facts) = without_curve(purpose, before);
        let seen = stall(&mut detector, &facts, effort(gpus, is_cpu_busy));
        assert_eq!(seen, expected.map(|kind| (1800.0, kind)), "{purpose:?} {before:?} {gpus:?}");
    }
    let (mut detector, facts) = without_curve(unknown, TRAINING);
    let anothers = RunFacts { is_own: false, ..facts };
    assert_eq!(stall(&mut detector, &anothers, effort(&[IDLE], false)), None);
}

#[test]
fn with_no_curve_a_log_that_grows_or_a_draw_that_wavers_is_work() {
    let (mut detector, facts) = without_curve(Purpose::Training, TRAINING);
    for tick in 1..1000 {
        let now = PAUSE + f64::from(tick) * TICK;
        let (last_write, gpus) = match tick {
            ..500 => (now, [IDLE; 2]),
            _ => (PAUSE, [(100, 130.0 + f64::from(tick % 2) * 30.0); 2]),
        };
        let facts = RunFacts { last_write, ..facts.clone() };
        assert_eq!(detector.judge(&facts, Some(effort(&gpus, tick >= 500)), PATIENCE, now), None);
    }
}

#[test]
fn an_error_that_nothing_follows_is_a_stall_however_slow_the_run_was() {
    let mut crashed = facts(PAUSE, 9000.0);
    crashed.run.set_outcome(gpuwatch_proto::Outcome::Oom);
    let after = |facts: &RunFacts, is_cpu_busy| {
        stall(&mut detector(TRAINING), facts, effort(&[IDLE], is_cpu_busy)).map(|it| it.0)
    };
    assert_eq!([after(&crashed, false), after(&crashed, true)], [Some(300.0), None]);
    crashed.signs.is_fatal = true;
    assert_eq!(after(&crashed, true), Some(1800.0));
    crashed.signs.purpose = Purpose::Interactive;
    assert_eq!(after(&crashed, false), None);
}

#[test]
fn a_stall_that_ends_with_work_alone_has_an_event_for_that() {
    let (mut detector, facts) = without_curve(Purpose::Training, TRAINING);
    assert!(stall(&mut detector, &facts, effort(&[IDLE], false)).is_some());
    assert_eq!(detector.return_to_work(), None);
    assert_eq!(detector.judge(&facts, Some(effort(&[TRAINING], true)), PATIENCE, 20_000.0), None);
    assert_eq!(detector.return_to_work().unwrap().time, Some(20_000.0));
}

#[test]
fn a_server_that_has_just_started_looks_for_a_minute_unless_the_stall_is_on_record() {
    let (old, idle) = (facts(PAUSE - 9000.0, TICK), effort(&[IDLE], false));
    assert_eq!(stall(&mut StallDetector::default(), &old, idle).unwrap().0, TICK + 60.0);
    let on_record = RunFacts { stalled_since: old.run.progress_time, ..old.clone() };
    assert_eq!(stall(&mut StallDetector::default(), &on_record, idle).unwrap().0, TICK);

    let at_a_glance = |facts| {
        let limits = StallLimits { confirms: false, ..PATIENCE };
        StallDetector::default().judge(&facts, Some(idle), limits, PAUSE).is_some()
    };
    assert_eq!([old, facts(PAUSE - 1700.0, TICK)].map(at_a_glance), [true, false]);
}

#[test]
fn a_stall_outlasts_an_outage_and_ends_with_progress_or_work() {
    let (paused, idle) = (facts(PAUSE, TICK), effort(&[IDLE], false));
    for (facts, effort) in
        [(facts(19_000.0, TICK), idle), (paused.clone(), effort(&[TRAINING], true))]
    {
        let mut detector = detector(TRAINING);
        assert!(stall(&mut detector, &paused, idle).is_some());
        assert_eq!(detector.judge(&paused, None, PATIENCE, 18_000.0), None);
        assert_eq!(detector.judge(&paused, Some(idle), PATIENCE, 18_010.0).unwrap().since, PAUSE);
        assert_eq!(detector.judge(&facts, Some(effort), PATIENCE, 19_000.0), None);
        assert_eq!(detector.judge(&facts, Some(idle), PATIENCE, 19_010.0), None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_stall_comes_sooner_than_the_limit_after_progress_or_work(
        longest_gap in 0.0..200.0,
        steps in prop::collection::vec((0..12_u8, 0.0..400.0), 0..60),
    ) {
        let (mut detector, mut now, mut progress, mut work) = (detector(TRAINING), PAUSE, PAUSE, PAUSE);
        for (what, seconds) in steps {
            now += seconds;
            let effort = match what {
                0 => None,
                1 => Some(effort(&[TRAINING], true)),
                2..6 => Some(effort(&[SPINNING], true)),
                _ => Some(effort(&[IDLE], what == 6)),
            };
            progress = if what == 7 { now } else { progress };
            work = if what == 1 { now } else { work };
            if detector.judge(&facts(progress, longest_gap), effort, PATIENCE, now).is_some() {
                prop_assert!(effort.is_some());
                prop_assert!(now - progress.max(work) >= f64::max(300.0, 4.0 * longest_gap));
            }
        }
    }
}
