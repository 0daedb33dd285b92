//! ProxyJump and ProxyCommand.

use std::fs;

use gpuwatch_tests::{Gpus, Host, Lab, eventually};

use super::{identity, logged, logins};
use crate::checks::{list, says};

/// Adds `inner1`, `inner2` and so on, which all lead to the host by way of the proxy.
fn behind(lab: &Lab, host: &Host, proxy: &str, count: usize) {
    for number in 1..=count {
        lab.alias(
            &format!("inner{number}"),
            host.port,
            &format!("{proxy}\n{}", identity(lab, "key")),
        );
    }
}

#[test]
fn hosts_behind_a_chain_share_one_connection_to_each_jump_host() {
    let lab = Lab::default();
    let [host, outer, middle] =
        ["gpu1", "outer", "middle"].map(|name| lab.add_host(name, Gpus::None));
    middle.switch_to_dropbear();
    behind(&lab, &host, "ProxyJump outer,tester@middle", 6);
    let _server = lab.serve();
    lab.run(&["deploy-agent", "inner*", "--ssh-only"]).ok();
    assert_eq!([&outer, &middle, &host].map(logins), [1, 1, 6]);

    let inner = || lab.json(&["status", "inner*"])["hosts"].take();
    outer.stop_sshd();
    eventually(inner, |hosts| {
        list(hosts).iter().all(|it| says(&it["error"], "the jump host outer failed"))
    });
    outer.start_sshd();
    eventually(inner, |hosts| list(hosts).iter().all(|host| host["online"] == true));
    assert_eq!([&outer, &middle].map(logins), [2, 2]);
}

#[test]
fn a_jump_host_may_be_a_bare_address_and_has_its_table_all_the_same() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    let bastion = lab.add_host("bastion", Gpus::None);
    lab.alias("127.0.0.1", bastion.port, &identity(&lab, "key"));
    behind(&lab, &host, "ProxyJump tester@127.0.0.1", 1);
    assert_eq!(lab.json(&["status", "inner1"])["hosts"][0]["online"], true);

    bastion.configure_sshd("PubkeyAuthentication no\nPasswordAuthentication yes");
    let table = "[jump_hosts.'tester@127.0.0.1']\npassword_env = 'BASTION_PASSWORD'\n";
    lab.append(Lab::SETTINGS, table);
    lab.run(&["status", "inner1"]).fails_saying(&["the jump host", "BASTION_PASSWORD"]);
}

#[test]
fn a_login_that_needs_a_terminal_is_told_the_ways_round() {
    let (lab, host) = Lab::with_host();
    host.configure_sshd(r#"ForceCommand echo "Error: Your SSH client doesn't support PTY""#);
    lab.run(&["status", "gpu1"]).fails_saying(&["terminal", "exposed TCP", "join-token"]);
}

#[test]
fn every_hop_is_checked_and_a_refusing_one_is_tried_once_for_all() {
    let lab = Lab::default();
    let [host, bastion] = ["gpu1", "bastion"].map(|name| lab.add_host(name, Gpus::None));
    behind(&lab, &host, "ProxyJump bastion", 4);
    let keys = fs::read(bastion.path("authorized_keys")).unwrap();
    fs::write(bastion.path("authorized_keys"), "").unwrap();
    let refused = lab.run(&["status", "inner[1-4]"]).stderr;
    assert_eq!(
        refused.matches("the jump host bastion failed: login refused").count(),
        4,
        "{refused}"
    );
    eventually(|| logged(&bastion, &["authenticating user"]), |count| *count == 1);

    fs::write(bastion.path("authorized_keys"), keys).unwrap();
    fs::write(lab.path("known_hosts"), format!("[127.0.0.1]:{} {}", host.port, host.public_key()))
        .unwrap();
    lab.run(&["status", "inner1"])
        .fails_saying(&["the jump host bastion failed", "not in known_hosts"]);
}

#[test]
fn a_jump_host_that_cannot_get_further_says_why() {
    let lab = Lab::default();
    let [host, bastion] = ["gpu1", "bastion"].map(|name| lab.add_host(name, Gpus::None));
    behind(&lab, &host, "ProxyJump bastion", 1);
    host.stop_sshd();
    lab.run(&["status", "inner1"]).fails_saying(&["the jump host cannot connect to 127.0.0.1"]);
    bastion.configure_sshd("AllowTcpForwarding no");
    lab.run(&["status", "inner1"]).fails_saying(&["does not allow forwarding"]);

    lab.alias("a", host.port, "ProxyJump b");
    lab.alias("b", bastion.port, "ProxyJump a");
    lab.run(&["status", "a"]).fails_saying(&["loop"]);
}

#[test]
fn a_proxy_command_carries_the_connection_and_its_failure_is_quoted() {
    let (lab, host) = Lab::with_host();
    behind(&lab, &host, "ProxyCommand busybox nc %h %p", 1);
    assert_eq!(lab.json(&["deploy-agent", "inner1"])["hosts"][0]["mode"], "agent");
    host.stop_sshd();
    lab.run(&["status", "inner1"]).fails_saying(&["the proxy to this host failed", "refused"]);
}
