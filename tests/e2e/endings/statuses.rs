//! Exit statuses where the kernel gives them, and what the log alone shows where it does not.

use gpuwatch_tests::{Account, Host, Lab, Mode, Receiver, Window, eventually};
use serde_json::{Value, json};

use super::{Both, ending, has_ended, has_log, run_when, start, why, write};
use crate::checks::{list, says, text};

/// A job's last lines, and its ending with its exit status and without.
fn fates() -> Vec<(&'static str, Value, Value)> {
    let finished = || json!(["finished", "ok", 0, null]);
    let without = |state, outcome| json!([state, outcome, null, null]);
    let (done, vanished) = (|| without("finished", "ok"), || without("ended", "ok"));
    let (raised, failed) =
        (|| json!(["failed", "traceback", 1, null]), || without("failed", "traceback"));
    vec![
        ("steps(1, 40)", finished(), done()),
        ("steps(1, 20)", finished(), vanished()),
        ("steps(1, 20); print('Epoch 4: early stopping')", finished(), done()),
        ("steps(1, 40); threading.Thread(target=lambda: 1 / 0).start()", finished(), done()),
        ("steps(1, 40); open('missing/model.pt', 'w')", raised(), failed()),
        (
            "steps(1, 40); import atexit; atexit.register(print, 'Saved the config'); sys.stdout.flush(); 1 / 0",
            raised(),
            done(),
        ),
        ("steps(1, 20); sys.exit(7)", json!(["failed", "exit_code", 7, null]), vanished()),
        (
            "steps(1, 20); print('step 21/40 loss=nan')",
            json!(["failed", "nan", 0, null]),
            without("failed", "nan"),
        ),
        (
            "steps(1, 40); sys.stdout.flush(); os.system('sh -c \"kill -9 \\$\\$\"; true')",
            json!(["failed", "traceback", 0, null]),
            failed(),
        ),
        (
            "steps(1, 20); sys.stdout.flush(); os.kill(os.getpid(), 11)",
            json!(["failed", "crash", null, "SIGSEGV"]),
            vanished(),
        ),
        (
            "steps(1, 20); raise KeyboardInterrupt",
            json!(["ended", "cancelled", null, "SIGINT"]),
            without("ended", "cancelled"),
        ),
        (
            "steps(1, 20); sys.stdout.flush(); os.kill(os.getpid(), 15)",
            json!(["ended", "cancelled", null, "SIGTERM"]),
            vanished(),
        ),
        (
            "steps(1, 20); sys.stdout.flush(); os.kill(os.getpid(), 9)",
            json!(["ended", "killed", null, "SIGKILL"]),
            vanished(),
        ),
    ]
}

fn start_fates(host: &Host) -> Vec<u32> {
    let codes = fates().into_iter().map(|(code, ..)| format!("wait_for('../go'); {code}"));
    codes.enumerate().map(|(at, code)| start(host, &format!("job{at}"), &code)).collect()
}

#[test]
fn each_ending_is_told_with_the_status_and_as_well_as_can_be_without() {
    let both = Both::start("");
    let pids = start_fates(&both.host);
    pids.iter().for_each(|pid| drop(both.runs_when(*pid, has_log)));
    both.host.sh("touch go");
    for (pid, (code, with_status, without)) in pids.into_iter().zip(fates()) {
        assert_eq!(
            both.runs_when(pid, has_ended).map(|run| ending(&run)),
            [with_status, without],
            "{code}"
        );
    }
}

#[test]
fn on_an_old_kernel_the_zombie_has_the_status_and_a_miss_leaves_the_log() {
    let (lab, host) = Lab::with_host();
    host.age_kernel();
    let _server = lab.watch(&host, Mode::Agent, &[]);
    // `sleep` never waits for the child that it inherits.
    write(&host, "late", "wait_for('../go'); sys.exit(7)");
    host.start("late", "sh -c 'python3 train.py >train.log & echo $! >pid; exec sleep 600'");
    let zombie =
        eventually(|| host.sh("cat late/pid || true").trim().parse().ok(), Option::is_some)
            .unwrap();
    let pids = start_fates(&host);
    pids.iter().chain([&zombie]).for_each(|pid| drop(run_when(&lab, ("gpu1", *pid), has_log)));

    // With the agent stopped, each parent is sure to win the race.
    host.sh("pkill -STOP -f '^/[^ ]*/agent-[^ ]*[^l]$'; touch go");
    for pid in &pids {
        eventually(|| host.proc().join(pid.to_string()).exists(), |is_there| !is_there);
    }
    host.sh("pkill -CONT -f '^/[^ ]*/agent-'");
    assert_eq!(
        ending(&run_when(&lab, ("gpu1", zombie), has_ended)),
        json!(["failed", "exit_code", 7, null])
    );
    for (pid, (code, _, without)) in pids.into_iter().zip(fates()) {
        assert_eq!(ending(&run_when(&lab, ("gpu1", pid), has_ended)), without, "{code}");
    }
}

#[test]
fn another_accounts_zombie_is_never_taken_for_a_success() {
    let (lab, host) = Lab::with_host();
    host.age_kernel();
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let job = "sh -c 'python3 train.py --then wait >/dev/null & echo $! >/tmp/pid; exec sleep 600'";
    host.start_as(Account::Neighbour, "job", job);
    let pid = eventually(|| host.sh("cat /tmp/pid || true").trim().parse().ok(), Option::is_some)
        .unwrap();
    host.hold_gpu(0, pid);
    run_when(&lab, ("gpu1", pid), |_| true);
    host.as_root(&format!("kill -SEGV {pid}"));
    assert_eq!(
        ending(&run_when(&lab, ("gpu1", pid), has_ended)),
        json!(["ended", null, null, null])
    );
}

#[test]
fn the_status_is_the_jobs_and_not_that_of_what_is_around_it_and_every_view_says_it() {
    let (lab, host) = Lab::with_host();
    let receiver = Receiver::webhook(&lab, "hook", "");
    let _server = lab.watch(&host, Mode::Agent, &[]);
    write(&host, "job", "steps(1, 40); sys.stdout.flush(); wait_for('go'); sys.exit(7)");
    host.start("job", "bash -c 'python3 train.py 2>&1 | tee train.log; true'");
    let run = lab.run_when(has_log);
    host.sh("touch job/go");

    let waited = lab.run(&["wait", text(&run["id"])]);
    assert_eq!(waited.code, Some(3), "{waited:?}");
    assert!(waited.stdout.ends_with("failed (exit code 7) at step 40/40\n"), "{waited:?}");
    assert!(why(&lab, &run).contains("It failed (exit code 7)"));
    Window::start(&lab.command(&["top"])).shows(&["failed: exit code 7"]);
    let told = receiver.expect(&lab, &["raised run_failed"]).remove(0);
    assert!(
        told["alerts"][0]["exit_code"] == 7 && says(&told["body"], "with exit code 7"),
        "{told}"
    );
}

#[test]
fn a_kill_is_for_want_of_memory_only_if_a_count_of_those_rose_with_it() {
    let (lab, host) = Lab::with_host();
    host.as_root(
        "echo oom_kill 3 >/mnt/vmstat; mount --bind /mnt/vmstat /proc/vmstat
         mkdir /sys/fs/cgroup/job; echo oom_kill 0 >/sys/fs/cgroup/job/memory.events; echo 0::/job >/mnt/cgroup",
    );
    let _server = lab.watch(&host, Mode::Agent, &[]);
    for (rise, state, outcome) in [
        ("echo oom_kill 4 >/mnt/vmstat", "failed", "oom"),
        ("echo oom_kill 1 >/sys/fs/cgroup/job/memory.events", "failed", "oom"),
        ("true", "ended", "killed"),
    ] {
        // It is given its cgroup before it becomes a job.
        let pid =
            host.start("job", "sh -c 'until [ -e $$ ]; do sleep 0.1; done; exec python3 train.py'");
        host.as_root(&format!(
            "mount --bind /mnt/cgroup /proc/{pid}/cgroup; touch /home/tester/job/{pid}"
        ));
        run_when(&lab, ("gpu1", pid), |_| true);
        host.as_root(&format!("{rise}; kill -9 {pid}"));
        let run = run_when(&lab, ("gpu1", pid), has_ended);
        assert_eq!(ending(&run), json!([state, outcome, null, "SIGKILL"]), "{rise}");
        let guesses = lab.json(&["why", text(&run["id"])])["guesses"].take();
        assert_eq!(says(&list(&guesses)[0], "out-of-memory killer"), outcome == "oom", "{guesses}");
    }
}

#[test]
fn the_message_that_a_job_exits_with_is_its_cause() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    start(&host, "job", "wait_for('go'); sys.exit('Error: the validation set is empty')");
    lab.run_when(has_log);
    host.sh("touch job/go");
    let run = lab.run_when(|run| run["cause"].is_object());
    assert_eq!(ending(&run), json!(["failed", "exit_code", 1, null]));
    let told = why(&lab, &run);
    assert!(told.contains("> Error: the validation set is empty") && !told.contains("no error"));
}
