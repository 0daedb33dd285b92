use std::{collections::BTreeMap, time::Duration};

use gpuwatch_core::gpu::free;
use gpuwatch_proto::{
    Availability, GpuReading, GpuSample, GpuState, Job, Jobs, Mode, ProcessId, Reading, RunState,
    watch_fleet_response::Change,
};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::*;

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

fn source(login: &str) -> HostLogin {
    HostLogin { host: "gpu1".into(), login: login.into() }
}

fn jobs(pids: &[u32]) -> Event {
    let job = |&pid| Job {
        id: Some(ProcessId { pid, ..ProcessId::default() }),
        training: true,
        ..Job::default()
    };
    let jobs = Jobs { jobs: pids.iter().map(job).collect(), ..Jobs::default() };
    Event::Jobs { jobs, reads_gpus: true }
}

fn thresholds(memory_percent: f64) -> Thresholds {
    let free = free::Thresholds { memory_percent, ..Default::default() };
    Thresholds { free, held_after_seconds: 3600.0 }
}

fn model() -> Model {
    let limits = StallLimits { least_seconds: 300.0, confirms: true };
    let mut model = Model::new(thresholds(5.0), limits, Faults::default(), true);
    model.enrol(&[source("ana")]);
    model
}

fn watching() -> Model {
    let mut model = model();
    for event in [added(), session(), reading(), jobs(&[1])] {
        model.apply(&source("ana"), event, 0.0);
    }
    model.take_notices(0.0, Audience::Asker);
    model
}

fn verdicts(model: &mut Model, now: f64) -> (bool, GpuState, RunState) {
    model.take_notices(now, Audience::Asker);
    let host = model.hosts(&[]).remove(0);
    (host.online, host.gpus[0].state(), model.runs(&[])[0].state())
}

#[test]
fn a_host_that_falls_silent_is_unknown_until_it_speaks() {
    let mut model = watching();
    model.tick(12.0);
    assert_eq!(verdicts(&mut model, 12.0), (true, GpuState::Free, RunState::Running));
    model.tick(12.5);
    assert_eq!(verdicts(&mut model, 12.5), (false, GpuState::Unknown, RunState::Unknown));
    model.apply(&source("ana"), reading(), 13.0);
    assert_eq!(verdicts(&mut model, 13.0), (true, GpuState::Free, RunState::Running));
}

#[test]
fn after_a_reconnection_a_run_is_unknown_until_the_host_has_listed_its_jobs() {
    let mut model = watching();
    for event in [Event::Down("lost".into()), session(), reading()] {
        model.apply(&source("ana"), event, 1.0);
    }
    assert_eq!(verdicts(&mut model, 1.0), (true, GpuState::Free, RunState::Unknown));
}

#[test]
fn a_host_that_wakes_is_idle_until_its_gpus_have_been_read() {
    let gpus = Some(GpuSample { pending: true, ..GpuSample::default() });
    let pending = Event::Reading(Box::new(Reading { gpus, ..Reading::default() }));
    let mut model = watching();
    for event in [Event::Idle, session(), pending, Event::CaughtUp] {
        model.apply(&source("ana"), event, 1.0);
    }
    assert!(model.hosts(&[])[0].idle);
    model.apply(&source("ana"), reading(), 2.0);
    assert!(!model.hosts(&[])[0].idle);
}

#[test]
fn a_host_is_connecting_right_up_to_its_first_reading() {
    let mut model = model();
    for event in [added(), session()] {
        model.apply(&source("ana"), event, 0.0);
        assert!(model.hosts(&[])[0].connecting);
    }
}

#[test]
fn an_outage_leaves_a_gap_in_the_sparkline_and_its_error_behind() {
    let mut model = watching();
    model.apply(&source("ana"), Event::Down("lost".into()), 1.5);
    model.apply(&source("ana"), Event::Down("lost".into()), 2.5);
    assert_eq!(model.summary(&[], 2.5).availability(), Availability::NoData);
    for event in [added(), session(), reading()] {
        model.apply(&source("ana"), event, 3.0);
    }
    let host = model.hosts(&[]).remove(0);
    assert_eq!(host.gpus[0].sparkline, [0, 255, 255, 0]);
    assert_eq!((&host.error, host.last_error(), host.last_error_time), (&None, "lost", Some(1.5)));
}

#[test]
fn new_thresholds_apply_at_once_and_watchers_share_a_summary() {
    let mut model = watching();
    assert_eq!(model.recent_summary(&[], 0.0).free_gpus, 1);
    model.set_thresholds(thresholds(0.0), 0.0);
    assert_eq!(verdicts(&mut model, 0.0).1, GpuState::Busy);
    assert_eq!(model.recent_summary(&["gpu1".into()], 0.1).free_gpus, 0);
    assert_eq!([0.1, 0.5].map(|now| model.recent_summary(&[], now).free_gpus), [1, 0]);
}

#[test]
fn unwatched_runs_take_turns_and_all_are_judged_for_one_who_asks() {
    let mut model = watching();
    let running = |model: &mut Model, audience| {
        model.take_notices(1.0, audience);
        model.each_run(&[]).filter(|run| run.state() == RunState::Running).count()
    };
    model.apply(&source("ana"), jobs(&Vec::from_iter(1..=100)), 1.0);
    let audiences = [Audience::Nobody, Audience::Nobody, Audience::Asker];
    let [first, second, all] = audiences.map(|it| running(&mut model, it));
    assert!(1 < first && first < second && second < 100, "{first}, {second}");
    assert_eq!(all, 100);

    // Runs that keep changing do not hold up the others.
    model.apply(&source("ana"), jobs(&[]), 1.0);
    for _ in 0..9 {
        model.apply(&source("ana"), reading(), 1.0);
        model.take_notices(1.0, Audience::Nobody);
    }
    assert!(model.each_run(&[]).all(|run| run.state() == RunState::Ended));
}

#[test]
fn an_ended_run_is_listed_for_a_day() {
    let mut model = watching();
    model.apply(&source("ana"), jobs(&[]), 5.0);
    let mut listed_at = |now| {
        model.tick(now);
        model.take_notices(now, Audience::Watchers);
        model.runs(&[]).len()
    };
    assert_eq!([5.0, LISTED_SECONDS + 5.0, LISTED_SECONDS + 8.0].map(&mut listed_at), [1, 1, 0]);
}

#[test]
fn a_connection_that_was_lost_while_the_server_slept_is_no_outage_of_the_hosts() {
    let mut model = watching();
    model.wake(300.0);
    model.apply(&source("ana"), Event::Down("timed out".into()), 300.0);
    model.tick(301.0);
    assert!(model.hosts(&[])[0].connecting);
    assert!(model.take_changes(|_| false).news.iter().all(|(_, time, _)| *time < 300.0));
}

#[test]
fn a_login_that_leads_to_another_machine_is_pointed_out() {
    let mut model = model();
    for (login, boot_id, reads_gpus) in [("ana", "a", true), ("bo", "a", false), ("cy", "b", false)]
    {
        let session = Session { boot_id: boot_id.into(), reads_gpus, ..Session::default() };
        for event in [added(), Event::Session(session), reading()] {
            model.apply(&source(login), event, 0.0);
        }
    }
    let [warning] = &model.hosts(&[])[0].warnings[..] else { panic!("not one warning") };
    assert!(warning.starts_with("cy reaches another machine than ana does"), "{warning}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_watcher_that_applies_every_change_sees_what_a_snapshot_shows(
        steps in prop::collection::vec((0..12_u8, "ana|bo", prop_oneof![0.0..20.0, Just(LISTED_SECONDS)]), 0..40),
    ) {
        let (mut model, mut now) = (model(), 0.0);
        let (mut hosts, mut runs) = (Vec::new(), BTreeMap::new());
        for (kind, login, pause) in steps {
            now += pause;
            let events = [
                added(), Event::Removed, Event::Down("lost".into()), session(), reading(),
                jobs(&[]), Event::CaughtUp, jobs(&[1]), jobs(&[2]),
                Event::Idle, Event::Session(Session::default()),
            ];
            if kind == 0 {
                model.enrol(&[source("ana"), source("bo")]);
            }
            match events.into_iter().nth(kind.into()) {
                Some(event) => model.apply(&source(&login), event, now),
                None => model.tick(now),
            }
            for change in model.take_notices(now, Audience::Asker).iter().map(|notice| notice.change.clone()) {
                match change {
                    Change::Host(host) => hosts = vec![host],
                    Change::Run(run) => _ = runs.insert(run.id.clone(), run),
                    Change::HostRemoved(_) => hosts.clear(),
                    Change::RunRemoved(id) => _ = runs.remove(&id),
                    Change::Snapshot(_) | Change::Summary(_) => unreachable!(),
                }
            }
            let listed = BTreeMap::from_iter(model.runs(&[]).into_iter().map(|it| (it.id.clone(), it)));
            prop_assert_eq!((&hosts, &runs), (&model.hosts(&[]), &listed));
            prop_assert!(hosts.iter().all(|host| host.online || host.gpus.iter().all(|gpu| gpu.state() == GpuState::Unknown)));
        }
    }
}
