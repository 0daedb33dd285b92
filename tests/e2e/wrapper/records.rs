//! What is recorded of a job, and how it becomes a run.

use gpuwatch_tests::{Lab, Mode, Receiver, eventually};
use serde_json::{Value, json};

use super::{RECORDS, host_with_aggregator};
use crate::checks::{losses, says, steps, text};

in_both_modes!(
    a_job_is_one_run_with_its_name_its_curve_and_its_status,
    a_job_that_nobody_watched_is_there_afterwards_and_once,
    a_shells_exit_code_0_does_not_outweigh_the_log,
);

fn named<'a>(runs: &'a [Value], name: &str) -> &'a Value {
    runs.iter().find(|run| run["name"] == name).unwrap_or(&Value::Null)
}

#[test]
fn the_record_and_the_log_are_the_owners_alone_and_old_ones_expire() {
    let (_lab, host) = host_with_aggregator();
    let commit = host.sh(
        "git init -q job; cd job; git -c user.name=t -c user.email=t@t commit -qm first --allow-empty
         aggregator run --name old true; touch -d '31 days ago' ~/.local/state/gpuwatch/runs/*/*
         aggregator run --name new -- sh -c 'echo hello; exit 7' --api-key hunter2hunter2 >/dev/null || git rev-parse HEAD",
    );
    assert_eq!(
        host.sh(&format!("stat -c %a {RECORDS} {RECORDS}/*; cat {RECORDS}/*.log")),
        "700\n600\n600\nhello\n"
    );
    let record = host.sh(&format!("cat {RECORDS}/*.run"));
    for line in [
        "command=sh -c",
        "name=new\n",
        "directory=/home/tester/job\n",
        "start_time=",
        "exit_code=7\n",
    ] {
        assert!(record.contains(line), "{record}");
    }
    assert!(
        record.contains(&format!("git_commit={commit}")) && !record.contains("hunter2"),
        "{record}"
    );
}

/// With no pidfd to go by, and through a shell script whose own output is a log too.
fn a_job_is_one_run_with_its_name_its_curve_and_its_status(mode: Mode) {
    let (lab, host) = host_with_aggregator();
    host.age_kernel();
    let _server = lab.watch(&host, mode, &[]);
    host.start(
        "job",
        "aggregator run --name wide -- sh -c 'python3 train.py --pause-after 5; exit 7' >nohup.out",
    );
    let live = lab.run_when(|run| losses(run) == 5);
    assert_eq!(
        json!([live["name"], live["state"], live["user"]]),
        json!(["wide", "running", "tester"])
    );
    host.sh("touch job/go job/stop");

    let run = lab.run_when(|run| run["end_time"].is_number());
    assert_eq!(
        json!([run["id"], run["state"], run["exit_code"]]),
        json!([live["id"], "failed", 7])
    );
    assert_eq!((steps(&lab, &run), &run["logs"]), (Vec::from_iter(1..=20), &json!([run["log"]])));
    assert!(lab.run(&["logs", "wide"]).ok().contains("step 20/20"));
}

fn a_job_that_nobody_watched_is_there_afterwards_and_once(mode: Mode) {
    let (lab, host) = host_with_aggregator();
    let receiver = Receiver::webhook(&lab, "hook", "");
    let server = lab.watch(&host, mode, &[]);
    host.start("job", "aggregator run --name seen -- python3 train.py --last 9");
    let seen = lab.run_when(|run| losses(run) == 9);
    drop(server);
    host.sh(
        "cd job; touch stop; aggregator run --name good -- python3 train.py --steps 30000 >/dev/null
         aggregator run --name bad -- python3 train.py --then crash >/dev/null 2>&1 || true",
    );
    eventually(
        || host.sh(&format!("cat {RECORDS}/*.run | grep -c exit_code")),
        |count| count == "3\n",
    );

    let check = |lab: &Lab| {
        let runs = lab
            .runs_when(|runs| runs.len() == 3 && runs.iter().all(|it| it["end_time"].is_number()));
        let facts = |name| {
            let run = named(&runs, name);
            json!([run["state"], run["exit_code"], losses(run)])
        };
        let expected =
            [json!(["finished", 0, 9]), json!(["finished", 0, 30_000]), json!(["failed", 1, 20])];
        assert_eq!(["seen", "good", "bad"].map(facts), expected);
        assert_eq!(named(&runs, "seen")["id"], seen["id"]);
        assert!(says(&named(&runs, "bad")["cause"]["text"], "shapes do not match"));
        runs
    };
    let with_no_server = check(&lab);
    let server = lab.serve();
    let first = check(&lab);
    assert_eq!(text(&named(&first, "bad")["id"]), text(&named(&with_no_server, "bad")["id"]));
    receiver.expect(&lab, &["raised run_failed"]);
    drop(server);
    let _server = lab.serve();
    lab.host_when(|host| host["online"] == true && host["backfilling"] == false);
    // What the kill left unsaved has been read again, and its time estimated again.
    let untimed = |mut runs: Vec<Value>| {
        runs.iter_mut().for_each(|run| drop(run["progress_time"].take()));
        runs
    };
    assert_eq!(untimed(check(&lab)), untimed(first));
    receiver.expect(&lab, &["raised run_failed"]);
}

#[test]
fn deploy_agent_says_how_to_run_a_job_with_the_agent_alone() {
    let (lab, host) = Lab::with_host();
    let said = lab.run(&["deploy-agent", "gpu1"]).stderr;
    let command = said.lines().find(|line| line.ends_with("run -- python train.py")).unwrap();
    host.sh("mkdir job; cp /mnt/train.py job");
    host.sh(&format!(
        "cd job; {} --then crash || [ $? = 1 ]",
        command.replace("python", "python3")
    ));
    let run = lab.run_when(|_| true);
    assert_eq!(
        json!([run["name"], run["state"], run["exit_code"], losses(&run)]),
        json!(["train.py", "failed", 1, 20])
    );
}

fn a_shells_exit_code_0_does_not_outweigh_the_log(mode: Mode) {
    let (lab, host) = host_with_aggregator();
    let _server = lab.watch(&host, mode, &[]);
    host.sh(r"mkdir job; cd job; printf '#!/bin/sh\npython3 train.py $*\necho bye\n' >go-on; chmod +x go-on");
    let jobs = [
        ("good", "./go-on --pause-after 5", json!(["finished", 0])),
        ("crashed", "./go-on --pause-after 5 --then crash", json!(["failed", null])),
        ("piped", "bash -c 'python3 train.py --last 9 | tee'", json!(["ended", null])),
        ("followed", "bash -c 'python3 train.py --last 9; exec date'", json!(["ended", null])),
        ("replaced", "bash -c 'exec python3 train.py --last 9'", json!(["finished", 0])),
    ];
    for (name, command, _) in &jobs {
        host.start("job", &format!("aggregator run --name {name} -- {command}"));
    }
    lab.runs_when(|runs| runs.iter().filter(|run| losses(run) >= 5).count() == jobs.len());
    host.sh("touch job/go job/stop");
    let runs = lab.runs_when(|runs| runs.iter().all(|run| run["end_time"].is_number()));
    for (name, _, expected) in jobs {
        let run = named(&runs, name);
        assert_eq!(json!([run["state"], run["exit_code"]]), expected, "{name}");
    }
}

#[test]
fn a_job_that_died_unseen_with_its_wrapper_ended_when_its_log_did() {
    let (lab, host) = host_with_aggregator();
    host.sh(&format!(
        "aggregator run -- sh -c 'echo step 1/9 loss=1; until grep -q ^process= $GPUWATCH_RUN; do sleep 0.1; done; kill -9 $PPID' || true
         sed -i \"s/^start_time=.*/start_time=$(date -d '2 hours ago' +%s)/\" {RECORDS}/*.run
         touch -d '1 hour ago' {RECORDS}/*.log"
    ));
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let run = lab.run_when(|run| run["end_time"].is_number());
    let seconds = run["end_time"].as_f64().unwrap() - run["start_time"].as_f64().unwrap();
    assert!((seconds - 3600.0).abs() < 5.0 && run["name"] == "sh", "{run}");
}

#[test]
fn a_young_script_is_known_to_have_run_out_of_memory_though_it_is_slow_to_exit() {
    let (_lab, host) = host_with_aggregator();
    host.as_root(
        "echo oom_kill 3 >/mnt/vmstat; chmod 666 /mnt/vmstat; mount --bind /mnt/vmstat /proc/vmstat",
    );
    host.sh("aggregator run -- sh -c 'sleep 1; echo oom_kill 4 1<>/mnt/vmstat; sleep 1; exit 137' || true");
    assert!(host.sh(&format!("cat {RECORDS}/*.run")).contains("oom_kill=true\n"));
}
