//! The last release is replaced while it serves, with live jobs, a token, a claim and a push agent.

use std::{env, mem, path::Path};

use gpuwatch_tests::{Gpus, Lab, Mode, eventually, run};
use rustix::process::Signal;
use serde_json::{Value, json};

const CSV_JOB: &str = r#"import os, time
log = open("metrics.csv", "w", buffering=1)
print("step,loss,accuracy", file=log)
for step in range(1, 31):
    print(step, round(1 / step, 4), step / 50, sep=",", file=log)
    while step % 10 == 0 and not os.path.exists(f"after{step}"): time.sleep(0.05)"#;

/// Each run's id, host and state, once all have this many points.
fn runs_with(lab: &Lab, points: u64) -> Vec<Value> {
    let runs = lab.runs_when(|runs| {
        runs.len() == 2 && runs.iter().all(|run| run["latest"][0]["count"] == points)
    });
    runs.iter().map(|run| json!([run["id"], run["host"], run["state"]])).collect()
}

fn points(json: &Value) -> Vec<Value> {
    let curves = json["series"].as_array().unwrap().iter();
    let of_curve = |curve: &Value| {
        let points = curve["points"].as_array().unwrap().iter();
        Value::from_iter(points.map(|it| json!([curve["name"], it["step"], it["value"]])))
    };
    curves.map(of_curve).collect()
}

#[test]
fn a_running_lab_is_upgraded_with_nothing_lost() {
    let mut lab = Lab::default();
    let released = env::var("GPUWATCH_RELEASED").expect("run tests/upgrade");
    let current = mem::replace(&mut lab.aggregator, Path::new(&released).into());
    let (url, hosts) = (lab.fix_address(), ["gpu1", "gpu2"].map(|it| lab.add_host(it, Gpus::Both)));
    hosts[0].set_gpus("gpu\ngpu");
    let mut server = lab.watch(&hosts[0], Mode::Agent, &[]);
    lab.run(&["deploy-agent", "gpu2", "--push", &url]).ok();
    for host in &hosts {
        host.sh(&format!("mkdir job; cat >job/train.py <<'END'\n{CSV_JOB}\nEND"));
        host.hold_gpu(0, host.start("job", "python3 train.py"));
    }
    let before = runs_with(&lab, 10);
    let token = lab.json(&["token", "create", "guest", "--role", "viewer"])["token"].take();
    let claim = lab.json(&["free", "gpu1", "--claim", "1h"])["claim"].take();
    let readings = |lab: &Lab| lab.json(&["history", "gpu2", "--step", "0"])["times"].take();
    let first_reading = eventually(|| readings(&lab)[0].clone(), Value::is_number);

    server.process.signal(Signal::TERM);
    server.process.exit_code();
    hosts.iter().for_each(|host| drop(host.sh("touch job/after10")));
    lab.aggregator = current;
    let server = lab.serve();
    eventually(|| runs_with(&lab, 20), |runs| *runs == before);

    // The old push agent has served so far. The new one has another version of the parser.
    lab.run(&["deploy-agent", "gpu2", "--push", &url]).ok();
    hosts.iter().for_each(|host| drop(host.sh("touch job/after20")));
    eventually(|| runs_with(&lab, 30), |runs| *runs == before);
    for (run, host) in before.iter().zip(&hosts) {
        let log = host.path("home/tester/job/metrics.csv");
        let stored = lab.json(&["curves", run[0].as_str().unwrap(), "--all"]);
        assert_eq!(points(&stored), points(&lab.json(&["parse", log.to_str().unwrap()])));
    }
    assert_eq!(readings(&lab)[0], first_reading);
    let mut status = lab.command(&["status", "--json", "--server", &server.address]);
    let status = run(status.env("GPUWATCH_TOKEN", token.as_str().unwrap())).json();
    let id = claim["id"].as_str().unwrap();
    assert!(status["hosts"][0]["gpus"][1]["claim"].to_string().contains(id), "{status}");
}
