//! Each source of GPU readings, and how one is chosen.

use std::fs;

use gpuwatch_tests::{Gpus, Host, Lab, Mode, eventually, repository, run, tool};
use serde_json::{Value, json};

use crate::{
    checks::{list, says, text},
    readings::{BUSY_GPU, MIB, lab_and_host, states},
};

const JOB: &str = "python3 train.py --pause-after 1";

in_both_modes!(
    old_and_future_drivers_give_their_figures_and_processes,
    mig_instances_are_listed,
    wsl_has_its_driver_off_the_path,
    amd_gpus_come_from_sysfs_and_follow_nvidias,
    a_desktop_leaves_an_amd_card_free_and_a_job_that_draws_does_not,
    a_jetson_has_its_load_in_sysfs,
    amds_tools_are_found_through_the_path_setting,
    gpustat_is_the_last_resort_and_gives_way_to_a_better_source,
    the_users_own_command_is_read_or_its_failure_shown,
    a_forced_source_is_the_only_one_tried,
);

/// Adds lines to the host's settings, and takes a reading with no server.
pub fn status_with(lab: &Lab, mode: Mode, settings: &str) -> Value {
    let table = format!("[hosts.gpu1]\nssh_only = {}\n{settings}\n", mode == Mode::Ssh);
    fs::write(lab.path(Lab::SETTINGS), table).unwrap();
    lab.json(&["status"])["hosts"][0].take()
}

/// Puts a shell script on the host, at a path below the tester's home.
pub fn install(host: &Host, path: &str, script: &str) {
    host.sh(&format!(
        "mkdir -p $(dirname {path}); cat >{path}.new <<'END'\n#!/bin/sh\n{script}\nEND\n\
         chmod +x {path}.new; mv {path}.new {path}"
    ));
}

pub fn add_amd_card(host: &Host, arguments: &str) {
    let script = fs::read_to_string(repository().join("tests/gpu/amdgpu.sh")).unwrap();
    host.as_root(&format!("set -- {arguments}\n{script}"));
}

/// The value at this JSON pointer in each item of a list.
pub fn each(items: &Value, pointer: &str) -> Value {
    list(items).iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn the_agent_falls_back_to_nvidia_smi_and_reads_the_same() {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus(BUSY_GPU);
    let mut best = lab.enrol(&host, Mode::Agent, &[]);
    assert_eq!(json!([best["gpu_source"], best["gpu_source_reason"]]), json!(["nvml", null]));
    best["gpus"][0]["gaps"].take();

    let falls_back = |why| {
        let mut status = lab.enrol(&host, Mode::Agent, &[]);
        assert_eq!(json!([status["mode"], status["gpu_source"]]), json!(["agent", "nvidia-smi"]));
        status["gpus"][0]["gaps"].take();
        assert_eq!(status["gpus"], best["gpus"]);
        let shown = lab.run(&["status"]).ok();
        assert!(shown.contains(&format!("GPUs by nvidia-smi ({why}")), "{shown}");
    };
    fs::remove_file(host.path("lib/libnvidia-ml.so.1")).unwrap();
    falls_back("libnvidia-ml.so.1 cannot be loaded");
    // To the loader, this is a helper that was built against a later glibc.
    host.sh("LC_ALL=C sed -i 's/GLIBC_2[.]/GLIBC_9./g' .cache/gpuwatch/agent-*-nvml");
    falls_back("the host's glibc is too old for the NVML helper, which needs 9.");
}

#[test]
fn what_the_real_gpustat_prints_is_read_as_nvml_reads_it() {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus(&format!("{BUSY_GPU}\ngpu lost=1\ngpu"));
    let mut gpustat = tool("gpustat");
    gpustat.env("LD_LIBRARY_PATH", host.path("lib")).env("STAND_IN_GPUS", host.path("gpus"));
    fs::write(host.path("gpustat.json"), run(gpustat.arg("--json")).ok()).unwrap();
    install(&host, "bin/gpustat", "cat /mnt/gpustat.json");

    let [theirs, ours] = ["gpustat", "nvml"]
        .map(|it| status_with(&lab, Mode::Agent, &format!("path = ['bin']\ngpu_source = '{it}'")));
    assert_eq!(states(&theirs), ["busy", "broken", "free"]);
    for key in ["/uuid", "/utilization_percent", "/memory_used_bytes", "/power_limit_watts"] {
        assert_eq!(each(&theirs["gpus"], key), each(&ours["gpus"], key), "{key}");
    }
}

fn old_and_future_drivers_give_their_figures_and_processes(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    let pids = [host.start("a", JOB), host.start("b", JOB)];
    pids.iter().for_each(|pid| host.hold_gpu(0, *pid));
    for (driver, reserved) in
        [("418.67", 479), ("470.82.01", 479), ("535.54.03", 0), ("535.86.10", 0), ("700.10", 0)]
    {
        host.set_gpus(&format!("driver {driver}\n{BUSY_GPU}"));
        let status = lab.enrol(&host, mode, &[]);
        let (gpu, is_nvml) = (&status["gpus"][0], mode == Mode::Agent);
        assert_eq!(status["gpu_source"], if is_nvml { "nvml" } else { "nvidia-smi" }, "{status}");
        assert_eq!(each(&gpu["processes"], "/pid"), json!(pids), "{status}");
        assert_eq!(each(&gpu["processes"], "/memory_bytes"), json!([1000 * MIB, 1000 * MIB]));
        assert_eq!(gpu["memory_used_bytes"], (30112 + if is_nvml { reserved } else { 0 }) * MIB);
        assert_eq!(gpu["power_watts"], 231.4);
        assert_eq!(gpu["temperature_celsius"], 63, "{driver}");
        assert_eq!(gpu["throttle_reasons"][0], "sw_power_cap", "{driver}");
    }
}

fn mig_instances_are_listed(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    let pid = host.start("job", JOB);
    host.set_gpus(&format!(
        "gpu util=n/a used=denied list=denied
         mig slot=0 used=2 total=40960 name=Stand-in_GPU_MIG_3g.40gb
         mig slot=2 used=1024 total=10240 name=Stand-in_GPU_MIG_1g.10gb
         gpu
         process 0 {pid} 1000 2"
    ));
    let status = lab.enrol(&host, mode, &[]);
    let (gpu, instances) = (&status["gpus"][0], &status["gpus"][0]["mig_instances"]);
    assert_eq!(each(&status["gpus"], "/mig_enabled"), json!([true, false]));
    assert_eq!(each(instances, "/index"), json!([0, 2]));
    assert_eq!(each(instances, "/profile"), json!(["3g.40gb", "1g.10gb"]));
    assert!(says(&instances[1]["uuid"], "MIG-00000002"), "{status}");

    let shown = lab.run(&["status"]).ok();
    let row = shown.lines().find(|line| line.contains("0:2")).unwrap().split_whitespace();
    assert_eq!(Vec::from_iter(row).join(" "), "gpu1 0:2 MIG 1g.10gb 1.0/10.0 GiB tester×1");
    assert_eq!(each(instances, "/pids"), json!([[], [pid]]));
    assert_eq!(json!([gpu["state"], gpu["memory_used_bytes"]]), json!(["busy", 1026 * MIB]));
}

fn wsl_has_its_driver_off_the_path(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.as_root(
        "cd /mnt; mkdir -p more/wsl/lib; mv bin/nvidia-smi lib/libnvidia-ml.so.1 more/wsl/lib
         mount -t overlay overlay -o lowerdir=/mnt/more:/usr/lib /usr/lib",
    );
    let status = lab.enrol(&host, mode, &[]);
    assert_eq!(status["gpu_source"], if mode == Mode::Agent { "nvml" } else { "nvidia-smi" });
    assert_eq!(states(&status), ["free", "free"]);
}

fn a_desktop_leaves_an_amd_card_free_and_a_job_that_draws_does_not(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::None);
    for (card, mebibytes, screen) in
        [(1, 1200, "connected"), (2, 9000, "connected"), (3, 1200, "disconnected")]
    {
        add_amd_card(&host, &format!("{card} 8{card} 0"));
        host.as_root(&format!(
            "cd /sys/class/drm; echo {screen} >card{card}-DP-1/status; cd card{card}/device
             echo $((16 << 30)) >mem_info_vram_total; echo $(({mebibytes} << 20)) >mem_info_vram_used"
        ));
    }
    assert_eq!(states(&lab.enrol(&host, mode, &[])), ["free", "busy", "busy"]);
}

fn amd_gpus_come_from_sysfs_and_follow_nvidias(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    let pid = host.start("job", JOB);
    add_amd_card(&host, &format!("1 c3 88 {pid}"));
    add_amd_card(&host, "2 83 0");
    let status = lab.enrol(&host, mode, &[]);
    assert!(text(&status["gpu_source"]).ends_with("+amdgpu") && status["error"].is_null());
    assert_eq!(each(&status["gpus"], "/vendor"), json!(["nvidia", "nvidia", "amd", "amd"]));
    assert_eq!(states(&status), ["free", "free", "free", "busy"]);
    assert_eq!(each(&status["gpus"], "/processes/0/user"), json!([null, null, null, "tester"]));
    let keys = ["index", "uuid", "bus_id", "name", "temperature_celsius", "power_watts"];
    assert_eq!(
        json!(keys.map(|key| &status["gpus"][3][key])),
        json!([3, "GPU-00000000000000c3", "00000000:C3:00.0", "Stand-in Instinct", 51, 120.5])
    );
    assert_eq!(lab.run_when(|_| true)["gpus"], json!([3]));

    host.set_gpus("driver unloaded");
    let status = lab.enrol(&host, mode, &[]);
    assert_eq!(json!([status["gpu_source"], status["error"]]), json!(["amdgpu", null]));
    assert_eq!(each(&status["gpus"], "/index"), json!([0, 1]));
}

fn a_jetson_has_its_load_in_sysfs(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus("gpu name=Orin_(nvgpu) util=n/a used=n/a list=n/a");
    host.as_root(
        "cd /sys/devices; mount -t tmpfs tmpfs platform; mkdir platform/gpu.0; echo 634 >platform/gpu.0/load",
    );
    let status = lab.enrol(&host, mode, &[]);
    let gpu = &status["gpus"][0];
    assert_eq!(
        json!([
            status["gpu_source"],
            gpu["state"],
            gpu["utilization_percent"],
            gpu["unified_memory"]
        ]),
        json!(["jetson", "busy", 63, true])
    );
    assert!(lab.run(&["status"]).ok().contains("63%  unified"));
}

fn amds_tools_are_found_through_the_path_setting(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::None);
    // One line, far longer than a line of stderr may be.
    let card = |index| (format!("card{index}"), json!({ "GPU use (%)": format!("{index}") }));
    let cards = Value::Object((0..100).map(card).collect());
    install(
        &host,
        "old/rocm-smi",
        &format!("echo 'WARNING: deprecated' >&2; echo '{cards}'; exit 2"),
    );
    // Thousands of lines, more than stderr may queue.
    let metrics =
        json!([{ "gpu": 0, "other": vec!["N/A"; 6000], "usage": { "gfx_activity": 42 } }]);
    fs::write(host.path("metrics.json"), format!("{metrics:#}")).unwrap();
    install(&host, "new/amd-smi", "[ $1 = metric ] && cat /mnt/metrics.json");
    assert!(says(&status_with(&lab, mode, "")["error"], "`path` setting"));

    let status = status_with(&lab, mode, "path = ['~/old']");
    assert_eq!(status["gpu_source"], "rocm-smi", "{status}");
    assert!(says(&status["gpu_source_reason"], "amd-smi is not on this login's PATH"));
    assert_eq!(each(&status["gpus"], "/utilization_percent"), json!(Vec::from_iter(0..100)));

    let status = status_with(&lab, mode, "path = ['old', '/home/tester/new']");
    assert_eq!(status["gpu_source"], "amd-smi", "{status}");
    assert_eq!(each(&status["gpus"], "/utilization_percent"), json!([42]));
}

fn gpustat_is_the_last_resort_and_gives_way_to_a_better_source(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::OnlyNvidiaSmi);
    fs::rename(host.path("bin/nvidia-smi"), host.path("nvidia-smi")).unwrap();
    assert!(says(&status_with(&lab, mode, "path = ['~/conda/bin']")["error"], "no GPU found"));
    let _server = lab.serve();
    lab.host_when(|host| says(&host["error"], "no GPU found"));

    let gpus = json!({ "gpus": [{ "index": 0, "name": "Card", "utilization.gpu": 77 }] });
    install(&host, "conda/bin/gpustat", &format!("echo '{gpus}'"));
    let status = lab.host_when(|host| host["gpu_source"] == "gpustat");
    assert_eq!(
        json!([status["error"], status["gpus"][0]["utilization_percent"]]),
        json!([null, 77])
    );

    fs::rename(host.path("nvidia-smi"), host.path("bin/nvidia-smi")).unwrap();
    lab.host_when(|host| host["gpu_source"] == "nvidia-smi" && states(host) == ["free", "free"]);
}

fn the_users_own_command_is_read_or_its_failure_shown(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    let pid = host.start("job", JOB);
    let gpus = json!({ "gpus": [
        { "vendor": "intel", "name": "Gaudi «2»", "utilization_percent": 80, "processes": [{ "pid": pid }] },
        { "fault": "on fire" },
    ] });
    install(&host, "my-gpus", &format!("echo '{gpus}'"));
    let status = status_with(&lab, mode, "gpu_command = '~/my-gpus | cat'");
    assert_eq!(states(&status), ["busy", "broken"]);
    let gpu = &status["gpus"][0];
    assert_eq!(
        json!([status["gpu_source"], gpu["vendor"], gpu["name"], gpu["processes"][0]["user"]]),
        json!(["command", "intel", "Gaudi «2»", "tester"])
    );

    for (settings, why) in [
        ("gpu_command = 'echo bad --token=hunter2hunter2 >&2; exit 3'", ": bad --token="),
        ("gpu_command = 'yes \"a line that is repeated for ever\"'", "more than 1 MiB"),
        ("gpu_source = 'command'", "set gpu_command too"),
    ] {
        let status = status_with(&lab, mode, settings);
        assert!(says(&status["error"], why) && !says(&status["error"], "hunter2"), "{status}");
    }
}

fn a_forced_source_is_the_only_one_tried(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    add_amd_card(&host, "0 83 0");
    let status = status_with(&lab, mode, "gpu_source = 'nvidia-smi'");
    assert_eq!(
        json!([
            status["gpu_source"],
            status["gpu_source_reason"],
            each(&status["gpus"], "/vendor")
        ]),
        json!(["nvidia-smi", "chosen in the settings", ["nvidia", "nvidia"]])
    );
    let status = status_with(&lab, mode, "gpu_source = 'rocm-smi'");
    assert_eq!(
        json!([status["error"], status["gpus"]]),
        json!(["rocm-smi is not on this login's PATH", []])
    );

    // Any call would now be seen, as it would not return.
    host.set_gpus("driver hung");
    let status = status_with(&lab, mode, "gpu_source = 'none'");
    assert_eq!(json!([status["error"], status["gpus"], status["online"]]), json!([null, [], true]));
    let _server = lab.serve();
    lab.host_when(|host| host["online"] == true);
    eventually(|| host.sh("pgrep -f 'nvidia-sm[i]|-nvm[l]' || true"), String::is_empty);
}
