//! Jobs that share a directory, follow one another or move their logs. Each keeps its own curves.

use gpuwatch_tests::{Gpus, Lab, Mode, eventually};
use serde_json::json;

use crate::checks::{list, losses, outline, says, steps};

in_both_modes!(
    a_crash_is_not_blamed_on_a_process_nearby,
    each_job_of_a_sweep_is_a_run_of_its_own,
    a_restart_that_reopens_its_log_file_continues_the_run,
    a_log_that_is_moved_aside_for_a_restart_stays_with_its_run,
    a_log_that_is_renamed_or_moved_is_still_one_log,
    parts_rotated_before_the_log_was_found_are_read,
    a_log_that_either_of_two_jobs_could_have_written_is_given_to_neither,
);

fn a_crash_is_not_blamed_on_a_process_nearby(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.start(
        "lab",
        "python3 -u train.py --steps 99 --last 30 --pause-after 5 --then crash >a.log 2>&1",
    );
    lab.run_when(|run| losses(run) == 5);
    host.start("lab", "python3 -u train.py --steps 0 >b.log 2>&1");
    host.start("lab", "python3 -u train.py --steps 0 --plot a.log");
    host.sh("touch lab/a.log");
    eventually(
        || lab.run(&["discover", "gpu1"]).ok(),
        |listed| listed.matches("skipped   /home/tester/lab/a.log").count() == 2,
    );

    host.sh("touch lab/go");
    let expected = json!([["failed", 30], ["running", 0], ["running", 0]]);
    lab.runs_when(|runs| outline(runs) == expected);
    // Long enough for each of them to have been looked at again.
    host.start("other", "python3 -u train.py --steps 40 --pace 0.1 >c.log");
    let runs = lab.runs_when(|runs| runs.iter().any(|run| losses(run) == 40));
    assert_eq!(outline(&runs[..3]), expected);
}

fn each_job_of_a_sweep_is_a_run_of_its_own(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let first = "python3 -u train.py --steps 9 --pause-after 3 --then exit >1.log";
    host.start("sweep", &format!("bash -c '{first}; python3 -u train.py --steps 7 >2.log'"));
    lab.run_when(|run| losses(run) == 3);
    host.sh("touch sweep/go");
    let runs = lab.runs_when(|runs| outline(runs) == json!([["finished", 9], ["running", 7]]));
    assert_eq!(runs[1]["logs"], json!(["/home/tester/sweep/2.log"]));
}

fn a_restart_that_reopens_its_log_file_continues_the_run(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    // The shell becomes the second job, which so seems older than the first.
    let job = "python3 train.py --steps 90 --hold train.log";
    host.start(
        "job",
        &format!(
            "bash -c '{job} --last 9 --pause-after 3 --then exit; exec {job} --first 10 --pace 0.1'"
        ),
    );
    lab.run_when(|run| losses(run) == 3);
    host.sh("touch job/go");
    let run = lab.run_when(|run| losses(run) == 90 && run["state"] == "running");
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=90));
}

fn a_log_that_is_moved_aside_for_a_restart_stays_with_its_run(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let first = "python3 -u train.py --steps 25 --pace 0.02 --pause-after 3 --then exit >a.log";
    host.start(
        "job",
        &format!("bash -c '{first}; mv a.log old.log; python3 -u train.py --steps 30 >a.log'"),
    );
    lab.run_when(|run| losses(run) == 3);
    host.sh("touch job/go");
    lab.runs_when(|runs| outline(runs) == json!([["finished", 25], ["running", 30]]));
}

fn a_log_that_is_renamed_or_moved_is_still_one_log(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &["--log", "named/*.log"]);
    host.start("job", "python3 -u train.py --pause-after 5 >train.log");
    lab.run_when(|run| losses(run) == 5);
    host.sh("mv job moved; touch moved/go");
    lab.run_when(|run| losses(run) == 20);

    host.sh("mkdir named; echo step=1 loss=1 >named/a.log");
    lab.runs_when(|runs| runs.len() == 2 && losses(&runs[1]) == 1);
    host.sh("cd named; mv a.log done.log; echo step=2 loss=1 >>done.log");
    eventually(|| lab.run(&["discover", "gpu1"]).ok(), |listed| listed.contains("done.log"));
    lab.runs_when(|runs| runs.iter().map(losses).eq([20, 2]));
}

fn parts_rotated_before_the_log_was_found_are_read(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    host.sh("mkdir job; echo step=9 loss=9 >job/a.log.3; touch -d yesterday job/a.log.3");
    host.start("job", "python3 -u train.py --first 3 >a.log");
    eventually(|| host.sh("cat job/a.log || true"), |log| log.contains("step 20/"));
    host.sh("echo step 1/20 loss=1 >job/a.log.2; echo step 2/20 loss=2 >job/a.log.1");
    lab.enrol(&host, mode, &[]);
    assert_eq!(steps(&lab, &lab.run_when(|run| run["user"] == "tester")), Vec::from_iter(1..=20));
}

fn a_log_that_either_of_two_jobs_could_have_written_is_given_to_neither(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    for _ in 0..2 {
        host.start("lab", "python3 train.py --steps 0");
    }
    host.sh("echo step=1 loss=1 >lab/train.log");
    lab.enrol(&host, mode, &[]);
    let found = lab.json(&["discover", "gpu1"]);
    let searches = list(&found["searches"]);
    assert!(
        searches.len() == 2
            && searches.iter().all(|it| says(&it["candidates"][0]["rejection"], "another job's")),
        "{found}"
    );
}
