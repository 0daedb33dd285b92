//! What a push agent does while it cannot reach its server.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use gpuwatch_tests::{Fate, Host, Lab, Relay, Server, eventually};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{deploy, is_online, residents, serve, status_when};
use crate::checks::{assert_equals_log, list, losses};

struct Scene {
    lab: Lab,
    host: Host,
    relay: Relay,
    is_down: Arc<AtomicBool>,
}

impl Scene {
    fn start() -> (Self, Server) {
        let (mut lab, host) = Lab::with_host();
        lab.fix_address();
        let (server, is_down) = (serve(&lab), Arc::new(AtomicBool::new(false)));
        let down = is_down.clone();
        let fate = move |_| if down.load(SeqCst) { Fate::CutAfter(0) } else { Fate::Passed };
        let relay = Relay::before(server.address.parse().unwrap(), fate);
        deploy(&lab, &format!("127.0.0.1:{}", relay.port), &[]);
        (Self { lab, host, relay, is_down }, server)
    }

    /// Has the GPU at this load for several readings. The agent's pauses between tries are the clock.
    fn load_unheard(&self, percent: u32) {
        self.host.set_gpus(&format!("gpu util={percent}\ngpu"));
        let tries = self.relay.made();
        eventually(|| self.relay.made(), |made| *made >= tries + 5);
    }

    /// Waits until the history ends with this load. Returns each stretch of one value once, and all.
    fn loads_until(&self, percent: f64) -> (Value, Value) {
        let history = || self.lab.json(&["history", "gpu1", "--step", "0"]);
        let loads = |it: &Value| it["series"][0]["max"].as_array().cloned().unwrap_or_default();
        let history = eventually(history, |it| loads(it).last() == Some(&json!(percent)));
        let mut stretches = loads(&history);
        stretches.retain(|load| !load.is_null());
        stretches.dedup();
        (stretches.into(), history)
    }
}

#[test]
fn readings_and_curves_from_an_outage_arrive_afterwards_at_their_own_times() {
    let (scene, _server) = Scene::start();
    let Scene { lab, host, relay, is_down } = &scene;
    host.hold_gpu(0, host.start("job", "python3 -u train.py --pause-after 5 >train.log"));
    lab.run_when(|run| losses(run) == 5);
    let agents = (residents(host), host.agents().into_iter().find(|it| it.1.ends_with("-nvml")));

    is_down.store(true, SeqCst);
    relay.cut();
    status_when(lab, "gpu1", |it| it["online"] == false);
    scene.load_unheard(97);
    host.sh("touch job/go job/stop");
    host.set_gpus("gpu util=5\ngpu");
    is_down.store(false, SeqCst);

    let status = status_when(lab, "gpu1", is_online);
    assert_eq!(status["logins"][0]["dropped_readings"], 0);
    let run = lab.run_when(|run| run["state"] == "finished");
    assert_equals_log(lab, &run, host, "home/tester/job/train.log");
    let (loads, history) = scene.loads_until(5.0);
    assert_eq!(loads, json!([0.0, 97.0, 5.0]));
    let times = list(&history["times"]).iter().zip(list(&history["series"][0]["max"]));
    let busy: Vec<f64> =
        times.filter(|it| *it.1 == 97.0).map(|it| it.0.as_f64().unwrap()).collect();
    let span = busy[busy.len() - 1] - busy[0];
    assert!(span >= 1.0 && busy.len() as f64 <= span / 0.5 + 3.0, "{busy:?}");
    let held = list(&history["holdings"]).iter().filter_map(|it| it["end_time"].as_f64());
    assert!(held.reduce(f64::max) >= Some(busy[busy.len() - 2]), "{history}");
    // Neither it nor its helper had to start again.
    assert!(residents(host) == agents.0 && host.agents().contains(&agents.1.unwrap()));
}

#[test]
fn an_exit_status_from_an_outage_arrives_afterwards_with_its_own_time() {
    let (scene, _server) = Scene::start();
    let Scene { lab, host, relay, is_down } = &scene;
    let pid = host.start("job", "python3 -u train.py >train.log");
    lab.run_when(|run| losses(run) == 20);
    is_down.store(true, SeqCst);
    relay.cut();
    status_when(lab, "gpu1", |it| it["online"] == false);
    let killed: f64 = host.sh(&format!("kill -SEGV {pid}; date +%s.%N")).trim().parse().unwrap();
    scene.load_unheard(0);
    is_down.store(false, SeqCst);

    let run = lab.run_when(|run| run["end_time"].is_number());
    assert_eq!([&run["state"], &run["signal"]], ["failed", "SIGSEGV"]);
    assert!((run["end_time"].as_f64().unwrap() - killed).abs() < 2.0, "{run} {killed}");
}

#[test]
fn readings_that_went_into_a_silent_network_are_sent_again() {
    let (scene, _server) = Scene::start();
    scene.relay.freeze();
    scene.host.set_gpus("gpu util=97\ngpu");
    status_when(&scene.lab, "gpu1", |it| it["online"] == false);
    scene.host.set_gpus("gpu util=5\ngpu");
    status_when(&scene.lab, "gpu1", is_online);
    assert_eq!(scene.loads_until(5.0).0, json!([0.0, 97.0, 5.0]));
}

#[test]
fn readings_that_a_stall_held_up_keep_their_own_times() {
    let (scene, _server) = Scene::start();
    let stall = scene.relay.stall();
    scene.host.set_gpus("gpu util=97\ngpu");
    status_when(&scene.lab, "gpu1", |it| it["online"] == false);
    scene.host.set_gpus("gpu util=5\ngpu");
    drop(stall);
    let (_, history) = scene.loads_until(5.0);
    let times = list(&history["times"]).iter().zip(list(&history["series"][0]["max"]));
    let busy: Vec<f64> = times.filter(|it| *it.1 == 97.0).filter_map(|it| it.0.as_f64()).collect();
    assert!(busy[busy.len() - 1] - busy[0] >= 5.0, "{busy:?}");
}

#[test]
fn a_server_that_is_killed_gets_what_it_had_not_saved_and_what_it_missed() {
    let (scene, mut server) = Scene::start();
    scene.host.set_gpus("gpu util=40\ngpu");
    status_when(&scene.lab, "gpu1", |it| it["gpus"][0]["utilization_percent"] == 40);
    server.process.signal(Signal::KILL);
    server.process.exit_code();
    scene.load_unheard(97);
    scene.host.set_gpus("gpu util=5\ngpu");
    let _server = serve(&scene.lab);
    assert_eq!(scene.loads_until(5.0).0, json!([0.0, 40.0, 97.0, 5.0]));
}

#[test]
fn an_account_that_is_back_first_does_not_cost_the_gpus_readings_that_another_holds() {
    let (scene, _server) = Scene::start();
    let Scene { lab, host, relay, is_down } = &scene;
    let direct = Relay::before(lab.listen.parse().unwrap(), |_| Fate::Passed);
    let url = format!("127.0.0.1:{}", direct.port);
    lab.run(&["deploy-agent", "neighbour@gpu1", "--push", &url]).ok();
    let online = |it: &Value| list(&it["logins"]).iter().filter(|it| it["online"] == true).count();
    status_when(lab, "gpu1", |it| online(it) == 2);

    host.as_root("pkill -STOP -u neighbour -f agent-push");
    direct.cut();
    status_when(lab, "gpu1", |it| online(it) == 1);
    is_down.store(true, SeqCst);
    relay.cut();
    status_when(lab, "gpu1", |it| online(it) == 0);
    scene.load_unheard(97);
    host.set_gpus("gpu util=5\ngpu");
    host.as_root("pkill -CONT -u neighbour -f agent-push");
    // The other account has taken over, and its readings are on record.
    assert_eq!(scene.loads_until(5.0).0, json!([0.0, 5.0]));
    is_down.store(false, SeqCst);
    eventually(|| scene.loads_until(5.0).0, |loads| *loads == json!([0.0, 97.0, 5.0]));
}
