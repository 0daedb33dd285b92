//! Jobs that hang with no step to go by, and those that only seem to.

use gpuwatch_tests::{Receiver, eventually};
use serde_json::{Value, json};

use super::{Both, has_log, start, why, write};
use crate::checks::{list, says, text};

const SETTINGS: &str = "stall_after = '1s'\n[free]\nheld_after = '1s'\n";

fn is_stalled(run: &Value) -> bool {
    run["state"] == "stalled"
}

fn set_gpus(both: &Both, count: usize, figures: &str) {
    both.host.set_gpus(&format!("gpu used=60000 {figures}\n").repeat(count));
}

#[test]
fn a_hang_before_any_curve_is_a_stall_and_its_error_is_the_cause() {
    let both = Both::start(SETTINGS);
    let receiver = Receiver::webhook(&both.lab, "hook", "");
    set_gpus(&both, 3, "util=97 power=600000");
    let jobs = [
        "sys.stderr.write('\\r  0%|          | 0/1000 [00:00<?, ?it/s]'); wait_for('never')",
        "steps(1, 30); wait_for('never')",
        "threading.Thread(target=wait_for, args=['never']).start(); raise RuntimeError('CUDA out of memory')",
    ];
    let pids = Vec::from_iter((0..).zip(jobs).map(|(gpu, code)| {
        let pid = start(&both.host, &format!("job{gpu}"), code);
        both.host.hold_gpu(gpu, pid);
        both.runs_when(pid, |run| has_log(run) && run["gpus"] == json!([gpu]));
        pid
    }));
    both.host.set_gpus("gpu util=100 power=110000\ngpu\ngpu");
    for (pid, kind) in pids.iter().zip(["collective", "gpus_idle", "gpus_idle"]) {
        both.runs_when(*pid, |run| is_stalled(run) && run["stall"]["kind"] == kind);
    }
    for crashed in both.runs_when(pids[2], is_stalled) {
        let waited = both.lab.run(&["wait", text(&crashed["id"])]);
        assert!(
            waited.code == Some(4) && waited.stdout.contains("CUDA out of memory"),
            "{waited:?}"
        );
        assert!(why(&both.lab, &crashed).contains("printed an error and not exited"));
    }
    let told = receiver.expect(&both.lab, &["raised run_stalled"; 6]);
    assert_eq!(told.iter().filter(|it| says(&it["body"], "CUDA out of memory")).count(), 2);

    both.host.set_gpus("gpu util=100 power=110000\ngpu util=97 power=600000\ngpu");
    both.runs_when(pids[1], |run| run["state"] == "running");
    receiver
        .expect(&both.lab, &[&["raised run_stalled"; 6][..], &["cleared run_stalled"; 2]].concat());
}

#[test]
fn a_busy_evaluation_is_running_and_what_waits_for_others_is_held() {
    let both = Both::start(SETTINGS);
    let busy = "steps(1, 20); sys.stdout.flush()\nwhile True: pass";
    let listen = "import socket; server = socket.create_server(('127.0.0.1', 0)); server.accept()";
    let greet = "print('Uvicorn running on http://0.0.0.0:8000', flush=True); wait_for('never')";
    let jobs = [
        (busy, "python3 train.py >train.log"),
        (listen, "python3 train.py >train.log"),
        (greet, "python3 train.py >train.log"),
        (
            "wait_for('never')",
            "{ cp train.py ipykernel_launcher.py; exec python3 -m ipykernel_launcher; }",
        ),
        ("steps(1, 20); breakpoint()", "python3 train.py >train.log < <(sleep 600)"),
        ("breakpoint()", "script -qc 'exec python3 train.py' /dev/null < <(sleep 600)"),
    ];
    set_gpus(&both, jobs.len() + 1, "util=97 power=600000");
    let pids = Vec::from_iter((0..).zip(jobs).map(|(gpu, (code, command))| {
        let directory = format!("job{gpu}");
        write(
            &both.host,
            &directory,
            &format!("pathlib.Path('pid').write_text(str(os.getpid()))\n{code}"),
        );
        both.host.start(&directory, command);
        let pid = || both.host.sh(&format!("cat {directory}/pid || true")).parse().ok();
        let pid = eventually(pid, Option::is_some).unwrap();
        both.host.hold_gpu(gpu, pid);
        both.runs_when(pid, |run| run["gpus"] == json!([gpu]));
        pid
    }));
    set_gpus(&both, jobs.len() + 1, "util=0");

    // Their pause outlasts the whole of a hang that begins later.
    let control = start(&both.host, "control", "wait_for('never')");
    both.host.hold_gpu(6, control);
    both.runs_when(control, is_stalled);
    for (pid, (code, _)) in pids.into_iter().zip(jobs) {
        assert_eq!(
            both.runs_when(pid, |_| true).map(|run| run["state"].clone()),
            ["running"; 2],
            "{code}"
        );
    }
    both.lab.host_when(|host| list(&host["gpus"]).iter().all(|gpu| gpu["state"] == "held"));
}
