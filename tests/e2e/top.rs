//! `aggregator top`, in tmux.

use std::fs;

use gpuwatch_tests::{Host, Lab, Mode, Terminal, Window, eventually};
use rustix::process::Signal;

use crate::checks::text;

/// The host has one GPU free, and a job on the other that waits at step 30 of 40.
fn start_job(host: &Host) {
    host.set_gpus("gpu util=97 used=61440 temp=71\ngpu");
    let job = r"python3 -u train.py --steps 40 --pause-after 30 $'--tag=\e[2J' >out.log";
    host.hold_gpu(0, host.start("job", job));
}

fn top(lab: &Lab) -> Window {
    let window = Window::start(&lab.command(&["top"]));
    window.shows(&["Stand-in GPU"]);
    window
}

#[test]
fn a_job_is_followed_from_the_fleet_to_its_curve_and_log() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &["--label", "lab"]);
    start_job(&host);
    let id = text(&lab.run_when(|run| run["gpus"][0] == 0)["id"]).to_owned();
    let window = top(&lab);
    window.shows(&["Free 1/2", "@lab", "97%", "▇ 60.0/79.6 GiB 71°C", "tester×1", "loss=0.2029"]);

    window.press(&["/", "state:free", "Enter"]);
    window.screen_when(|screen| screen.contains(" free\n") && !screen.contains("tester×1"));
    window.press(&["Escape"]);
    window.shows(&["tester×1"]);

    window.press(&["End", "Enter"]);
    window.shows(&["Fleet › gpu1", "agent mode", "python3 -u train.py", r"--tag=\u{1b}[2J"]);
    window.press(&["/", "tester", "Enter", "Enter"]);
    window.shows(&[&format!("Run {id}"), "step 30/40", "loss 0.2029", "4.6┤", "loss=0.2029 lr"]);
    host.sh("touch job/go job/stop");
    window.shows(&["finished", "step 40/40", "loss 0.0841", "step 1 40"]);
    window.press(&["Enter"]);
    window.shows(&["job/out.log", "step 25/40", "step 40/40"]);
}

#[test]
fn it_follows_resizes_down_to_nothing_and_back() {
    let (lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    let window = top(&lab);
    for (columns, rows) in [(200, 50), (2, 2), (50, 12), (80, 24)] {
        window.resize(columns, rows);
        window.screen_when(|screen| {
            let has_keys =
                screen.lines().nth(usize::from(rows) - 1).is_some_and(|it| it.contains("open"));
            columns == 2 || has_keys && screen.contains("POWER") == (columns >= 80)
        });
    }
    window.press(&["q"]);
    window.is_restored_with(0);
}

#[test]
fn every_way_of_ending_restores_the_terminal() {
    let (lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    for (key, code) in [("q", 0), ("C-c", 130)] {
        let window = top(&lab);
        window.press(&[key]);
        assert!(!window.is_restored_with(code).contains("Free"));
    }
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let window = top(&lab);
        window.signal(signal);
        window.is_restored_with(130);
    }

    // The window is closed.
    let state = format!("/proc/{}/stat", top(&lab).pid());
    eventually(
        || fs::read_to_string(&state).ok(),
        |it| it.as_ref().is_none_or(|it| it.contains(") Z")),
    );
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let (lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    let window = top(&lab);
    window.press(&["C-z"]);
    window.is_restored_with(148);
    window.type_line("bg; echo exit $?.");
    window.is_restored_with(0);

    host.set_gpus("gpu util=97\ngpu");
    window.type_line("fg; echo exit 10$?.");
    window.shows(&["Free 1/2", "97%"]);
    window.press(&["q"]);
    window.is_restored_with(100);
}

#[test]
fn a_host_and_the_server_are_lost_and_regained() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    let window = top(&lab);
    host.stop_sshd();
    window.shows(&["Free -/2", "× gpu1 is offline", "offline, read "]);
    host.start_sshd();
    window.shows(&["Free 2/2", "Problems 0"]);

    drop(server);
    window.shows(&["Free -/2", "as of ", "Reconnecting", "is not running", "Stand-in GPU"]);
    host.set_gpus("gpu util=97\ngpu");
    let _server = lab.serve();
    assert!(!window.shows(&["Free 1/2", "97%"]).contains("Reconnecting"));
}

#[test]
fn a_viewer_sees_curves_but_no_log_until_the_token_is_revoked() {
    let (lab, host, server) = Lab::watching(Mode::Agent, &[]);
    start_job(&host);
    let token = lab.json(&["token", "create", "tester", "--role", "viewer"]);
    let mut command = lab.command(&["top", "--mine", "--server", &server.address]);
    let window = Window::start(command.env("GPUWATCH_TOKEN", text(&token["token"])));
    window.shows(&["/user=tester", "tester×1", "loss=0.2029"]);
    window.press(&["Enter"]);
    assert!(!window.shows(&["4.6┤", "may read this log"]).contains("lr: 0.05"));

    lab.run(&["token", "revoke", text(&token["id"])]).ok();
    assert!(window.is_restored_with(1).contains("or has been revoked"));
}

#[test]
fn with_no_server_it_reads_the_hosts_and_makes_way_for_a_logins_question() {
    let (lab, host) = Lab::with_host();
    lab.generate_key("locked", &["-t", "ed25519", "-a", "1", "-N", "open sesame"]);
    fs::copy(lab.path("locked.pub"), host.path("authorized_keys")).unwrap();
    lab.alias("far", host.port, &format!("IdentityFile {}", lab.path("locked").display()));

    let window = Window::start(&lab.command(&["top", "far"]));
    window.shows(&["assphrase"]);
    window.signal(Signal::TERM);
    window.is_restored_with(130);

    let window = Window::start(&lab.command(&["top", "far"]));
    window.shows(&["assphrase"]);
    window.type_line("open sesame");
    window.shows(&["Free 2/2", "no server"]);
    window.press(&["q"]);
    assert!(!window.is_restored_with(0).contains("sesame"));
}

#[test]
fn no_color_leaves_the_colours_out() {
    let (mut lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    let colours = |lab: &Lab| top(lab).styled_screen().matches("[38;5;").count();
    assert!(colours(&lab) > 0);
    lab.environment.push(("NO_COLOR", "1".into()));
    assert_eq!(colours(&lab), 0);
}

#[test]
fn it_refuses_clearly_before_it_takes_the_screen() {
    let (lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    lab.run(&["top"]).fails_saying(&["needs a terminal", "aggregator status"]);

    let mut terminal = Terminal::start(&lab.command(&["top", "gpu9"]));
    terminal.wait_for("does not watch \"gpu9\"");
    terminal.ends_with(1);
    assert!(!terminal.screen().contains("\x1b[?1049h"));
}
