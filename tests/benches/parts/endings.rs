//! How often a kernel before 6.15 gives a job's exit status, and what `run` costs a job.

use gpuwatch_tests::{Lab, Mode};
use serde_json::Value;

use crate::support::report::{percentile, rounded, seconds_of};

const JOBS: usize = 50;
const ROUNDS: usize = 7;

/// It exits with 7 once it is told to. Its argument keeps the exits apart.
const JOB: &str = "import os, sys, time
print('step 1/2 loss=1', flush=True)
while not os.path.exists('../go'): time.sleep(0.2)
time.sleep(int(sys.argv[1]) * 0.3)
sys.exit(7)";

pub fn measure() {
    eprintln!("Ending {JOBS} jobs on an old kernel, four times…");
    println!();
    for (parent, after) in [("a shell that waits", "; true"), ("init", " &")] {
        for (cores, is_busy) in [("idle", false), ("busy", true)] {
            let read = statuses_read(after, is_busy);
            println!("Exit statuses read, under {parent}, on {cores} cores: {read} of {JOBS}");
        }
    }
    wrapper_costs();
}

fn statuses_read(after: &str, is_busy: bool) -> usize {
    let (lab, host) = Lab::with_host();
    host.age_kernel();
    let _server = lab.watch(&host, Mode::Agent, &[]);
    host.sh(&format!("cat >train.py <<'END'\n{JOB}\nEND"));
    for at in 0..JOBS {
        let job = format!("python3 ../train.py {at} >train.log{after}");
        host.start(&format!("job{at}"), &format!("bash -c '{job}'"));
    }
    let all_have = |field: &'static str| {
        move |runs: &[Value]| runs.len() == JOBS && runs.iter().all(|run| !run[field].is_null())
    };
    lab.runs_when(all_have("log"));
    if is_busy {
        host.sh("for _ in $(seq $(nproc)); do yes >/dev/null 2>&1 & done");
    }
    host.sh("touch go");
    let runs = lab.runs_when(all_have("end_time"));
    assert!(runs.iter().all(|run| run["exit_code"].is_null() || run["exit_code"] == 7));
    runs.iter().filter(|run| run["exit_code"] == 7).count()
}

fn wrapper_costs() {
    let (_lab, host) = Lab::with_host();
    host.install_aggregator();
    let median = |script: &str| {
        let mut times = Vec::from_iter((0..ROUNDS).map(|_| seconds_of(|| drop(host.sh(script)))));
        percentile(&mut times, 0.5)
    };
    let starts = |job: &str| median(&format!("for _ in $(seq 100); do {job} >/dev/null; done"));
    let added = (starts("aggregator run -- /bin/true") - starts("/bin/true")) / 100.0;
    println!("`run` adds to a job's start and end: {} ms", rounded(added * 1e3));

    let flood = "sh -c 'yes step 1 loss=0.5 | head -c 200000000'";
    for (name, line) in [
        ("`run`", format!("aggregator run -- {flood} >/dev/null; rm -r .local/state/gpuwatch")),
        ("`tee`", format!("{flood} | tee flood.log >/dev/null; rm flood.log")),
    ] {
        println!("{name} passes on and keeps: {} MB/s", rounded(200.0 / median(&line)));
    }
}
