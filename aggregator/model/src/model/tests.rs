use std::time::Duration;

use gpuwatch_proto::{Availability, GpuReading, GpuSample, GpuState, Mode, RunState};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn reading() -> Event {
    let gpu = GpuReading {
        utilization_percent: Some(0),
        memory_used_bytes: Some(0),
        memory_total_bytes: Some(9),
        ..GpuReading::default()
    };
    let gpus = Some(GpuSample { gpus: vec![gpu], ..GpuSample::default() });
    Event::Reading(Box::new(Reading { gpus, ..Reading::default() }))
}

fn session() -> Event {
    Event::Session(Session {
        interval: Duration::from_secs(1),
        reads_gpus: true,
        ..Session::default()
    })
}

fn added() -> Event {
    Event::Added(Enrolment { mode: Mode::Agent, labels: Vec::new(), paused: false })
}

fn source(login: &str) -> Source {
    Source { host: "gpu1".into(), login: login.into() }
}

fn run(end_time: Option<f64>) -> Event {
    let run = Run { id: "r".into(), host: "gpu1".into(), pid: Some(1), end_time, ..Run::default() };
    Event::Runs(RunChanges {
        changed: vec![RunFacts {
            run,
            reporters: vec![("gpu1".into(), None)],
            ..RunFacts::default()
        }],
        ..RunChanges::default()
    })
}

fn state() -> State {
    State::new(Thresholds::default(), StallLimits { least_seconds: 300.0, confirms: true })
}

fn watching() -> State {
    let mut state = state();
    for event in [added(), session(), reading(), run(None), Event::Jobs(Vec::new(), Vec::new())] {
        state.apply(&source("ana"), event, 0.0);
    }
    state
}

fn verdicts(state: &State) -> (bool, GpuState, RunState) {
    let host = state.hosts(&[]).remove(0);
    (host.online, host.gpus[0].state(), state.runs(&[])[0].state())
}

#[test]
fn a_host_that_falls_silent_is_unknown_until_it_speaks() {
    let mut state = watching();
    state.tick(12.0);
    assert_eq!(verdicts(&state), (true, GpuState::Free, RunState::Running));
    state.tick(12.5);
    assert_eq!(verdicts(&state), (false, GpuState::Unknown, RunState::Unknown));
    state.apply(&source("ana"), reading(), 13.0);
    assert_eq!(verdicts(&state), (true, GpuState::Free, RunState::Running));
}

#[test]
fn after_a_reconnection_a_run_is_unknown_until_the_host_has_listed_its_jobs() {
    let mut state = watching();
    for event in [Event::Down("lost".into()), session(), reading()] {
        state.apply(&source("ana"), event, 1.0);
    }
    assert_eq!(verdicts(&state), (true, GpuState::Free, RunState::Unknown));
}

#[test]
fn a_host_that_wakes_is_idle_until_its_gpus_have_been_read() {
    let gpus = Some(GpuSample { pending: true, ..GpuSample::default() });
    let pending = Event::Reading(Box::new(Reading { gpus, ..Reading::default() }));
    let mut state = watching();
    for event in [Event::Idle, session(), pending, Event::CaughtUp] {
        state.apply(&source("ana"), event, 1.0);
    }
    assert!(state.hosts(&[])[0].idle);
    state.apply(&source("ana"), reading(), 2.0);
    assert!(!state.hosts(&[])[0].idle);
}

#[test]
fn a_host_is_connecting_right_up_to_its_first_reading() {
    let mut state = state();
    for event in [added(), session()] {
        state.apply(&source("ana"), event, 0.0);
        assert!(state.hosts(&[])[0].connecting);
    }
}

#[test]
fn an_outage_leaves_a_gap_in_the_sparkline_and_its_error_behind() {
    let mut state = watching();
    state.apply(&source("ana"), Event::Down("lost".into()), 1.5);
    state.apply(&source("ana"), Event::Down("lost".into()), 2.5);
    assert_eq!(state.summary(&[], 2.5).availability(), Availability::NoData);
    for event in [added(), session(), reading()] {
        state.apply(&source("ana"), event, 3.0);
    }
    let host = state.hosts(&[]).remove(0);
    assert_eq!(host.gpus[0].sparkline, [0, 255, 255, 0]);
    assert_eq!((&host.error, host.last_error(), host.last_error_time), (&None, "lost", Some(1.5)));
}

#[test]
fn new_thresholds_apply_at_once_and_watchers_share_a_summary() {
    let mut state = watching();
    assert_eq!(state.recent_summary(&[], 0.0).free_gpus, 1);
    state.set_thresholds(
        Thresholds { memory_percent: "0".parse().unwrap(), ..Default::default() },
        0.0,
    );
    assert_eq!(verdicts(&state).1, GpuState::Busy);
    assert_eq!(state.recent_summary(&["gpu1".into()], 0.1).free_gpus, 0);
    assert_eq!([0.1, 0.5].map(|now| state.recent_summary(&[], now).free_gpus), [1, 0]);
}

#[test]
fn an_ended_run_is_listed_for_a_day() {
    let mut state = watching();
    state.apply(&source("ana"), run(Some(5.0)), 5.0);
    state.tick(LISTED_SECONDS + 5.0);
    assert_eq!(state.runs(&[]).len(), 1);
    state.tick(LISTED_SECONDS + 6.0);
    assert_eq!(state.take_changes().pop().unwrap().change, Change::RunRemoved("r".into()));
}

#[test]
fn a_login_that_leads_to_another_machine_is_pointed_out() {
    let mut state = state();
    for (login, boot_id, reads_gpus) in [("ana", "a", true), ("bo", "a", false), ("cy", "b", false)]
    {
        let session = Session { boot_id: boot_id.into(), reads_gpus, ..Session::default() };
        for event in [added(), Event::Session(session), reading()] {
            state.apply(&source(login), event, 0.0);
        }
    }
    let [warning] = &state.hosts(&[])[0].warnings[..] else { panic!("not one warning") };
    assert!(warning.starts_with("cy reaches another machine than ana does"), "{warning}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_stores_latest_news_of_a_run_stands_in_whatever_order_the_links_bring_it(
        news in prop::collection::vec(any::<bool>(), 1..6)
            .prop_flat_map(|exists| Just(Vec::from_iter((1_u32..).zip(exists))).prop_shuffle()),
    ) {
        let mut state = watching();
        for &(serial, exists) in &news {
            let mut changes = RunChanges { serial: serial.into(), ..RunChanges::default() };
            let run = Run { id: "r".into(), host: "gpu1".into(), pid: Some(serial), ..Run::default() };
            match exists {
                true => changes.changed.push(RunFacts { run, ..RunFacts::default() }),
                false => changes.removed.push(run.id),
            }
            state.apply(&source("ana"), Event::Runs(changes), 1.0);
        }
        let (latest, exists) = news.into_iter().max().unwrap();
        prop_assert_eq!(state.runs(&[]).pop().and_then(|run| run.pid), exists.then_some(latest));
    }

    #[test]
    fn a_watcher_that_applies_every_change_sees_what_a_snapshot_shows(
        steps in prop::collection::vec((0..12_u8, "ana|bo", prop_oneof![0.0..20.0, Just(LISTED_SECONDS)]), 0..40),
    ) {
        let (mut state, mut now) = (state(), 0.0);
        let (mut hosts, mut runs) = (Vec::new(), Vec::new());
        for (kind, login, pause) in steps {
            now += pause;
            let events = [
                added(), Event::Removed, Event::Down("lost".into()), session(), reading(),
                Event::Jobs(Vec::new(), Vec::new()), Event::CaughtUp, run(None), run(Some(now)),
                Event::Idle, Event::Session(Session::default()),
            ];
            match events.into_iter().nth(kind.into()) {
                Some(event) => state.apply(&source(&login), event, now),
                None => state.tick(now),
            }
            for change in state.take_changes().iter().map(|notice| notice.change.clone()) {
                match change {
                    Change::Host(host) => hosts = vec![host],
                    Change::Run(run) => runs = vec![run],
                    Change::HostRemoved(_) => hosts.clear(),
                    Change::RunRemoved(_) => runs.clear(),
                    Change::Snapshot(_) | Change::Summary(_) => unreachable!(),
                }
            }
            prop_assert_eq!((&hosts, &runs), (&state.hosts(&[]), &state.runs(&[])));
            prop_assert!(hosts.iter().all(|host| host.online || host.gpus.iter().all(|gpu| gpu.state() == GpuState::Unknown)));
        }
    }
}
