//! Finding a job's logs, and saying why when there is no curve.

use gpuwatch_tests::{Account, Lab, Mode, eventually};
use serde_json::{Value, json};

use crate::checks::{list, losses, says, steps, text};

in_both_modes!(
    a_log_is_found_wherever_a_job_keeps_it,
    a_job_with_no_curve_is_told_why,
    the_ranks_of_a_job_are_one_run,
    jobs_that_a_script_starts_are_runs_of_their_own,
    several_nearby_logs_are_listed_but_not_guessed_between,
    another_accounts_log_is_read_only_if_that_account_owns_it,
    named_logs_take_globs_and_any_characters,
    a_tmux_pane_is_read_if_the_host_opts_in,
);

fn run_of(runs: &[Value], pid: u32) -> Option<&Value> {
    runs.iter().find(|run| run["pid"] == pid)
}

fn a_log_is_found_wherever_a_job_keeps_it(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let cases = [
        // The log, whether the job opens it only for a moment at each line, and the job's arguments.
        ("a.txt", false, ">a.txt"),
        ("b.txt", false, "--bar 2>b.txt"),
        ("c.txt", false, "2>&1 | grep --line-buffered step | tee c.txt"),
        ("d.txt", false, "> >(tee d.txt)"),
        ("held.jsonl", false, "--hold held.jsonl"),
        ("wandb/latest-run/files/output.log", true, ""),
        ("../elsewhere/named.txt", true, "--log-file=../elsewhere/named.txt"),
        ("../outputs/x/metrics.csv.log", true, "--output-dir ../outputs"),
        ("../work/w.log", true, "-o /home/tester/work"),
        ("outputs/date/time/train.log", true, ""),
    ];
    let started = (0..).zip(cases).map(|(index, (log, reopens, arguments))| {
        let directory = format!("job{index}");
        if reopens {
            host.sh(&format!("mkdir {directory}; printf {log} >{directory}/reopen"));
        }
        let pid = host.start(&directory, &format!("python3 -u train.py {arguments}"));
        (pid, host.sh(&format!("realpath -m {directory}/{log}")))
    });
    let started: Vec<(u32, String)> = started.collect();

    let runs = lab.runs_when(|runs| {
        runs.len() == cases.len() && runs.iter().all(|run| run["latest"][0]["step"] == 20)
    });
    for (pid, log) in started {
        assert_eq!(run_of(&runs, pid).unwrap()["logs"], json!([log.trim()]));
    }
}

fn a_job_with_no_curve_is_told_why(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.start("a", "script -qc 'python3 train.py' /dev/null </dev/zero");
    host.start("b", "python3 train.py >train.log");
    host.start("c", "python3 -u train.py --steps 0 >train.log");
    host.sh("echo 'Loading the data set' >>c/train.log");
    host.start("d", "python3 train.py");
    host.hold_gpu(0, host.start_as(Account::Neighbour, "e", "python3 -u train.py >train.log"));
    // Neither training nor giving curves, so not a run at all.
    host.start("f", "python3 -c 'import time; time.sleep(600)' >out.log");

    let reasons = [
        "is a terminal",
        "PYTHONUNBUFFERED=1",
        "nothing in the log parses",
        "discarded",
        "another account's",
    ];
    lab.runs_when(|runs| {
        runs.len() == reasons.len()
            && reasons.iter().all(|why| runs.iter().any(|run| says(&run["no_curve_reason"], why)))
    });
    eventually(
        || lab.run(&["discover", "gpu1"]).ok(),
        |listed| listed.contains("followed  /home/tester/f/out.log: stdout of pid"),
    );
}

fn the_ranks_of_a_job_are_one_run(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.sh("cat >torchrun <<END
import subprocess, sys
ranks = [subprocess.Popen([sys.executable, '-u', 'train.py', '--hold', f'rank{n}.log']) for n in (0, 1)]
open('pids', 'w').write(' '.join(str(rank.pid) for rank in ranks))
[rank.wait() for rank in ranks]
END");
    let launcher = host.start("launched", "python3 ../torchrun");
    let pids = eventually(|| host.sh("cat launched/pids || true"), |pids| !pids.is_empty());
    for (gpu, pid) in (0..).zip(pids.split(' ')) {
        host.hold_gpu(gpu, pid.parse().unwrap());
    }
    let run = lab.run_when(|run| {
        losses(run) >= 20 && list(&run["logs"]).len() == 2 && run["gpus"] == json!([0, 1])
    });
    assert_eq!(run["pid"], launcher);
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=20));

    // With no launcher, a shared log and a rendezvous show it.
    let rank = "MASTER_ADDR=localhost WORLD_SIZE=2 python3 -u train.py --steps 1 >>all.log";
    let ranks = [rank, rank].map(|rank| host.start("looped", rank));
    (0..).zip(ranks).for_each(|(gpu, pid)| host.hold_gpu(gpu, pid));
    lab.runs_when(|runs| {
        runs.len() == 2 && runs[1]["pid"] == ranks[0] && runs[1]["gpus"] == json!([0, 1])
    });
}

fn jobs_that_a_script_starts_are_runs_of_their_own(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.sh("cat >sweep.py <<END
import subprocess, sys, time
logs = [open(f'{steps}.log', 'w') for steps in (5, 7)]
jobs = [subprocess.Popen([sys.executable, '-u', 'train.py', '--steps', log.name[0]], stdout=log) for log in logs]
[job.wait() for job in jobs]
time.sleep(600)
END");
    host.start("sweep", "python3 ../sweep.py");
    let counts = |runs: &[Value]| {
        let mut counts = Vec::from_iter(runs.iter().map(losses));
        counts.sort_unstable();
        counts
    };
    lab.runs_when(|runs| {
        counts(runs) == [5, 7] && runs.iter().all(|run| says(&run["command"], "train.py"))
    });
    // The script still holds both logs, but it does not keep their runs alive.
    host.sh("touch sweep/stop");
    lab.runs_when(|runs| {
        counts(runs) == [5, 7] && runs.iter().all(|run| run["state"] == "finished")
    });
}

fn several_nearby_logs_are_listed_but_not_guessed_between(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", gpuwatch_tests::Gpus::None);
    host.sh("mkdir job; echo 'step=1 loss=1' >job/old.log; touch -d yesterday job/old.log");
    host.start("job", "python3 train.py");
    host.sh("echo 'step=1 loss=1' | tee job/a.log job/b.log");
    lab.enrol(&host, mode, &[]);

    let search = lab.json(&["discover", "gpu1"])["searches"][0].take();
    let candidates = list(&search["candidates"]);
    assert_eq!(
        Vec::from_iter(candidates.iter().map(|it| text(&it["path"]))),
        ["/home/tester/job/a.log", "/home/tester/job/b.log"]
    );
    assert!(candidates.iter().all(|it| says(&it["rejection"], "--log")), "{search}");
}

fn another_accounts_log_is_read_only_if_that_account_owns_it(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let honest = host.start_as(Account::Neighbour, "a", "python3 train.py --hold /tmp/theirs.log");
    let prying = host.start_as(
        Account::Neighbour,
        "b",
        "python3 train.py --log /tmp/link.log --log /home/tester/private.log",
    );
    host.sh("umask 077; echo 'step=1 salary=100' >private.log");
    gpuwatch_tests::run(
        &mut host.command(Account::Neighbour, "ln -s /home/tester/private.log /tmp/link.log"),
    )
    .ok();
    host.hold_gpu(0, honest);
    host.hold_gpu(1, prying);
    let runs = lab.runs_when(|runs| runs.len() == 2 && losses(run_of(runs, honest).unwrap()) == 20);
    assert_eq!(run_of(&runs, prying).unwrap()["logs"], json!([]));

    // Nor may a log that is being followed be swapped for someone else's file.
    let swap = "rm /tmp/theirs.log; ln -s /home/tester/private.log /tmp/theirs.log";
    host.as_root("chmod -t /tmp");
    gpuwatch_tests::run(&mut host.command(Account::Neighbour, swap)).ok();
    let runs =
        lab.runs_when(|runs| says(&run_of(runs, honest).unwrap()["notes"][0], "does not own it"));
    assert!(!json!(runs).to_string().contains("salary"));
}

fn named_logs_take_globs_and_any_characters(mode: Mode) {
    let odd = "/home/tester/it's \"a\" $(touch pwned) `x`\n[1].txt";
    let (lab, host, _server) =
        Lab::watching(mode, &["--log", "~/runs/*/out.txt", "--log", odd, "--log", "missing.log"]);
    host.sh("mkdir -p new/a new/b/deeper; echo 'step=1 loss=1' | tee new/{a,b,b/deeper}/out.txt; touch -d '1 hour ago' new/b/out.txt; mv new runs");
    std::fs::write(host.path(odd), "step=1 loss=1\n").unwrap();

    let runs = lab.runs_when(|runs| runs.len() == 3 && runs.iter().all(|run| losses(run) == 1));
    for (log, state) in [
        ("/home/tester/runs/a/out.txt", "running"),
        ("/home/tester/runs/b/out.txt", "unknown"),
        (odd, "running"),
    ] {
        let run = runs.iter().find(|run| run["log"] == log).unwrap();
        assert_eq!(json!([run["user"], run["gpus"], run["state"]]), json!([null, [], state]));
    }
    assert!(!host.files().iter().any(|file| file.ends_with("/pwned")));
    assert!(
        lab.run(&["discover", "gpu1"])
            .ok()
            .contains("--log missing.log\n  no curve: no file matches yet")
    );
}

fn a_tmux_pane_is_read_if_the_host_opts_in(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.sh("cp /mnt/train.py .; tmux new-session -d -x 80 -y 10 'bash --norc' >/dev/null 2>&1
             tmux send-keys 'echo step 99/99 loss=9' Enter 'python3 train.py --steps 60 --pause-after 30' Enter");
    lab.run_when(|run| says(&run["no_curve_reason"], "--tmux"));

    lab.enrol(&host, mode, &["--tmux"]);
    let run = lab.run_when(|run| losses(run) >= 30);
    assert!(says(&run["log"], "tmux:") && says(&run["notes"][0], "best effort"), "{run}");
    host.sh("touch go stop");
    lab.run_when(|run| run["state"] == "finished");
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=60));
}

#[test]
fn in_a_crowd_of_its_own_processes_an_agent_still_finds_new_jobs_and_old_pipelines() {
    let (lab, host) = Lab::with_host();
    // It is no job until it takes a GPU, by when its `tee` has been set aside with the crowd.
    let old = host.start("old", "sh -c 'echo step=1 loss=0.5; exec sleep 600' | tee out.txt");
    host.start("crowd", "for _ in {1..300}; do sleep 600 & done");
    eventually(|| host.processes().len(), |count| *count > 300);
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let new = host.start("new", "sh -c 'sleep 3; exec python3 -u train.py' | tee out.txt");
    lab.run_when(|run| run["pid"] == new && losses(run) == 20);
    host.hold_gpu(0, old);
    lab.runs_when(|runs| run_of(runs, old).is_some_and(|run| losses(run) == 1));
}

#[test]
fn a_job_is_found_though_loadavg_has_the_last_pid_of_another_namespace() {
    let (lab, host) = Lab::with_host();
    host.as_root(
        "echo 0.1 0.1 0.1 1/99 70000 >/mnt/loadavg; mount --bind /mnt/loadavg /proc/loadavg",
    );
    lab.enrol(&host, Mode::Agent, &[]);
    // At this interval, the slow sweep would not come round in time.
    let _server = lab.serve_every("2s");
    lab.host_when(|host| host["online"] == true && host["backfilling"] == false);
    host.start("job", "python3 -u train.py >train.log");
    lab.run_when(|run| losses(run) == 20);
}
