//! One job is one run, however many share a file, and one process may be several.

use gpuwatch_tests::{Lab, Mode, eventually};
use serde_json::{Value, json};

use crate::checks::{list, losses, outline, says, steps, text};

in_both_modes!(
    each_job_of_a_loop_has_its_own_part_of_one_log,
    a_new_job_inherits_nothing_from_yesterdays_log,
    two_jobs_at_once_in_one_log_each_have_their_own_ending_and_no_mixture,
    each_trial_of_hydras_multirun_is_a_run,
    workers_that_outlive_their_trainer_are_no_restart,
);

fn each_job_of_a_loop_has_its_own_part_of_one_log(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let jobs = ["--steps 9 --then exit", "--last 7 --then crash", "--steps 5 --then exit"]
        .map(|flags| format!("python3 -u train.py --pause-after 3 {flags}; rm go"));
    host.start("job", &format!("bash -c '{}' >>nohup.out 2>&1", jobs.join("; ")));
    for count in 1..=3 {
        lab.runs_when(|runs| runs.len() == count && losses(&runs[count - 1]) == 3);
        host.sh("touch job/go");
    }
    let expected = json!([["finished", 9], ["failed", 7], ["finished", 5]]);
    let runs = lab.runs_when(|runs| outline(runs) == expected);
    assert_eq!(steps(&lab, &runs[1]), Vec::from_iter(1..=7));
    let log = lab.run(&["logs", text(&runs[1]["id"])]).ok();
    assert!(log.starts_with("step 1/20 ") && log.ends_with("shapes do not match\n"), "{log}");
}

fn a_new_job_inherits_nothing_from_yesterdays_log(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.sh("mkdir job; seq -f 'step %.0f/30 loss=9' 30 >job/nohup.out");
    host.sh("touch -d yesterday job/nohup.out");
    let pid = host.start("job", "python3 -u train.py --steps 0 >>nohup.out 2>&1");
    lab.run_when(|run| run["log"].is_string());
    host.sh(&format!("kill -KILL {pid}"));
    let run = lab.run_when(|run| run["end_time"].is_number());
    assert_eq!((text(&run["state"]), losses(&run), &run["progress"]), ("ended", 0, &Value::Null));
    assert_ne!(lab.run(&["wait", text(&run["id"])]).code, Some(0));
}

fn two_jobs_at_once_in_one_log_each_have_their_own_ending_and_no_mixture(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.set_gpus("gpu\ngpu");
    for (gpu, flags) in [(0, "--steps 30"), (1, "--last 9 --then crash")] {
        let job = format!("python3 -u train.py --pause-after 3 {flags} >>nohup.out 2>&1");
        host.hold_gpu(gpu, host.start("job", &job));
    }
    let is_told = |run: &Value| run["notes"].to_string().contains("Give each job a log of its own");
    lab.runs_when(|runs| runs.len() == 2 && runs.iter().all(is_told));
    host.sh("touch job/go");
    let runs = lab.runs_when(|runs| runs.len() == 2 && runs[1]["end_time"].is_number());
    assert_eq!(runs[0]["state"], "running");
    // Only the agent has the exit status, which shows whose the traceback is.
    assert_eq!(runs[1]["state"], if mode == Mode::Agent { "failed" } else { "ended" });
    for run in &runs {
        assert!(steps(&lab, run).is_sorted_by(|a, b| a < b), "{run}");
    }
}

fn each_trial_of_hydras_multirun_is_a_run(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let code = r#"import hydra, logging, pathlib, time
@hydra.main(version_base=None)
def main(config):
    for step in range(1, 25):
        logging.info(f"step {step}/24 loss={config.lr + 1 / step:.4f}")
        time.sleep(0.1)
        while step == 20 and not pathlib.Path(f"go{config.lr}").exists(): time.sleep(0.05)
main()"#;
    host.sh(&format!("mkdir job; cat >job/train.py <<'END'\n{code}\nEND"));
    host.start("job", "/mnt/frameworks/bin/python train.py -m +lr=1,2");
    for trial in 1..=2 {
        lab.runs_when(|runs| runs.len() == trial && losses(&runs[trial - 1]) == 20);
        host.sh(&format!("touch job/go{trial}"));
    }
    let runs = lab.runs_when(|runs| outline(runs) == json!([["finished", 24], ["finished", 24]]));
    assert!(says(&runs[0]["log"], "/0/train.log") && says(&runs[1]["log"], "/1/train.log"));
}

fn workers_that_outlive_their_trainer_are_no_restart(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let code = r#"import os, time
for step in range(1, 6): print(f"step {step}/40 loss={1 / step}")
if not os.fork(): print("worker", os.getpid()); time.sleep(600)
while not os.path.exists("go"): time.sleep(0.05)
raise RuntimeError("shapes do not match")"#;
    host.sh(&format!("mkdir job; cat >job/train.py <<'END'\n{code}\nEND"));
    host.hold_gpu(0, host.start("job", "python3 -u train.py >train.log 2>&1"));
    let worker = || host.sh("sed -n 's/^worker //p' job/train.log").trim().parse::<u32>().ok();
    let worker = eventually(worker, Option::is_some).unwrap();
    host.hold_gpu(0, worker);
    lab.run_when(|run| losses(run) == 5 && run["gpus"] == json!([0]));
    host.sh("touch job/go");
    let held = format!("on GPU 0. `kill {worker}` frees that");
    let run = lab.run_when(|run| says(&run["notes"][0], &held));
    assert_eq!((text(&run["state"]), &run["gpus"]), ("failed", &json!([0])));
    assert!(list(&run["events"]).iter().all(|event| event["kind"] != "run_restarted"), "{run}");
    host.sh(&format!("kill {worker}"));
    lab.run_when(|run| list(&run["notes"]).is_empty());
}
