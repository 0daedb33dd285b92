//! Hosts that send what no agent would. Each is cut off or capped with a reason, while a healthy
//! host beside it stays online and loses no point.

use std::{fs, iter};

use gpuwatch_proto::{
    Credentials, Cursor, GpuReading, GpuSample, Job, Jobs, LogBatch, Packed, ProcessId, Reading,
    Sample, report::Kind,
};
use gpuwatch_tests::{Gpus, Host, Lab, Mode, Process, Server, eventually};
use serde_json::Value;

use crate::{
    checks::{assert_equals_log, list, losses, says},
    push::{
        caller::{Call, Caller, Message, invited},
        status_when,
    },
};

in_both_modes!(
    a_login_that_prints_garbage_or_never_stops_is_cut_off,
    a_tool_that_lists_too_many_gpus_is_capped,
);

const MILLION: usize = 1_000_000;
/// A million GPUs would take more than this if they were so much as decoded.
const MAX_SERVER_BYTES: u64 = 300_000_000;

/// A server that watches the healthy "gpu1", and that the push agent "bad" has joined.
struct Scene {
    caller: Caller,
    credentials: Credentials,
    server: Server,
    healthy: Host,
    lab: Lab,
}

impl Scene {
    fn new() -> Self {
        let (lab, healthy, server) = Lab::watching(Mode::Agent, &[]);
        healthy.start("job", "python3 -u train.py --steps 100000 --pace 0.1 >train.log");
        let caller = Caller::new();
        let credentials = caller.join(invited(&lab, &server, "bad")).unwrap();
        Self { caller, credentials, server, healthy, lab }
    }

    fn send(&self, reports: impl IntoIterator<Item = Kind, IntoIter: Send + 'static>) -> Call {
        let messages = reports.into_iter().map(|report| Message::Reports(vec![report]));
        self.caller.send(&self.credentials, messages).unwrap()
    }

    #[track_caller]
    fn await_cut_off(&self, name: &str, reason: &str) {
        status_when(&self.lab, name, |host| {
            host["online"] == false && says(&host["error"], reason)
        });
    }

    #[track_caller]
    fn await_cap(&self, reason: &str, has_the_rest: impl Fn(&Value) -> bool) {
        status_when(&self.lab, "bad", |host| {
            says(&host["logins"][0]["capped"], reason) && has_the_rest(host)
        });
    }

    fn runs_of(&self, host: &str) -> Vec<Value> {
        let all = self.lab.json(&["runs"])["runs"].take();
        list(&all).iter().filter(|run| run["host"] == host).cloned().collect()
    }

    #[track_caller]
    fn assert_unnoticed(&self) {
        let run = eventually(|| self.runs_of("gpu1"), |runs| runs.iter().any(|it| losses(it) > 0));
        self.healthy.sh("pkill -STOP -f '^python3 -u train'");
        assert_equals_log(&self.lab, &run[0], &self.healthy, "/home/tester/job/train.log");
        let status = status_when(&self.lab, "gpu1", |host| host["online"] == true);
        assert!(status["last_error"].is_null(), "{status}");
        let bytes = Process::of(self.server.process.pid()).unwrap().peak_resident_bytes();
        assert!((1..MAX_SERVER_BYTES).contains(&bytes), "{bytes}");
    }
}

fn reading(gpus: Vec<GpuReading>) -> Kind {
    let gpus = Some(GpuSample { gpus, ..GpuSample::default() });
    Kind::Reading(Reading { gpus, ..Reading::default() })
}

fn batch(path: &str, names: impl Iterator<Item = usize>) -> Kind {
    let names = Vec::from_iter(names.map(|number| format!("name{number}")));
    let sample = |name| Sample { name, step: Some(1), ..Sample::default() };
    Kind::Batch(LogBatch {
        cursor: Some(Cursor { path: path.into(), ..Cursor::default() }),
        samples: (0..names.len() as u32).map(sample).collect(),
        names,
        ..LogBatch::default()
    })
}

#[test]
fn garbage_and_huge_messages_end_the_call() {
    let scene = Scene::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = |bytes| Vec::from_iter(iter::repeat_with(|| rng.u8(..)).take(bytes));
    for (block, size, reason) in [
        (noise(1000), 5000, "a damaged report"),
        (vec![0; 17 << 20], 1, "a message of over 16 MiB"),
        (noise(9), 9, "a damaged report"),
        (noise(9), u32::MAX, "a message of over 16 MiB"),
    ] {
        // It may be hung up on before it hears the answer.
        let _call = scene.caller.send(
            &scene.credentials,
            [Message::AsItIs(Packed { block: block.into(), size, ends_earlier: false })],
        );
        scene.await_cut_off("bad", &format!("cut off for sending {reason}"));
    }
    scene.assert_unnoticed();
}

#[test]
fn a_million_gpus_and_endless_names_for_them_are_capped() {
    let scene = Scene::new();
    let call = scene.send([reading(vec![GpuReading::default(); MILLION])]);
    let reason = "it reported more than 128 gpus, and the rest is left out";
    scene.await_cap(reason, |host| list(&host["gpus"]).len() == 128);
    drop(call);
    scene.await_cut_off("bad", "out of contact");

    let name = Some("x".repeat(MILLION));
    let _call = scene.send([reading(vec![GpuReading { name, ..GpuReading::default() }])]);
    scene
        .await_cap("a name of over 8192 bytes", |host| host["gpus"][0]["name"] == "x".repeat(8192));
    scene.assert_unnoticed();
}

#[test]
fn endless_readings_are_read_slowly() {
    let scene = Scene::new();
    let _call = scene.send(iter::repeat(reading(vec![GpuReading::default(); 8])));
    scene.await_cap("so it is read slowly", |host| host["online"] == true);
    scene.assert_unnoticed();
}

#[test]
fn a_million_runs_are_cut_off_and_few_of_them_listed() {
    let scene = Scene::new();
    let job = |pid| Job {
        id: Some(ProcessId { pid, ..ProcessId::default() }),
        training: true,
        own: true,
        ..Job::default()
    };
    let jobs = (0..MILLION as u32).step_by(100).map(move |first| {
        Kind::Jobs(Jobs { jobs: (first..first + 100).map(job).collect(), ..Jobs::default() })
    });
    let _call = scene.send([reading(Vec::new())].into_iter().chain(jobs));
    scene.await_cut_off("bad", "over 2500 new runs");
    assert_eq!(scene.runs_of("bad").len(), 1000);
    scene.assert_unnoticed();
}

#[test]
fn runs_that_one_log_makes_by_starting_over_count_too() {
    let scene = Scene::new();
    let start_over = |turn: u32| {
        let Kind::Batch(mut batch) = batch("/a.log", 0..1) else { unreachable!() };
        batch.cursor.as_mut().unwrap().generation = turn % 2;
        batch.samples[0].step = Some((MILLION as u32 - turn).into());
        Kind::Batch(batch)
    };
    let batches = (0..MILLION as u32).map(start_over);
    let _call = scene.send([reading(Vec::new())].into_iter().chain(batches));
    scene.await_cut_off("bad", "over 2500 new runs");
    scene.assert_unnoticed();
}

#[test]
fn a_million_names_make_few_curves() {
    let scene = Scene::new();
    let names = (0..MILLION).step_by(500).map(|first| batch("/a.log", first..first + 500));
    let _call = scene.send([reading(Vec::new())].into_iter().chain(names));
    let is_capped = |run: &Value| says(&run["notes"][0], "past the 2000 that a run keeps");
    let runs = eventually(|| scene.runs_of("bad"), |runs| runs.iter().any(is_capped));
    assert_eq!(list(&runs[0]["latest"]).len(), 2000);
    scene.assert_unnoticed();
}

fn a_login_that_prints_garbage_or_never_stops_is_cut_off(mode: Mode) {
    let scene = Scene::new();
    let host = scene.lab.add_host("gpu2", Gpus::Both);
    scene.lab.enrol(&host, mode, &[]);
    for (startup, reason) in [
        ("head -c 99999 /dev/urandom; printf '\\1\\377'; exit", "it printed binary data"),
        ("exec cat /dev/urandom", "sent more than 32 MB"),
    ] {
        fs::write(host.path("/home/tester/.bashrc"), startup).unwrap();
        host.stop_sshd();
        host.start_sshd();
        scene.await_cut_off("gpu2", reason);
    }
    scene.assert_unnoticed();
}

fn a_tool_that_lists_too_many_gpus_is_capped(mode: Mode) {
    let (lab, host) = Lab::with_host();
    let list_gpus = |count| {
        let gpus = vec![r#"{"utilization_percent": 5}"#; count].join(",\n");
        fs::write(host.path("listed.json"), format!(r#"{{"gpus": [{gpus}]}}"#)).unwrap();
    };
    list_gpus(500);
    lab.append(Lab::SETTINGS, "[hosts.gpu1]\ngpu_command = 'cat /mnt/listed.json'\n");
    let _server = lab.watch(&host, mode, &[]);
    let status = lab.host_when(|host| list(&host["gpus"]).len() == 128);
    assert!(says(&status["logins"][0]["capped"], "more than 128 gpus"), "{status}");
    assert_eq!(status["problems"][0]["kind"], "host_capped");
    assert!(lab.run(&["status"]).ok().contains("\n  it reported more than 128 gpus"));

    list_gpus(MILLION);
    lab.host_when(|host| says(&host["error"], "printed more than 1 MiB"));
}
