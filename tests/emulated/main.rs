//! The agent for the other architecture, under qemu-user. It needs an aggregator that carries both,
//! so `tests/installs` runs it.

use std::{env::consts::ARCH, fs, process::Command};

use gpuwatch_tests::{Lab, Mode, repository, run};
use serde_json::json;

const OTHER: &str = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };

#[test]
fn it_is_deployed_and_gives_gpus_owners_and_curves() {
    let (lab, host) = Lab::with_host();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(host.path("emulate.so"));
    run(cc.arg(repository().join("tests/host/emulate.c"))).ok();
    let uname = format!("#!/bin/sh\n/bin/uname \"$@\" | sed s/{ARCH}/{OTHER}/\n");
    fs::write(host.path("bin/uname"), uname).unwrap();
    host.as_root("chmod 755 /mnt/bin/uname");
    host.sh("echo export LD_PRELOAD=/mnt/emulate.so >.bashrc");
    host.set_gpus("gpu util=97 used=61440\ngpu");
    host.hold_gpu(0, host.start("job", "python3 -u train.py --steps 500 >train.log"));

    let _server = lab.watch(&host, Mode::Agent, &[]);
    let is_agent = |command: &str| {
        command.starts_with(&format!("/usr/bin/qemu-{OTHER} ")) && command.contains("/agent-")
    };
    assert!(host.processes().iter().any(|process| is_agent(&process.command)));
    let status = lab.host_when(|host| host["gpus"][0]["processes"][0]["user"] == "tester");
    let gpus = &status["gpus"];
    assert_eq!(
        json!([status["mode"], gpus[0]["utilization_percent"], gpus[1]["state"]]),
        json!(["agent", 97, "free"])
    );

    let run = lab.run_when(|run| run["latest"][0]["count"] == 500);
    let log = host.path("/home/tester/job/train.log");
    let losses = |arguments: &[&str]| {
        let points = lab.json(arguments)["series"][0]["points"].take();
        Vec::from_iter(points.as_array().unwrap().iter().map(|it| json!([it["step"], it["value"]])))
    };
    let stored = losses(&["curves", run["id"].as_str().unwrap(), "--all"]);
    assert_eq!((stored.len(), stored), (500, losses(&["parse", log.to_str().unwrap()])));
}
