//! What is reported of GPUs, their processes and the host.

use std::time::SystemTime;

use gpuwatch_tests::{Account, Gpus, Host, Lab, Mode, eventually, run, tool};
use serde_json::{Value, json};

use crate::{
    checks::{drop_xid_gap, list, says, text},
    gpu_sources::each,
};

pub const BUSY_GPU: &str =
    "gpu util=97 used=30112 temp=63 power=231400 limit=250000 fan=55 sm=1410 mem=1215 throttle=36";
pub const MIB: u64 = 1 << 20;

in_both_modes!(
    every_figure_is_reported,
    each_gpu_gets_its_own_verdict,
    a_host_with_no_gpu_reports_the_rest_and_says_why,
    a_driver_that_breaks_or_hangs_makes_gpus_unknown_and_stops_nothing_else,
    an_owner_is_named_through_nss_or_else_left_unknown,
    the_hosts_own_load_is_in_the_first_report,
    traffic_is_counted_only_at_the_foot_of_a_stack,
);

pub fn lab_and_host(gpus: Gpus) -> (Lab, Host) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", gpus);
    (lab, host)
}

pub fn states(host: &Value) -> Vec<&str> {
    list(&host["gpus"]).iter().map(|gpu| text(&gpu["state"])).collect()
}

#[test]
fn gpustat_reads_the_same_values_from_the_stand_in() {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus(&format!("{BUSY_GPU}\ngpu util=n/a"));
    // Process 1 exists both on the host and out here, where gpustat runs.
    host.hold_gpu(0, 1);
    let ours = lab.enrol(&host, Mode::Agent, &[]);
    let mut gpustat = tool("gpustat");
    gpustat
        .arg("--json")
        .env("LD_LIBRARY_PATH", host.path("lib"))
        .env("STAND_IN_GPUS", host.path("gpus"));
    let theirs = run(&mut gpustat).json();

    assert_eq!(list(&theirs["gpus"]).len(), 2);
    for (theirs, ours) in list(&theirs["gpus"]).iter().zip(list(&ours["gpus"])) {
        let whole = |figure: &Value, unit| figure.as_f64().map(|figure| figure as u64 / unit);
        let processes = list(&ours["processes"])
            .iter()
            .map(|it| json!([it["pid"], whole(&it["memory_bytes"], MIB)]));
        let their_processes =
            list(&theirs["processes"]).iter().map(|it| json!([it["pid"], it["gpu_memory_usage"]]));
        assert_eq!(Vec::from_iter(processes), Vec::from_iter(their_processes));
        for (name, value) in [
            ("index", ours["index"].clone()),
            ("uuid", ours["uuid"].clone()),
            ("name", ours["name"].clone()),
            ("utilization.gpu", ours["utilization_percent"].clone()),
            ("temperature.gpu", ours["temperature_celsius"].clone()),
            ("fan.speed", ours["fan_percent"].clone()),
            ("memory.used", whole(&ours["memory_used_bytes"], MIB).into()),
            ("memory.total", whole(&ours["memory_total_bytes"], MIB).into()),
            ("power.draw", whole(&ours["power_watts"], 1).into()),
            ("enforced.power.limit", whole(&ours["power_limit_watts"], 1).into()),
        ] {
            assert_eq!(theirs[name], value, "{name}");
        }
    }
    assert_eq!(
        json!([theirs["driver_version"], theirs["gpus"][0]["memory.used"]]),
        json!(["590.48.01", 30112])
    );
}

#[test]
fn the_thresholds_are_settable() {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus("gpu util=19 used=8000\ngpu util=20\ngpu used=8200");
    lab.append(Lab::SETTINGS, "[free]\nutilization_percent = 20\nmemory_percent = '10%'\n");
    assert_eq!(states(&lab.enrol(&host, Mode::Agent, &[])), ["free", "busy", "busy"]);
}

fn every_figure_is_reported(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus(BUSY_GPU);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let (before, long_argument) = (now(), "x".repeat(5000));
    let pid = host.start("job", &format!("python3 train.py --note 'a, b' {long_argument}"));
    host.hold_gpu(0, pid);

    let mut gpu = lab.enrol(&host, mode, &[])["gpus"][0].take();
    let start_time = gpu["processes"][0]["start_time"].take().as_f64().unwrap();
    assert!((before - 2.0..now()).contains(&start_time), "{start_time} is not just after {before}");
    // These depend on what the tests themselves run in.
    for origin in ["in_slurm", "slurm_job_id", "slurm_job_name", "container"] {
        gpu["processes"][0].as_object_mut().unwrap().remove(origin).unwrap();
    }
    drop_xid_gap(&mut gpu);
    let command = format!("python3 train.py --note a, b {long_argument}");
    let expected = json!({
        "state": "busy", "index": 0, "uuid": "GPU-00000000-0000-0000-0000-000000000000",
        "bus_id": "00000000:10:00.0", "name": "Stand-in GPU", "driver": "590.48.01",
        "utilization_percent": 97, "memory_used_bytes": 30112 * MIB, "memory_total_bytes": 81559 * MIB,
        "temperature_celsius": 63, "power_watts": 231.4, "power_limit_watts": 250.0, "fan_percent": 55,
        "sm_clock_mhz": 1410, "memory_clock_mhz": 1215,
        "throttle_reasons": ["sw_power_cap", "sw_thermal_slowdown"], "gaps": [], "fault": null,
        "vendor": "nvidia", "unified_memory": false, "mig_enabled": false, "mig_instances": [],
        "ecc_corrected_errors": 0, "ecc_uncorrected_errors": 0, "xids": [],
        "compute_mode": "default", "recovery_action": "none", "row_remapping": "none",
        "may_hide_processes": true, "minor_number": 0, "denied": false, "rocm_device": null,
        "has_unlisted_desktop": false,
        "working": true, "idle_since": null, "claim": null, "allocation": null,
        "users": [{ "name": "tester", "gpus": 1, "processes": 1, "memory_bytes": 1000 * MIB }],
        "processes": [
            { "pid": pid, "start_time": null, "user": "tester", "no_user_reason": null, "command": command, "memory_bytes": 1000 * MIB, "kind": "compute" },
        ],
    });
    assert_eq!(gpu, expected);
}

/// A test host has a pid namespace of its own, in which only an older driver lists every process.
fn each_gpu_gets_its_own_verdict(mode: Mode) {
    verdicts_under(mode, "535.104.05", false);
    verdicts_under(mode, "590.48.01", true);
}

fn verdicts_under(mode: Mode, driver: &str, hides_processes: bool) {
    let (lab, host) = lab_and_host(Gpus::Both);
    let if_contained = |state| if hides_processes { state } else { "free" };
    let cases = [
        ("util=9 used=4000", "free"),
        ("util=10", "busy"),
        ("used=4100", "busy"),
        ("util=n/a", "free"),
        ("used=n/a", if_contained("unknown")),
        ("util=n/a", "busy"),
        ("util=error", "unknown"),
        ("util=n/a used=denied", "unknown"),
        ("util=reset", "broken"),
        ("fan=error", "free"),
        ("corrected=3", "free"),
        ("uncorrected=1", "broken"),
        ("used=60000 name=NVIDIA_GH200_480GB", if_contained("busy")),
        ("lost=1", "broken"),
    ];
    let gpus = cases.map(|(figures, _)| format!("gpu {figures}\n")).concat();
    host.set_gpus(&format!("driver {driver}\n{gpus}"));
    host.hold_gpu(5, 1);
    let status = lab.enrol(&host, mode, &[]);
    assert_eq!(states(&status), cases.map(|(_, state)| state));
    assert_eq!(status["gpus"][6]["utilization_percent"], Value::Null);
    assert_eq!(
        status["gpus"][6]["gaps"][0],
        json!({ "figure": "utilization", "error": "Unknown Error" })
    );
}

fn a_host_with_no_gpu_reports_the_rest_and_says_why(mode: Mode) {
    for (gpus, driver, why) in [
        (Gpus::None, "590", "no GPU found"),
        (Gpus::Both, "590", "no GPUs are visible"),
        (Gpus::Both, "unloaded", "driver is not loaded"),
        (Gpus::Both, "mismatch", "version mismatch"),
    ] {
        let (lab, host) = lab_and_host(gpus);
        host.set_gpus(&format!("driver {driver}"));
        let status = lab.enrol(&host, mode, &[]);
        assert_eq!(json!([status["online"], status["gpus"]]), json!([true, []]));
        assert!(says(&status["error"], why) && status["cpu_percent"].is_number(), "{status}");
    }
}

fn a_driver_that_breaks_or_hangs_makes_gpus_unknown_and_stops_nothing_else(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    for (driver, why) in [("hung", "has not answered"), ("mismatch", "version mismatch")] {
        host.set_gpus(&format!("driver {driver}\ngpu\ngpu"));
        if driver == "mismatch" {
            host.replace_library();
        }
        let broken = lab.host_when(|host| says(&host["error"], why));
        assert_eq!(states(&broken), ["unknown", "unknown"]);
        lab.host_when(|host| host["online"] == true && host["read_time"] != broken["read_time"]);
        let stuck: u32 = host.sh("pgrep --count nvidia-smi || true").trim().parse().unwrap();
        assert!(stuck <= 1, "{stuck} calls at once");

        host.set_gpus("gpu\ngpu");
        lab.host_when(|host| host["error"].is_null() && states(host) == ["free", "free"]);
    }
}

fn an_owner_is_named_through_nss_or_else_left_unknown(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.hold_gpu(0, host.start_as(Account::FromLdap, "job", "python3 train.py"));
    let holder = || lab.enrol(&host, mode, &[])["gpus"][0]["processes"][0].take();
    assert_eq!(holder()["user"], "from-ldap");

    host.as_root(": >/var/lib/extrausers/passwd");
    assert_eq!(holder()["user"], "4003");

    // A directory server that never answers.
    host.hold_gpu(1, host.start_as(Account::Neighbour, "job", "python3 train.py"));
    host.as_root("rm /var/lib/extrausers/passwd; mkfifo /var/lib/extrausers/passwd");
    let gpus = lab.enrol(&host, mode, &[])["gpus"].take();
    assert_eq!([0, 1].map(|at| text(&gpus[at]["processes"][0]["user"])), ["4003", "neighbour"]);

    for level in [1, 2] {
        host.as_root(&format!("mount -o remount,hidepid={level} /proc"));
        let hidden = holder();
        assert_eq!(
            json!([hidden["user"], hidden["command"], hidden["memory_bytes"]]),
            json!([null, null, 1000 * MIB])
        );
        assert!(says(&hidden["no_user_reason"], "hidepid"), "{hidden}");
    }
}

fn the_hosts_own_load_is_in_the_first_report(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::None);
    host.as_root("mkdir '/mnt/my runs'; mount -t tmpfs -o size=8m tmpfs '/mnt/my runs'; fallocate -l 1M '/mnt/my runs/x'");
    // With every core busy now, only an average since boot could be far from 100.
    let cores = std::thread::available_parallelism().unwrap().get();
    for _ in 0..cores {
        host.start("spin", "chrt --idle 0 sh -c 'while :; do :; done'");
    }
    let status = lab.enrol(&host, mode, &[]);
    assert!(status["cpu_percent"].as_f64().unwrap() > 90.0, "{status}");

    let total: u64 = host.sh("free --bytes | awk '/^Mem/ { print $2 }'").trim().parse().unwrap();
    assert_eq!(status["memory_total_bytes"], total);
    assert!((1..total).contains(&status["memory_used_bytes"].as_u64().unwrap()));
    assert!(
        ["swap_total_bytes", "swap_used_bytes", "load1", "load15"]
            .iter()
            .all(|key| status[key].is_number())
    );
    assert!(
        list(&status["networks"]).iter().all(|it| it["sent_bytes_per_second"].is_u64()),
        "{status}"
    );
    let disk = json!({ "mount": "/mnt/my runs", "total_bytes": 8 * MIB, "used_bytes": MIB, "available_bytes": 7 * MIB, "error": null, "full_time": null });
    assert!(list(&status["disks"]).contains(&disk), "{}", status["disks"]);
}

fn traffic_is_counted_only_at_the_foot_of_a_stack(mode: Mode) {
    let host = Lab::default().add_distant_host("gpu1", "192.0.2.1");
    host.install_aggregator();
    // A veth stands for the NIC and a macvlan for the VLAN, which not every kernel has.
    host.as_root(
        "mount -t sysfs none /sys; ip link add eno1 type veth peer name veth0
         ip link add lan type bridge; ip link set eno1 master lan
         ip link add link lan name storage type macvlan; ip addr add 192.0.2.1/24 dev storage
         for link in veth0 eno1 lan storage; do ip link set $link up; done",
    );
    host.start("job", "bash -c 'while sleep 0.05; do echo >/dev/udp/192.0.2.2/9 || true; done'");
    let ssh_only = mode == Mode::Ssh;
    host.sh(&format!(
        r"mkdir -p .config/gpuwatch
          printf '[hosts.here]\nlocal = true\nssh_only = {ssh_only}\n' >{}",
        Lab::SETTINGS
    ));
    let look = || run(&mut host.command(Account::Tester, "aggregator status --json")).json();
    let status = eventually(|| look()["hosts"][0].take(), |it| it["networks"] != json!([]));
    assert_eq!(
        json!([status["mode"], each(&status["networks"], "/interface")]),
        json!([mode.name(), ["eno1"]])
    );
}
