//! Finding and claiming GPUs, seeing waste, and accounting for use.

use std::{collections::BTreeSet, thread};

use gpuwatch_tests::{
    Account, Gpus, Lab, Mode, Output, Receiver, Running, Server, Window, eventually, run,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    access::token,
    checks::{list, says, text},
};

fn states(host: &Value) -> Vec<&str> {
    list(&host["gpus"]).iter().map(|gpu| text(&gpu["state"])).collect()
}

fn stop(mut server: Server) {
    server.process.signal(Signal::TERM);
    assert_eq!(server.process.exit_code(), Some(0));
}

/// `top`, some tabs on from the fleet.
fn top(lab: &Lab, tabs: usize) -> Window {
    let window = Window::start(&lab.command(&["top"]));
    window.shows(&["Stand-in GPU"]);
    window.press(&vec!["Tab"; tabs]);
    window
}

#[test]
fn free_picks_the_best_gpus_or_names_the_nearest_miss() {
    let (lab, big) = Lab::with_host();
    big.set_gpus("gpu name=H100 used=300\ngpu name=H100\ngpu name=H100 util=90\ngpu name=H100 lost=1\ngpu name=H100 util=error");
    let drawing = big.start("job", "sleep 600");
    big.hold_gpu_as("graphics", 0, drawing);
    lab.enrol(&big, Mode::Agent, &["--label", "big"]);
    let uuid =
        |index: usize| lab.json(&["status", "gpu1"])["hosts"][0]["gpus"][index]["uuid"].take();
    let (first, second) = (uuid(0), uuid(1));
    let offer = lab.json(&["free"]);
    assert_eq!(
        json!([offer["host"], offer["gpus"], offer["env"]]),
        json!(["gpu1", [1], { "CUDA_VISIBLE_DEVICES": second }])
    );
    assert!(lab.run(&["free", "--idle-for", "1m"]).stderr.contains("Start `aggregator serve`"));

    let _server = lab.serve();
    lab.host_when(|host| states(host) == ["free", "free", "busy", "broken", "unknown"]);
    let shell = format!(
        "offer='{}'; eval $offer; echo $CUDA_VISIBLE_DEVICES",
        lab.run(&["free", "-n", "2", "--model", "h100", "--label", "@big"]).ok()
    );
    assert_eq!(big.sh(&shell), format!("{},{}\n", text(&first), text(&second)));
    for (flags, words) in [
        (
            &["-n", "3"][..],
            &[
                "no host has 3 free GPUs",
                "nearest is gpu1, with 2 (GPUs 0,1)",
                "GPU 2: busy",
                "GPU 4: unknown",
            ][..],
        ),
        (&["--mem", "90G"], &["too little memory"]),
        (&["--model", "A100"], &["another model"]),
        (&["--idle-for", "1h"], &["GPUs 0,1: not seen free for 1h"]),
        (&["--label", "bgi", "--wait"], &["no watched host matches @bgi"]),
    ] {
        lab.run(&[&["free"], flags].concat()).fails_saying(words);
    }
    assert_eq!(lab.json(&["free", "--idle-for", "2s", "--wait"])["gpus"], json!([1]));
    for unitless in ["--mem", "--claim", "--idle-for"] {
        assert_eq!(lab.run(&["free", unitless, "40"]).code, Some(2));
    }
    let full = std::fs::File::create("/dev/full").unwrap();
    assert_eq!(
        lab.command(&["free", "--claim", "1h"]).stdout(full).status().unwrap().code(),
        Some(1)
    );
    assert_eq!(lab.json(&["release"])["released"], json!([]), "nobody heard of that claim");
    assert_eq!(lab.run(&["free", "-n", "3", "--wait", "--timeout", "1s"]).code, Some(1));

    big.stop_sshd();
    lab.host_when(|host| host["online"] == false);
    let refusal = lab.run(&["free", "--json"]);
    assert!(refusal.stderr.contains("on a host that is offline"), "{}", refusal.stderr);
    let reply: Value = serde_json::from_str(&refusal.stdout).unwrap();
    assert_eq!(
        (refusal.code, &reply["host"], &reply["nearest"]["host"]),
        (Some(1), &Value::Null, &json!("gpu1"))
    );
}

fn twenty_claims_give_eight_gpus(lab: &Lab) {
    let outputs: Vec<Output> = thread::scope(|scope| {
        let callers =
            [(); 20].map(|()| scope.spawn(|| lab.run(&["free", "--claim", "15m", "--json"])));
        callers.map(|caller| caller.join().unwrap()).into()
    });
    let (offers, refusals): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|it| it.code == Some(0));
    let gpus = Vec::from_iter(offers.into_iter().map(|offer| offer.json()["gpus"].to_string()));
    assert_eq!((gpus.len(), BTreeSet::from_iter(&gpus).len(), refusals.len()), (8, 8, 12));
    for refusal in refusals {
        assert!(
            refusal.code == Some(1) && refusal.stderr.contains("claimed"),
            "{}",
            refusal.stderr
        );
    }
}

#[test]
fn simultaneous_callers_never_get_the_same_gpu_with_a_server_or_without() {
    let (lab, host) = Lab::with_host();
    host.set_gpus(&"gpu\n".repeat(8));
    host.configure_sshd("MaxStartups 100");
    let server = lab.watch(&host, Mode::Agent, &[]);
    twenty_claims_give_eight_gpus(&lab);
    assert_eq!(list(&lab.json(&["release"])["released"]).len(), 8);
    stop(server);
    twenty_claims_give_eight_gpus(&lab);
}

#[test]
fn a_claim_outlives_the_server_and_ends_with_a_job_its_time_or_a_release() {
    let (mut lab, host) = Lab::with_host();
    lab.environment.push(("USER", "tester".into()));
    host.set_gpus("gpu\ngpu\ngpu");
    let server = lab.watch(&host, Mode::Agent, &[]);
    let claim = lab.json(&["free", "-n", "3", "--claim", "15m"])["claim"].take();
    let notes = std::fs::File::create(lab.path("notes")).unwrap();
    let mut waiter =
        Running::start(lab.command(&["free", "--wait", "--claim", "2s"]).stderr(notes));
    eventually(|| std::fs::read_to_string(lab.path("notes")).unwrap(), |it| it.contains("Waiting"));
    drop(server);
    let server = lab.serve();
    let status = lab.host_when(|host| states(host) == ["claimed"; 3]);
    assert_eq!((&status["gpus"][0]["claim"], &claim["user"]), (&claim, &json!("tester")));
    assert!(
        lab.run(&["status", "--mine"])
            .ok()
            .contains(&format!("GPUs 0,1,2: claim {} of tester", text(&claim["id"])))
    );
    assert!(lab.run(&["status", "--brief"]).ok().contains("claimed by tester on 0-2"));
    top(&lab, 0).shows(&["Free 0/3", "claimed tester"]);
    top(&lab, 3).shows(&["Claimed", "gpu1 0,1,2 tester", text(&claim["id"])]);

    // A job ends the claim on its own GPU, and has that GPU even while it uses next to nothing.
    host.hold_gpu(0, host.start("job", "python3 train.py"));
    lab.host_when(|host| {
        states(host) == ["busy", "claimed", "claimed"] && host["gpus"][0]["claim"].is_null()
    });
    let saved = || std::fs::read_to_string(lab.path(".local/state/gpuwatch/claims.json")).unwrap();
    eventually(saved, |file| file.contains(r#""has_had_job": true"#));
    host.sh("touch job/stop");
    host.set_gpus("gpu\ngpu\ngpu");
    waiter.line(|line| line.starts_with("# gpu1: GPU 0"));
    assert_eq!(waiter.exit_code(), Some(0));
    lab.host_when(|host| states(host) == ["free", "claimed", "claimed"]);

    let url = format!("http://{}", server.address);
    let (member, viewer) = (token(&lab, "neighbour", "member"), token(&lab, "guest", "viewer"));
    let remotely = |token: &str, arguments: &[&str]| {
        run(lab.command(arguments).args(["--server", &url]).env("GPUWATCH_TOKEN", token))
    };
    remotely(&viewer, &["free"]).ok();
    remotely(&viewer, &["free", "--claim", "1m"]).fails_saying(&["claim or release"]);
    remotely(&member, &["release", text(&claim["id"])]).fails_saying(&["that claim is tester's"]);
    assert_eq!(
        remotely(&member, &["free", "--claim", "1m", "--json"]).json()["claim"]["user"],
        "neighbour"
    );
    assert_eq!(lab.run(&["release", "gpu1"]).ok(), "Released GPUs 1,2 of gpu1.\n");
    assert_eq!(states(&lab.host_when(|_| true)), ["claimed", "free", "free"]);
}

#[test]
fn a_gpu_with_memory_and_no_work_is_held_listed_and_told_of_until_it_works() {
    let (lab, host) = Lab::with_host();
    lab.append(Lab::SETTINGS, "[free]\nheld_after = '2s'\n[alerts]\nclear_after = '1s'\n");
    host.set_gpus("gpu used=40000\ngpu used=40000 util=80");
    host.hold_gpu(0, host.start_as(Account::Neighbour, "job", "python3 train.py --notebook"));
    lab.run(&["idle"]).fails_saying(&["aggregator serve"]);
    let server = lab.watch(&host, Mode::Agent, &[]);
    let since =
        lab.host_when(|host| states(host) == ["held", "busy"])["gpus"][0]["idle_since"].take();
    lab.run(&["free"]).fails_saying(&["GPU 0: held"]);
    assert_eq!(lab.json(&["idle", "--for", "2h"])["gpus"], json!([]));
    let table = lab.run(&["idle", "--for", "1s"]).ok();
    assert!(
        ["gpu1", "neighbour", "1.0 GiB", "train.py --notebook"].iter().all(|it| table.contains(it)),
        "{table}"
    );
    top(&lab, 3).shows(&["Held with no work", "neighbour 1.0 GiB python3 train.py"]);
    assert_eq!(lab.json(&["alerts"])["alerts"], json!([]), "nobody has asked for it");

    stop(server);
    let receiver = Receiver::webhook(&lab, "waste", "kinds = ['gpu_held']");
    let _server = lab.serve();
    let idle = eventually(|| lab.json(&["idle"])["gpus"].take(), |gpus| list(gpus).len() == 1);
    assert_eq!(
        (&idle[0]["idle_since"], &idle[0]["processes"][0]["user"]),
        (&since, &json!("neighbour"))
    );
    receiver.wait_for(1);
    host.set_gpus("gpu used=40000 util=50\ngpu used=40000 util=80");
    let messages = receiver.expect(&lab, &["raised gpu_held", "cleared gpu_held"]);
    assert!(
        says(&messages[0]["alerts"][0]["detail"], "neighbour has 39.1 GiB of it"),
        "{messages:?}"
    );
    assert_eq!(states(&lab.host_when(|_| true)), ["busy", "busy"]);
}

/// The timeline is real, so its length is taken from the readings. The proportions are known.
#[test]
fn usage_splits_a_shared_gpu_and_leaves_out_the_time_with_no_server() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.set_gpus(
        "gpu util=90 used=9000 power=400000\ngpu used=9000 power=100000\ngpu power=50000",
    );
    let (own, other) =
        (host.start("job", "sleep 600"), host.start_as(Account::Neighbour, "job", "sleep 600"));
    for (gpu, pid) in [
        (0, own),
        (0, host.start("job", "sleep 600")),
        (0, host.start("job", "sleep 600")),
        (0, other),
        (1, other),
    ] {
        host.hold_gpu(gpu, pid);
    }
    let held = || lab.json(&["usage"])["total"]["held_hours"].as_f64();
    let server = lab.watch(&host, Mode::Agent, &["--label", "lab"]);
    stop(server);
    let (before, server) = (held(), lab.serve());
    eventually(held, |hours| *hours > before);
    let window = top(&lab, 4);
    window.shows(&["The last 30 days", "USER", "neighbour", "(total)", "Readings cover <0.1%"]);
    window.press(&["/", "@lab", "Enter"]);
    window.shows(&["Nothing matches"]);
    window.press(&["u"]);
    window.shows(&["HOST", "gpu1"]);
    stop(server);

    let history = lab.json(&["history", "gpu1", "--step", "1h", "--figure", "power_watts"]);
    let hours =
        list(&history["series"][0]["seconds"]).iter().filter_map(Value::as_f64).sum::<f64>()
            / 3600.0;
    let per_hour = |row: &Value| {
        ["held_hours", "active_hours", "kwh"]
            .map(|it| (1000.0 * row[it].as_f64().unwrap() / hours).round() / 1000.0)
    };
    let account = lab.json(&["usage", "--since", "2h"]);
    let rows = list(&account["rows"]).iter().map(|row| json!([row["name"], per_hour(row)]));
    assert_eq!(
        Value::from_iter(rows),
        json!([["neighbour", [1.25, 0.25, 0.2]], ["tester", [0.75, 0.75, 0.3]]])
    );
    assert_eq!(per_hour(&account["total"]), [2.0, 1.0, 0.55]);
    let range = (account["until"].as_f64().unwrap() - account["since"].as_f64().unwrap()) / 3600.0;
    assert!(
        (account["total"]["coverage"].as_f64().unwrap() - hours / range).abs() < 1e-6,
        "{account}"
    );

    for (by, name) in [("host", "gpu1"), ("model", "Stand-in GPU"), ("label", "lab")] {
        let csv = lab.run(&["usage", "--by", by, "--csv"]).ok();
        let lines = Vec::from_iter(csv.lines());
        assert!(lines.len() == 2 && lines[0].starts_with(&format!("{by},held_hours,")), "{csv}");
        assert!(
            lines[1].starts_with(&format!("{name},{}", account["total"]["held_hours"])),
            "{csv}"
        );
    }
    assert!(lab.run(&["usage"]).ok().contains("split by the memory"));
}
