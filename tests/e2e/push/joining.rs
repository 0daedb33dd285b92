//! `aggregator join-token`, for hosts with no SSH.

use std::{env::consts::ARCH, process::Command};

use gpuwatch_tests::{Account, Host, Lab, Output, Running, Server, eventually, run};

use super::{is_online, residents, serve, status_when};
use crate::checks::{list, says, text};

fn without_ssh() -> (Lab, Host, Server) {
    let (lab, host) = Lab::with_host();
    host.stop_sshd();
    let server = serve(&lab);
    (lab, host, server)
}

/// Copies the agent to the host as a browser would, and returns the command for it.
fn invite(lab: &Lab, host: &Host, arguments: &[&str]) -> String {
    let invitation = lab.json(&[&["join-token"], arguments].concat());
    let agent = list(&invitation["agents"]).iter().find(|it| it["arch"] == ARCH).unwrap();
    let mut copy = Command::new("install");
    copy.args(["-m", "644", "-o", "4001", text(&agent["path"])]);
    run(copy.arg(host.path("home/tester"))).ok();
    text(&invitation["hosts"][0]["command"]).into()
}

fn try_on(host: &Host, command: &str) -> Output {
    run(&mut host.command(Account::Tester, command))
}

#[test]
fn a_command_starts_a_copied_agent_once_and_remove_stops_it() {
    let (lab, host, _server) = without_ssh();
    let command = invite(&lab, &host, &["rented", "--label", "cloud"]);
    status_when(&lab, "rented", |it| says(&it["error"], "no agent has joined"));
    let secret = command.split(' ').find(|word| word.starts_with("gwjoin1_")).unwrap();
    let mut search = Command::new("grep");
    assert_eq!(run(search.args(["-rqF", secret]).arg(lab.path(""))).code, Some(1));

    assert!(host.sh(&command).contains("The agent is running"));
    let status = status_when(&lab, "@cloud", is_online);
    assert_eq!(
        [&status["name"], &status["mode"], &status["gpus"][1]["state"]],
        ["rented", "push", "free"]
    );
    let first = residents(&host);
    try_on(&host, &command).fails_saying(&["has been used", "aggregator join-token"]);
    assert!(host.sh("./gpuwatch-push start").contains("already running"));
    assert_eq!(residents(&host), first);
    lab.run(&["exec", "rented", "--", "true"]).fails_saying(&["no SSH login"]);

    // A new copy and a new token upgrade it.
    host.sh(&invite(&lab, &host, &["rented"]));
    eventually(|| residents(&host), |now| now.len() == 1 && *now != first);
    status_when(&lab, "rented", is_online);

    assert!(lab.run(&["remove", "rented"]).stderr.contains("certificate is revoked"));
    eventually(|| host.agents(), Vec::is_empty);
    assert_eq!(host.files(), ["/home/tester/gpuwatch-push"]);
}

#[test]
fn a_token_is_of_no_use_cut_short_or_with_another_server_and_is_not_spent_by_that() {
    let (lab, host, server) = without_ssh();
    let other_lab = Lab::default();
    let impostor = serve(&other_lab);
    let command = invite(&lab, &host, &["rented"]);
    try_on(&host, &command.replace(&server.address, &impostor.address))
        .fails_saying(&["did not prove to be"]);
    try_on(&host, &command.replace("gwjoin1_", "gwjoin1_AAAA"))
        .fails_saying(&["not a whole join token"]);
    assert_eq!(try_on(&host, "./gpuwatch-push join").code, Some(2));
    assert_eq!(try_on(&host, &format!("{command} --at-boot=yes")).code, Some(2));
    try_on(&host, "./gpuwatch-push start").fails_saying(&["aggregator join-token"]);
    assert_eq!(host.files(), ["/home/tester/gpuwatch-push"]);

    host.sh(&command.replace("127.0.0.1", "localhost"));
    status_when(&lab, "rented", is_online);
}

#[test]
fn hosts_that_share_a_home_each_have_their_own_agent() {
    let (lab, host, _server) = without_ssh();
    for name in ["one", "two"] {
        let command = invite(&lab, &host, &[name]);
        std::fs::write(host.path("join"), format!("cd; {command}")).unwrap();
        host.as_root(&format!(
            "unshare --uts sh -c 'hostname {name}; HOME=/home/tester setpriv --reuid 4001 sh /mnt/join'"
        ));
        status_when(&lab, name, is_online);
    }
    assert_eq!(host.sh("ls .local/state/gpuwatch-agent"), "one\ntwo\n");
    lab.run(&["remove", "one"]).ok();
    eventually(|| host.sh("ls .local/state/gpuwatch-agent"), |left| left == "two\n");
    assert!(is_online(&lab.json(&["status", "two", "--refresh"])["hosts"][0]));
}

#[test]
fn it_does_not_take_over_a_host_that_is_watched_over_ssh_or_guess_an_address() {
    let lab = Lab::default();
    lab.append(Lab::SETTINGS, "[hosts.gpu1]\n");
    lab.run(&["join-token", "gpu1"]).fails_saying(&["watched over SSH", "--push"]);
    lab.run(&["join-token", "box"]).fails_saying(&["no server is running", "--url"]);
    assert_eq!(lab.run(&["join-token", "box", "--url", "lab/$(x)"]).code, Some(2));
    let commands = lab.run(&["join-token", "box[1-2]", "--url", "lab", "--at-boot"]).ok();
    let ends: Vec<&str> = commands.lines().map(|it| it.split_once(" join ").unwrap().1).collect();
    assert_eq!(ends, ["'lab' --at-boot  # box1", "'lab' --at-boot  # box2"]);
}

#[test]
fn a_server_makes_room_for_more_agents_than_its_shell_allows_files() {
    let lab = Lab::default();
    lab.run(&["join-token", "box", "--url", "localhost"]).ok();
    let serve = lab.command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=64:1000").arg(serve.get_program()).args(serve.get_args());
    let server = Running::start(limited.env_clear().env("HOME", lab.path("")));
    server.line(|line| line.starts_with("Serving"));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.pid())).unwrap();
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(files.split_whitespace().next(), Some("1000"));
}

#[test]
fn the_agent_holds_nothing_open_that_its_starter_did() {
    let (_lab, host, _server, _) = super::pushing(&[]);
    let agent = format!("{}/agent-push", super::HOME);
    host.sh(&format!("{agent} stop; exec 9>job.lock; flock 9; {agent} start"));
    assert_eq!(super::residents(&host).len(), 1);
    host.sh("flock --nonblock job.lock true");
}
