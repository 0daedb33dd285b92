//! Changes of mode, outages and restarts. None loses or repeats a point.

use gpuwatch_tests::{Gpus, Lab, Mode, eventually};
use rustix::process::Signal;
use serde_json::json;

use crate::checks::{assert_equals_log, losses, says, steps};

const LOG: &str = "/home/tester/job/train.log";
const ENDLESS_JOB: &str = "python3 -u train.py --steps 100000 --pace 0.02 >train.log";

in_both_modes!(
    a_lost_host_is_unknown_until_it_is_back,
    a_job_that_ends_while_the_aggregator_is_dead_is_read_to_its_end,
    a_job_that_ends_during_an_outage_is_read_to_its_end,
    crashes_in_the_middle_of_a_busy_log_lose_and_repeat_nothing,
    with_no_server_the_same_runs_and_curves_are_found,
);

#[test]
fn ssh_only_writes_nothing_to_the_host() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.hold_gpu(0, host.start("job", "python3 -u train.py >train.log"));
    eventually(|| host.sh("cat job/train.log"), |log| log.contains("step 20/"));
    // A file that came and went would still change its directory.
    let changes = || host.as_root("find /home /tmp /dev/shm -printf '%p %C@\\n'");
    let before = changes();

    lab.enrol(&host, Mode::Ssh, &[]);
    let _server = lab.serve();
    lab.run_when(|run| losses(run) == 20);
    assert_eq!(changes(), before);
}

#[test]
fn the_agent_is_tried_again_and_takes_over_the_run() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.forbid_exec(true);
    lab.append(Lab::SETTINGS, "agent_retry = '1s'\n");
    assert_eq!(lab.enrol(&host, Mode::Agent, &[])["mode"], "ssh");
    let _server = lab.serve();
    let pid = host.start("job", ENDLESS_JOB);
    let before = lab.run_when(|run| losses(run) > 10);

    host.forbid_exec(false);
    lab.host_when(|host| host["mode"] == "agent" && host["mode_reason"].is_null());
    host.sh(&format!("kill {pid}"));
    let after = lab.run_when(|run| run["state"] == "ended");
    assert_eq!(after["id"], before["id"]);
    assert_equals_log(&lab, &after, &host, LOG);
}

#[test]
fn an_agent_that_keeps_dying_gives_way_to_the_recipes() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    let pid = host.start("job", ENDLESS_JOB);
    let before = lab.run_when(|run| losses(run) > 10);

    let status = lab.host_when(|status| {
        host.sh("pkill -KILL -f '^/home/tester/.cache/gpuwatch/agent-[^ ]*[0-9a-f]$' || true");
        status["mode"] == "ssh"
    });
    assert!(says(&status["mode_reason"], "the agent keeps dying"), "{status}");
    host.sh(&format!("kill {pid}"));
    let after = lab.run_when(|run| run["state"] == "ended");
    assert_eq!(after["id"], before["id"]);
    assert_equals_log(&lab, &after, &host, LOG);
}

fn a_lost_host_is_unknown_until_it_is_back(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.hold_gpu(0, host.start("job", "python3 -u train.py --pause-after 5 >train.log"));
    lab.run_when(|run| losses(run) == 5);

    host.stop_sshd();
    let lost = lab.host_when(|host| says(&host["error"], "cannot connect"));
    let gpu = &lost["gpus"][1];
    assert_eq!(
        json!([lost["online"], lost["cpu_percent"], gpu["state"], gpu["utilization_percent"]]),
        json!([false, null, "unknown", null])
    );
    lab.run_when(|run| run["state"] == "unknown");

    host.sh("touch job/go");
    host.start_sshd();
    let run = lab.run_when(|run| run["state"] == "running" && losses(run) >= 20);
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=20));
    assert_eq!(lab.host_when(|_| true)["mode"], mode.name());
}

fn a_job_that_ends_while_the_aggregator_is_dead_is_read_to_its_end(mode: Mode) {
    let (lab, host, mut server) = Lab::watching(mode, &[]);
    host.start(
        "job",
        "python3 -u train.py --steps 900 --last 500 --pause-after 7 --then crash >train.log 2>&1",
    );
    let before = lab.run_when(|run| losses(run) == 7);
    lab.await_stored("/job/train.log");
    server.process.signal(Signal::KILL);
    server.process.exit_code();
    host.sh("touch job/go");
    eventually(|| host.sh("pgrep python3 || true"), String::is_empty);

    let _server = lab.serve();
    let after =
        lab.run_when(|run| !["running", "unknown"].map(Some).contains(&run["state"].as_str()));
    assert_eq!(
        json!([after["id"], after["state"], after["outcome"]]),
        json!([before["id"], "failed", "traceback"])
    );
    assert_eq!(steps(&lab, &after), Vec::from_iter(1..=500));
}

fn a_job_that_ends_during_an_outage_is_read_to_its_end(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.start("job", "python3 -u train.py --steps 500 --pause-after 7 --then exit >train.log");
    lab.run_when(|run| losses(run) == 7);
    host.stop_sshd();
    lab.run_when(|run| run["state"] == "unknown");
    host.sh("touch job/go");
    eventually(|| host.sh("pgrep python3 || true"), String::is_empty);

    host.start_sshd();
    let run = lab.run_when(|run| run["state"] == "finished");
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=500));
}

#[test]
fn a_job_that_ends_while_the_agent_is_dead_is_read_to_its_end() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u train.py --steps 500 --pause-after 7 --then exit >train.log");
    lab.run_when(|run| losses(run) == 7);
    let agents: String = host.agents().iter().map(|(pid, _)| format!(" {pid}")).collect();
    host.sh(&format!("kill -STOP {agents}; touch job/go"));
    eventually(|| host.sh("pgrep python3 || true"), String::is_empty);

    host.sh(&format!("kill -KILL {agents}"));
    let run = lab.run_when(|run| run["state"] == "finished");
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=500));
}

fn crashes_in_the_middle_of_a_busy_log_lose_and_repeat_nothing(mode: Mode) {
    let (lab, host, mut server) = Lab::watching(mode, &[]);
    let (pid, mut seen) = (host.start("job", ENDLESS_JOB), 0);
    for _ in 0..3 {
        seen = losses(&lab.run_when(|run| run["state"] == "running" && losses(run) > seen + 10));
        lab.await_stored(LOG);
        server.process.signal(Signal::KILL);
        server.process.exit_code();
        server = lab.serve();
    }
    host.sh(&format!("kill {pid}"));
    assert_equals_log(&lab, &lab.run_when(|run| run["state"] == "ended"), &host, LOG);
}

fn with_no_server_the_same_runs_and_curves_are_found(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.start("job", "python3 -u train.py --pause-after 5 >train.log");
    lab.enrol(&host, mode, &[]);
    assert_eq!(lab.json(&["status"])["hosts"][0]["online"], true);
    let alone = lab.run_when(|run| losses(run) == 5);
    assert!(!lab.path(".local/state").exists(), "nothing is stored without a server");

    let server = lab.serve();
    assert_eq!(lab.run_when(|run| losses(run) == 5)["id"], alone["id"]);
    drop(server);

    // Five points are now on record, and the rest only in the log.
    host.sh("touch job/go");
    eventually(|| host.sh("cat job/train.log"), |log| log.contains("step 20/"));
    assert_eq!(steps(&lab, &alone), Vec::from_iter(1..=20));
}
