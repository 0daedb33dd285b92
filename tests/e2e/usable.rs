//! A GPU is offered only if a job would start on it, and by a name that the job's launcher takes.

use std::fs;

use gpuwatch_tests::{Account, Lab, Mode, eventually};
use serde_json::{Value, json};

use crate::{
    checks::{list, says, text},
    gpu_sources::{add_amd_card, each},
    readings::states,
};

in_both_modes!(
    neither_a_compute_mode_nor_a_pending_repair_is_overlooked,
    a_gpu_is_busy_from_the_moment_that_a_job_has_a_context,
    a_desktop_is_no_use_of_a_gpu_and_rendering_and_mps_clients_are,
    no_gpu_is_offered_once_the_drivers_package_is_upgraded,
    nvidias_gpus_are_given_by_index_unless_that_could_mislead,
    amds_gpus_are_given_by_rocms_names_and_only_if_the_login_may_use_them,
);

fn neither_a_compute_mode_nor_a_pending_repair_is_overlooked(mode: Mode) {
    let (lab, host) = Lab::with_host();
    let gpus = "gpu mode=3\ngpu mode=2\ngpu remap=1\ngpu remap=2\ngpu recovery=1";
    for (driver, last) in [("590.48.01", "broken"), ("535.183.01", "free")] {
        host.set_gpus(&format!("driver {driver}\n{gpus}"));
        let status = lab.enrol(&host, mode, &[]);
        assert_eq!(states(&status), ["free", "prohibited", "broken", "broken", last]);
    }
    host.set_gpus(&format!("{gpus}\nprocess 0 1 300"));
    let status = lab.enrol(&host, mode, &[]);
    assert_eq!(status["gpus"][0]["compute_mode"], "exclusive");
    lab.run(&["free"]).fails_saying(&["GPU 0: busy", "GPU 1: prohibited", "GPUs 2,3,4: broken"]);
}

fn a_gpu_is_busy_from_the_moment_that_a_job_has_a_context(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let pid = host.start_as(Account::Neighbour, "job", "python3 train.py --steps 0");
    host.set_gpus(&format!("gpu used=430\ngpu\nprocess 0 {pid} 424"));
    let status = lab.host_when(|host| host["gpus"][0]["users"][0]["name"] == "neighbour");
    assert_eq!(states(&status), ["busy", "free"]);
    lab.run(&["free", "-n", "2"]).fails_saying(&["GPU 0: busy"]);
    host.set_gpus("gpu\ngpu");
    lab.host_when(|host| states(host) == ["free", "free"]);
}

fn a_desktop_is_no_use_of_a_gpu_and_rendering_and_mps_clients_are(mode: Mode) {
    let (lab, host) = Lab::with_host();
    let start = |account, name: &str| {
        let command = format!("bash -c 'exec -a {name} sleep 600'");
        host.start_as(account, "job", &command)
    };
    let xorg = start(Account::FromLdap, "/usr/lib/xorg/Xorg");
    let server = start(Account::FromLdap, "nvidia-cuda-mps-server");
    let (blender, client) = (start(Account::Neighbour, "blender"), start(Account::Tester, "fit"));
    host.set_gpus(&format!(
        "gpu used=540 total=8192\ngpu used=3000 total=8192\ngpu used=930
         graphics 0 {xorg} 536\ngraphics 1 {blender} 2990\nprocess 2 {server} 30\nmps 2 {client} 890"
    ));
    let _server = lab.watch(&host, mode, &[]);
    let status = lab.host_when(|_| true);
    assert_eq!(states(&status), ["free", "busy", "busy"]);
    let of_each = |key, pointer| {
        Value::from_iter(list(&status["gpus"]).iter().map(|gpu| each(&gpu[key], pointer)))
    };
    let kinds = json!([["display"], ["graphics"], ["mps_server", "mps_client"]]);
    assert_eq!(of_each("processes", "/kind"), kinds);
    assert_eq!(of_each("users", "/name"), json!([[], ["neighbour"], ["tester"]]));
    let mut runs = lab.runs_when(|runs| runs.len() >= 2);
    runs.sort_by_key(|run| run["pid"].as_u64());
    assert_eq!(each(&runs.into(), "/pid"), json!([blender, client]));
    assert_eq!(lab.json(&["free"])["gpus"], json!([0]));
}

fn no_gpu_is_offered_once_the_drivers_package_is_upgraded(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.set_gpus("driver mismatch\ngpu\ngpu");
    host.replace_library();
    let status = lab.host_when(|host| says(&host["error"], "version mismatch"));
    assert_eq!(states(&status), ["unknown", "unknown"]);
    lab.run(&["free"]).fails_saying(&["unknown"]);
}

fn nvidias_gpus_are_given_by_index_unless_that_could_mislead(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.set_gpus("gpu util=90\ngpu\ngpu");
    let uuids = each(&lab.enrol(&host, mode, &[])["gpus"], "/uuid");
    let by_uuid = format!("{},{}", text(&uuids[1]), text(&uuids[2]));
    let by_uuid = json!({ "CUDA_VISIBLE_DEVICES": by_uuid });
    let offer = |flags: &[&str]| lab.json(&[&["free", "-n", "2"], flags].concat())["env"].take();
    let by_index = json!({ "CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1,2" });
    assert_eq!([offer(&[]), offer(&["--uuids"])], [by_index, by_uuid.clone()]);
    for first in ["lost=1", "hidden=1"] {
        host.set_gpus(&format!("gpu {first}\ngpu\ngpu"));
        assert_eq!(offer(&[]), by_uuid, "{first}");
    }
}

fn amds_gpus_are_given_by_rocms_names_and_only_if_the_login_may_use_them(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.set_gpus("driver unloaded");
    ["1 83 0", "2 a3 0", "3 c3 0"].into_iter().for_each(|card| add_amd_card(&host, card));
    // The first card is outside the login's device cgroup, and KFD knows the last by another id.
    host.as_root(
        "cd /sys/class/kfd/kfd/topology/nodes; chmod 0 8/*; echo unique_id 4660 >>6/properties",
    );
    assert_eq!(states(&lab.enrol(&host, mode, &[])), ["prohibited", "free", "free"]);
    let names = "GPU-00000000000000a3,GPU-0000000000001234";
    assert_eq!(
        lab.json(&["free", "-n", "2"])["env"],
        json!({ "ROCR_VISIBLE_DEVICES": names, "HIP_VISIBLE_DEVICES": "0,1" })
    );
}

#[test]
fn a_fault_outlasts_a_reconnection_and_a_restart_until_the_host_is_paused_for_its_reset() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    host.set_gpus("gpu\ngpu\nxid 1 109");
    let is_remembered = |host: &Value| host["online"] == true && states(host) == ["free", "broken"];
    lab.host_when(is_remembered);
    host.stop_sshd();
    lab.host_when(|host| host["online"] == false);
    host.start_sshd();
    assert!(is_remembered(&lab.host_when(|host| host["gpus"][0]["state"] == "free")));

    let saved = || fs::read_to_string(lab.path(".local/state/gpuwatch/faults.json")).ok();
    eventually(saved, Option::is_some);
    drop(server);
    lab.run(&["free", "-n", "2"]).fails_saying(&["GPU 1: broken"]);
    let _server = lab.serve();
    let status = lab.host_when(|host| host["gpus"][0]["state"] == "free");
    assert!(says(&status["gpus"][1]["fault"], "Xid 109"), "{status}");

    lab.run(&["pause", "gpu1"]).ok();
    lab.run(&["resume", "gpu1"]).ok();
    lab.host_when(|host| states(host) == ["free", "free"]);
}
