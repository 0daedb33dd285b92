//! Logs that are huge or odd from the first look.

use gpuwatch_tests::{Host, Lab, Mode};

use crate::checks::{list, losses, says, steps, text};

in_both_modes!(
    a_log_that_is_already_huge_keeps_no_host_offline,
    no_odd_log_takes_its_host_offline,
    a_log_that_is_filled_with_nuls_and_then_written_over_is_read,
);

/// Shell that makes a log of 2 GB, mostly a hole, with steps 1 to 3 at its start and 4 to 6 at its end.
pub fn huge_log(path: &str) -> String {
    format!(
        "seq -f 'step=%.0f loss=0.5' 3 >{path}; truncate -s 2G {path}
         {{ echo; seq -f 'step=%.0f loss=0.5' 4 6; }} >>{path}"
    )
}

fn assert_end_is_read(lab: &Lab, host: &Host, mode: Mode) {
    host.sh(&huge_log("a.log"));
    let _server = lab.watch(host, mode, &["--log", "a.log"]);
    let run = lab.run_when(|run| losses(run) == 3);
    assert_eq!(steps(lab, &run), [4, 5, 6]);
    assert!(says(&run["notes"][0], "were not read"), "{run}");
    assert!(lab.host_when(|_| true)["last_error"].is_null());
    let id = text(&run["id"]);
    for view in [&["runs"][..], &["why", id], &["curves", id]] {
        assert!(lab.run(view).ok().contains("were not read"), "{view:?}");
    }
    assert!(lab.run(&["curves", id, "--csv"]).stderr.contains("were not read"));
}

fn a_log_that_is_already_huge_keeps_no_host_offline(mode: Mode) {
    let (lab, host) = Lab::with_host();
    assert_end_is_read(&lab, &host, mode);
}

#[test]
fn nor_does_it_with_only_busybox() {
    let (lab, host) = Lab::with_host();
    host.switch_to_dropbear();
    assert_end_is_read(&lab, &host, Mode::Ssh);
}

fn no_odd_log_takes_its_host_offline(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.sh(r#"head -c 20M /dev/urandom >noise.log; head -c 20M /dev/zero | tr '\0' x >line.log
        truncate -s 1T hole.log; mkfifo pipe.log; mkdir folder.log; ln -s /dev/zero endless.log
        echo secret >closed.log; chmod 0 closed.log; ln -s loop.log loop.log
        echo 'step=18446744073709551615/18446744073709551615 epoch=1e308 loss=1e308' >numbers.log
        seq -f 'step=%.0f loss=0.5' 5 >sound.log"#);
    let _server = lab.watch(&host, mode, &["--log", "*.log"]);
    lab.runs_when(|runs| runs.iter().any(|run| says(&run["log"], "sound") && losses(run) == 5));
    let status = lab.host_when(|_| true);
    assert!(status["online"] == true && status["last_error"].is_null(), "{status}");
}

fn a_log_that_is_filled_with_nuls_and_then_written_over_is_read(mode: Mode) {
    let (lab, host) = Lab::with_host();
    host.sh("head -c 3M /dev/zero >a.log");
    let _server = lab.watch(&host, mode, &["--log", "a.log"]);
    for last in [5, 10, 15] {
        host.sh(&format!("seq -f 'step=%.0f loss=0.5' {last} 1<>a.log"));
        let run = lab.run_when(|run| losses(run) >= last);
        assert_eq!(steps(&lab, &run), Vec::from_iter(1..=last));
    }
}

#[test]
fn views_and_exports_of_a_long_and_wide_run_say_what_they_leave_out() {
    let (lab, host) = Lab::with_host();
    // 100 curves of 4,000 points take two replies, and the loss has 50,000.
    host.sh(r#"awk 'BEGIN { for (step = 1; step <= 50000; step++) {
        printf "step=%d", step; if (step <= 4000) for (m = 1; m <= 100; m++) printf " m%d=1.5", m
        print " loss=0.5" } }' >a.log"#);
    let _server = lab.watch(&host, Mode::Agent, &["--log", "a.log"]);
    let run = lab.run_when(|run| losses(run) == 50_000);
    let (id, log) = (text(&run["id"]), host.path("/home/tester/a.log"));

    for view in [["curves", id], ["parse", log.to_str().unwrap()]] {
        let drawn = lab.run(&view).ok();
        let titles = Vec::from_iter(drawn.lines().filter(|line| line.contains("  last ")));
        assert!(titles[0].starts_with("loss") && titles[0].ends_with("of 50000 points"), "{drawn}");
        assert!(titles.len() == 40 && drawn.contains("61 curves are not drawn"), "{drawn}");
    }

    let json = lab.json(&["curves", id, "--all"]);
    let thinned = list(&json["series"]).iter().filter(|curve| curve["thinned"] == true);
    assert_eq!(Vec::from_iter(thinned.map(|curve| text(&curve["name"]))), ["loss"]);
    assert_eq!(list(&json["series"]).len(), 101);

    let csv = lab.run(&["curves", id, "--csv"]);
    let rows = |start: &str| csv.stdout.lines().filter(|row| row.starts_with(start)).count();
    assert_eq!((rows("name,"), rows("m")), (1, 400_000));
    let notice = format!("1 curve is thinned, to {} of 50000 points", rows("loss,"));
    assert!(csv.stderr.contains(&notice), "{}", csv.stderr);
    lab.run(&["curves", id, "loss", "lsos", "--json"]).fails_saying(&["no curve \"lsos\""]);
}
