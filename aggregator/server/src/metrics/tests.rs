//! What is exported of a fleet, and what is not.

use gpuwatch_proto::{
    Disk, Figure, Gpu, GpuProcess, GpuReading, GpuState, Host, LatestValue, MigInstance, Run,
    RunState,
};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    catalogue::{ALL, RUN_VALUE},
    samples::{Labels, MAX_LABEL_BYTES, Printed},
    *,
};

const NOW: f64 = 1000.0;

fn host(reading: GpuReading) -> Host {
    let reading = GpuReading { index: Some(0), vendor: Some("nvidia".into()), ..reading };
    Host {
        name: "a".into(),
        online: true,
        load: Some(Default::default()),
        disks: vec![Disk { mount: "/".into(), used_bytes: Some(5), ..Disk::default() }],
        gpus: vec![Gpu { state: GpuState::Busy.into(), reading: Some(reading), ..Gpu::default() }],
        ..Host::default()
    }
}

fn run(id: &str, state: RunState, end_time: Option<f64>) -> Run {
    let latest =
        vec![LatestValue { name: "loss".into(), value: 0.5, step: None, count: 2, rank: 0 }];
    Run { id: id.into(), host: "a".into(), state: state.into(), end_time, latest, ..Run::default() }
}

/// The lines of either page that start so.
fn lines(host: &Host, runs: &[Run], start: &str) -> Vec<String> {
    let fleet = Snapshot { hosts: vec![host.clone()], runs: runs.into(), summary: None };
    let measurement = Measurement { fleet, health: ServerFigures::default(), time: NOW };
    let pages = measurement.text(Naming::Gpuwatch) + &measurement.text(Naming::Dcgm);
    pages.lines().filter(|line| line.starts_with(start)).map(Into::into).collect()
}

fn process(user: Option<&str>, memory_bytes: Option<u64>) -> GpuProcess {
    GpuProcess { user: user.map(Into::into), memory_bytes, ..GpuProcess::default() }
}

#[test]
fn an_unknown_figure_makes_no_sample() {
    let mut reading = GpuReading { power_watts: Some(f64::NAN), ..GpuReading::default() };
    reading.failed(Figure::Processes, "denied");
    let host = host(reading);
    assert_eq!(
        lines(&host, &[], "gpuwatch_gpu_"),
        [
            r#"gpuwatch_gpu_info{gpu="0",host="a",vendor="nvidia"} 1"#,
            r#"gpuwatch_gpu_state{gpu="0",host="a",state="busy"} 1"#
        ]
    );
    assert_eq!(lines(&host, &[], "DCGM"), [""; 0]);
}

#[test]
fn a_host_is_down_only_once_it_was_tried_and_then_has_no_figures() {
    let online = host(GpuReading { memory_total_bytes: Some(9), ..GpuReading::default() });
    let offline = Host { online: false, ..online.clone() };
    let runs = [run("r", RunState::Failed, Some(NOW))];
    for figure in ["gpuwatch_host_disk", "gpuwatch_gpu_memory", "gpuwatch_run_value", "DCGM"] {
        assert!(!lines(&online, &runs, figure).is_empty(), "{figure}");
        assert_eq!(lines(&offline, &runs, figure), [""; 0]);
    }
    assert_eq!(lines(&offline, &[], "gpuwatch_host_up"), [r#"gpuwatch_host_up{host="a"} 0"#]);
    for untried in [Host { connecting: true, ..offline.clone() }, Host { idle: true, ..offline }] {
        assert_eq!(lines(&untried, &[], "gpuwatch_host_up"), [""; 0]);
    }
}

#[test]
fn an_owners_memory_is_known_only_if_that_of_each_process_is() {
    let processes = vec![
        process(Some("ana"), Some(1)),
        process(Some("ana"), Some(2)),
        process(Some("bo"), Some(4)),
        process(Some("bo"), None),
        process(None, Some(8)),
    ];
    let host = host(GpuReading { processes, ..GpuReading::default() });
    assert_eq!(
        lines(&host, &[], "gpuwatch_gpu_owner_memory"),
        [
            r#"gpuwatch_gpu_owner_memory_bytes{gpu="0",host="a"} 8"#,
            r#"gpuwatch_gpu_owner_memory_bytes{gpu="0",host="a",user="ana"} 3"#
        ]
    );
    assert_eq!(lines(&host, &[], "gpuwatch_gpu_owner_processes").len(), 3);
}

#[test]
fn only_current_or_final_values_of_runs_are_exported() {
    let runs = [
        run("gone", RunState::Finished, Some(NOW - runs::LINGER_SECONDS)),
        run("just", RunState::Failed, Some(NOW - 1.0)),
        run("live", RunState::Running, None),
        run("lost", RunState::Unknown, None),
    ];
    let host = host(GpuReading::default());
    assert_eq!(lines(&host, &runs, "gpuwatch_run_state").len(), 3);
    assert_eq!(
        lines(&host, &runs, "gpuwatch_run_value"),
        ["just", "live"]
            .map(|id| format!(r#"gpuwatch_run_value{{curve="loss",host="a",run="{id}"}} 0.5"#))
    );
    assert_eq!(lines(&Host { backfilling: true, ..host }, &runs, "gpuwatch_run_value"), [""; 0]);
}

#[test]
fn what_is_over_a_limit_is_counted_and_settings_go_first() {
    let owners = (0..gpus::MAX_OWNERS + 1).map(|user| process(Some(&user.to_string()), Some(1)));
    let host = host(GpuReading { processes: owners.collect(), ..GpuReading::default() });
    let mut live = run("live", RunState::Running, None);
    let setting = |name: usize| LatestValue { name: name.to_string(), ..LatestValue::default() };
    live.latest.splice(..0, (0..runs::MAX_CURVES + 9).map(setting));
    let ended = (0..runs::MAX_RUNS + 99).map(|id| run(&id.to_string(), RunState::Ended, Some(NOW)));
    let runs: Vec<Run> = [live].into_iter().chain(ended).collect();
    assert_eq!(lines(&host, &runs, "gpuwatch_omitted"), ["gpuwatch_omitted_items 111"]);
    let loss = r#"gpuwatch_run_value{curve="loss",host="a",run="live"}"#;
    assert_eq!(lines(&host, &runs, loss).len(), 1);
}

#[test]
fn mig_instances_take_their_gpus_place_in_dcgms_memory() {
    let mig = |index| MigInstance { index, memory_used_bytes: Some(3 << 20), ..Default::default() };
    let (memory_used_bytes, mig_instances) = (Some(6 << 20), vec![mig(0), mig(1)]);
    let host = host(GpuReading { memory_used_bytes, mig_instances, ..GpuReading::default() });
    let used = lines(&host, &[], "DCGM_FI_DEV_FB_USED");
    assert_eq!(used.len(), 2);
    assert!(used.iter().all(|it| it.contains("GPU_I_ID") && it.ends_with("} 3")), "{used:?}");
}

#[test]
fn every_metric_is_in_the_manual() {
    let manual = include_str!("../../../../docs/reference/prometheus.md");
    for metric in ALL {
        assert!(manual.contains(&format!("`{}`", metric.name)), "{}", metric.name);
    }
}

/// Reads a line's one label and its value, as the format's description says to.
fn read_back(line: &str) -> Option<(String, f64)> {
    let (mut chars, mut label) = (line.split_once("=\"")?.1.chars(), String::new());
    loop {
        match chars.next()? {
            '"' => return Some((label, chars.as_str().strip_prefix("} ")?.parse().ok()?)),
            '\\' => label.push(chars.next().filter(|char| matches!(char, '\\' | '"'))?),
            char => label.push(char),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_label_and_value_make_one_line_that_reads_back(
        text in r#"([a"\\é} ]{1,150}|(?s:.){1,60})"#,
        value in prop::num::f64::ANY | prop::num::f64::SIGNALING_NAN,
    ) {
        let mut samples = Samples::default();
        samples.add(RUN_VALUE, &Labels::of("curve", &text), Printed(value));
        let page = text::render(&samples);
        let [_help, _kind, line] = page.lines().collect::<Vec<_>>()[..] else { panic!("{page}") };
        let (label, read) = read_back(line).unwrap();
        prop_assert!(read == value || read.is_nan() && value.is_nan());
        prop_assert!(label.len() <= MAX_LABEL_BYTES && !label.contains(char::is_control));
        let is_plain = text.len() <= MAX_LABEL_BYTES && !text.contains(char::is_control);
        prop_assert_eq!(label == text, is_plain);
    }

    #[test]
    fn labels_that_differ_only_in_what_is_cut_stay_apart(start in "[aé]{120,140}", end in "[b\n\r]") {
        let label = |end: &str| Labels::of("curve", &format!("{start}{end}"));
        prop_assert_ne!(label(&end), label("\t"));
    }
}
