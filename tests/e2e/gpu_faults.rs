//! GPUs that are lost or raise errors, and drivers that hang.

use std::time::Duration;

use gpuwatch_tests::{Gpus, Host, Lab, Mode, eventually, within};
use serde_json::{Value, json};

use crate::{
    checks::says,
    gpu_sources::{add_amd_card, each, install, status_with},
    readings::{lab_and_host, states},
};

/// Holds a FIFO's lock for as long as it lives. Whoever opens the FIFO meanwhile
/// waits in the kernel, beyond the reach of SIGKILL, as in a driver that hangs.
const LOCK_HOLDER: &str = "python3 -c 'import os, socket; ends = socket.socketpair(); \
    os.splice(ends[0].fileno(), os.open(\"/home/tester/fifo\", os.O_RDWR), 1)'";

in_both_modes!(
    a_lost_gpu_is_broken_and_its_neighbours_keep_reporting,
    xids_are_counted_and_only_the_hardwares_break_a_gpu,
    gpus_that_slurm_hides_are_not_listed,
    a_driver_that_hangs_from_the_start_holds_nothing_up_and_is_let_go,
    a_call_that_cannot_be_killed_is_not_repeated_after_a_reconnect,
);

/// The pid and state of each program that has been started to read NVIDIA's GPUs.
fn calls(host: &Host) -> Vec<String> {
    let script = "for pid in $(pgrep -f '^[^ ]*(nvidia-smi|-nvml)( |$)'); do ps -o pid=,s= $pid || true; done";
    host.sh(script).lines().map(|line| line.trim().into()).collect()
}

fn a_lost_gpu_is_broken_and_its_neighbours_keep_reporting(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    // The older nvidia-smi lists nothing while a GPU is lost.
    for (driver, load) in [("590.48.01", 41), ("470.82.01", 42)] {
        host.set_gpus(&format!("driver {driver}\ngpu\ngpu\ngpu"));
        host.replace_library();
        let is_new = |host: &Value| host["gpus"][0]["driver"] == driver;
        let before = lab.host_when(|host| is_new(host) && states(host) == ["free"; 3]);
        host.set_gpus(&format!("driver {driver}\ngpu\ngpu lost=1\ngpu util={load}"));
        let after = lab.host_when(|host| host["gpus"][2]["utilization_percent"] == load);
        assert_eq!(states(&after), ["free", "broken", "busy"]);
        assert_eq!(each(&after["gpus"], "/uuid"), each(&before["gpus"], "/uuid"));
        assert_eq!(after["error"], Value::Null);
    }
    host.set_gpus("gpu\ngpu");
    lab.host_when(|host| states(host) == ["free", "free", "broken"]);
    assert!(
        lab.run(&["status"]).ok().contains("GPU 2: GPU is lost: it is no longer listed. Reset")
    );
}

fn xids_are_counted_and_only_the_hardwares_break_a_gpu(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    // What the stand-in driver would have logged. The real log is not the test host's alone.
    let line = r#"{ printf "[%d.0] NVRM: Xid (PCI:0000:1%d:00): %d, pid=7\n", NR, $2, $3 }"#;
    install(&host, "bin/dmesg", &format!("awk '/^xid/ {line}' /mnt/gpus"));
    let earlier = "gpu corrected=5\ngpu\ngpu events=n/a\nxid 0 79";
    host.set_gpus(earlier);
    status_with(&lab, mode, "path = ['bin']");
    let _server = lab.serve();
    lab.host_when(|host| states(host) == ["free"; 3]);

    host.set_gpus(&format!("{earlier}\nxid 0 13\nxid 0 13\nxid 1 119"));
    let status = lab.host_when(|host| states(host) == ["free", "broken", "free"]);
    let mut xids = each(&status["gpus"], "/xids");
    assert!(xids[0][0]["time"].take().is_number());
    let meaning = "a kernel raised an exception";
    let xid =
        json!({ "code": 13, "cause": "application", "meaning": meaning, "count": 2, "time": null });
    assert_eq!(json!([xids[0], xids[1][0]["cause"], xids[2]]), json!([[xid], "hardware", []]));
    let shown = lab.run(&["status"]).ok();
    for note in ["0: Xid 13 ×2: a kernel", "0: corrected ECC errors: 5", "1: Xid 119: its firmware"]
    {
        assert!(shown.contains(note), "{shown}");
    }
}

fn gpus_that_slurm_hides_are_not_listed(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    host.set_gpus("gpu hidden=1\ngpu");
    assert_eq!(each(&lab.enrol(&host, mode, &[])["gpus"], "/index"), json!([1]));
    host.set_gpus("gpu hidden=1\ngpu hidden=1");
    let status = lab.enrol(&host, mode, &[]);
    assert!(says(&status["error"], "no GPUs are visible to this login. Slurm"), "{status}");
}

fn a_driver_that_hangs_from_the_start_holds_nothing_up_and_is_let_go(mode: Mode) {
    let (lab, host) = lab_and_host(Gpus::Both);
    add_amd_card(&host, "0 83 55");
    lab.enrol(&host, mode, &[]);
    host.set_gpus("driver hung");
    let server = lab.serve_every("1m");
    let early = lab.host_when(|host| host["gpus"][0]["utilization_percent"] == 55);
    assert_eq!(json!([early["gpus_pending"], early["error"]]), json!([true, null]));
    assert!(early["cpu_percent"].is_number());

    let status = || lab.json(&["status"])["hosts"][0].take();
    let named = within(Duration::from_secs(15), status, |host| !host["error"].is_null());
    assert!(says(&named["error"], "the NVIDIA driver has not answered"), "{named}");
    assert_eq!(json!([named["gpus_pending"], states(&named)]), json!([false, ["busy"]]));
    assert_eq!(calls(&host).len(), 1);

    drop(server);
    eventually(|| calls(&host), Vec::is_empty);
}

fn a_call_that_cannot_be_killed_is_not_repeated_after_a_reconnect(mode: Mode) {
    let (lab, host, server) = Lab::watching(mode, &[]);
    host.sh("mkfifo fifo");
    let holder = host.start("holder", LOCK_HOLDER);
    host.set_gpus("open /home/tester/fifo\ngpu\ngpu");
    let stuck = eventually(|| calls(&host), |calls| calls.iter().any(|call| call.ends_with('D')));

    drop(server);
    // With no server, `status` waits for the driver until it can name it.
    let status = lab.json(&["status"])["hosts"][0].take();
    assert!(says(&status["error"], "has not answered"), "{status}");
    assert_eq!(calls(&host), stuck);

    host.sh(&format!("kill {holder}"));
    lab.host_when(|host| states(host) == ["free", "free"]);
}

#[test]
fn an_agent_takes_its_commands_children_with_it() {
    let (lab, host) = lab_and_host(Gpus::None);
    lab.append(Lab::SETTINGS, "[hosts.gpu1]\ngpu_command = 'sleep 4321 | cat'\n");
    let server = lab.serve();
    let sleepers = || host.sh("pgrep -fx 'sleep 4321' || true").lines().count();
    eventually(sleepers, |count| *count == 1);
    drop(server);
    eventually(sleepers, |count| *count == 0);
}
