//! One connection for everything, and links that go wrong.

use std::{fs, process::Command, thread, time::Duration};

use gpuwatch_tests::{Fate, Host, Lab, Relay, eventually, repository, run, within};

use super::{Setup, logins, wait_for_readings};
use crate::checks::says;

in_every_setup!(
    callers_at_once_share_one_handshake_and_an_idle_connection_closes,
    a_half_dead_link_is_replaced,
    a_removed_host_is_not_connected_to_again,
);

/// A lab whose host is "far", by way of a relay.
fn relayed(
    setup: Setup,
    settings: &str,
    fate: impl Fn(usize) -> Fate + Send + 'static,
) -> (Lab, Host, Relay) {
    let (lab, host) = setup.lab();
    let relay = Relay::to(&lab, &host, "far", fate);
    fs::write(lab.path(Lab::SETTINGS), format!("{settings}\n")).unwrap();
    setup.list(&lab, "far");
    (lab, host, relay)
}

/// Three in every twenty, two of them in a row.
fn hangs_15_percent(number: usize) -> Fate {
    if [0, 1, 9].contains(&(number % 20)) { Fate::Hung } else { Fate::Passed }
}

fn forty_commands_each_run_once(lab: &Lab, host: &Host) {
    for number in 1..=40 {
        let said = lab.run(&["exec", "far", "--", &format!("echo {number} | tee -a ran")]).ok();
        assert_eq!(said, format!("{number}\n"));
    }
    assert_eq!(host.sh("cat ran"), host.sh("seq 40"));
}

#[test]
fn forty_commands_get_through_a_link_that_hangs_with_no_server() {
    thread::scope(|scope| {
        for (setup, settings) in [
            (Setup::OpenSsh, ""),
            (Setup::Dropbear, ""),
            (Setup::SystemSsh, "ssh.connect_timeout = 3"),
        ] {
            scope.spawn(move || {
                let (lab, host, relay) = relayed(setup, settings, hangs_15_percent);
                forty_commands_each_run_once(&lab, &host);
                assert!(relay.made() >= 48, "{}", relay.made());
            });
        }
    });
}

#[test]
fn forty_commands_get_through_a_link_that_hangs_on_the_servers_one_connection() {
    for setup in [Setup::OpenSsh, Setup::Dropbear] {
        let (lab, host, _relay) = relayed(setup, "", hangs_15_percent);
        let _server = lab.serve();
        forty_commands_each_run_once(&lab, &host);
        assert_eq!(logins(&host), 1);
    }
}

#[test]
fn a_host_that_always_hangs_times_out_after_the_set_time_and_tries() {
    let (lab, _host, relay) =
        relayed(Setup::OpenSsh, "[ssh]\nconnect_timeout = 2\nretries = 1", |_| Fate::Hung);
    lab.run(&["deploy-agent", "far"]).fails_saying(&["timed out", "within 2 s", "hung"]);
    assert_eq!(relay.made(), 2);
}

fn callers_at_once_share_one_handshake_and_an_idle_connection_closes(setup: Setup) {
    let (lab, host, relay) = relayed(setup, "idle_stop = 1\nssh.idle_close = 5", |_| Fate::Passed);
    let _server = lab.serve();
    lab.host_when(|host| host["online"] == true);
    eventually(|| relay.open(), |open| *open == 0);

    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| lab.run(&["exec", "far", "--", "true"]).ok());
        }
    });
    assert_eq!(logins(&host), 2);
}

fn a_half_dead_link_is_replaced(setup: Setup) {
    let settings = if setup == Setup::OpenSsh { "" } else { "ssh.keepalive = 2" };
    let (lab, _host, relay) = relayed(setup, settings, |_| Fate::Passed);
    let _server = lab.serve();
    lab.host_when(|host| host["online"] == true);
    let made = relay.made();
    relay.freeze();
    within(Duration::from_secs(45), || relay.made(), |now| *now > made);
    wait_for_readings(&lab, "far", 2);
    assert_eq!(relay.open(), 1);
}

#[test]
fn a_recipe_that_gets_no_answer_times_out() {
    let (lab, _host, relay) = relayed(Setup::OpenSsh, "ssh.recipe_timeout = 4", |_| Fate::Passed);
    lab.append(Lab::SETTINGS, "ssh_only = true\n");
    let _server = lab.serve();
    lab.host_when(|host| host["online"] == true);
    relay.freeze();
    lab.host_when(|host| says(&host["error"], "did not answer within 4 s"));
    lab.host_when(|host| host["online"] == true);
}

fn a_removed_host_is_not_connected_to_again(setup: Setup) {
    let (lab, host, relay) = relayed(setup, "", |_| Fate::Passed);
    setup.list(&lab, "gpu1");
    let _server = lab.serve();
    // A login that is still being made is given up, and `remove` then needs one of its own.
    for name in ["far", "gpu1"] {
        eventually(|| lab.json(&["status", name]), |it| it["hosts"][0]["online"] == true);
    }
    lab.run(&["remove", "far"]).ok();
    eventually(|| relay.open(), |open| *open == 0);
    let made = relay.made();
    wait_for_readings(&lab, "gpu1", 8);
    assert_eq!((relay.made(), logins(&host)), (made, 2));
}

#[test]
fn a_server_that_refuses_a_further_channel_gets_a_second_connection() {
    for setup in [Setup::OpenSsh, Setup::SystemSsh] {
        let (lab, host) = setup.lab();
        host.configure_sshd("MaxSessions 1");
        let _server = lab.serve();
        lab.host_when(|host| host["online"] == true);
        let agents = host.agents();
        for _ in 0..3 {
            assert_eq!(lab.run(&["exec", "gpu1", "--", "echo", "beside"]).ok(), "beside\n");
        }
        assert_eq!((logins(&host), host.agents()), (2, agents));

        host.configure_sshd("MaxSessions 0");
        lab.host_when(|host| says(&host["error"], "refuses to open a session"));
    }
}

/// Finds SSH libraries, and SSH programs by the names that would start them.
fn ssh_in(folders: &[&str]) -> String {
    let pattern = r#"\b(russh|thrussh|ssh2|libssh\w*|openssh\w*)(::|\.workspace| *=)|new\("(\S*/)?(ssh|scp|sftp|rsync|dbclient)"|(^|[;&|(]|exec) *(ssh|scp|sftp|dbclient) +[-$"]"#;
    let mut grep = Command::new("grep");
    grep.current_dir(repository()).args([
        "-rnE",
        "--include=*.rs",
        "--include=*.sh",
        "--include=*.toml",
    ]);
    run(grep.arg(pattern).args(folders)).stdout
}

#[test]
fn no_code_outside_deploy_opens_ssh() {
    assert_eq!(ssh_in(&["agent", "aggregator", "proto", "Cargo.toml"]), "");
    let in_deploy = ssh_in(&["deploy"]);
    for form in ["russh = ", "russh::", r#"new("ssh")"#, "exec ssh "] {
        assert!(in_deploy.contains(form), "the search would miss {form}");
    }
}
