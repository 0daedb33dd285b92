//! What happens to a server over the months: renamed hosts, deleted files, sleep and wear.

use std::{fs, time::Instant};

use gpuwatch_tests::{Lab, Mode, Process, Server, curl, eventually, run};
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    checks::{list, losses, says, steps},
    push::status_when,
};

fn readings(lab: &Lab, host: &str) -> Vec<Value> {
    list(&lab.json(&["history", host, "--step", "0"])["times"]).into()
}

#[test]
fn a_renamed_host_keeps_its_runs_and_history() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u train.py --pause-after 5 >train.log");
    let before = lab.run_when(|run| losses(run) == 5);
    let first = eventually(|| readings(&lab, "gpu1"), |times| !times.is_empty()).remove(0);

    lab.enrol(&host, Mode::Agent, &["--name", "big"]);
    status_when(&lab, "big", |host| host["online"] == true);
    host.sh("touch job/go");
    let after = lab.run_when(|run| run["host"] == "big" && losses(run) == 20);
    assert_eq!((&after["id"], steps(&lab, &after)), (&before["id"], Vec::from_iter(1..=20)));
    eventually(|| readings(&lab, "big"), |times| times.first() == Some(&first));
    assert_eq!(list(&lab.json(&["usage", "--by", "host"])["rows"]).len(), 1);

    drop(server);
    let _server = lab.serve();
    lab.run_when(|run| run["id"] == before["id"] && run["host"] == "big" && losses(run) == 20);
}

#[test]
fn a_deleted_state_directory_is_noticed() {
    let (lab, _host, Server { process: _process, address, token }) =
        Lab::watching(Mode::Agent, &[]);
    fs::remove_dir_all(lab.path(Lab::DATABASE).parent().unwrap()).unwrap();
    let mut status = lab.command(&["status", "--json", "--server", &address]);
    status.env("GPUWATCH_TOKEN", &token);
    eventually(|| run(&mut status).json(), |it| says(&it["storage_error"], "has been deleted"));
    let mut scrape = curl(&format!("http://{address}/metrics"));
    assert!(run(scrape.args(["--oauth2-bearer", &token])).ok().contains("gpuwatch_storage_up 0"));
}

#[test]
fn the_servers_own_sleep_is_not_blamed_on_a_host() {
    let (lab, _host, server) = Lab::watching(Mode::Agent, &[]);
    let time = |host: &Value| host["read_time"].as_f64().unwrap();
    let (before, asleep) = (time(&lab.host_when(|_| true)), Instant::now());
    server.process.signal(Signal::STOP);
    // Longer than a host may be silent.
    eventually(|| asleep.elapsed().as_secs(), |seconds| *seconds >= 20);
    server.process.signal(Signal::CONT);
    let is_after = |time: &Value| time.as_f64() > Some(before + 22.0);
    eventually(|| readings(&lab, "gpu1"), |times| times.iter().any(is_after));
    assert_eq!(list(&lab.json(&["history", "gpu1"])["events"]), &[] as &[Value]);
}

#[test]
fn a_wide_job_costs_the_disk_little_more_than_its_log() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u /mnt/wide.py >train.log");
    let written = || Process::of(server.process.pid()).unwrap().written_bytes();
    lab.run_when(|run| losses(run) >= 7);
    // The log tells the time, since the server's answers would count as writes.
    let lines = || host.sh("wc -l <job/train.log").trim().parse::<u64>().unwrap();
    let (before, first) = (written(), lines());
    // A whole minute, since the largest write comes once in each.
    let [.., last] = [20, 40, 60].map(|count| eventually(lines, |lines| *lines >= first + count));
    let a_day = (written() - before) * 86_400 / (last - first);
    assert!(losses(&lab.run_when(|_| true)) >= first + 50);
    assert!((1..2_000_000_000).contains(&a_day), "{a_day} bytes a day");
}
