//! The size of a year's history of an 8-GPU host, and how long a month of it takes to read.

use std::time::{Duration, Instant};

use gpuwatch_tests::{Gpus, Lab, Mode, within};
use rusqlite::Connection;
use rustix::process::Signal;

const GPUS: usize = 8;
const DAY: i64 = 86_400;
/// The seconds from one row of each tier to the next, and how many it holds after a year.
const TIERS: [(i64, i64); 4] = [(60, 3600), (60, 2 * DAY), (60, 30 * DAY), (3600, 365 * DAY)];
const ROUNDS: usize = 7;

pub fn measure() {
    eprintln!("Recording {GPUS} stand-in GPUs, to fill a year with copies…");
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.set_gpus(&"gpu util=97 used=61440 temp=71 power=631950 sm=1980\n".repeat(GPUS));
    let mut server = lab.watch(&host, Mode::Agent, &[]);
    let readings =
        || lab.json(&["history", "gpu1", "--step", "0"])["times"].as_array().unwrap().len();
    // So that one whole minute is among them.
    within(Duration::from_secs(180), readings, |readings| *readings >= 240);
    server.process.signal(Signal::TERM);
    server.process.exit_code();

    fill_a_year(&Connection::open(lab.path(Lab::DATABASE)).unwrap());
    let bytes = lab.path(Lab::DATABASE).metadata().unwrap().len();
    println!("a year of history     {:.1} MB a GPU (limit 25)", bytes as f64 / 1e6 / GPUS as f64);

    let _server = lab.serve();
    for (what, flags) in [
        ("by the hour", &[][..]),
        ("by 10 minutes", &["--step", "10m"]),
        ("by 5 minutes", &["--step", "5m"]),
        ("its load by the minute", &["--step", "1m", "--figure", "utilization_percent"]),
    ] {
        let command = [&["history", "gpu1", "--since", "30d"], flags].concat();
        let mut times: [Duration; ROUNDS] = std::array::from_fn(|_| {
            let start = Instant::now();
            assert!(lab.run(&command).ok().contains("GPU 7 load"));
            start.elapsed()
        });
        times.sort();
        println!("a month, {what:<22} {:>4} ms (limit 200)", times[ROUNDS / 2].as_millis());
    }
}

/// Goes back from each tier's first row with copies of its longest.
fn fill_a_year(database: &Connection) {
    let ago = "WITH RECURSIVE ago (seconds) AS
        (SELECT ?3 UNION ALL SELECT seconds - ?2 FROM ago WHERE seconds > ?2)";
    let fine = "INSERT INTO minutes
        SELECT (SELECT min(key) FROM minutes WHERE key >> 46 = ?1) - (seconds / 60 << 18),
            (SELECT buckets FROM minutes WHERE key >> 46 = ?1 ORDER BY length(buckets) DESC)
        FROM ago";
    let coarse = "INSERT INTO readings
        SELECT (SELECT min(key) FROM readings WHERE tier = ?1) - 1000 * seconds, 1000 * ?2,
            (SELECT cells FROM readings WHERE tier = ?1 ORDER BY length(cells) DESC)
        FROM ago";
    for (tier, (step, kept)) in (0..).zip(TIERS) {
        let insert = if tier < 2 { fine } else { coarse };
        database.execute(&format!("{ago} {insert}"), [tier, step, kept]).unwrap();
    }
}
