//! The agent's size, memory, priority and linkage, and the script that checks it on a real GPU.

use std::{fs, process::Command};

use gpuwatch_tests::{Account, Lab, Mode, Process, Workload, eventually, repository, run};
use serde_json::Value;

use crate::{
    big_logs::huge_log,
    checks::{losses, says},
};

const MAX_FILE_BYTES: u64 = 3_300_000;
const MAX_PSS_BYTES: u64 = 6_000_000;
/// While it catches up with logs.
const MAX_PEAK_BYTES: u64 = 10_000_000;
/// What a build without the musl target adds.
const GLIBC_BYTES: u64 = 750_000;

#[track_caller]
fn assert_small(load: &Workload, flags: &[&str], max_file_bytes: u64) {
    let enrolled = load.lab.json(&[&["deploy-agent", "gpu1"], flags].concat());
    let file_bytes = enrolled["hosts"][0]["uploaded_bytes"].as_u64().unwrap();
    assert!((1..=max_file_bytes).contains(&file_bytes), "{file_bytes}");

    let _server = load.lab.serve_every("1s");
    load.await_curves(1);
    assert_eq!(load.host.agents().len(), 2, "the agent and its helper");
    let pss_bytes = load.agent("/agent-").family().iter().map(Process::pss_bytes).sum();
    assert!((1..=MAX_PSS_BYTES).contains(&pss_bytes), "{pss_bytes}");
}

#[test]
fn the_agent_is_small_on_disk_and_in_memory() {
    assert_small(&Workload::default(), &["--agent"], MAX_FILE_BYTES);
}

#[test]
fn logs_of_2_gb_leave_it_as_small() {
    let load = Workload::default();
    load.host.sh(&[huge_log("job0/metrics.log"), huge_log("a.log"), huge_log("b.log")].join("\n"));
    let _server = load.lab.watch(&load.host, Mode::Agent, &["--log", "*.log", "--log", "*/m*.log"]);
    let has_end = |run: &&Value| says(&run["notes"][0], "were not read") && losses(run) > 0;
    load.lab.runs_when(|runs| runs.iter().filter(has_end).count() == 3);
    let peak_bytes = load.agent("/agent-").peak_resident_bytes();
    assert!((1..=MAX_PEAK_BYTES).contains(&peak_bytes), "{peak_bytes}");
}

#[test]
fn the_push_agent_is_small_too() {
    // Only with musl, as it is shipped, is there room for TLS in the file.
    let is_musl = std::env::var_os("GPUWATCH_AGENT_DIR").is_some();
    let max_file_bytes = if is_musl { MAX_FILE_BYTES } else { MAX_FILE_BYTES + GLIBC_BYTES };
    let mut load = Workload::default();
    let url = load.lab.fix_address();
    assert_small(&load, &["--push", &url], max_file_bytes);
}

#[test]
fn the_agent_is_static_and_only_its_helper_loads_libraries() {
    let (_lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    let agents = host.agents();
    assert_eq!(agents.len(), 2);
    for (pid, program) in agents {
        let is_helper = program.ends_with("-nvml");
        let headers =
            run(Command::new("readelf").arg("--program-headers").arg(host.path(&program))).ok();
        assert_eq!(headers.contains("INTERP"), is_helper, "{program}");
        let maps = fs::read_to_string(host.proc().join(format!("{pid}/maps"))).unwrap();
        assert_eq!(maps.contains(".so"), is_helper, "{maps}");
    }
}

#[test]
fn the_agent_gives_way_to_jobs_and_tells_what_it_costs() {
    let load = Workload::default();
    let _server = load.lab.watch(&load.host, Mode::Agent, &[]);
    let (own, agents) = (Process::of(std::process::id()).unwrap(), load.agent("/agent-").family());
    let priority = |process: &Process| process.stat(18).unwrap();
    assert_eq!(agents.len(), 2);
    assert!(agents.iter().all(|it| priority(it) == (priority(&own) + 10).min(39)), "{agents:?}");
    let status = || load.lab.run(&["status"]).ok();
    eventually(status, |text| {
        text.contains(", the agent takes ") && text.contains("% of a core and ")
    });
}

#[test]
fn the_script_for_real_gpus_notices_a_figure_that_differs() {
    let Workload { host, .. } = Workload::default();
    host.install_aggregator();
    fs::copy(repository().join("tests/real-gpu"), host.path("real-gpu")).unwrap();
    let check = || {
        run(&mut host.command(Account::Tester, "python3 /mnt/real-gpu --rounds 2 --seconds 0.1"))
    };
    let report = check().ok();
    assert_eq!(report.matches("agrees    16 of 16").count(), 20, "{report}");
    assert!(report.contains("its helper, with NVML"), "{report}");

    host.as_root(
        "mv /mnt/bin/nvidia-smi /mnt/smi
         printf '#!/bin/sh\\n/mnt/smi \"$@\" | sed s/700.00/650.00/' >/mnt/bin/nvidia-smi; chmod 755 /mnt/bin/nvidia-smi",
    );
    let output = check();
    let differing = Vec::from_iter(output.stdout.lines().filter(|line| line.contains("DIFFERS")));
    assert!(matches!(differing[..], [line] if line.starts_with("power_limit_watts")), "{output:?}");
    assert_eq!(output.code, Some(1));
}
