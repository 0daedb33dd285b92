//! `aggregator doctor`.

use std::fs;

use gpuwatch_tests::{Fate, Lab, Relay, eventually};
use serde_json::Value;

use super::Setup;
use crate::checks::{list, says, text};

in_every_setup!(a_healthy_host_passes_every_step);

/// The exit code, the report, and its step of this name.
fn examine(lab: &Lab, host: &str, step: &str) -> (i32, Value, Value) {
    let output = lab.run(&["doctor", host, "--json"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let check = list(&report["checks"]).iter().find(|check| check["name"] == step).cloned();
    (output.code.unwrap(), report.clone(), check.unwrap_or_else(|| panic!("{report}")))
}

fn a_healthy_host_passes_every_step(setup: Setup) {
    let (lab, host) = setup.lab();
    host.sh("seq -f 'step=%g loss=1' 9 >a.log");
    lab.append(Lab::SETTINGS, "logs = ['a.log']\n");
    let (code, report, logs) = examine(&lab, "gpu1", "log_access");
    let steps: Vec<&str> =
        list(&report["checks"]).iter().map(|check| text(&check["name"])).collect();
    assert_eq!(
        steps.join(" "),
        "name connection host_key login shell round_trips exec_permission agent gpu_source log_access"
    );
    assert_eq!((code, &report["round_trips"]["count"]), (0, &40.into()), "{report}");
    assert!(says(&report["checks"][8]["detail"], "2 GPUs by nvml"), "{report}");
    assert!(logs["result"] == "ok" && says(&logs["detail"], "1 log followed"), "{logs}");
}

#[test]
fn each_fault_is_put_at_its_step_with_its_culprit() {
    let (lab, host) = Lab::with_host();
    let expect = |name: &str, step: &str, (code, fault): (i32, &str), advice: &str| {
        let (exit_code, report, check) = examine(&lab, name, step);
        assert_eq!((exit_code, text(&check["fault"])), (code, fault), "{report}");
        assert!(
            says(&check["detail"], advice) && (code == 0 || report["fault"] == fault),
            "{report}"
        );
    };
    // The link is cut ever later, until that falls among the round trips.
    let _cut = Relay::to(&lab, &host, "cut", |number| Fate::CutAfter(4000 + 1000 * number));
    let said =
        eventually(|| lab.run(&["doctor", "cut"]).stdout, |said| said.contains("of 40 came back"));
    assert!(said.contains("The link is at fault, not the host"), "{said}");

    host.forbid_exec(true);
    expect("gpu1", "exec_permission", (0, "host"), "SSH-only mode is used");
    host.set_gpus("driver mismatch");
    expect("gpu1", "gpu_source", (1, "host"), "mismatch");
    host.sh("echo 'echo No shell for you; exit' >.bashrc");
    expect("gpu1", "shell", (1, "host"), "No shell for you");
    fs::write(host.path("authorized_keys"), "").unwrap();
    expect("gpu1", "login", (1, "settings"), "ssh-copy-id");
    fs::write(lab.path("known_hosts"), "").unwrap();
    expect("gpu1", "host_key", (1, "settings"), "once to accept it");
    host.stop_sshd();
    expect("gpu1", "connection", (1, "host"), "runs sshd");
    assert!(lab.run(&["doctor", "gpu1"]).stdout.contains("The host is at fault, not the link"));
    lab.append("ssh_config", "Prot 22\n");
    expect("gpu1", "name", (1, "settings"), "Bad configuration option");
}

#[test]
fn the_recipes_that_are_shown_are_the_ones_that_are_sent() {
    let (lab, host) = Lab::with_host();
    let shown = lab.run(&["doctor", "gpu1", "--show-recipes"]).ok();
    assert_eq!(super::logins(&host), 0);

    host.as_root("printf '#!/bin/dash\\ntee -a /tmp/sent | /bin/dash \"$@\"\\n' >/mnt/bin/sh; chmod 755 /mnt/bin/sh");
    lab.run(&["deploy-agent", "gpu1", "--ssh-only"]).ok();
    let sent =
        host.sh("sed \"s,/home/tester/\\(.*\\)/runs/[^']*,/home/USER/\\1/runs/HOST,\" /tmp/sent");
    let is_definition = |line: &&str| line.starts_with("    ") || line.ends_with("() {");
    let definitions: Vec<&str> = sent.lines().filter(is_definition).collect();
    assert!(definitions.len() > 50, "{sent}");
    for line in definitions {
        assert!(shown.contains(line), "{line:?} is not shown");
    }
}
