//! Real PyTorch, Transformers and Lightning, started with no `-u`.

use gpuwatch_tests::eventually;
use serde_json::{Value, json};

use super::{Both, ending, has_ended, has_log, why};
use crate::checks::{losses, says};

const PYTHON: &str =
    "env OMP_NUM_THREADS=1 HF_HUB_OFFLINE=1 GLOO_SOCKET_IFNAME=lo /mnt/frameworks/bin/python";
const TORCHRUN: &str = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d \
    --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1";

/// Starts one of `frameworks.py`'s jobs, lets it train once both modes have seen it, and returns its pid.
fn train(both: &Both, launcher: &str, job: &str) -> u32 {
    let command = format!("nohup {PYTHON} {launcher} train.py {job} >train.log 2>&1");
    both.host.sh(&format!("mkdir {job}; cp /mnt/frameworks.py {job}/train.py"));
    let pid = both.host.start(job, &command);
    both.runs_when(pid, has_log);
    both.host.sh(&format!("touch {job}/go"));
    pid
}

fn signal_once_paused(both: &Both, (job, pid): (&str, u32), signal: &str) {
    eventually(
        || both.host.path(&format!("home/tester/{job}/paused")).exists(),
        |is_there| *is_there,
    );
    both.host.sh(&format!("kill -{signal} {pid}"));
}

/// Asserts that both modes come to this state and outcome, and the agent to this status.
#[track_caller]
fn ends(
    both: &Both,
    pid: u32,
    (state, outcome): (&str, &str),
    status: (Value, Value),
) -> [Value; 2] {
    let runs = both.runs_when(pid, has_ended);
    assert_eq!(ending(&runs[0]), json!([state, outcome, status.0, status.1]), "{}", runs[0]);
    assert_eq!([&runs[1]["state"], &runs[1]["outcome"]], [state, outcome], "{}", runs[1]);
    runs
}

#[track_caller]
fn finishes(both: &Both, job: &str) -> [Value; 2] {
    ends(both, train(both, "", job), ("finished", "ok"), (0.into(), Value::Null))
}

#[track_caller]
fn fails(both: &Both, pid: u32, outcome: &str, error: &str) -> [Value; 2] {
    let runs = ends(both, pid, ("failed", outcome), (1.into(), Value::Null));
    assert!(runs.iter().all(|run| says(&run["cause"]["text"], error)), "{runs:?}");
    runs
}

#[test]
fn pytorch_finishes_unless_it_fails_to_save() {
    let both = Both::start("");
    assert_eq!(finishes(&both, "pytorch").map(|run| losses(&run)), [20, 20]);
    fails(&both, train(&both, "", "pytorch_fails_to_save"), "traceback", "missing does not exist");
}

#[test]
fn torchrun_fails_with_the_error_of_its_rank() {
    let both = Both::start("");
    let runs =
        fails(&both, train(&both, TORCHRUN, "ranks_lose_one"), "traceback", "cannot be multiplied");
    assert_eq!(runs.map(|run| run["cause"]["rank"].clone()), [1, 1]);
}

#[test]
fn torchrun_dies_of_a_hang_up_in_spite_of_nohup() {
    let both = Both::start("");
    let pid = train(&both, TORCHRUN, "ranks_pause");
    signal_once_paused(&both, ("ranks_pause", pid), "HUP");
    for run in ends(&both, pid, ("ended", "killed"), (1.into(), "SIGHUP".into())) {
        assert!(why(&both.lab, &run).contains("terminal or SSH session was closed"));
    }
}

#[test]
fn transformers_finishes_within_an_epoch_or_by_stopping_early() {
    let both = Both::start("");
    assert_eq!(finishes(&both, "transformers").map(|run| losses(&run)), [8, 8]);
    finishes(&both, "transformers_stops_early");
}

#[test]
fn transformers_is_cancelled_by_ctrl_c() {
    let both = Both::start("");
    let pid = train(&both, "", "transformers_pauses");
    signal_once_paused(&both, ("transformers_pauses", pid), "INT");
    ends(&both, pid, ("ended", "cancelled"), (Value::Null, "SIGINT".into()));
}

#[test]
fn lightning_finishes_unless_it_runs_out_of_memory() {
    let both = Both::start("");
    finishes(&both, "lightning");
    fails(&both, train(&both, "", "lightning_runs_out_of_memory"), "oom", "allocate");
}

#[test]
fn a_rank_that_listens_for_its_peer_is_no_server() {
    let both = Both::start("stall_after = '1s'\n");
    let pid = train(&both, "", "rank_awaits_its_peer");
    let is_listening = || both.host.path("home/tester/rank_awaits_its_peer/listening").exists();
    eventually(is_listening, |is_there| *is_there);
    both.host.set_gpus("gpu used=60000");
    both.host.hold_gpu(0, pid);
    both.runs_when(pid, |run| run["state"] == "stalled" && run["gpus"] == json!([0]));
}
