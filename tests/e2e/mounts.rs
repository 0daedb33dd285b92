//! A mount that hangs: a FUSE filesystem whose server is stopped.

use std::time::Duration;

use gpuwatch_tests::{Account, Host, Lab, Mode, eventually, within};
use serde_json::{Value, json};

use crate::checks::{list, losses, says, steps};

const PROMISE: Duration = Duration::from_secs(15);

in_both_modes!(
    a_hung_mount_is_named_and_holds_one_call_and_no_log_but_its_own,
    mounts_that_were_hung_before_the_login_are_named_at_once,
    a_hung_mount_with_no_log_is_named_in_time_at_the_slower_default_interval,
);

/// Shows `/mnt/store/NAME` at `~/NAME`.
fn mount(host: &Host, name: &str) {
    host.as_root(&format!(
        "install -d -o tester /mnt/store/{name} /home/tester/{name}; bindfs /mnt/store/{name} /home/tester/{name}"
    ));
}

fn signal_servers(host: &Host, signal: &str) {
    host.as_root(&format!("pkill -{signal} bindfs"));
}

/// How many threads on the host are waiting for a FUSE server.
fn stuck_calls(host: &Host) -> usize {
    host.as_root("grep -ls -e request_wait_answer -e ^fuse_[gls] /proc/[0-9]*/task/*/wchan || true")
        .lines()
        .count()
}

fn hung(status: &Value) -> Vec<&Value> {
    let disks = list(&status["disks"]).iter();
    disks.filter(|disk| says(&disk["error"], "does not answer")).map(|it| &it["mount"]).collect()
}

fn run_of<'a>(runs: &'a [Value], log: &str) -> &'a Value {
    runs.iter().find(|run| says(&run["log"], log)).unwrap_or(&Value::Null)
}

fn a_hung_mount_is_named_and_holds_one_call_and_no_log_but_its_own(mode: Mode) {
    let (lab, host) = Lab::with_host();
    mount(&host, "nas");
    host.start("job", "python3 -u train.py --steps 5 --hold ../nas/held.txt");
    host.sh("ln -s nas link; echo step=1 loss=1 | tee nas/far.log near.log");
    // The first leads into the mount through a link, and the second walks past it.
    let _server = lab.watch(&host, mode, &["--log", "link/f*.log", "--log", "**/n*.log"]);
    lab.runs_when(|runs| runs.len() == 3 && runs.iter().all(|run| losses(run) > 0));

    signal_servers(&host, "STOP");
    let status = || {
        let status = lab.host_when(|_| true);
        assert_eq!(status["online"], true, "{status}");
        status
    };
    within(PROMISE, status, |status| hung(status) == ["/home/tester/nas"]);
    lab.runs_when(|runs| says(&run_of(runs, "far.log")["notes"][0], "nas does not answer"));

    host.sh("echo step=2 loss=1 | tee -a near.log new.log /mnt/store/nas/far.log");
    host.hold_gpu(1, host.start("next", "python3 -u train.py >train.log"));
    lab.runs_when(|runs| {
        let counts = || ["near.log", "new.log", "train.log"].map(|log| losses(run_of(runs, log)));
        runs.len() == 5 && runs.iter().all(|run| run["log"].is_string()) && counts() == [2, 1, 20]
    });
    eventually(status, |status| status["gpus"][1]["processes"][0]["user"] == "tester");
    // A stuck walk is killed at its deadline, and a probe then takes its place.
    eventually(|| stuck_calls(&host), |count| *count == 1);

    signal_servers(&host, "CONT");
    eventually(status, |status| hung(status).is_empty());
    let runs = lab.runs_when(|runs| losses(run_of(runs, "far.log")) == 2);
    assert_eq!(steps(&lab, run_of(&runs, "far.log")), [1, 2]);
    let held = run_of(&runs, "held.txt");
    assert_eq!(json!([held["state"], losses(held)]), json!(["running", 5]));
    assert_eq!(host.as_root("grep -c Accepted /mnt/sshd.log"), "2\n", "to enrol, and to serve");
}

fn mounts_that_were_hung_before_the_login_are_named_at_once(mode: Mode) {
    let (lab, host) = Lab::with_host();
    ["a", "b", "c"].iter().for_each(|name| mount(&host, name));
    host.sh("echo step=1 loss=1 | tee a/x.log b/x.log c/x.log x.log");
    signal_servers(&host, "STOP");
    let status = lab.enrol(&host, mode, &["--log", "**/x.log"]);
    assert_eq!(hung(&status), ["/home/tester/a", "/home/tester/b", "/home/tester/c"]);
    lab.run_when(|run| run["log"] == "/home/tester/x.log");
    // What was stuck goes with the connection.
    eventually(|| stuck_calls(&host), |count| *count == 0);
}

fn a_hung_mount_with_no_log_is_named_in_time_at_the_slower_default_interval(mode: Mode) {
    let (lab, host) = Lab::with_host();
    mount(&host, "nas");
    lab.enrol(&host, mode, &[]);
    let _server = lab.serve_every("3s");
    // It has just been probed, which is the worst time.
    lab.host_when(|host| list(&host["disks"]).iter().any(|disk| says(&disk["mount"], "nas")));
    signal_servers(&host, "STOP");
    within(PROMISE, || lab.host_when(|_| true), |status| hung(status) == ["/home/tester/nas"]);
    assert_eq!(stuck_calls(&host), 1);
}

#[test]
fn the_agent_looks_for_programs_past_a_hung_directory_of_its_path() {
    let (lab, host) = Lab::with_host();
    mount(&host, "nas");
    lab.append(Lab::SETTINGS, "[hosts.gpu1]\npath = ['nas/bin']\ngpu_source = 'nvidia-smi'\n");
    let _server = lab.watch(&host, Mode::Agent, &[]);
    signal_servers(&host, "STOP");
    lab.host_when(|host| !hung(host).is_empty());
    host.hold_gpu(0, host.start_as(Account::FromLdap, "job", "python3 train.py"));
    lab.host_when(|host| host["gpus"][0]["processes"][0]["user"] == "from-ldap");
    assert_eq!(stuck_calls(&host), 1);
}
