//! What the server writes to its disk, how soon it starts, and what a fleet costs it with no client.

use std::{fs, path::Path, process::Command};

use gpuwatch_tests::{Lab, Mode, Process, run};
use rusqlite::Connection;
use rustix::process::Signal;

use crate::support::{
    meter::Meter,
    report::{at_most, each_second, seconds_of},
    simulated::SimulatedFleet,
};

/// Whole minutes, since the largest write comes once in each.
const SECONDS: u64 = 180;

pub fn measure() {
    let lab = one_wide_job();
    start_up(&lab);
    many_hosts();
    pause();
}

fn gigabytes_a_day(server: &Process) -> f64 {
    let before = server.written_bytes();
    each_second(SECONDS).for_each(drop);
    (server.written_bytes() - before) as f64 / 1e9 * 86_400.0 / SECONDS as f64
}

fn one_wide_job() -> Lab {
    eprintln!("Watching one job with 200 metrics a second for {SECONDS} s…");
    let (lab, host, mut server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u /mnt/wide.py >train.log");
    lab.run_when(|run| run["latest"][0]["count"].as_u64() > Some(5));
    let written = gigabytes_a_day(&Process::of(server.process.pid()).unwrap());
    at_most(2.0).judge("One job with 200 metrics a second, written a day", written, "GB");

    let points = 200.0 * lab.run_when(|_| true)["latest"][0]["count"].as_f64().unwrap();
    server.process.signal(Signal::TERM);
    server.process.exit_code();
    let sql = "SELECT sum(pgsize) FROM dbstat WHERE name LIKE 'chunks%'";
    let bytes: f64 = database(&lab).query_row(sql, [], |row| row.get(0)).unwrap();
    at_most(12.0).judge("    A stored point", bytes / points, "bytes");
    lab
}

/// With 30,000 copies of the lab's run, and 100 kB of points for each.
fn start_up(lab: &Lab) {
    eprintln!("Filling its database to 3 GB…");
    let fill = "
        CREATE TEMP TABLE copies AS WITH RECURSIVE numbers (n) AS
            (SELECT 1000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 31000) SELECT n FROM numbers;
        PRAGMA journal_mode = OFF;
        INSERT INTO runs SELECT printf('%08x', n), host_id, 0, last_active - 90000 - n, hosts,
            json_array(n), words, record FROM copies, (SELECT * FROM runs LIMIT 1);
        INSERT INTO chunks SELECT NULL, n, 1, 1, 0, 100000, zeroblob(100000) FROM copies;
        PRAGMA journal_mode = WAL";
    database(lab).execute_batch(fill).unwrap();
    let file = lab.path(Lab::DATABASE);
    assert!(file.metadata().unwrap().len() > 3_000_000_000);
    for what in ["Start-up with 3 GB stored", "    After a kill"] {
        let input = format!("if={}", file.display());
        run(Command::new("sync").arg(&file)).ok();
        run(Command::new("dd").args([&input, "iflag=nocache", "count=0"])).ok();
        let mut server = None;
        let seconds = seconds_of(|| server = Some(lab.serve()));
        at_most(1.0).judge(what, seconds, "s");
        each_second(6).for_each(drop);
        server.unwrap().process.signal(Signal::KILL);
    }
}

fn many_hosts() {
    eprintln!("Watching 1,000 simulated hosts for {SECONDS} s…");
    let fleet = SimulatedFleet::start(1000);
    each_second(60).for_each(drop);
    let meter = Meter::start(fleet.server.clone());
    at_most(150.0).judge("1,000 busy hosts, written a day", gigabytes_a_day(&fleet.server), "GB");
    at_most(15.0).judge("    CPU, with no client", meter.cost().cpu_percent, "%");
    let megabytes = fleet.server.peak_resident_bytes() as f64 / 1e6;
    at_most(170.0).judge("    Memory, at its highest", megabytes, "MB");
}

fn pause() {
    eprintln!("Stopping a server with 600 simulated hosts for 4 s…");
    let fleet = SimulatedFleet::start(600);
    let signal =
        |name: &str| run(Command::new("kill").args([name, &fleet.server.pid.to_string()])).ok();
    let in_a_minute = |pause| {
        let before = commits(&fleet.state_dir);
        signal("-STOP");
        each_second(pause).for_each(drop);
        signal("-CONT");
        each_second(60 - pause).for_each(drop);
        f64::from(commits(&fleet.state_dir) - before)
    };
    each_second(20).for_each(drop);
    let usual = in_a_minute(0);
    at_most(usual).judge("600 hosts, in a minute with a pause of 4 s", in_a_minute(4), "fsyncs");
}

/// SQLite counts them in the journal's index, and each is one fsync.
fn commits(state_dir: &Path) -> u32 {
    let index = fs::read(state_dir.join("gpuwatch.db-shm")).unwrap();
    u32::from_ne_bytes(index[8..12].try_into().unwrap())
}

fn database(lab: &Lab) -> Connection {
    Connection::open(lab.path(Lab::DATABASE)).unwrap()
}
