//! What must be true again after every storm.

use std::{fs, time::Duration};

use gpuwatch_tests::{Lab, within};
use serde_json::Value;

use crate::fleet::{Fleet, Job, Reader, Station, program};

/// A link waits 30 s between tries at most, and what it has left behind has to time out.
const MENDING: Duration = Duration::from_secs(150);

/// Each curve's name, with the step and value of each point.
type Curves = Vec<(Value, Vec<[Value; 2]>)>;

pub fn await_mending(fleet: &mut Fleet) {
    await_runs(fleet);
    for station in &fleet.stations {
        let usual: &[&str] = match station.reader {
            Reader::Agent => &["agent", "helper", "sshd:", "sshd:"],
            Reader::Shell => &["sh", "sshd:", "sshd:"],
            Reader::Push | Reader::LastingPush => &["agent", "helper"],
        };
        await_programs(station, usual);
    }
    within(MENDING, || fleet.server().family(), |family| family.len() == 1);
}

/// Waits for each host to be back in its own mode, and each run to have come as far as its log.
pub fn await_runs(fleet: &mut Fleet) {
    let Fleet { stations, lab, .. } = fleet;
    for Station { host, reader, jobs, .. } in stations {
        let mode = match reader {
            Reader::Agent => "agent",
            Reader::Shell => "ssh",
            Reader::Push | Reader::LastingPush => "push",
        };
        let is_well =
            |it: &Value| it["online"] == true && it["mode"] == mode && it["error"].is_null();
        within(MENDING, || lab.json(&["status", &host.name])["hosts"][0].take(), is_well);
        jobs.iter_mut().for_each(|job| await_job(lab, &host.name, job));
    }
    let count: usize = fleet.stations.iter().map(|station| station.jobs.len()).sum();
    let runs = fleet.lab.json(&["runs"])["runs"].take();
    assert_eq!(list(&runs).len(), count, "each job is one run: {runs:#}");
}

/// Each curve must equal its log, and no verdict have been false. Returns how many points there are.
pub fn assert_truthful(fleet: &Fleet) -> usize {
    assert_no_false_verdict(fleet);
    let of_station = |Station { host, jobs, .. }: &Station| -> usize {
        jobs.iter().map(|job| assert_equals_log(&fleet.lab, &host.name, job)).sum()
    };
    fleet.stations.iter().map(of_station).sum()
}

/// Ends the jobs and removes the hosts. Returns how many runs and points there were.
pub fn wind_up(mut fleet: Fleet) -> (usize, usize) {
    fleet.stations.iter_mut().flat_map(|station| &mut station.jobs).for_each(Job::finish);
    await_runs(&mut fleet);
    // Or the client could have missed a false verdict as well.
    for job in fleet.stations.iter().flat_map(|station| &station.jobs) {
        let is_end =
            |run: &Value| run["id"].as_str() == job.run.as_deref() && run["state"] == "finished";
        within(MENDING, || verdicts(&fleet).iter().any(is_end), |has_heard| *has_heard);
    }
    let points = assert_truthful(&fleet);
    for station in &fleet.stations {
        fleet.lab.run(&["remove", &station.host.name]).ok();
    }
    fleet.stations.iter().for_each(|station| await_programs(station, &[]));
    (fleet.stations.iter().map(|station| station.jobs.len()).sum(), points)
}

fn await_job(lab: &Lab, host: &str, job: &mut Job) {
    let state = if job.is_finished { "finished" } else { "running" };
    let find = || {
        let runs = lab.json(&["runs"])["runs"].take();
        list(&runs).iter().find(|run| run["host"] == host && run["pid"] == job.pid).cloned()
    };
    let due = within(MENDING, || last_step(&logged(lab, job)), Option::is_some);
    let is_right = |run: &Value| {
        let steps = Vec::from_iter(list(&run["latest"]).iter().map(|it| it["step"].as_u64()));
        run["state"] == state && steps.len() == 2 && steps.iter().all(|step| *step >= due)
    };
    let run = within(MENDING, find, |run| run.as_ref().is_some_and(is_right)).unwrap();
    let id = run["id"].as_str().unwrap();
    assert_eq!(job.run.get_or_insert(id.into()), id, "a run keeps its id");
}

fn assert_equals_log(lab: &Lab, host: &str, job: &Job) -> usize {
    let id = job.run.as_deref().unwrap();
    let (due, mut stored) = (last_step(&logged(lab, job)), Curves::new());
    assert!(due.is_some(), "{:?} on {host} has no curves to compare", job.directory);
    let look = || {
        stored = curves(&lab.json(&["curves", id, "--all"]));
        last_step(&stored)
    };
    within(MENDING, look, |step| *step >= due);
    let logged = logged(lab, job);
    assert!(stored.iter().map(|it| &it.0).eq(logged.iter().map(|it| &it.0)), "the names of {id}");
    for ((name, stored), (_, logged)) in stored.iter().zip(logged) {
        let difference = stored.iter().zip(&logged).find(|(a, b)| a != b);
        assert_eq!(difference, None, "{name} of {:?} on {host}, stored and logged", job.directory);
        assert!(stored.len() <= logged.len(), "{name} of {id} has points that were never logged");
    }
    stored.iter().map(|(_, points)| points.len()).sum()
}

/// Every run as a client has been told of it, since a false verdict may not last.
fn verdicts(fleet: &Fleet) -> Vec<Value> {
    let told = fs::read_to_string(fleet.lab.path("verdicts")).unwrap();
    // A line is cut short where the client was killed.
    let events =
        Vec::from_iter(told.lines().filter_map(|it| serde_json::from_str::<Value>(it).ok()));
    let runs = events.iter().flat_map(|event| list(&event["runs"]).iter().chain(event.get("run")));
    runs.cloned().collect()
}

fn assert_no_false_verdict(fleet: &Fleet) {
    let runs = verdicts(fleet);
    assert!(!runs.is_empty(), "the client that notes verdicts has heard none");
    for run in runs {
        let is_complete = run["progress"]["complete"] == true;
        let is_fair = match run["state"].as_str().unwrap() {
            "running" | "unknown" => true,
            state => state == "finished" && is_complete,
        };
        assert!(is_fair, "a healthy run was misjudged: {run:#}");
    }
}

/// Waits for a host to have just these, besides its process 1, its sshd and its live jobs.
fn await_programs(station: &Station, these: &[&str]) {
    let jobs = station.jobs.iter().filter(|job| !job.is_finished).map(|_| &"python3");
    let mut expected = Vec::from_iter(["bash", "sshd:"].iter().chain(jobs).chain(these).copied());
    expected.sort_unstable();
    let look = || {
        let mut processes = station.host.processes();
        processes.sort_by(|a, b| program(a).cmp(program(b)));
        (&station.host.name, processes)
    };
    within(MENDING, look, |(_, all)| all.iter().map(program).eq(expected.iter().copied()));
}

/// Nothing, until a job that has just started has made its file.
fn logged(lab: &Lab, job: &Job) -> Curves {
    let written = job.directory.join("written");
    if written.exists() { curves(&lab.json(&["parse", written.to_str().unwrap()])) } else { vec![] }
}

fn curves(json: &Value) -> Curves {
    let point = |point: &Value| [point["step"].clone(), point["value"].clone()];
    let curve = |it: &Value| (it["name"].clone(), list(&it["points"]).iter().map(point).collect());
    list(&json["series"]).iter().map(curve).collect()
}

/// Of the curve that has come least far.
fn last_step(curves: &Curves) -> Option<u64> {
    curves.iter().map(|(_, points)| points.last()?[0].as_u64()).min()?
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}
