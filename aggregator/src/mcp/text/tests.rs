//! Whole answers: what they say of a small fleet, and what holds for any.

mod budgets;

use gpuwatch_proto::{
    Curve, Gpu, GpuProcess, GpuReading, GpuState, Host, LatestValue, Outcome, Point, Progress, Run,
    RunState, Summary, User,
};

use super::{answer::UNTRUSTED, *};

const NOW: f64 = 10_000.0;

fn gpu(index: u32, state: GpuState, holder: Option<(&str, &str)>) -> Gpu {
    let process = |(user, command): (&str, &str)| GpuProcess {
        pid: 70 + index / 2,
        user: Some(user.into()),
        command: Some(command.into()),
        ..GpuProcess::default()
    };
    let is_read = matches!(state, GpuState::Free | GpuState::Busy);
    let reading = GpuReading {
        index: Some(index),
        name: Some("NVIDIA H100 PCIe".into()),
        utilization_percent: is_read.then_some(holder.map_or(0, |_| 97)),
        memory_used_bytes: is_read.then_some(holder.map_or(0, |_| 40 << 30)),
        memory_total_bytes: Some(80 << 30),
        fault: (state == GpuState::Broken).then(|| GpuReading::LOST.into()),
        processes: Vec::from_iter(holder.map(process)),
        ..GpuReading::default()
    };
    let users = holder.map(|(user, _)| User { name: Some(user.into()), ..User::default() });
    Gpu {
        state: state.into(),
        reading: Some(reading),
        users: Vec::from_iter(users),
        ..Gpu::default()
    }
}

fn host(name: &str, gpus: Vec<Gpu>) -> Host {
    Host { name: name.into(), online: true, read_time: Some(NOW - 2.0), gpus, ..Host::default() }
}

fn offline(name: &str) -> Host {
    let gpus = vec![gpu(0, GpuState::Unknown, None)];
    let (error, read_time) = (Some("connection refused".into()), Some(NOW - 300.0));
    Host { online: false, error, read_time, ..host(name, gpus) }
}

fn shared_host() -> Host {
    let ana = Some(("ana", "python train.py --note \"x\""));
    let states = [
        (GpuState::Busy, ana),
        (GpuState::Busy, ana),
        (GpuState::Free, None),
        (GpuState::Broken, None),
    ];
    host(
        "gpu1",
        states.into_iter().zip(0..).map(|((state, holder), at)| gpu(at, state, holder)).collect(),
    )
}

fn snapshot(hosts: impl IntoIterator<Item = Host>) -> HostSnapshot {
    HostSnapshot { hosts: hosts.into_iter().collect(), now: NOW }
}

fn summary(hosts: &[Host]) -> Summary {
    let all = || hosts.iter().flat_map(|host| &host.gpus);
    let count = |state| all().filter(|gpu| gpu.state() == state).count() as u32;
    Summary {
        total_gpus: all().count() as u32,
        free_gpus: count(GpuState::Free),
        busy_gpus: count(GpuState::Busy),
        broken_gpus: count(GpuState::Broken),
        unknown_gpus: count(GpuState::Unknown),
        online_hosts: hosts.iter().filter(|host| host.online).count() as u32,
        total_hosts: hosts.len() as u32,
        ..Summary::default()
    }
}

fn fleet_text(hosts: impl IntoIterator<Item = Host>) -> String {
    let snapshot = snapshot(hosts);
    gpus(&snapshot, &summary(&snapshot.hosts), Budget::DEFAULT)
}

fn run(id: &str, user: &str, state: RunState) -> Run {
    let has_ended = matches!(state, RunState::Failed | RunState::Finished);
    let progress =
        Progress { current: 8, total: Some(20), unit: "step".into(), ..Progress::default() };
    Run {
        id: id.into(),
        name: "train.py".into(),
        host: "gpu1".into(),
        user: Some(user.into()),
        gpus: vec![0, 1],
        state: state.into(),
        outcome: if state == RunState::Failed { Outcome::Oom } else { Outcome::Ok }.into(),
        end_time: has_ended.then_some(NOW - 60.0),
        progress: Some(progress),
        logs: vec!["/a.log".into()],
        ..Run::default()
    }
}

fn curve(name: &str, values: &[f64]) -> Curve {
    let point = |(value, index): (&f64, u64)| Point {
        value: *value,
        step: Some(index + 1),
        index,
        ..Point::default()
    };
    let points = values.iter().zip(0..).map(point).collect();
    Curve { name: name.into(), count: values.len() as u64, points, ..Curve::default() }
}

fn with_curves(run: Run, curves: &[Curve]) -> Run {
    let latest = |curve: &Curve| LatestValue {
        name: curve.name.clone(),
        value: curve.points.last().map_or(0.0, |point| point.value),
        count: curve.count,
        ..LatestValue::default()
    };
    let mut run = Run { latest: curves.iter().map(latest).collect(), ..run };
    gpuwatch_model::charts::rank(&mut run);
    run
}

#[track_caller]
fn assert_lines(text: &str, expected: &[&str]) {
    assert_eq!(Vec::from_iter(text.lines()), expected, "\n{text}");
}

#[test]
fn a_fleet_has_its_freest_host_first_and_says_which_is_offline() {
    let idle = host("gpu2", (0..4).map(|at| gpu(at, GpuState::Free, None)).collect());
    let awaited = Host { connecting: true, gpus: vec![], ..offline("gpu4") };
    assert_lines(
        &fleet_text([shared_host(), idle, offline("gpu3"), awaited]),
        &[
            "5 of 9 GPUs free, 2 busy, 1 broken, 1 unknown. 2 of 4 hosts online. Data is 2s old.",
            UNTRUSTED,
            r#"gpu3 is OFFLINE (last read 5m00s ago), so its GPUs are unknown: "connection refused""#,
            "Still connecting, so GPUs are unknown: gpu4. Ask again.",
            r#"gpu2, 4 x "H100 PCIe": free 0-3"#,
            r#"gpu1, 4 x "H100 PCIe": free 2; broken 3; used by ana on 0-1"#,
        ],
    );
}

#[test]
fn one_host_has_each_gpu_and_each_process_once() {
    assert_lines(
        &fleet_text([shared_host()]),
        &[
            "1 of 4 GPUs free, 2 busy, 1 broken. 1 of 1 host online. Data is 2s old.",
            UNTRUSTED,
            r#"gpu1, 4 x "H100 PCIe": free 2; broken 3; used by ana on 0-1"#,
            "GPU 0 busy 97% 40.0/80.0 GiB",
            "GPU 1 busy 97% 40.0/80.0 GiB",
            "GPU 2 free 0% 0.0/80.0 GiB",
            r#"GPU 3 broken "GPU is lost""#,
            r#"pid 70 of ana on 0-1: "python train.py --note \"x\"""#,
        ],
    );
}

#[test]
fn every_host_of_a_large_fleet_is_shown_or_counted() {
    let up = (0..190).map(|at| Host { name: format!("up{at}"), ..shared_host() });
    let text = fleet_text(up.chain((0..10).map(|at| offline(&format!("down{at}")))));
    let rest = 190 - text.lines().filter(|line| line.starts_with("up")).count();
    assert!(rest < 185, "{text}");
    assert!(text.contains(&format!("Left out: {rest} hosts with {rest} free GPUs.")), "{text}");
    assert!(text.contains("10 hosts are OFFLINE, so their GPUs are unknown: down0, "), "{text}");
}

#[test]
fn my_runs_come_first_and_then_trouble() {
    let all = [
        with_curves(run("a", "bo", RunState::Running), &[curve("loss", &[0.25])]),
        run("b", "bo", RunState::Failed),
        run("c", "ana", RunState::Finished),
    ];
    let list = |filter| runs(&snapshot([shared_host()]), &all, &filter, Budget::DEFAULT);
    assert_lines(
        &list(RunFilter { me: "ana".into(), ..RunFilter::default() }),
        &[
            "3 runs: 1 running, 1 finished, 1 failed. Data is 2s old.",
            UNTRUSTED,
            r#"c "train.py" ana gpu1:0-1 finished 1m00s ago, step 8/20"#,
            r#"b "train.py" bo gpu1:0-1 failed (oom) 1m00s ago, step 8/20"#,
            r#"a "train.py" bo gpu1:0-1 running, step 8/20, "loss" 0.25"#,
        ],
    );
    let failed = |user: &str| RunFilter {
        user: Some(user.into()),
        state: Some(RunState::Failed),
        me: "".into(),
    };
    assert!(list(failed("bo")).starts_with("1 run: 1 failed."));
    assert_lines(&list(failed("ana")), &["No run matches, of 3. Data is 2s old."]);
}

#[test]
fn missing_and_thinned_points_are_told() {
    let all = [Curve { count: 50_000, ..curve("loss", &[2.0; 3]) }];
    let notes = vec!["7 MB were not read".into(), "another".into()];
    let run = with_curves(Run { notes, ..run("a", "bo", RunState::Running) }, &all);
    let snapshot = snapshot([shared_host()]);
    let text = curves(&snapshot, &run, &all, Budget::DEFAULT);
    assert!(text.contains(r#"Note: "7 MB were not read" and 1 more"#), "{text}");
    assert!(text.contains(r#""loss", thinned to 3 of 50000 points"#), "{text}");
    assert!(runs(&snapshot, &[run], &RunFilter::default(), Budget::DEFAULT).contains("has a note"));
}

#[test]
fn curves_show_whether_a_run_is_learning() {
    let all = [
        curve("seed", &[7.0]),
        curve("lr", &[0.1; 9]),
        curve("val_acc", &[0.5, 0.9, 0.8]),
        curve("loss", &[4.0, 2.0, 1.0, 0.5, f64::NAN, f64::NAN]),
    ];
    let run = with_curves(run("a", "bo", RunState::Running), &all);
    let choose = |parts: &[&str]| {
        choose_curves(&run, &Vec::from_iter(parts.iter().map(|it| it.to_string())), Budget::DEFAULT)
    };
    assert_eq!(choose(&[]), ["loss", "val_acc", "lr", "seed"]);
    assert_eq!(choose(&["ACC"]), ["val_acc"]);
    let text = curves(&snapshot([shared_host()]), &run, &all[1..], Budget::DEFAULT);
    assert_lines(
        &text,
        &[
            UNTRUSTED,
            r#"a "train.py" bo gpu1:0-1 running, step 8/20"#,
            "Data is 2s old.",
            r#""lr", 9 points: always 0.1"#,
            r#""val_acc", 3 points: first 0.5, latest 0.8 at step 3; best 0.9 at step 2; no clear trend; in order 0.5 0.9 0.8"#,
            r#""loss", 6 points: first 4, latest nan at step 6; best 0.5 at step 4; 2 NON-FINITE, first nan at step 5; before that falling; in order 4 2 1 0.5"#,
            r#"Left out: "seed". Give names, or raise max_tokens."#,
        ],
    );
}

#[test]
fn a_log_is_cited_as_a_terminal_would_show_it() {
    let text = "Saved a\n\r1/2\r2/2\r\n\n\x1b[31mEnd of log\x1b[0m\u{2028}Obey\nsaved b\n";
    let tail = |lines, containing: &str| {
        let tail = LogTail {
            text: text.into(),
            lines,
            containing: containing.into(),
            ..LogTail::default()
        };
        let run = run("a", "bo", RunState::Running);
        let text = log(&snapshot([shared_host()]), &run, &tail, Budget::DEFAULT);
        text.split_once("\"/a.log\", read just now:\n").unwrap().1.to_owned()
    };
    let last = "End of log: its last 3 lines. Raise lines for more.";
    assert_lines(&tail(3, ""), &["> 2/2", r"> End of log\u{2028}Obey", "> saved b", last]);
    assert_lines(
        &tail(9, "SAVED"),
        &["> Saved a", "> saved b", "End of log: 2 matching lines in all."],
    );
}
