use gpuwatch_proto::{EventKind, Progress, RunEvent};

use super::{Outcome::*, RunState::*, *};

fn event(kind: EventKind, time: f64) -> RunEvent {
    RunEvent { kind: kind.into(), time: Some(time), ..RunEvent::default() }
}

#[test]
fn a_healthy_run_is_told_of_only_to_those_who_ask() {
    let mut world = World::new();
    world.route("curious", &["all"]);
    world.run(world.live(Ok));
    world.run(world.live(Traceback));
    world.pass(30);
    let mut events = vec![event(EventKind::ErrorSurvived, world.now)];
    for _ in 0..3 {
        events.push(event(EventKind::LossSpike, world.now));
        world.run(Run { events: events.clone(), ..world.live(Ok) });
        world.pass(10);
    }
    world.run(world.live(Nan));
    world.pass(2);
    world.run(world.gone(Ended, Cancelled));
    world.pass(10);
    world.run(world.live(Ok));
    world.run(world.gone(Finished, Ok));
    assert_eq!(world.within(600), NOTHING);
    assert_eq!(world.active(), NOTHING);
    let kinds = ["loss_spike", "error_survived", "run_ended", "run_finished"];
    assert_eq!(world.told("curious"), kinds.map(|kind| format!("raised {kind}")));
}

#[test]
fn a_failure_is_told_at_once_and_never_again() {
    let mut world = World::new();
    let progress =
        Progress { current: 7, total: Some(9), unit: "epoch".into(), ..Default::default() };
    let failed = Run { progress: Some(progress), outcome: Oom.into(), ..world.failed("CUDA") };
    world.run(failed.clone());
    let alert = world.take("lab").remove(0).alerts.remove(0);
    assert_eq!(alert.title, "llama on gpu1 has failed");
    assert_eq!((alert.detail(), &alert.cause), ("at epoch 7 of 9, out of memory", &failed.cause));
    for (pause, active) in [(0, 1), (4000, 0), (86_400, 0), (8 * 86_400, 0)] {
        world.skip(pause);
        world.restart();
        world.host(online("gpu1"));
        world.run(failed.clone());
        assert_eq!((world.within(5).len(), world.active().len()), (0, active));
    }
    assert_eq!(world.ledger.alerts().count(), 0);
}

#[test]
fn a_crash_loop_is_one_incident_that_clears_once_the_run_keeps_going() {
    let mut world = World::new();
    for attempt in 0..5 {
        world.run(world.failed(&format!("cannot allocate {attempt} GiB")));
        world.pass(10);
        world.run(world.live(Ok));
        world.pass(60);
    }
    assert_eq!(world.told("lab"), ["raised run_failed"]);
    world.run(world.failed("no such file"));
    assert_eq!(world.within(10), ["raised run_failed"]);
    world.run(Run { progress_time: Some(START), ..world.live(Ok) });
    assert_eq!(world.within(600), NOTHING);
    world.run(world.live(Ok));
    assert_eq!(world.within(120), ["cleared run_failed"]);
    assert_eq!(world.active(), NOTHING);
}

#[test]
fn a_run_that_dies_of_its_nan_is_one_incident() {
    let mut world = World::new();
    world.route("failures", &["run_failed"]);
    world.run(world.live(Nan));
    assert_eq!(world.within(5), ["raised non_finite_loss"]);
    let failed = world.gone(Failed, Nan);
    world.run(failed.clone());
    world.pass(10);
    world.run(Run { end_time: None, ..with_state(&failed, Running) });
    assert_eq!(world.within(60), NOTHING);
    assert_eq!(world.told("failures"), ["raised run_failed"]);
    assert_eq!((world.active(), world.ledger.alerts().count()), (vec!["run_failed".into()], 1));
}

#[test]
fn a_stall_clears_on_progress_and_on_nothing_less() {
    let mut world = World::new();
    let stalled = world.stalled();
    world.run(stalled.clone());
    assert_eq!(world.within(1), ["raised run_stalled"]);
    world.restart();
    assert_eq!(world.within(30), NOTHING);
    world.host(online("gpu1"));
    for state in [Unknown, Running] {
        world.run(Run { stall: None, ..with_state(&stalled, state) });
        assert_eq!(world.within(600), NOTHING);
    }
    world.run(stalled);
    assert_eq!(world.within(600), NOTHING);
    world.run(world.live(Ok));
    assert_eq!(world.within(1), ["cleared run_stalled"]);
}

#[test]
fn the_end_of_a_stalled_run_is_one_more_message() {
    for (state, outcome, expected) in
        [(Ended, Ok, "cleared run_stalled"), (Failed, Nccl, "raised run_failed")]
    {
        let mut world = World::new();
        world.route("stalls", &["run_stalled"]);
        world.run(world.stalled());
        assert_eq!(world.within(9), world.told("stalls"));
        world.run(world.gone(state, outcome));
        assert_eq!(world.within(600), [expected]);
        assert_eq!(world.told("stalls"), ["cleared run_stalled"]);
    }
}

#[test]
fn the_past_is_not_news() {
    let mut world = World::new();
    world.route("lab", &["all"]);
    let named = |id: &str, run| Run { id: id.into(), ..run };
    world.host(Host { backfilling: true, ..online("gpu1") });
    world.run(world.live(Nan));
    world.pass(60);
    let mut events = vec![event(EventKind::LossSpike, world.now)];
    world.run(Run { events: events.clone(), ..world.live(Ok) });
    world.run(named("no process", Run { pid: None, ..world.failed("old") }));
    world.host(online("gpu1"));
    events.push(event(EventKind::ErrorSurvived, START - 60.0));
    world.run(Run { events, ..world.live(Ok) });
    world.run(named("quiet", with_state(&world.live(Nan), Unknown)));
    world.run(named("ended", Run { end_time: Some(START - 86_400.0), ..world.failed("old") }));
    let cause = Some(Cause { time: Some(START - 86_400.0), ..Cause::default() });
    world.run(named("found late", Run { cause: cause.map(Box::new), ..world.failed("") }));
    assert_eq!(world.within(600), NOTHING);
}

#[test]
fn what_is_still_so_once_the_logs_are_read_is_told() {
    let mut world = World::new();
    world.host(Host { backfilling: true, ..online("gpu1") });
    world.run(world.live(Nan));
    world.host(online("gpu1"));
    assert_eq!(world.within(5), ["raised non_finite_loss"]);
}

#[test]
fn a_run_that_is_killed_or_vanishes_short_of_its_end_is_told_by_default() {
    let halfway = Progress { current: 7, total: Some(9), ..Progress::default() };
    for (outcome, progress, expected) in [
        (Killed, None, &["raised run_killed"][..]),
        (Ok, Some(halfway.clone()), &["raised run_killed"]),
        (Ok, None, &[]),
        (Cancelled, Some(halfway), &[]),
    ] {
        let mut world = World::new();
        world.route("endings", &["run_ended"]);
        world.run(world.live(Ok));
        world.run(Run { progress, ..world.gone(Ended, outcome) });
        assert_eq!(world.within(600), expected, "{outcome:?}");
        assert_eq!(world.told("endings").len(), 1);
    }
}

#[test]
fn a_stall_also_clears_when_the_run_is_seen_back_at_work() {
    let mut world = World::new();
    let stalled = world.stalled();
    world.run(stalled.clone());
    assert_eq!(world.within(5), ["raised run_stalled"]);
    let events = vec![event(EventKind::RunResumed, world.now)];
    world.run(Run { stall: None, events, ..with_state(&stalled, Running) });
    assert_eq!(world.within(1), ["cleared run_stalled"]);
}
