//! What a simulated fleet costs its aggregator, with history on and clients watching all of it.

use std::{
    collections::HashMap,
    env,
    ops::Range,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use gpuwatch_proto::WatchFleetRequest;
use gpuwatch_tests::Lab;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::{
    client,
    meter::Meter,
    report::{at_most, each_second, percentile, rounded, seconds_of},
    simulated::SimulatedFleet,
};

/// `FLEET_SIZES` replaces these.
const SIZES: &str = "100 1000 2000 3000 5000";
/// The targets are for this one.
const JUDGED_SIZE: usize = 1000;
/// Half ask as the dashboard does, and half for every change in full.
const CLIENTS: usize = 20;
const SECONDS: u64 = 60;
const WARM_UP_SECONDS: u64 = 15;
const STATUS_EVERY_SECONDS: usize = 5;

/// As little of a `WatchFleetResponse` as will do, since the clients share the machine.
#[derive(prost::Message)]
struct Glance {
    #[prost(message, tag = "1")]
    snapshot: Option<()>,
    #[prost(message, tag = "2")]
    host: Option<HostGlance>,
}

#[derive(prost::Message)]
struct HostGlance {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(double, tag = "8")]
    read_time: f64,
}

/// What one client has been sent.
#[derive(Default)]
struct Heard {
    /// Any but the first means that it missed changes.
    snapshots: usize,
    read_times: HashMap<String, Vec<f64>>,
}

pub fn measure() {
    println!(
        "\n Hosts  % of a core  A host's share    MB  status, ms  Readings  In history  Points"
    );
    for hosts in env::var("FLEET_SIZES").unwrap_or(SIZES.into()).split(' ') {
        eprintln!("Watching {hosts} simulated hosts for {SECONDS} s…");
        if !keeps_up_with(hosts.parse().unwrap()) {
            println!("With {hosts} hosts, this machine does not keep up.");
            break;
        }
    }
}

fn keeps_up_with(hosts: usize) -> bool {
    let fleet = SimulatedFleet::start(hosts);
    let SimulatedFleet { lab, server, url, token, .. } = &fleet;

    let runtime = Runtime::new().unwrap();
    let clients = Vec::from_iter((0..CLIENTS).map(|number| {
        let heard = Arc::new(Mutex::new(Heard::default()));
        runtime.spawn(watch((url.clone(), token.clone()), number % 2 == 1, heard.clone()));
        heard
    }));
    each_second(WARM_UP_SECONDS).for_each(drop);

    let (meter, start, mut statuses) = (Meter::start(server.clone()), now(), Vec::new());
    for () in each_second(SECONDS).step_by(STATUS_EVERY_SECONDS) {
        statuses.push(1e3 * seconds_of(|| drop(lab.run(&["status"]).ok())));
    }
    let (cpu, window) = (meter.cost().cpu_percent, start..start + SECONDS as f64);
    let (megabytes, status) =
        (server.peak_resident_bytes() as f64 / 1e6, percentile(&mut statuses, 1.0));
    let points = part_of_points_stored(lab, hosts);
    // Until the last of them has been saved.
    each_second(WARM_UP_SECONDS).for_each(drop);

    let readings = |heard: &Arc<Mutex<Heard>>| {
        let Heard { snapshots, read_times } = &*heard.lock().unwrap();
        let in_window = read_times.values().flatten().filter(|time| window.contains(time)).count();
        if *snapshots == 1 { in_window } else { 0 }
    };
    let due = (hosts as u64 * SECONDS) as f64;
    // A round leaves out a reading that a newer one has overtaken, but never most of them.
    let dashboards_kept_up =
        clients.iter().skip(1).step_by(2).all(|it| readings(it) as f64 > 0.9 * due);
    let heard = clients.iter().step_by(2).map(readings).min().unwrap() as f64 / due;
    let saved = part_of_readings_in_history(lab, hosts, &window);
    let [heard, saved, points] = [heard, saved, points].map(|part| 100.0 * part);
    let [cpu, share, megabytes, status] = [cpu, cpu / hosts as f64, megabytes, status].map(rounded);
    println!(
        "{hosts:6}{cpu:13}{share:16}{megabytes:6}{status:12}{heard:9.1}%{saved:11.1}%{points:7.1}%"
    );
    if hosts == JUDGED_SIZE {
        at_most(100.0).judge("        CPU", cpu, "%");
        at_most(500.0).judge("        Memory, at its highest", megabytes, "MB");
        at_most(200.0).judge("        The slowest `status`", status, "ms");
    }
    // A reading at the very edge of the minute may fall on either side.
    dashboards_kept_up && points == 100.0 && heard.min(saved) >= 99.95
}

async fn watch((url, token): (String, String), is_dashboard: bool, heard: Arc<Mutex<Heard>>) {
    let request = WatchFleetRequest {
        sparklines: is_dashboard,
        brief: is_dashboard,
        coalesce_seconds: f64::from(u8::from(is_dashboard)),
        ..WatchFleetRequest::default()
    };
    let server = (url.trim_start_matches("http://"), token.as_str());
    let mut replies = client::stream(server, "WatchFleet", request).await;
    while let Ok(Some(Glance { snapshot, host })) = replies.message().await {
        let mut heard = heard.lock().unwrap();
        heard.snapshots += snapshot.iter().count();
        if let Some(HostGlance { name, read_time }) = host {
            let times = heard.read_times.entry(name).or_default();
            if times.last() != Some(&read_time) {
                times.push(read_time);
            }
        }
    }
}

/// Of those that were logged more than an interval and a line ago.
fn part_of_points_stored(lab: &Lab, hosts: usize) -> f64 {
    let (asked, runs, answered) = (now(), lab.json(&["runs"])["runs"].take(), now());
    let runs = runs.as_array().unwrap();
    assert_eq!(runs.len(), 2 * hosts);
    let (mut stored, mut due) = (0.0, 0.0);
    for run in runs {
        let start = run["start_time"].as_f64().unwrap();
        let lines = (asked - start - 2.0).floor();
        for curve in run["latest"].as_array().unwrap().iter().take(3) {
            let count = curve["count"].as_f64().unwrap();
            assert!(count <= answered - start, "a point was stored twice: {run}");
            stored += count.min(lines);
        }
        due += 3.0 * lines;
    }
    stored / due
}

/// On every tenth host.
fn part_of_readings_in_history(lab: &Lab, hosts: usize, window: &Range<f64>) -> f64 {
    let status = lab.json(&["status"]);
    let count = |host: &Value| {
        let past =
            lab.json(&["history", host["name"].as_str().unwrap(), "--step", "0", "--since", "10m"]);
        let times = past["times"].as_array().unwrap().iter().filter_map(Value::as_f64);
        times.filter(|time| window.contains(time)).count()
    };
    let saved: usize = status["hosts"].as_array().unwrap().iter().step_by(10).map(count).sum();
    saved as f64 / (hosts.div_ceil(10) as u64 * SECONDS) as f64
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}
