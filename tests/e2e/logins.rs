//! Keys, trust, and what is said when either is wrong.

use std::{fs, process::Command};

use gpuwatch_tests::{Gpus, Host, Lab, Running, eventually, run};

use crate::checks::says;

fn lab_and_host() -> (Lab, Host) {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::None);
    (lab, host)
}

fn identity(lab: &Lab, key: &str) -> String {
    format!("IdentityFile {}", lab.path(key).display())
}

#[test]
fn rsa_and_ecdsa_keys_log_in() {
    let (lab, host) = lab_and_host();
    for kind in ["rsa", "ecdsa"] {
        fs::write(host.path("authorized_keys"), lab.generate_key(kind, &["-t", kind, "-N", ""]))
            .unwrap();
        lab.alias(kind, host.port, &identity(&lab, kind));
        lab.run(&["status", kind]).ok();
    }
}

#[test]
fn a_key_with_a_passphrase_logs_in_through_ssh_agent() {
    let (lab, host) = lab_and_host();
    let socket = lab.path("agent.sock");
    let agent = Running::start(Command::new("ssh-agent").args(["-D", "-a"]).arg(&socket));
    agent.line(|line| line.contains("SSH_AUTH_SOCK"));
    run(Command::new("ssh-add").arg(lab.path("key")).env("SSH_AUTH_SOCK", &socket)).ok();
    run(Command::new("ssh-keygen")
        .args(["-p", "-P", "", "-N", "a passphrase", "-f"])
        .arg(lab.path("key")))
    .ok();
    lab.alias("agent-only", host.port, "IdentityFile none");

    lab.run(&["deploy-agent", "gpu1"])
        .fails_saying(&["has a passphrase and is not in ssh-agent", "ssh-add"]);
    run(lab.command(&["deploy-agent", "gpu1", "agent-only"]).env("SSH_AUTH_SOCK", &socket)).ok();
}

#[test]
fn a_jump_host_is_used() {
    let (lab, host) = lab_and_host();
    let bastion = lab.add_host("bastion", Gpus::None);
    lab.alias("inner", host.port, &format!("ProxyJump bastion\n{}", identity(&lab, "key")));
    lab.run(&["deploy-agent", "inner"]).ok();
    bastion.stop_sshd();
    lab.run(&["deploy-agent", "inner"])
        .fails_saying(&["the proxy to this host failed", "Connection refused"]);
}

#[test]
fn a_talkative_login_script_does_no_harm() {
    let (lab, host) = lab_and_host();
    host.sh("echo 'echo Welcome; printf \"no newline\"; echo oops >&2' >.bashrc");
    assert_eq!(lab.json(&["status", "gpu1"])["hosts"][0]["mode"], "agent");
}

#[test]
fn an_unknown_host_gives_one_message() {
    let lab = Lab::default();
    // With no network at all, not even a name server is asked.
    let inner = lab.command(&["deploy-agent", "gpu1.invalid"]);
    let mut isolated = Command::new("unshare");
    isolated.arg("--net").arg(inner.get_program()).args(inner.get_args());
    isolated
        .envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env_remove("XDG_CONFIG_HOME");
    run(&mut isolated).fails_saying(&["gpu1.invalid: unknown host", "Check its spelling"]);
}

#[test]
fn a_refused_key_gives_one_message_and_is_not_retried_in_a_loop() {
    let (lab, host) = lab_and_host();
    lab.generate_key("other", &["-t", "ed25519", "-N", ""]);
    lab.alias("refusing", host.port, &identity(&lab, "other"));
    lab.run(&["deploy-agent", "refusing"]).fails_saying(&[
        "login refused for tester",
        "/other",
        "ssh-copy-id",
    ]);

    lab.append(Lab::SETTINGS, "[hosts.refusing]\n[hosts.gpu1]\n");
    let _server = lab.serve();
    eventually(
        || lab.json(&["status", "refusing"]),
        |json| says(&json["hosts"][0]["error"], "login refused"),
    );
    // Ten readings of the good host outlast several retries of one that is merely down.
    let watch = Running::start(&mut lab.command(&["watch", "gpu1"]));
    (0..10).for_each(|_| drop(watch.line(|_| true)));
    let log = fs::read_to_string(host.path("sshd.log")).unwrap();
    assert_eq!(log.matches("authenticating user tester").count(), 2, "{log}");
}

#[test]
fn a_changed_host_key_gives_one_message_and_nothing_is_run() {
    let (lab, host) = lab_and_host();
    let impostor = lab.generate_key("impostor", &["-t", "ed25519", "-N", ""]);
    fs::write(lab.path("known_hosts"), format!("# ours\n[127.0.0.1]:{} {impostor}", host.port))
        .unwrap();
    lab.alias("lax", host.port, &format!("StrictHostKeyChecking no\n{}", identity(&lab, "key")));
    for name in ["gpu1", "lax"] {
        lab.run(&["deploy-agent", name]).fails_saying(&[
            "the host key has changed",
            "known_hosts:2",
            "ssh-keygen",
        ]);
    }
    assert!(!fs::read_to_string(host.path("sshd.log")).unwrap().contains("Accepted"));
}

#[test]
fn a_new_host_key_is_recorded_only_if_the_ssh_config_says_so() {
    let (lab, host) = lab_and_host();
    fs::remove_file(lab.path("known_hosts")).unwrap();
    lab.run(&["deploy-agent", "gpu1"]).fails_saying(&[
        "not in known_hosts",
        "SHA256:",
        "once to accept it",
    ]);

    let options =
        format!("StrictHostKeyChecking accept-new\nHashKnownHosts yes\n{}", identity(&lab, "key"));
    lab.alias("trusting", host.port, &options);
    lab.run(&["deploy-agent", "trusting"]).ok();
    run(Command::new("ssh").arg("-F").arg(lab.path("ssh_config")).args([
        "-o",
        "BatchMode=yes",
        "gpu1",
        "true",
    ]))
    .ok();
}
