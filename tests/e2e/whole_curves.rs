//! A curve equals its log, or the run says what is missing.

use gpuwatch_tests::{Host, Lab, Mode};
use serde_json::Value;

use crate::checks::{assert_equals_log, list, says, text};

in_both_modes!(
    a_second_log_is_no_copy_of_the_first,
    a_flat_curve_loses_nothing_to_rotation,
    a_run_keeps_2000_curves_whole_and_counts_the_rest,
);

fn start(host: &Host, code: &str) {
    let code = format!("import json, os, time\n{code}\ntime.sleep(600)");
    host.sh(&format!("mkdir job; cat >job/train.py <<'END'\n{code}\nEND"));
    host.start("job", "python3 -u train.py >out.log 2>&1");
}

fn counts(run: &Value) -> Vec<u64> {
    let counts = list(&run["latest"]).iter().filter_map(|curve| curve["count"].as_u64());
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable();
    counts
}

fn a_second_log_is_no_copy_of_the_first(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let code = r#"a, b = open("a.log", "w", buffering=1), open("b.log", "w", buffering=1)
for i in range(2000): a.write(f"epoch {1 + i // 500} loss={2 - i / 1250:.4f}\n")
while not os.path.exists("go"): time.sleep(0.05)
for epoch in range(1, 21): b.write(f"epoch {epoch} loss={0.52 + epoch / 100:.4f}\n")"#;
    start(&host, code);
    lab.run_when(|run| counts(run) == [2000]);
    host.sh("touch job/go");
    lab.run_when(|run| counts(run) == [20, 2000]);
}

fn a_flat_curve_loses_nothing_to_rotation(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let code = r#"import logging, logging.handlers
handler = logging.handlers.RotatingFileHandler("train.log", maxBytes=4000, backupCount=9)
logging.basicConfig(level=20, format="%(message)s", handlers=[handler])
for i in range(600):
    logging.info(f"epoch 1 loss={2 - i / 600:.4f} lr=0.001"); time.sleep(0.01)
    while i == 9 and not os.path.exists("go"): time.sleep(0.05)"#;
    start(&host, code);
    lab.run_when(|run| counts(run) == [10, 10]);
    host.sh("touch job/go");
    lab.run_when(|run| counts(run) == [600, 600]);
}

fn a_run_keeps_2000_curves_whole_and_counts_the_rest(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let code = r#"for step in range(20):
    print(json.dumps({"step": step} | {f"norm/{at}": step + at / 7 for at in range(2010)}))"#;
    start(&host, code);
    let run = lab.run_when(|run| counts(run) == [20; 2000]);
    assert_equals_log(&lab, &run, &host, "home/tester/job/out.log");

    let (note, id) = ("past the 2000 that a run keeps: 10.", text(&run["id"]));
    let parsed = lab.json(&["parse", host.path("home/tester/job/out.log").to_str().unwrap()]);
    assert!(says(&run["notes"][0], note) && says(&parsed["notes"][0], note), "{}", run["notes"]);
    for command in [&["runs"][..], &["why", id], &["curves", id], &["curves", id, "--all", "--csv"]]
    {
        let shown = lab.run(command);
        assert!(shown.stdout.contains(note) || shown.stderr.contains(note), "{command:?}");
    }
}
