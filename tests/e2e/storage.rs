//! The database through a full disk, a backup and a change of version.

use std::{fs, os::unix::fs::PermissionsExt};

use gpuwatch_tests::{Account, Gpus, Host, Lab, Mode, Running, eventually, repository};
use serde_json::{Value, json};

use crate::checks::{curves, list, losses, says, steps, text};

/// A host that watches itself, with its state on a small disk.
struct Cramped(Host);

impl Cramped {
    fn new() -> Self {
        let host = Lab::default().add_host("here", Gpus::Both);
        host.install_aggregator();
        host.sh("mkdir -p .local/state");
        host.as_root("mount -t tmpfs -o size=16m,uid=4001 tmpfs /home/tester/.local/state");
        Self(host)
    }

    fn serve(&self) -> Running {
        let serve = "echo $$ >pid; exec aggregator serve --listen 0 --interval 0.5s 2>>server.log";
        let server = Running::start(&mut self.0.command(Account::Tester, serve));
        server.line(|line| line.starts_with("Watching"));
        server
    }

    fn crash(&self, mut server: Running) {
        self.0.sh("kill -KILL $(cat pid)");
        server.exit_code();
    }

    #[track_caller]
    fn ask(&self, command: &str, is_right: impl Fn(&Value) -> bool) -> Value {
        let ask = || serde_json::from_str(&self.0.sh(&format!("aggregator {command} --json")));
        eventually(|| ask().unwrap(), is_right)
    }

    fn fill(&self) {
        self.0.sh("cat /dev/zero >.local/state/filler || true");
        let status = self.ask("status", |status| says(&status["storage_error"], "is full"));
        assert_eq!(status["summary"]["problems"][0]["kind"], "storage");
    }

    fn empty(&self) {
        self.0.sh("rm .local/state/filler");
        self.ask("status", |status| status["storage_error"].is_null());
    }

    #[track_caller]
    fn assert_steps(&self, run: &Value, last: u64) {
        let stored = curves(&self.ask(&format!("curves {} loss", text(&run["id"])), |_| true));
        let steps = stored[0].1.iter().map(|(step, _)| step.as_u64().unwrap());
        assert_eq!(Vec::from_iter(steps), Vec::from_iter(1..=last));
    }
}

#[test]
fn a_full_disk_keeps_the_live_view_says_so_and_loses_nothing() {
    let here = Cramped::new();
    let (host, server) = (&here.0, here.serve());
    host.start("a", "python3 -u train.py --steps 500 --pause-after 5 >train.log");
    here.ask("runs", |json| list(&json["runs"]).iter().any(|run| losses(run) == 5));
    let metrics = "curl -s --unix-socket .local/state/gpuwatch/socket http://localhost/metrics";
    assert!(host.sh(metrics).contains("gpuwatch_storage_up 1"));
    here.fill();
    assert!(host.sh("aggregator status").contains("nothing is being saved"));
    assert!(host.sh(metrics).contains("gpuwatch_storage_up 0"));

    host.set_gpus("gpu util=88");
    let status = here.ask("status", |it| it["hosts"][0]["gpus"][0]["utilization_percent"] == 88);
    host.sh("touch a/go");
    host.start("b", "python3 -u train.py >train.log");
    here.ask("runs", |json| list(&json["runs"]).iter().map(losses).eq([500, 20]));
    host.sh("touch a/stop b/stop");
    let is_finished = |run: &Value| run["state"] == "finished";
    let runs = here.ask("runs", |json| list(&json["runs"]).iter().all(is_finished))["runs"].take();
    here.assert_steps(&runs[0], 500);

    // Now only the server's memory has those points, and that load.
    host.sh("rm -r a b");
    host.set_gpus("gpu");
    here.empty();
    let history = format!("history {} --step 0", text(&status["hosts"][0]["name"]));
    let past = here.ask(&history, |past| {
        list(&past["events"]).iter().filter(|event| event["kind"] == "run_ended").count() == 2
    });
    assert!(list(&past["series"][0]["max"]).contains(&json!(88.0)));
    here.crash(server);
    here.assert_steps(&runs[0], 500);
    here.assert_steps(&runs[1], 20);
    let log = host.sh("cat server.log");
    let counts = ["is full", "has room again", "offline"].map(|it| log.matches(it).count());
    assert_eq!(counts, [1, 1, 0], "{log}");
}

#[test]
fn a_server_that_crashes_on_a_full_disk_starts_again_and_repeats_no_point() {
    let here = Cramped::new();
    let server = here.serve();
    let run_with = |count| {
        let has_them = |json: &Value| list(&json["runs"]).iter().map(losses).eq([count]);
        here.ask("runs", has_them)["runs"][0].take()
    };
    here.0.start("a", "python3 -u train.py --pause-after 5 >train.log");
    run_with(5);
    here.fill();
    here.0.sh("touch a/go");
    run_with(20);
    here.crash(server);

    let _server = here.serve();
    let run = run_with(20);
    here.empty();
    here.assert_steps(&run, 20);
}

#[test]
fn a_backup_made_while_serving_can_be_served() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u train.py --steps 100000 --pace 0.01 >train.log");
    // A backup has what was last written, which may be 5 s old.
    let run = lab.run_when(|run| losses(run) > 700);
    let copy = lab.path("copy.db");
    let back_up = ["backup", copy.to_str().unwrap()];
    assert_eq!(lab.json(&back_up)["bytes"], copy.metadata().unwrap().len());
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o077, 0);
    lab.run(&back_up).fails_saying(&["already exists"]);
    let nowhere = lab.path("missing/copy.db");
    lab.run(&["backup", nowhere.to_str().unwrap()]).fails_saying(&["cannot write", "directory"]);

    let other = restored(&fs::read(copy).unwrap());
    let _server = other.serve();
    let steps = steps(&other, &run);
    assert!(steps.len() > 10 && steps.iter().copied().eq(1..=steps.len() as u64), "{steps:?}");
    let mode = other.path(Lab::DATABASE).metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0);
}

#[test]
fn the_database_of_format_1_is_read() {
    assert_sample_is_read("format-1.db");
}

#[test]
fn the_database_of_format_2_is_read() {
    assert_sample_is_read("format-2.db");
}

/// Every later version must pass this, with the files as they are.
fn assert_sample_is_read(name: &str) {
    let lab = restored(&fs::read(repository().join("tests/databases").join(name)).unwrap());
    let _server = lab.serve();
    for step in ["0", "10s", "1m", "1h"] {
        let past = lab.json(&["history", "gpu1", "--since", "@0", "--step", step]);
        let peak = |at: usize| {
            let peaks = list(&past["series"][at]["max"]).iter().filter_map(Value::as_f64);
            (text(&past["series"][at]["figure"]), peaks.fold(0.0, f64::max))
        };
        assert_eq!(
            [0, 1, 2, 3, 4].map(peak),
            [
                ("utilization_percent", 97.0),
                ("memory_used_bytes", 64_424_509_440.0),
                ("temperature_celsius", 71.0),
                ("power_watts", 631.9),
                ("sm_clock_mhz", 1980.0),
            ]
        );
    }
    let past = lab.json(&["history", "gpu1", "--since", "@0"]);
    assert_eq!(past["holdings"][0]["user"], "tester");
    let events = list(&past["events"]);
    let kinds = Vec::from_iter(events.iter().map(|event| text(&event["kind"])));
    assert_eq!(kinds, ["run_started", "run_ended", "host_gone"]);

    let run = lab.json(&["curves", text(&events[0]["run"])]);
    assert_eq!(json!([run["state"], run["outcome"]]), json!(["failed", "traceback"]));
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=20));
    let log = lab.run(&["logs", text(&run["id"])]).ok();
    assert!(log.starts_with("step 1/20 ") && log.ends_with("shapes do not match\n"), "{log}");
}

/// A lab that has this database, lets nothing in it expire, and watches no real host.
pub fn restored(database: &[u8]) -> Lab {
    let lab = Lab::default();
    let kept = ["every_reading", "ten_seconds", "one_minute", "hourly", "events", "runs"];
    let kept = kept.map(|what| format!("{what} = '1000y'\n")).concat();
    lab.append(Lab::SETTINGS, &format!("[history]\n{kept}[hosts.idle]\n"));
    lab.alias("idle", 22, "ProxyCommand false");
    fs::create_dir_all(lab.path(Lab::DATABASE).parent().unwrap()).unwrap();
    fs::write(lab.path(Lab::DATABASE), database).unwrap();
    lab
}
