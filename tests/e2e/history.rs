//! What is recorded of the past, and how it is read back.

use gpuwatch_tests::{Account, Lab, Mode, eventually, run};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::checks::{list, losses, says, text};

in_both_modes!(
    readings_holders_and_events_are_recorded_and_an_outage_is_a_gap,
    last_lines_stand_in_for_a_log_that_cannot_be_read,
);

#[track_caller]
fn history_when(lab: &Lab, is_right: impl Fn(&Value) -> bool) -> Value {
    eventually(|| lab.json(&["history", "gpu1", "--step", "0"]), is_right)
}

/// The first GPU's load, with each stretch of one value given once.
fn loads(history: &Value) -> Value {
    let loads = history["series"][0]["max"].as_array().into_iter().flatten();
    // A host's first readings can come before its driver's first answer.
    let mut loads = Vec::from_iter(loads.skip_while(|load| load.is_null()).cloned());
    loads.dedup();
    loads.into()
}

fn kinds(history: &Value) -> Vec<&str> {
    list(&history["events"]).iter().map(|event| text(&event["kind"])).collect()
}

fn readings_holders_and_events_are_recorded_and_an_outage_is_a_gap(mode: Mode) {
    let (mut lab, host, mut server) = Lab::watching(mode, &[]);
    host.set_gpus("gpu util=97 used=61440 power=631950\ngpu temp=error");
    host.hold_gpu(0, host.start("job", "python3 -u train.py --api-key hunter2 >train.log"));
    host.hold_gpu(1, host.start_as(Account::Neighbour, "job", "sleep 1000"));
    let id = lab.runs_when(|runs| runs.len() == 2 && losses(&runs[0]) == 20)[0]["id"].take();
    host.sh("touch job/stop");
    lab.runs_when(|runs| runs[0]["state"] == "finished");

    host.stop_sshd();
    lab.host_when(|host| host["online"] == false);
    host.set_gpus("gpu util=5\ngpu lost=1");
    host.as_root("cat /proc/sys/kernel/random/uuid >/mnt/boot; mount --bind /mnt/boot /proc/sys/kernel/random/boot_id");
    // An outage that is shorter than an interval leaves no gap to see.
    lab.host_when(|host| says(&host["error"], "cannot connect"));
    host.start_sshd();
    lab.host_when(|host| host["gpus"][1]["state"] == "broken");

    let past = history_when(&lab, |past| kinds(past).contains(&"gpu_broken"));
    assert_eq!(loads(&past), json!([0.0, 97.0, null, 5.0]));
    for kind in ["run_started", "run_ended", "host_gone", "host_back", "reboot"] {
        assert!(kinds(&past).contains(&kind), "no {kind} in {}", past["events"]);
    }
    let ended = list(&past["events"]).iter().find(|event| event["kind"] == "run_ended").unwrap();
    assert_eq!(json!([ended["run"], ended["detail"]]), json!([id, "finished"]));
    let held = &past["holdings"][0];
    assert_eq!(
        json!([held["user"], held["gpu"]["index"], held["peak_memory_bytes"]]),
        json!(["tester", 0, 1000 << 20])
    );
    assert!(text(&held["command"]).ends_with("--api-key ***"), "{held}");

    let drawn = lab.run(&["history", "gpu1", "--since", "2m"]).ok();
    let row = drawn.lines().find(|line| line.starts_with("GPU 0 load")).unwrap();
    assert!(row.ends_with(" 97%") && row.contains(|char| ('▁'..='█').contains(&char)), "{drawn}");
    assert!(drawn.contains("neighbour") && drawn.contains("host gone"), "{drawn}");

    lab.environment.push(("GPUWATCH_TOKEN", server.token.clone()));
    let until = format!("@{}", list(&past["times"]).last().unwrap());
    let export = ["history", "tester@gpu1", "--until", &until, "--step", "0", "--csv"];
    let csv = run(lab.command(&export).args(["--server", &server.address])).ok();
    assert!(csv.starts_with("time,host,gpu,uuid,figure,min,mean,max,seconds\n"), "{csv}");
    assert!(csv.contains(",memory_used_bytes,64424509440,64424509440,64424509440,"), "{csv}");

    server.process.signal(Signal::TERM);
    assert_eq!(server.process.exit_code(), Some(0));
    assert_eq!(lab.run(&export).ok(), csv);
    lab.run(&["history", "gpu2"]).fails_saying(&["no history of \"gpu2\", only of gpu1"]);
    lab.run(&["history", "gpu1", "--until", "2h"])
        .fails_saying(&["`since` must be before `until`"]);

    // A restart tells of nothing twice.
    let _server = lab.serve();
    let times = |past: &Value| list(&past["times"]).len();
    let before = history_when(&lab, |_| true);
    assert_eq!(kinds(&history_when(&lab, |now| times(now) > times(&before))), kinds(&before));
}

fn last_lines_stand_in_for_a_log_that_cannot_be_read(mode: Mode) {
    let (lab, host, server) = Lab::watching(mode, &[]);
    host.sh("mkdir job; { seq -f 'warming up %.0f' 5000; echo password=hunter2; } >job/train.log");
    host.start("job", "python3 -u train.py --pause-after 5 --then crash >>train.log 2>&1");
    let id = lab.run_when(|run| losses(run) == 5)["id"].take();
    host.sh("touch job/go");
    lab.run_when(|run| run["state"] == "failed");
    let logs = || lab.run(&["logs", text(&id)]);
    assert!(logs().ok().starts_with("warming up 1\n"));
    // The shorter save of a live log can already hold the crash, and is then replaced.
    let is_saved = |stored: &String| stored.contains("warming up 4100\n");
    eventually(|| lab.stored_text(), is_saved);
    host.stop_sshd();
    let saved = eventually(logs, |output| output.stderr.contains("out of contact")).ok();
    assert!(saved.starts_with("warming up 4") && saved.contains("password=***"), "{saved}");
    assert!(saved.ends_with("RuntimeError: shapes do not match\n"), "{saved}");

    let stands_in_because = |why: &str| {
        let output = eventually(logs, |output| output.stderr.contains(why));
        assert!(output.stderr.contains("these are the last lines"), "{output:?}");
        assert_eq!(output.ok(), saved);
    };
    stands_in_because("out of contact");
    host.sh("rm job/train.log");
    host.start_sshd();
    stands_in_because("cannot be read");
    host.sh("seq 100000 >job/train.log");
    stands_in_because("has taken over");
    drop(server);
    host.stop_sshd();
    stands_in_because("out of contact");
}

#[test]
fn a_crash_costs_at_most_ten_seconds_of_readings() {
    let (lab, _host, mut server) = Lab::watching(Mode::Agent, &[]);
    let time = |json: &Value| json.as_f64().unwrap();
    let first = time(&lab.host_when(|_| true)["read_time"]);
    let last = time(&lab.host_when(|host| time(&host["read_time"]) > first + 13.0)["read_time"]);
    server.process.signal(Signal::KILL);
    server.process.exit_code();
    let past = lab.json(&["history", "gpu1", "--step", "0"]);
    assert!(time(list(&past["times"]).last().unwrap()) >= last - 10.0, "{}", past["times"]);
}

#[test]
fn a_curve_is_exported_whole_and_its_name_stays_text() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &["--log", "a.jsonl"]);
    host.sh(r#"seq -f '{"step": %.0f, "loss": 0.5, "-a,b": 2}' 3000 >a.jsonl"#);
    let run = lab.run_when(|run| losses(run) == 3000);
    let csv = lab.run(&["curves", text(&run["id"]), "--csv"]).ok();
    let rows = Vec::from_iter(csv.lines());
    assert_eq!(rows[0], "name,index,step,epoch,time,value");
    assert!(rows[1].starts_with("loss,0,1,,20") && rows[1].ends_with("Z,0.5"), "{}", rows[1]);
    assert_eq!(rows.iter().filter(|row| row.starts_with("loss,")).count(), 3000);
    assert!(rows.last().unwrap().starts_with("\"'-a,b\",2999,3000,"), "{:?}", rows.last());
}
