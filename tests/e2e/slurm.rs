//! A real Slurm with one node. Each test waits out a query's 30 s once or twice.

use std::{sync::LazyLock, time::Instant};

use gpuwatch_tests::{Account, Gpus, Host, Lab, Mode, Receiver, Window, eventually, run};
use serde_json::{Value, json};

use crate::{
    checks::{assert_equals_log, list, losses, says, text},
    readings::states,
};

in_both_modes!(
    a_node_shows_its_jobs_keeps_their_gpus_and_takes_their_end_from_slurm,
    a_login_node_gives_runs_from_output_files_and_the_clusters_gpus,
    while_slurm_hangs_readings_go_on_and_no_gpu_is_offered,
    an_idle_gpu_is_not_offered_while_slurms_index_could_mean_it,
);

/// Returns the job's id, once it is running.
fn sbatch(host: &Host, account: Account, options: &str, script: &str) -> u64 {
    let submit =
        format!("cp -n /mnt/train.py . || true; sbatch --parsable {options} --wrap '{script}'");
    let id = run(&mut host.command(account, &submit)).ok().trim().parse().unwrap();
    await_state(host, id, |state| !["PENDING", "CONFIGURING"].iter().any(|it| state.contains(it)));
    id
}

fn await_state(host: &Host, job: u64, is_right: fn(&str) -> bool) {
    eventually(
        || host.as_root(&format!("squeue -ht all -j {job} -o %T")),
        |it| is_right(it.trim()),
    );
}

/// The oldest, since a shell's child has its command line until it starts a program.
fn pid_of(host: &Host, pattern: &str) -> u32 {
    let found =
        eventually(|| host.as_root(&format!("pgrep -of '{pattern}' || true")), |it| !it.is_empty());
    found.trim().parse().unwrap()
}

/// How often gpuwatch has asked for the jobs.
fn queries(host: &Host) -> u64 {
    host.as_root("grep -c 'RPC: REQUEST_JOB_.*INFO from UID=4001' /mnt/slurm/slurmctld.log")
        .trim()
        .parse()
        .unwrap()
}

fn run_of(runs: &[Value], job: u64) -> &Value {
    static NONE_YET: LazyLock<Value> = LazyLock::new(|| json!({ "latest": [] }));
    runs.iter().find(|run| run["slurm"]["id"] == job).unwrap_or(&NONE_YET)
}

fn a_node_shows_its_jobs_keeps_their_gpus_and_takes_their_end_from_slurm(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.set_gpus("gpu util=90\ngpu\ngpu used=300\ngpu");
    host.start_slurm(None);
    let slow = "srun python3 -u train.py --steps 900000 --pace 0.1";
    let sweep = sbatch(&host, Account::Tester, "--gres gpu:2 -t 30 -J sweep", slow);
    let theirs = sbatch(&host, Account::Neighbour, "--gres gpu:1 -J 'a|b c'", "sleep 601");
    let doomed = sbatch(&host, Account::Tester, "", "python3 -u train.py --last 5; exit 3");
    host.hold_gpu(0, pid_of(&host, "^/usr/bin/python3.*--pace"));
    host.hold_gpu(2, pid_of(&host, "^sleep 601"));

    let enrolled = lab.enrol(&host, mode, &[]);
    let gpus = list(&enrolled["gpus"]).iter().map(|gpu| {
        let process = &gpu["processes"][0];
        json!([
            gpu["state"],
            gpu["allocation"]["id"],
            process["slurm_job_id"],
            process["slurm_job_name"]
        ])
    });
    let expected = json!([
        ["busy", sweep, sweep, "sweep"],
        ["allocated", sweep, null, null],
        ["busy", theirs, theirs, "a|b c"],
        ["free", null, null, null],
    ]);
    assert_eq!(Value::from_iter(gpus), expected);
    lab.run(&["free", "-n", "2"]).fails_saying(&["with 1 (GPU 3)", "GPU 1: allocated"]);

    let (asked, began, _server) = (queries(&host), Instant::now(), lab.serve());
    let runs = lab.runs_when(|runs| {
        losses(run_of(runs, doomed)) == 5 && run_of(runs, sweep)["overrun_seconds"].is_number()
    });
    let with_srun = run_of(&runs, sweep);
    assert_eq!(
        json!([runs.len(), with_srun["gpus"], losses(with_srun) > 0]),
        json!([3, [0], true])
    );
    assert!(
        lab.run(&["runs"]).ok().contains(&format!("more than Slurm job {sweep}'s limit allows"))
    );
    let window = Window::start(&lab.command(&["top"]));
    window.resize(160, 40);
    window.shows(&[
        &format!("allocated tester's Slurm job {sweep} (sweep)"),
        "within the time limit",
    ]);

    host.sh("touch stop");
    let waited = lab.run(&["wait", text(&run_of(&runs, doomed)["id"])]);
    // Only the agent can tell that it was the script around the training that failed.
    let (code, words) = match mode {
        Mode::Agent => (0, ["finished", "exit code 0"]),
        Mode::Ssh => (3, ["failed (job_failed)", "exit code 3"]),
    };
    assert_eq!(waited.code, Some(code), "{}", waited.stdout);
    assert!(words.iter().all(|it| waited.stdout.contains(it)), "{}", waited.stdout);
    let asked = eventually(|| queries(&host) - asked, |asked| *asked >= 2);
    assert!(asked <= 1 + began.elapsed().as_secs() / 30, "{asked} in {:?}", began.elapsed());
}

/// The jobs are shell loops, which gpuwatch would not take for training if it saw their processes.
fn a_login_node_gives_runs_from_output_files_and_the_clusters_gpus(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("login", Gpus::None);
    host.start_slurm(Some("node1"));
    let receiver = Receiver::webhook(&lab, "hook", "");
    let train = "for i in 1 2 3; do echo step $i/9 loss=0.$i; done; until [ -e go ]; do sleep 0.1; done; echo step 4/9 loss=0.05";
    let good = sbatch(&host, Account::Tester, "--gres gpu:3 -J fit -o %x-%u-%3j.out", train);
    let [late, cancelled] =
        [(); 2].map(|()| sbatch(&host, Account::Tester, "-t 9", "echo step=1 loss=2; sleep 600"));
    sbatch(&host, Account::Neighbour, "", "sleep 600");

    let server = lab.watch(&host, mode, &[]);
    let runs = lab.runs_when(|runs| runs.len() == 3 && losses(run_of(runs, good)) == 3);
    let (run, log) = (run_of(&runs, good), format!("/home/tester/fit-tester-{good:03}.out"));
    let facts = json!([
        run["name"],
        run["state"],
        run["from_slurm"],
        run["slurm"]["nodes"],
        run["pid"],
        run["log"]
    ]);
    assert_eq!(facts, json!(["fit", "running", true, "node1", null, log]));
    let gpus = json!([{ "model": "h100", "allocated": 3, "unallocated": 1, "unavailable": 0 }]);
    assert_eq!(
        lab.host_when(|_| true)["slurm"]["nodes"],
        json!([{ "name": "node1", "state": "mixed", "gpus": gpus }])
    );
    let cluster = "From Slurm, through login: 1 of 4 h100 unallocated";
    assert!(lab.run(&["status"]).ok().contains(cluster));
    lab.run(&["free"]).fails_saying(&["Slurm has 1 unallocated"]);
    Window::start(&lab.command(&["top"])).shows(&[cluster, "login (Slurm"]);

    // A restart ends no run, and repeats no point.
    drop(server);
    let _server = lab.serve();
    lab.runs_when(|runs| runs.len() == 3 && runs.iter().all(|run| run["state"] == "running"));
    host.sh(&format!("touch go; scancel {cancelled}"));
    host.as_root(&format!("scontrol update job {late} TimeLimit=0"));
    let brief = sbatch(&host, Account::Tester, "", "echo step=1 loss=3; exit 7");
    await_state(&host, late, |state| state == "TIMEOUT");
    let ends = |runs: &[Value]| {
        [good, late, cancelled, brief]
            .map(|job| json!([run_of(runs, job)["state"], run_of(runs, job)["outcome"]]))
    };
    let expected = [
        ["finished", "ok"],
        ["failed", "time_limit"],
        ["ended", "cancelled"],
        ["failed", "job_failed"],
    ];
    let runs = lab.runs_when(|runs| json!(ends(runs)) == json!(expected));
    assert_eq!((&run_of(&runs, good)["id"], losses(run_of(&runs, brief))), (&run["id"], 1));
    assert_equals_log(&lab, run, &host, &log);
    assert!(lab.run(&["why", text(&run_of(&runs, late)["id"])]).ok().contains("ended as TIMEOUT"));
    receiver.expect(&lab, &["raised run_failed"; 2]);
}

fn while_slurm_hangs_readings_go_on_and_no_gpu_is_offered(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.set_gpus("gpu util=90\ngpu\ngpu\ngpu");
    host.start_slurm(None);
    lab.enrol(&host, mode, &[]);
    host.as_root("pkill -STOP slurmctld");
    let _server = lab.serve();
    let first = lab
        .host_when(|host| host["slurm"]["pending"] == true && host["gpus"][0]["state"] == "busy");
    lab.run(&["free"]).fails_saying(&["GPUs 1,2,3: unknown"]);
    let status = lab.host_when(|host| host["slurm"]["error"].is_string());
    assert!(status["online"] == true && status["read_time"].as_f64() > first["read_time"].as_f64());
    assert!(says(&status["problems"][0]["detail"], "Slurm does not answer"), "{status}");
    lab.run(&["free"]).fails_saying(&["GPUs 1,2,3: unknown"]);

    lab.enrol(&host, mode, &["--slurm", "off"]);
    assert!(lab.host_when(|host| host["gpus"][1]["state"] == "free")["slurm"].is_null());
}

#[test]
fn neither_a_gpu_with_a_shard_given_out_nor_one_of_a_drained_node_is_offered() {
    let (lab, host) = Lab::with_host();
    host.set_gpus("gpu\ngpu\ngpu\ngpu");
    host.start_slurm(None);
    lab.enrol(&host, Mode::Agent, &[]);
    assert_eq!(lab.json(&["free", "-n", "4"])["gpus"], json!([0, 1, 2, 3]));
    let job = sbatch(&host, Account::Neighbour, "--gres shard:1", "sleep 600");
    assert_eq!(lab.json(&["status"])["hosts"][0]["gpus"][0]["allocation"]["id"], job);
    lab.run(&["free", "-n", "4"]).fails_saying(&["GPU 0: allocated"]);

    host.as_root("scontrol update NodeName=$(sinfo -ho %N) State=drain Reason=repair");
    lab.run(&["free"]).fails_saying(&["GPUs 1,2,3: on a node that Slurm has closed"]);
    assert!(lab.run(&["status"]).ok().contains("(draining)"));
}

#[test]
fn a_job_is_not_left_to_a_node_that_never_answers() {
    let lab = Lab::default();
    let (login, node) = (lab.add_host("login", Gpus::None), lab.add_host("node1", Gpus::None));
    login.start_slurm(Some("node1"));
    let job = sbatch(&login, Account::Tester, "", "echo step=1 loss=2; sleep 600");
    lab.enrol(&login, Mode::Agent, &[]);
    lab.enrol(&node, Mode::Agent, &[]);
    node.as_root("pkill -STOP sshd");
    let _server = lab.serve();
    lab.runs_when(|runs| losses(run_of(runs, job)) == 1);
}

/// One test host plays both. Only by the GPU does the node take a shell loop for training.
#[test]
fn a_job_is_still_one_run_when_its_node_connects_later() {
    let (lab, host) = Lab::with_host();
    host.start_slurm(Some("node1"));
    let train = "for i in 1 2 3; do echo step $i/4 loss=0.$i; done; until [ -e go ]; do sleep 0.1; done; echo step 4/4 loss=0.05";
    let job = sbatch(
        &host,
        Account::Tester,
        "-o fit.out",
        &format!("bash -c \"{}\" train; sleep 600", train.replace('$', "\\$")),
    );
    let _server = lab.watch(&host, Mode::Agent, &["--gpu-source", "none"]);
    let early = lab.run_when(|run| losses(run) == 3);
    assert_eq!(json!([early["from_slurm"], early["slurm"]["id"]]), json!([true, job]));

    let pid = pid_of(&host, "^bash -c for");
    host.hold_gpu(0, pid);
    lab.alias("node1", host.port, &format!("IdentityFile {}", lab.path("key").display()));
    lab.run(&["deploy-agent", "node1", "--slurm", "off"]).ok();
    let run = lab.run_when(|run| run["host"] == "node1");
    assert_eq!(json!([run["id"], run["gpus"], run["nodes"]]), json!([early["id"], [0], []]));
    host.sh("touch go");
    lab.run_when(|run| losses(run) == 4);
    host.sh(&format!("scancel {job}"));
    let run = lab.run_when(|run| run["end_time"].is_number());
    assert_equals_log(&lab, &run, &host, "home/tester/fit.out");
}

#[test]
fn an_output_file_that_is_named_after_the_host_is_found_though_the_node_has_another_name() {
    let lab = Lab::default();
    let host = lab.add_host("login", Gpus::None);
    host.start_slurm(Some("node1"));
    let name = host.sh("uname -n | cut -d. -f1");
    host.as_root(&format!("scontrol update NodeName=node1 NodeHostname={}.lab", name.trim()));
    let job = sbatch(&host, Account::Tester, "-o %N-%j.out", "echo step=1 loss=2; sleep 600");
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let run = lab.run_when(|run| losses(run) == 1);
    assert_eq!(run["log"], format!("/home/tester/{}-{job}.out", name.trim()));
}

fn an_idle_gpu_is_not_offered_while_slurms_index_could_mean_it(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.set_gpus("gpu minor=2\ngpu minor=1\ngpu minor=0\ngpu minor=3");
    host.start_slurm(None);
    let job = sbatch(&host, Account::Tester, "--gres gpu:1", "sleep 601");
    assert_eq!(states(&lab.enrol(&host, mode, &[])), ["unknown", "free", "unknown", "free"]);

    // Where the job runs shows that Slurm goes by device file.
    host.hold_gpu(2, pid_of(&host, "^sleep 601"));
    let status = lab.enrol(&host, mode, &[]);
    assert_eq!(states(&status), ["free", "free", "busy", "free"]);
    assert_eq!(status["gpus"][2]["allocation"]["id"], job);
}

#[test]
fn each_task_of_an_array_has_its_own_output_file() {
    let lab = Lab::default();
    let host = lab.add_host("login", Gpus::None);
    host.start_slurm(Some("node1"));
    let script = "seq -f step=%.0f,loss=2 $SLURM_ARRAY_TASK_ID; sleep 600";
    let array = sbatch(&host, Account::Tester, "--array 3-4", script);
    let _server = lab.watch(&host, Mode::Agent, &[]);
    let mut runs = lab.runs_when(|runs| runs.iter().filter(|run| losses(run) > 0).count() == 2);
    runs.sort_by_key(losses);
    for (run, task) in runs.iter().zip([3, 4]) {
        let log = format!("/home/tester/slurm-{array}_{task}.out");
        assert_eq!((losses(run), text(&run["log"])), (task, &*log));
    }
}
