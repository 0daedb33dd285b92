//! The settings file as people type it, and as they break it.

use std::fs;

use gpuwatch_tests::{Lab, Mode, eventually};

#[test]
fn a_bad_edit_is_named_and_changes_nothing_until_it_is_mended() {
    let (lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    let save = |interval: &str| {
        let text = format!("\u{feff}[hosts.gpu1]\r\nlabels = ['new']\r\n{interval}\r\n");
        fs::write(lab.path(Lab::SETTINGS), text).unwrap();
    };
    let before = lab.host_when(|host| host["online"] == true);
    for (line, complaint) in [
        ("intervall = 2", "line 3: unknown setting `intervall`"),
        ("interval = '1,5'", r#"line 3: "1,5" is not a duration"#),
    ] {
        save(line);
        let log = || fs::read_to_string(lab.path("server.log")).unwrap();
        eventually(log, |log| log.contains(complaint) && log.contains("stay as they were"));
        let now = lab.host_when(|host| host["online"] == true);
        assert_eq!([&now["labels"], &now["interval"]], [&before["labels"], &before["interval"]]);
    }
    save("interval = 2 s");
    lab.host_when(|host| host["labels"][0] == "new" && host["interval"] == 2.0);
}
