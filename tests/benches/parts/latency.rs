//! How long a line takes from its log to a client that follows the run.

use std::{
    fs::File,
    io::Write,
    thread,
    time::{Duration, Instant},
};

use gpuwatch_proto::{
    FollowLogRequest, FollowLogResponse, WatchCurvesRequest, WatchCurvesResponse,
};
use gpuwatch_tests::{Mode, Server, Workload};
use tokio::runtime::Runtime;

use crate::support::{
    client,
    report::{at_most, percentile},
};

const LINES: usize = 300;

pub fn measure() {
    eprintln!("Following a log for {LINES} lines, as curves and then as text…");
    let load = Workload::default();
    load.lab.enrol(&load.host, Mode::Agent, &[]);
    let pid = load.host.start("followed", "python3 -u train.py --last 5 --steps 9999 >>train.log");
    load.host.hold_gpu(0, pid);
    let server = load.lab.serve_every("1s");
    let is_it = |run: &&serde_json::Value| run["pid"] == pid && run["latest"][0]["count"] == 5;
    let runs = load.lab.runs_when(|runs| runs.iter().any(|run| is_it(&run)));
    let run = runs.iter().find(is_it).unwrap()["id"].as_str().unwrap().to_owned();
    let log = File::options().append(true).open(load.host.path("home/tester/followed/train.log"));
    let log = log.unwrap();

    println!();
    let request =
        WatchCurvesRequest { run: run.clone(), names: vec!["loss".into()], max_points: 0 };
    let points = |reply: WatchCurvesResponse| reply.curve.unwrap().points.len();
    report("its curves", delays((&server, "WatchCurves", request), points, (&log, 6)));
    let request = FollowLogRequest { run, last_bytes: Some(100), ..FollowLogRequest::default() };
    let lines = |reply: FollowLogResponse| reply.text.lines().count();
    report("its text", delays((&server, "FollowLog", request), lines, (&log, 6 + LINES)));
}

/// In milliseconds. The first reply has the past, and `count` says how many lines each later one has.
fn delays<Reply: prost::Message + Default + 'static>(
    (server, method, request): (&Server, &str, impl prost::Message + 'static),
    count: impl Fn(Reply) -> usize,
    (mut log, first_step): (&File, usize),
) -> Vec<f64> {
    let runtime = Runtime::new().unwrap();
    let mut replies =
        runtime.block_on(client::stream((&server.address, &server.token), method, request));
    let mut next = || runtime.block_on(replies.message()).unwrap().unwrap();
    next();
    thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let write = |step| {
                // Ten lines a second, and in step with nothing.
                thread::sleep(Duration::from_millis(fastrand::u64(20..180)));
                let (line, time) =
                    (format!("step {step}/9999 loss=0.5 lr: 0.05\n"), Instant::now());
                log.write_all(line.as_bytes()).unwrap();
                time
            };
            Vec::from_iter((first_step..first_step + LINES).map(write))
        });
        let mut arrivals = Vec::new();
        while arrivals.len() < LINES {
            let lines = count(next());
            arrivals.extend(vec![Instant::now(); lines]);
        }
        let both = writer.join().unwrap().into_iter().zip(arrivals);
        both.map(|(written, read)| {
            read.checked_duration_since(written).unwrap().as_secs_f64() * 1e3
        })
        .collect()
    })
}

fn report(what: &str, mut delays: Vec<f64>) {
    let what = format!("From a write to a client of {what}, p99");
    at_most(250.0).aiming_at(50.0).judge(&what, percentile(&mut delays, 0.99), "ms");
}
