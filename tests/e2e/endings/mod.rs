//! How runs end and hang, on each kind of host.

mod advice;
mod frameworks;
mod hangs;
mod statuses;

use gpuwatch_tests::{Host, Lab, Mode, Server};
use serde_json::{Value, json};

use crate::checks::{list, text};

/// Python that prints steps of 40, and waits for a file.
const PRELUDE: &str = "import os, pathlib, subprocess, sys, threading, time, traceback
def steps(first, last):
    for step in range(first, last + 1): print(f'step {step}/40 loss={2 / step:.4f}')
def wait_for(name):
    while not pathlib.Path(name).exists(): time.sleep(0.05)
";

/// One machine under two names, so that each job is seen by the agent and in SSH-only mode.
struct Both {
    lab: Lab,
    host: Host,
    _server: Server,
}

impl Both {
    const NAMES: [&str; 2] = ["gpu1", "plain"];

    fn start(settings: &str) -> Self {
        let (lab, host) = Lab::with_host();
        lab.append(Lab::SETTINGS, settings);
        lab.alias("plain", host.port, &format!("IdentityFile {}", lab.path("key").display()));
        lab.run(&["deploy-agent", "plain", "--ssh-only"]).ok();
        let _server = lab.watch(&host, Mode::Agent, &[]);
        Self { lab, host, _server }
    }

    /// Waits for both views of the job to be right, and returns them, the agent's first.
    #[track_caller]
    fn runs_when(&self, pid: u32, is_right: impl Fn(&Value) -> bool) -> [Value; 2] {
        Self::NAMES.map(|name| run_when(&self.lab, (name, pid), &is_right))
    }
}

/// Writes `train.py` in a directory of the tester's, after the [`PRELUDE`].
fn write(host: &Host, directory: &str, code: &str) {
    host.sh(&format!(
        "mkdir -p {directory}; cat >{directory}/train.py <<'END'\n{PRELUDE}{code}\nEND"
    ));
}

/// Starts that code as people do, with its output in a buffer.
fn start(host: &Host, directory: &str, code: &str) -> u32 {
    write(host, directory, code);
    host.start(directory, "nohup python3 train.py >train.log 2>&1")
}

#[track_caller]
fn run_when(lab: &Lab, (host, pid): (&str, u32), is_right: impl Fn(&Value) -> bool) -> Value {
    let find = || {
        let runs = lab.json(&["runs"]);
        list(&runs["runs"]).iter().find(|run| run["host"] == host && run["pid"] == pid).cloned()
    };
    gpuwatch_tests::eventually(find, |run| run.as_ref().is_some_and(&is_right)).unwrap()
}

fn has_log(run: &Value) -> bool {
    run["log"].is_string()
}

fn has_ended(run: &Value) -> bool {
    run["end_time"].is_number()
}

/// Its state, outcome, exit code and signal.
fn ending(run: &Value) -> Value {
    json!([run["state"], run["outcome"], run["exit_code"], run["signal"]])
}

fn why(lab: &Lab, run: &Value) -> String {
    lab.run(&["why", text(&run["id"])]).ok()
}
