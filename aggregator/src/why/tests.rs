use gpuwatch_model::{
    runs::RunFacts,
    why::{HostContext, explain},
};
use gpuwatch_proto::{
    Cause, Disk, EventKind, Evidence, FindingKind, FleetEvent, GetHistoryResponse, Gpu, GpuReading,
    Holding, Host, HostLoad, Node, Outcome, Progress, RecordedGpu, Role, RunEvent, RunState,
    Series, Stall, User, Xid,
};
use gpuwatch_server::access::Caller;
use jiff::tz::TimeZone;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

/// 01:00:00 on the first day of 1970.
const END: f64 = 3600.0;
const NOW: f64 = END + 20.0;
const GIB: u64 = 1 << 30;

fn run(state: RunState, outcome: Outcome) -> Run {
    let has_ended = [RunState::Finished, RunState::Failed, RunState::Ended].contains(&state);
    let progress =
        Progress { current: 40, total: Some(100), unit: "step".into(), ..Progress::default() };
    Run {
        id: "3fa9".into(),
        name: "sft".into(),
        host: "gpu1".into(),
        user: Some("ana".into()),
        pid: Some(7),
        log: Some("/a.log".into()),
        gpus: vec![0],
        state: state.into(),
        outcome: outcome.into(),
        progress: Some(progress),
        start_time: 600.0,
        end_time: has_ended.then_some(END),
        ..Run::default()
    }
}

fn vanished() -> Run {
    run(RunState::Ended, Outcome::Ok)
}

/// A reading each second of these stretches, with so many GiB of the host's 100 in use.
fn readings(stretches: &[(u32, u32)], used: impl Fn(f64) -> u64) -> GetHistoryResponse {
    let mut memory = Series { figure: "memory_used_bytes".into(), ..Series::default() };
    let mut times = Vec::<f64>::new();
    for (first, last) in stretches {
        let gap = times.last().map(|last| (last + 0.001, f64::NAN, 0.0));
        let known = (*first..=*last).map(f64::from).map(|it| (it, (used(it) * GIB) as f64, 1.0));
        for (time, value, seconds) in gap.into_iter().chain(known) {
            times.push(time);
            memory.max.push(value);
            memory.seconds.push(seconds);
        }
    }
    GetHistoryResponse { times, series: vec![memory], ..GetHistoryResponse::default() }
}

fn calm() -> HostContext {
    let load = HostLoad { memory_total_bytes: Some(100 * GIB), ..HostLoad::default() };
    let reading = GpuReading { index: Some(0), ..GpuReading::default() };
    let gpus = vec![Gpu { reading: Some(reading), ..Gpu::default() }];
    HostContext {
        host: "gpu1".into(),
        gpus: vec![0],
        live: Some(Host { online: true, load: Some(load), gpus, ..Host::default() }),
        readings: readings(&[(3300, 3615)], |_| 10),
        ..HostContext::default()
    }
}

fn gpu(index: u32) -> Option<RecordedGpu> {
    Some(RecordedGpu { index: Some(index), ..RecordedGpu::default() })
}

fn event(kind: EventKind, time: f64, on: Option<RecordedGpu>, detail: &str) -> FleetEvent {
    let detail = Some(detail.into());
    FleetEvent { kind: kind.into(), time, gpu: on, detail, ..FleetEvent::default() }
}

fn holding(user: &str, index: u32, (start_time, end_time): (f64, f64)) -> Holding {
    let (user, peak_memory_bytes) = (Some(user.into()), Some(60 * GIB));
    Holding { user, gpu: gpu(index), start_time, end_time, peak_memory_bytes, ..Holding::default() }
}

fn answer(run: Run, context: HostContext) -> ExplainRunResponse {
    explain(run, &[context], false, NOW)
}

fn kinds(answer: &ExplainRunResponse) -> Vec<FindingKind> {
    answer.findings.iter().map(|finding| finding.kind()).collect()
}

fn shown(answer: &ExplainRunResponse) -> String {
    in_zone(answer, TimeZone::UTC)
}

fn out_of_memory() -> Run {
    let text = String::from("torch.OutOfMemoryError: CUDA out of memory");
    let cause = Cause {
        text: text.clone(),
        log: Some("/a.log".into()),
        rank: Some(2),
        file: Some("train.py".into()),
        line: Some(61),
        ..Cause::default()
    };
    let spike = RunEvent {
        kind: EventKind::LossSpike.into(),
        time: Some(3000.0),
        step: Some(31),
        detail: Some("loss rose from 0.31 to 9.2".into()),
        ..RunEvent::default()
    };
    let (cause, evidence) = (Some(cause), vec![Evidence { offset: 0, text }]);
    Run {
        cause: cause.map(Box::new),
        evidence,
        events: vec![spike],
        ..run(RunState::Failed, Outcome::Oom)
    }
}

#[test]
fn a_failure_is_told_in_a_few_lines() {
    let context = HostContext { holdings: vec![holding("bo", 0, (3590.0, 3615.0))], ..calm() };
    assert_eq!(
        shown(&answer(out_of_memory(), context)),
        "sft (3fa9) of ana on gpu1, GPU 0
It failed (oom) at step 40/100, at 01:00:00 (20s ago), after 50m00s.
First error, from rank 2, at train.py:61, in /a.log:
  > torch.OutOfMemoryError: CUDA out of memory
In the run, latest first:
  00:50:00  Loss spike at step 31: loss rose from 0.31 to 9.2
Also seen:
  00:59:50  User bo took up to 60.0 GiB of GPU 0
Guess: a neighbour had the memory that it needed.
"
    );
    assert_eq!(
        one_line(&out_of_memory()),
        "sft (3fa9) failed (oom) at step 40/100: torch.OutOfMemoryError: CUDA out of memory"
    );
}

#[test]
fn a_viewer_gets_no_log_text_and_is_told_so() {
    let viewer = Caller { user: "ana".into(), role: Role::Viewer };
    let mut run = out_of_memory();
    viewer.censor(&mut run);
    let answer = explain(run, &[calm()], true, NOW);
    assert!(!format!("{answer:?}").contains("CUDA") && answer.log_withheld);
    assert!(shown(&answer).contains("failed (oom)") && shown(&answer).contains("withheld"));
}

#[test]
fn seeing_nothing_differs_from_not_having_looked() {
    let seen = answer(vanished(), calm());
    assert!(seen.guesses.is_empty() && seen.earliest_end_time.is_none());
    assert!(shown(&seen).contains("its end.\nIts exit status is not known."));
    assert!(shown(&seen).ends_with("\nNothing unusual was seen on its GPUs or its host.\n"));
    let unseen = shown(&answer(vanished(), HostContext { readings: Default::default(), ..calm() }));
    assert!(unseen.contains("No readings of gpu1") && !unseen.contains("Nothing unusual"));
}

#[test]
fn a_run_that_has_not_ended_says_how_it_is_doing() {
    let stall = Stall {
        since: 3000.0,
        usual_gap_seconds: 3.0,
        detail: "Its GPUs are idle".into(),
        ..Stall::default()
    };
    let of = |state| Run { progress_time: Some(3618.0), ..run(state, Outcome::Ok) };
    for (run, expected) in [
        (of(RunState::Running), "It is running at step 40/100. Its last progress was 2s ago.\n"),
        (of(RunState::Unknown), "It may well be running. It was last seen at step 40/100."),
        (
            Run { stall: Some(stall), ..of(RunState::Stalled) },
            "since 00:50:00 (10m20s ago). Its usual gap is 3s.\nIts GPUs are idle\n",
        ),
    ] {
        let text = shown(&answer(run, calm()));
        assert!(text.contains(expected), "{text}");
    }
}

#[test]
fn only_memory_that_was_short_at_the_end_points_to_the_oom_killer() {
    for (run, full_at, is_found, is_guessed) in [
        (vanished(), 3599.0, true, true),
        (vanished(), 3400.0, false, false),
        (vanished(), 3605.0, false, false),
        (run(RunState::Finished, Outcome::Ok), 3599.0, true, false),
        (run(RunState::Ended, Outcome::Cancelled), 3599.0, true, false),
    ] {
        let readings = readings(&[(3300, 3615)], |time| if time == full_at { 99 } else { 10 });
        let text = shown(&answer(run, HostContext { readings, ..calm() }));
        assert_eq!(text.contains("memory was nearly full: 99.0/100.0 GiB"), is_found, "{text}");
        assert_eq!(text.contains("Guess: the kernel's out-of-memory killer"), is_guessed, "{text}");
    }
}

#[test]
fn an_xid_counts_once_and_only_on_its_gpu_at_that_time() {
    let xid = |time, index| event(EventKind::Xid, time, gpu(index), "Xid 13: a fault");
    for (events, live_time, found, guesses) in [
        (vec![xid(3598.0, 0)], None, 1, 1),
        (vec![], Some(3598.0), 1, 1),
        (vec![xid(3598.0, 0)], Some(3599.0), 1, 1),
        (vec![xid(3400.0, 0)], None, 1, 0),
        (vec![xid(3598.0, 1), xid(3000.0, 0)], Some(3619.0), 0, 0),
    ] {
        let mut context = HostContext { events, ..calm() };
        let xid =
            Xid { code: 13, meaning: Some("a fault".into()), time: live_time, ..Xid::default() };
        context.live.as_mut().unwrap().gpus[0].reading.as_mut().unwrap().xids = vec![xid];
        let answer = answer(run(RunState::Failed, Outcome::Traceback), context);
        assert_eq!((answer.findings.len(), answer.guesses.len()), (found, guesses), "{answer:?}");
    }
}

#[test]
fn a_neighbour_shared_its_gpu_while_it_was_alive() {
    let beside = |start_time, gpu_time, end_time| {
        let run = Run { id: "b".into(), start_time, end_time, ..vanished() };
        let facts = |run| RunFacts { run, gpu_time: Some(gpu_time), ..RunFacts::default() };
        let mut context = HostContext { runs: vec![facts(vanished()), facts(run)], ..calm() };
        context.live.as_mut().unwrap().interval = Some(3.0);
        context
    };
    let held =
        |user, index, span| HostContext { holdings: vec![holding(user, index, span)], ..calm() };
    let mut now = calm();
    now.live.as_mut().unwrap().gpus[0].users =
        vec![User { name: Some("bo".into()), ..User::default() }];
    for (run, context, expected) in [
        (vanished(), held("bo", 0, (100.0, 3599.0)), true),
        (vanished(), held("bo", 1, (100.0, 3599.0)), false),
        (vanished(), held("ana", 0, (600.0, 3599.0)), false),
        (vanished(), held("bo", 0, (100.0, 3500.0)), false),
        (vanished(), held("bo", 0, (3602.0, 3615.0)), false),
        (vanished(), beside(3000.0, 3596.9, None), true),
        (vanished(), beside(3601.0, 3602.0, None), false),
        (vanished(), beside(0.0, 1.0, Some(601.0)), false),
        // The reading that found the run gone was the first to show the next job on its GPU.
        (vanished(), beside(3000.0, 3599.9, None), false),
        (vanished(), HostContext { is_end_timed: true, ..beside(3000.0, 3599.9, None) }, true),
        (vanished(), now.clone(), false),
        (run(RunState::Running, Outcome::Ok), now, true),
    ] {
        let found = kinds(&answer(run, context.clone())) == [FindingKind::Neighbour];
        assert_eq!(found, expected, "{:?} {:?}", context.holdings, context.runs);
    }
}

#[test]
fn a_full_disk_is_named_only_while_the_live_view_is_fresh() {
    let mut context = calm();
    let (used_bytes, available_bytes) = (Some(GIB), Some(0));
    let disk = Disk { mount: "/data".into(), used_bytes, available_bytes, ..Disk::default() };
    context.live.as_mut().unwrap().disks = vec![disk];
    let text = shown(&answer(vanished(), context.clone()));
    assert!(
        text.contains("The disk at /data was 100.0% full\nGuess: it could not write"),
        "{text}"
    );
    assert_eq!(explain(vanished(), &[context], false, END + 600.0).findings, []);
}

#[test]
fn an_end_that_nobody_saw_lies_within_the_outage() {
    let blind = |stretches| HostContext { readings: readings(stretches, |_| 10), ..calm() };
    let cut = |gone, back| {
        vec![
            event(EventKind::HostGone, gone, None, "cut"),
            event(EventKind::HostBack, back, None, ""),
        ]
    };
    let reboot = vec![event(EventKind::Reboot, 3355.0, None, "")];
    let after = [(3300, 3400), (3595, 3615)];
    for (context, expected) in [
        (blind(&[(3300, 3400), (3600, 3615)]), Some(3400.0)),
        (blind(&[(3300, 3400)]), Some(3400.0)),
        (blind(&[(3300, 3400), (3500, 3615)]), None),
        (blind(&[(3300, 3594), (3598, 3615)]), None),
        (blind(&[(3300, 3600)]), None),
        (
            HostContext { events: cut(3595.0, 3598.0), ..blind(&[(3300, 3594), (3598, 3615)]) },
            Some(3594.0),
        ),
        (HostContext { events: cut(3350.0, 3355.0), ..calm() }, None),
        (HostContext { events: [cut(3350.0, 3355.0), reboot].concat(), ..calm() }, Some(3350.0)),
        (
            HostContext { holdings: vec![holding("ana", 0, (3594.0, 3599.0))], ..blind(&after) },
            None,
        ),
        (
            HostContext { holdings: vec![holding("ana", 0, (3594.0, 3615.0))], ..blind(&after) },
            Some(3400.0),
        ),
    ] {
        let since = answer(vanished(), context.clone()).earliest_end_time;
        assert_eq!(since, expected, "{:?} {:?}", context.events, context.holdings);
    }
    let text = shown(&answer(vanished(), blind(&after)));
    assert!(text.contains("It ended at step 40/100, between 00:56:40 and 01:00:00"), "{text}");
    let young = Run { start_time: 3500.0, ..vanished() };
    assert_eq!(answer(young, blind(&after)).earliest_end_time, None);
}

#[test]
fn a_reboot_counts_only_if_the_run_began_before_it() {
    for (boot_id, is_recorded, expected) in
        [("old", true, true), ("old", false, true), ("new", true, false)]
    {
        let events =
            Vec::from_iter(is_recorded.then(|| event(EventKind::Reboot, 3599.0, None, "")));
        let mut context = HostContext { boot_id: Some(boot_id.into()), events, ..calm() };
        context.live.as_mut().unwrap().boot_id = Some("new".into());
        let answer = answer(vanished(), context);
        assert_eq!(kinds(&answer) == [FindingKind::Reboot], expected);
        assert_eq!(answer.guesses == ["the reboot ended it"], expected);
    }
}

#[test]
fn each_node_is_looked_at_and_what_it_says_stays_text() {
    let nodes = ["gpu1", "gpu2"].map(|host| Node { host: host.into(), ..Node::default() }).into();
    let events = vec![event(EventKind::GpuBroken, 3599.0, gpu(3), "lost\n\x1b[2J")];
    let contexts = [calm(), HostContext { host: "gpu2".into(), gpus: vec![3], events, ..calm() }];
    let run = Run { nodes, ..run(RunState::Failed, Outcome::Nccl) };
    let text = shown(&explain(run, &contexts, false, NOW));
    assert!(text.contains(r#"gpu2: GPU 3 was broken: "lost\n\u{1b}[2J""#), "{text}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_true_end_is_never_outside_the_bounds(last in 3300..3590_u32, back in 3595..=3600_u32) {
        let context = HostContext { readings: readings(&[(3300, last), (back, 3615)], |_| 10), ..calm() };
        // It may have gone right after the last reading before the gap.
        let earliest = answer(vanished(), context).earliest_end_time;
        prop_assert!(earliest.map_or(END - f64::from(last) <= 20.0, |it| it == f64::from(last)));
    }
}
