//! What `why` and the advice must not say.

use gpuwatch_tests::Account;
use serde_json::json;

use super::{Both, has_ended, has_log, start};
use crate::checks::{list, says, text};

#[test]
fn the_next_job_on_a_gpu_was_no_neighbour() {
    let both = Both::start("");
    let first =
        start(&both.host, "first", "wait_for('go'); raise MemoryError('CUDA out of memory')");
    both.host.hold_gpu(0, first);
    let next = [
        start(&both.host, "next", "wait_for('never')"),
        both.host.start_as(Account::Neighbour, "job", "sleep 600"),
    ];
    both.runs_when(first, |run| has_log(run) && run["gpus"] == json!([0]));
    both.runs_when(next[0], has_log);

    both.host.sh(&format!("touch first/go; while [ -e /proc/{first} ]; do sleep 0.01; done"));
    next.iter().for_each(|pid| both.host.hold_gpu(0, *pid));
    both.runs_when(next[0], |run| run["gpus"] == json!([0]));
    for run in both.runs_when(first, has_ended) {
        let why = both.lab.json(&["why", text(&run["id"])]);
        assert!(list(&why["findings"]).iter().all(|it| it["kind"] != "neighbour"), "{why}");
        assert_eq!(json!([why["outcome"], why["guesses"]]), json!(["oom", []]));
    }
}

#[test]
fn a_job_that_fails_at_import_is_not_told_that_its_log_is_empty() {
    let both = Both::start("");
    let pid = start(&both.host, "job", "wait_for('go'); import no_such_module");
    both.runs_when(pid, |run| says(&run["no_curve_reason"], "empty"));
    both.host.sh("touch job/go");
    for run in both.runs_when(pid, has_ended) {
        assert_eq!(run["no_curve_reason"], "it stopped before it printed a metric");
        assert!(says(&run["cause"]["text"], "no_such_module"), "{run}");
    }
}

#[test]
fn a_colleagues_log_is_called_unreadable_only_if_it_was_found() {
    let both = Both::start("");
    for (gpu, command, words) in [
        (0, "python3 -u train.py >train.log", "no log of it was found"),
        (
            1,
            "{ umask 077; exec python3 train.py --hold /tmp/b.log; }",
            "/tmp/b.log is not read: this account may not",
        ),
    ] {
        let pid = both.host.start_as(Account::Neighbour, "job", command);
        both.host.hold_gpu(gpu, pid);
        both.runs_when(pid, |run| says(&run["no_curve_reason"], words));
    }
}
