//! Following real files through whatever happens to them.

use gpuwatch_tests::{Gpus, Host, Lab, Mode, Running, eventually};
use serde_json::Value;

use crate::checks::{assert_equals_log, list, losses, says, steps, text};

in_both_modes!(
    rotation_of_every_kind_loses_and_repeats_nothing,
    a_restart_that_appends_continues_the_run_and_one_that_truncates_starts_another,
    a_metrics_file_that_is_written_out_again_repeats_nothing,
    a_long_run_is_compacted_just_as_parse_compacts_it,
    only_the_end_of_a_huge_log_is_read_and_it_starves_no_other,
    lines_that_were_written_unwatched_are_spread_over_the_time_that_they_took,
);

#[test]
fn inotify_wakes_a_quiet_log_and_a_followed_one() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    host.sh("touch a.log");
    lab.enrol(&host, Mode::Agent, &["--log", "a.log"]);
    // No test waits until the next reading, so only inotify can bring these lines.
    let _server = lab.serve_every("5m");
    lab.host_when(|host| host["online"] == true && host["backfilling"] == false);
    let append = |step| host.sh(&format!("{} >>a.log", lines(step, step)));
    append(1);
    let run = wait_for_steps(&lab, 1);

    let following = Running::start(&mut lab.command(&["logs", text(&run["id"]), "-f"]));
    following.line(|line| line.starts_with("step=1 "));
    for step in 2..5 {
        append(step);
        following.line(|line| line.starts_with(&format!("step={step} ")));
    }
    wait_for_steps(&lab, 4);
}

#[test]
fn polling_is_enough_where_inotify_gives_nothing() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    // Each login gets a user namespace that allows no watches.
    let login =
        "exec unshare --map-root-user sh -ec 'echo 0 >/proc/sys/user/max_inotify_watches; exec sh'";
    host.sh(&format!("touch a.log; echo \"{login}\" >.bashrc"));
    assert_eq!(lab.enrol(&host, Mode::Agent, &["--log", "a.log"])["mode"], "agent");
    let _server = lab.serve();
    for last in [10, 20] {
        host.sh(&format!("{} >>a.log", lines(last - 9, last)));
        wait_for_steps(&lab, last);
    }
    let agent = host.agents()[0].0;
    assert_eq!(
        host.as_root(&format!("cat /proc/{agent}/fdinfo/* | grep -c ^inotify || true")),
        "0\n"
    );
}

#[test]
fn the_agent_reads_a_deleted_log_to_its_end() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &["--log", "a.log"]);
    host.sh(&format!("{} >a.log", lines(1, 5)));
    wait_for_steps(&lab, 5);
    let (agent, old, new) = (host.agents()[0].0, lines(6, 10), lines(11, 15));
    host.sh(&format!(
        "kill -STOP {agent}; {old} >>a.log; rm a.log; {new} >a.log; kill -CONT {agent}"
    ));
    wait_for_steps(&lab, 15);
}

/// Shell that prints the lines of these steps.
fn lines(first: u64, last: u64) -> String {
    format!("seq -f 'step=%.0f loss=0.5' {first} {last}")
}

fn wait_for_steps(lab: &Lab, last: u64) -> Value {
    let run = lab.run_when(|run| losses(run) >= last);
    assert_eq!(steps(lab, &run), Vec::from_iter(1..=last));
    run
}

fn rotation_of_every_kind_loses_and_repeats_nothing(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &["--log", "a.log"]);
    let changes = [
        "NEW >a.log".to_owned(),
        "NEW | head -c 20 >>a.log; sync; NEW | tail -c +21 >>a.log".into(),
        "NEW | head -n 5 >>a.log; mv a.log a.log.1; NEW | tail -n 5 >a.log".into(),
        "NEW | head -n 5 >>a.log; mv a.log.1 a.log.2; cp a.log a.log.1; : >a.log; NEW | tail -n 5 >>a.log".into(),
        "rm a.log*; NEW >a.log".into(),
        "truncate -s 0 a.log; truncate -s 100000 a.log; NEW >>a.log".into(),
        "{ cat a.log; NEW; } >copy; mv copy a.log".into(),
    ];
    for (last, change) in (10..).step_by(10).zip(changes) {
        host.sh(&change.replace("NEW", &lines(last - 9, last)));
        wait_for_steps(&lab, last);
    }

    // Several rotations, all while nobody is looking.
    host.stop_sshd();
    lab.host_when(|host| host["online"] == false);
    let (first, second, third) = (lines(71, 80), lines(81, 90), lines(91, 100));
    host.sh(&format!("{first} >>a.log; mv a.log a.log.2; {second} >a.log.1; {third} >a.log"));
    host.start_sshd();
    wait_for_steps(&lab, 100);
}

fn a_restart_that_appends_continues_the_run_and_one_that_truncates_starts_another(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    let first = host.start("job", "python3 -u train.py --last 8 >train.log");
    let run = wait_for_steps(&lab, 8);
    host.sh(&format!("kill {first}"));
    lab.run_when(|run| run["state"] == "ended");

    let second = host.start("job", "python3 -u train.py --first 9 >>train.log");
    let continued = lab.run_when(|run| losses(run) == 20 && run["state"] == "running");
    assert_eq!((&continued["id"], &continued["pid"]), (&run["id"], &second.into()));

    host.sh("touch job/stop");
    lab.run_when(|run| run["state"] == "finished");
    host.sh("rm job/stop");
    host.start("job", "python3 -u train.py --steps 50 >train.log");
    let runs = lab.runs_when(|runs| {
        runs.len() == 2 && losses(&runs[1]) == 50 && runs[0]["state"] == "finished"
    });
    assert_eq!(steps(&lab, &runs[0]), Vec::from_iter(1..=20));
    let overwritten = lab.run(&["logs", text(&run["id"])]);
    assert!(overwritten.stderr.contains("a later run has taken over"), "{overwritten:?}");
    assert!(!overwritten.stdout.contains("/50 "), "{overwritten:?}");
}

fn a_metrics_file_that_is_written_out_again_repeats_nothing(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &[]);
    host.start("job", "python3 train.py --steps 0 --hold metrics.csv");
    host.sh(r"printf 'step,loss\n1,0.9\n2,0.8\n3,0.7\n' >job/metrics.csv");
    wait_for_steps(&lab, 3);
    host.sh(r"printf 'step,loss,val_loss\n1,0.9,\n2,0.8,\n3,0.7,\n4,0.6,0.65\n' >job/metrics.csv");
    assert_equals_log(&lab, &wait_for_steps(&lab, 4), &host, "/home/tester/job/metrics.csv");
}

fn a_long_run_is_compacted_just_as_parse_compacts_it(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &["--log", "long.log"]);
    let write = |host: &Host, first, last| {
        host.sh(&format!(
            r#"seq {first} {last} | awk '{{ print "step=" $1 " loss=" ($1 == 30001 ? "nan" : $1 == 40001 ? 99 : sin($1)) }}' >>long.log"#
        ));
        lab.run_when(|run| losses(run) == last)
    };
    write(&host, 1, 26_000);
    let run = write(&host, 26_001, 60_000);
    assert_equals_log(&lab, &run, &host, "/home/tester/long.log");

    let drawn = lab.json(&["curves", text(&run["id"])]);
    let values = Vec::from_iter(
        list(&drawn["series"][0]["points"]).iter().map(|point| point["value"].clone()),
    );
    assert!(
        values.len() <= 2000 && values.contains(&"nan".into()) && values.contains(&99.0.into())
    );
}

fn only_the_end_of_a_huge_log_is_read_and_it_starves_no_other(mode: Mode) {
    let (lab, host, _server) = Lab::watching(mode, &["--log", "*.log"]);
    host.sh(&format!(
        "{{ {}; head -c 70M /dev/zero; echo; {}; }} >huge; mv huge a.log",
        lines(1, 3),
        lines(4, 6)
    ));
    let huge = lab.run_when(|run| losses(run) > 0);
    assert_eq!(steps(&lab, &huge), [4, 5, 6]);
    assert!(says(&huge["notes"][0], "the first 7 MB were not read"), "{huge}");

    // A file with holes that grows faster than anything can read it.
    host.sh("truncate -s 1T a.log");
    host.sh(&format!("{} >b.log", lines(1, 5)));
    lab.runs_when(|runs| runs.iter().any(|run| says(&run["log"], "b.log") && losses(run) == 5));
    let before = lab.host_when(|_| true);
    eventually(|| lab.host_when(|_| true), |now| now["read_time"] != before["read_time"]);
}

fn lines_that_were_written_unwatched_are_spread_over_the_time_that_they_took(mode: Mode) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    let write = |steps: &str, time: &str| {
        host.sh(&format!("seq -f 'step=%.0f loss=1.5' {steps} >>a.log; touch -d @{time} a.log"))
    };
    write("10 10", "1700000000");
    let server = lab.watch(&host, mode, &["--log", "a.log"]);
    let run = lab.run_when(|run| losses(run) == 1);
    lab.await_stored("/a.log");
    drop(server);
    write("11 14", "1700000400");
    let _server = lab.serve();
    lab.run_when(|run| losses(run) == 5);
    let curves = lab.json(&["curves", text(&run["id"]), "--all"]);
    let points = list(&curves["series"][0]["points"]).iter();
    let times = points.map(|point| point["time"].as_f64().unwrap() - 1.7e9);
    assert_eq!(Vec::from_iter(times), [0.0, 100.0, 200.0, 300.0, 400.0]);
}
