//! SSH-only mode against the agent: the same answers, for one round trip a poll.

use std::fs;

use gpuwatch_tests::{Account, Host, Lab, Mode, Running, eventually};
use serde_json::{Value, json};

use crate::checks::{drop_xid_gap, list, losses, stored};

/// What tells the modes apart. An agent's first logs can arrive with its first reading.
const BY_MODE: &str = "interval mode mode_reason agent_version cost backfilling";
/// What moves between two readings, of which only the type can be compared.
const MOVING: &str = "read_time last_write_time progress_time idle_seconds cpu_percent \
    memory_used_bytes swap_used_bytes load1 load5 load15 received_bytes_per_second \
    sent_bytes_per_second used_bytes available_bytes";

/// Adds the path of each field that differs.
fn compare(path: &str, agent: &Value, ssh: &Value, differences: &mut Vec<String>) {
    let name = path.rsplit('/').next().unwrap();
    let is_in = |names: &str| names.split(' ').any(|it| it == name);
    match (agent, ssh) {
        _ if is_in(BY_MODE) || name.starts_with("gpu_source") => {}
        (Value::Number(_), Value::Number(_)) if is_in(MOVING) && !path.contains("/gpus/") => {}
        (Value::Object(agent), Value::Object(ssh)) if agent.keys().eq(ssh.keys()) => {
            for (key, value) in agent {
                compare(&format!("{path}/{key}"), value, &ssh[key], differences);
            }
        }
        (Value::Array(agent), Value::Array(ssh)) if agent.len() == ssh.len() => {
            for (at, (agent, ssh)) in agent.iter().zip(ssh).enumerate() {
                compare(&format!("{path}/{at}"), agent, ssh, differences);
            }
        }
        _ if agent == ssh => {}
        _ => differences.push(format!("{path}: {agent} by the agent, {ssh} by the shell")),
    }
}

/// Starts jobs that each keep their log in another way, and returns how many give curves.
fn start_jobs(host: &Host) -> usize {
    host.set_gpus(&"gpu util=97 used=30112 temp=63 power=231400\n".repeat(8));
    host.sh("mkdir named logs; printf out/metrics.log >named/reopen");
    let jobs = [
        host.start("plain", "python3 -u train.py --api-key hunter2 >train.log"),
        host.start("piped", "python3 -u train.py 2>&1 | tee 'a log.txt'"),
        host.start("held", "python3 -u train.py --hold held.jsonl"),
        host.start("named", "python3 -u train.py --output-dir out"),
        host.start_as(Account::FromLdap, "job", "python3 train.py --hold /tmp/theirs.log"),
        host.start("silent", "python3 train.py"),
    ];
    (0..).zip(jobs).for_each(|(gpu, pid)| host.hold_gpu(gpu, pid));
    jobs.len() - 1
}

fn with_curves(runs: &[Value]) -> usize {
    runs.iter().filter(|run| losses(run) == 20).count()
}

#[test]
fn both_modes_give_the_same_json_field_by_field() {
    let (lab, host) = Lab::with_host();
    let curves = start_jobs(&host) + 1;
    host.sh("seq -f 'step=%g loss=1' 20 >logs/a.log");
    lab.enrol(&host, Mode::Agent, &["--log", "logs/*.log", "--log", "missing.log"]);
    lab.runs_when(|runs| with_curves(runs) == curves);

    // With no server, each command reads the host afresh.
    let [agent, ssh] = [Mode::Agent, Mode::Ssh].map(|mode| {
        lab.enrol(&host, mode, &[]);
        let (mut status, mut runs) = (lab.json(&["status"]), lab.json(&["runs"])["runs"].take());
        assert_eq!(status["hosts"][0]["mode"], mode.name());
        assert_eq!(status["summary"]["running_runs"], Value::Null);
        assert_eq!(with_curves(list(&runs)), curves);
        status["hosts"][0]["gpus"].as_array_mut().unwrap().iter_mut().for_each(drop_xid_gap);
        // With no process, a run starts when it is first seen.
        runs[curves]["start_time"].take();
        let curves = Vec::from_iter(list(&runs).iter().map(|run| stored(&lab, run)));
        json!({ "status": status, "runs": runs, "curves": curves, "discover": lab.json(&["discover", "gpu1"]) })
    });
    let mut differences = Vec::new();
    compare("", &agent, &ssh, &mut differences);
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn a_poll_is_one_round_trip_on_one_channel_with_any_number_of_gpus_and_logs() {
    let (lab, host) = Lab::with_host();
    host.configure_sshd("MaxSessions 1");
    host.sh("echo 'tee steps | sh; exit' >.bashrc");
    let curves = start_jobs(&host) + 40 + 1;
    host.sh("for n in $(seq 40); do mkdir -p logs/$((n % 5)); seq -f 'step=%g loss=1' 20 >logs/$((n % 5))/$n.log; done
             tmux new-session -d 'python3 /mnt/train.py' >/dev/null 2>&1");
    let patterns = ["logs/0/*.log", "logs/1/*.log", "logs/[234]/*.log", "missing.log"];
    let flags = Vec::from_iter(patterns.iter().flat_map(|it| ["--log", it]).chain(["--tmux"]));
    let _server = lab.watch(&host, Mode::Ssh, &flags);
    lab.runs_when(|runs| with_curves(runs) == curves);

    // The shell is sent nothing more until it has echoed the marker that ends a step.
    let steps = || {
        let sent = fs::read_to_string(host.path("/home/tester/steps")).unwrap();
        let mut steps = Vec::from_iter(sent.split("\necho gw").map(String::from));
        steps.pop();
        steps
    };
    let is_poll = |step: &String| step.contains("\ngw_poll ");
    let after_polls = |count: usize| {
        let first = steps().len();
        eventually(|| steps()[first..].iter().filter(|it| is_poll(it)).count(), |it| *it >= count);
        steps().split_off(first)
    };
    // A new process is looked at again until it is two seconds old.
    after_polls(6);
    host.sh("seq -f 'step=%g loss=1' 21 25 | tee -a logs/*/*.log");
    let settled = after_polls(24);
    assert_eq!(settled.iter().find(|step| !is_poll(step)), None);
    for call in ["gw_reads ", "gw_open_files ", "gw_list ", "capture-pane"] {
        let is_due = |step: &String| step.contains(call);
        assert!(settled.iter().any(is_due), "no {call} was due");
    }
    lab.runs_when(|runs| runs.iter().filter(|run| losses(run) == 25).count() == 40);
    assert_eq!(host.as_root("grep -c Accepted /mnt/sshd.log"), "2\n", "to enrol, and to serve");
}

#[test]
fn polls_are_three_seconds_apart_by_default() {
    let (lab, host) = Lab::with_host();
    lab.enrol(&host, Mode::Ssh, &[]);
    let server = Running::start(&mut lab.command(&["serve", "--listen", "127.0.0.1:0"]));
    server.line(|line| line.starts_with("Serving"));
    let after = |time: f64| {
        let read_time = |host: &Value| host["read_time"].as_f64().unwrap_or(0.0);
        read_time(&lab.host_when(|host| read_time(host) > time))
    };
    let first = after(0.0);
    let gap = (after(after(first)) - first) / 2.0;
    assert!((2.0..4.0).contains(&gap), "{gap}");
}

#[test]
fn a_slow_link_only_makes_a_backlog_take_longer() {
    let (lab, host) = Lab::with_host();
    host.sh("seq -f 'step=%.0f loss=0.5 and some words that fill the line up' 14000 >a.log");
    lab.enrol(&host, Mode::Ssh, &[]);
    // 60 KB a second, with no more buffer than a pipe's.
    let throttle = "import os, time
while bytes := os.read(0, 6000): os.write(1, bytes); time.sleep(len(bytes) / 60000)";
    host.sh(&format!("echo '{throttle}' >link; echo 'sh | python3 link; exit' >.bashrc"));
    lab.append(Lab::SETTINGS, "logs = ['a.log']\n");
    let _server = lab.serve();
    lab.run_when(|run| {
        assert_eq!(run["notes"], json!([]));
        losses(run) == 14_000
    });
}
