//! `serve --label`, and the units that run it.

use std::{fs, process::Command};

use gpuwatch_tests::{Gpus, Lab, Mode, eventually, repository, run};
use serde_json::Value;

use crate::checks::{list, says, text};

#[test]
fn a_server_keeps_to_its_group_through_enrolments_and_edits() {
    let (lab, one) = Lab::with_host();
    let two = lab.add_host("gpu2", Gpus::Both);
    lab.enrol(&one, Mode::Agent, &["--label", "site-a"]);
    lab.run(&["serve", "--label", "site-z"]).fails_saying(&["no enrolled host", "@site-z"]);
    let _server = lab.serve_from(".local/state/gpuwatch", &["--label", "site-a"]);
    let watched = || {
        let status = lab.json(&["status"]);
        list(&status["hosts"]).iter().map(|host| text(&host["name"]).to_owned()).collect::<Vec<_>>()
    };
    let warns = |host: &Value, part| list(&host["warnings"]).iter().any(|it| says(it, part));
    let edit = |from: &str, to: &str| {
        let settings = fs::read_to_string(lab.path(Lab::SETTINGS)).unwrap();
        assert!(settings.contains(from), "{settings}");
        fs::write(lab.path(Lab::SETTINGS), settings.replace(from, to)).unwrap();
    };

    let outsider = lab.enrol(&two, Mode::Agent, &["--label", "site-b"]);
    assert!(warns(&outsider, "only @site-a, so it does not watch gpu2"), "{outsider}");
    assert_eq!(watched(), ["gpu1"]);
    eventually(|| two.agents(), Vec::is_empty);

    edit("site-a", "site-c");
    eventually(watched, Vec::is_empty);
    edit("site-b", "site-a");
    eventually(watched, |names| names == &["gpu2"]);

    let member = lab.enrol(&one, Mode::Agent, &["--label", "site-a"]);
    assert!(!warns(&member, "does not watch"), "{member}");
    assert_eq!(watched(), ["gpu1", "gpu2"]);
}

#[test]
fn systemd_accepts_the_units() {
    let lab = Lab::default();
    let program = lab.command(&[]).get_program().to_str().unwrap().to_owned();
    let files = fs::read_dir(repository().join("deploy/systemd")).unwrap().map(Result::unwrap);
    let units = files.filter(|it| it.path().extension().unwrap() == "service").map(|entry| {
        let mut verify = Command::new("systemd-analyze");
        let unit = fs::read_to_string(entry.path()).unwrap();
        let installed = ["/usr/local/bin/aggregator", "%h/.cargo/bin/aggregator"];
        let copy = lab.path(entry.file_name().to_str().unwrap());
        fs::write(&copy, installed.iter().fold(unit, |it, path| it.replace(path, &program)))
            .unwrap();
        let verified = run(verify.arg("verify").arg(&copy));
        // An unknown key or a bad value is only a warning.
        assert!(!verified.stderr.contains("gpuwatch"), "{verified:#?}");
        verified.ok();
    });
    assert_eq!(units.count(), 3);
}
