//! The public API, through clients that we did not write.

use std::{fs, path::Path, process::Command};

use gpuwatch_tests::{Lab, Mode, Running, Server, eventually, repository, run, tool};
use serde_json::json;

use crate::checks::{list, losses, text};

in_both_modes!(log_text_is_read_whole_and_followed_to_the_runs_end);

pub fn grpcurl(server: &Server, token: Option<&str>, request: &str, method: &str) -> Command {
    let mut grpcurl = tool("grpcurl");
    grpcurl.args(["-plaintext", "-d", request]);
    if let Some(token) = token {
        grpcurl.args(["-expand-headers", "-H", "authorization: Bearer ${GPUWATCH_TOKEN}"]);
        grpcurl.env("GPUWATCH_TOKEN", token);
    }
    grpcurl.args([&server.address, method]);
    grpcurl
}

#[test]
fn grpcurl_reads_the_stream_by_reflection() {
    let (_lab, host, server) = Lab::watching(Mode::Agent, &[]);
    let stream = Running::start(&mut grpcurl(
        &server,
        Some(&server.token),
        "{}",
        "gpuwatch.v1.FleetService/WatchFleet",
    ));
    stream.line(|line| line.contains(r#""snapshot""#));
    stream.line(|line| line.contains("GPU_STATE_FREE"));
    host.set_gpus("gpu util=77");
    stream.line(|line| line.contains(r#""utilizationPercent": 77"#));
}

#[test]
fn a_client_that_asks_again_gets_only_new_points() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    host.start("job", "python3 -u train.py >train.log");
    let id = lab.run_when(|run| losses(run) == 20)["id"].take();
    let sent = |loss: u64, lr: u64| {
        let request = json!({"run": id, "known_counts": {"loss": loss, "lr": lr}}).to_string();
        let method = "gpuwatch.v1.FleetService/GetCurves";
        let reply = run(&mut grpcurl(&server, Some(&server.token), &request, method)).json();
        let curves = list(&reply["curves"]).iter();
        curves.map(|curve| json!([curve["name"], list(&curve["points"]).len()])).collect::<Vec<_>>()
    };
    assert_eq!(sent(17, 20), [json!(["loss", 3])]);
    assert_eq!(sent(20, 21), [json!(["lr", 20])]);
}

#[test]
fn only_the_health_check_needs_no_token_and_control_is_not_on_tcp() {
    let (lab, _host, server) = Lab::watching(Mode::Agent, &[]);
    let call = |token, method| run(&mut grpcurl(&server, token, "{}", method));
    for token in [None, Some("wrong"), Some(&server.token[1..])] {
        let refused = call(token, "gpuwatch.v1.FleetService/GetFleet");
        assert!(refused.stderr.contains("Unauthenticated"), "{refused:?}");
    }
    let control = call(Some(&server.token), "gpuwatch.v1.ControlService/Remove");
    assert!(control.stderr.contains("Unimplemented"), "{control:?}");

    // The token that lets grpcurl look the method up is not sent with the call itself.
    let as_stranger = |method| {
        let reflect = format!("authorization: Bearer {}", server.token);
        run(tool("grpcurl").args([
            "-plaintext",
            "-reflect-header",
            &reflect,
            &server.address,
            method,
        ]))
    };
    assert_eq!(as_stranger("grpc.health.v1.Health/Check").json(), json!({ "status": "SERVING" }));
    assert!(as_stranger("gpuwatch.v1.FleetService/GetFleet").stderr.contains("Unauthenticated"));

    let url = format!("http://{}", server.address);
    let remote = |token| {
        run(lab.command(&["status", "--json", "--server", &url]).env("GPUWATCH_TOKEN", token))
    };
    assert_eq!(remote(&*server.token).json()["hosts"][0]["name"], "gpu1");
    remote("wrong").fails_saying(&["the token is wrong"]);
    lab.run(&["status", "--server", &url]).fails_saying(&["GPUWATCH_TOKEN"]);
}

#[test]
fn the_python_example_follows_a_curve() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    host.set_gpus("gpu util=90\ngpu");
    host.start("job", "python3 -u train.py --pause-after 3 >train.log");
    lab.run_when(|run| losses(run) == 3);

    let generated = lab.path("generated");
    fs::create_dir(&generated).unwrap();
    let mut protoc = tool("python");
    protoc.current_dir(repository()).args(["-m", "grpc_tools.protoc", "-I", "proto"]);
    protoc.arg("--python_out").arg(&generated).arg("--grpc_python_out").arg(&generated);
    let protos = fs::read_dir(repository().join("proto/gpuwatch/v1")).unwrap();
    let protos = protos.map(|it| Path::new("proto/gpuwatch/v1").join(it.unwrap().file_name()));
    run(protoc.args(protos)).ok();

    let mut example = tool("python");
    example.arg(repository().join("docs/examples/follow_curves.py")).arg(&server.address);
    let example =
        Running::start(example.env("PYTHONPATH", generated).env("GPUWATCH_TOKEN", &server.token));
    assert_eq!(example.line(|_| true), "gpu1: free GPUs [1]");
    assert_eq!(example.line(|_| true), "step 1: loss = 4.6");
    example.line(|line| line == "step 3: lr = 0.05");
    host.sh("touch job/go");
    for step in 4..=20 {
        let line = example.line(|line| line.contains("loss"));
        assert!(line.starts_with(&format!("step {step}: ")), "{line}");
    }
}

fn log_text_is_read_whole_and_followed_to_the_runs_end(mode: Mode) {
    let (lab, host, server) = Lab::watching(mode, &[]);
    host.start(
        "job",
        "python3 -u train.py --steps 9000 --pause-after 8000 --then exit >>train.log",
    );
    let job = lab.run_when(|run| losses(run) == 8000);
    let id = text(&job["id"]);
    assert!(lab.run(&["logs", id]).ok() == host.sh("cat job/train.log"));

    let request = json!({ "run": id, "last_bytes": 50, "stop_at_end": true }).to_string();
    let end = run(&mut grpcurl(
        &server,
        Some(&server.token),
        &request,
        "gpuwatch.v1.FleetService/FollowLog",
    ))
    .json();
    assert_eq!(text(&end["text"]), host.sh("tail -n 1 job/train.log"));
    assert_eq!(list(&lab.json(&["curves", id, "lr"])["series"]).len(), 1);

    let mut following = Running::start(&mut lab.command(&["logs", id, "-f"]));
    following.line(|line| line.starts_with("step 8000/"));
    host.sh("printf 'HF_TOKEN=abc' >>job/train.log; printf 'def\\n' >>job/train.log; touch job/go");
    assert_eq!(following.line(|_| true), "HF_TOKEN=***");
    following.line(|line| line.starts_with("step 9000/"));
    assert_eq!(following.exit_code(), Some(0));
}

#[test]
fn a_busy_log_is_read_as_it_is_written_while_a_client_follows_its_curves() {
    let (lab, host) = Lab::with_host();
    lab.enrol(&host, Mode::Agent, &[]);
    host.start("job", "python3 -u train.py --steps 99999 --pace 0.05 >train.log");
    let server = lab.serve_every("5m");
    // It counts as busy once it has grown from one reading to the next.
    let refreshed = || {
        lab.run(&["status", "--refresh"]).ok();
        lab.json(&["runs"])["runs"][0].take()
    };
    let first = losses(&eventually(refreshed, |run| run["latest"][0].is_object()));
    let run = eventually(refreshed, |run| losses(run) > first + 10);

    let request = json!({"run": run["id"], "names": ["loss"]}).to_string();
    let method = "gpuwatch.v1.FleetService/WatchCurves";
    let stream = Running::start(&mut grpcurl(&server, Some(&server.token), &request, method));
    stream.line(|line| line.contains(&format!(r#""step": "{}""#, losses(&run) + 40)));
}
