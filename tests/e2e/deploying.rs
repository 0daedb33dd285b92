//! Putting the agent on hosts, its life there, and taking it off.

use std::{fs, net::TcpListener, time::Duration};

use gpuwatch_tests::{Gpus, Lab, Mode, Running, eventually, within};
use rustix::process::Signal;
use serde_json::json;

use crate::checks::{list, says};

#[test]
fn the_second_deployment_uploads_nothing_and_a_damaged_agent_is_replaced() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    let upload = || lab.enrol(&host, Mode::Agent, &[])["uploaded_bytes"].as_u64().unwrap();
    let size = upload();
    assert!(size > 0);
    assert_eq!(upload(), 0);

    eventually(|| host.agents(), Vec::is_empty);
    host.sh("cd .cache/gpuwatch; touch agent-x86_64-old; printf xxxx | dd of=$(cat used-by-*) bs=1 seek=500000 conv=notrunc");
    assert_eq!(upload(), size);
    assert!(!host.files().iter().any(|file| file.ends_with("-old")), "old agents are pruned");
}

#[test]
fn a_running_server_follows_enrolment_and_removal_at_once() {
    let lab = Lab::default();
    let hosts = ["gpu1", "gpu2", "gpu3"].map(|name| lab.add_host(name, Gpus::Both));
    lab.append(Lab::SETTINGS, "# Our lab.\ninterval = '2s' # no hurry\n");
    lab.enrol(&hosts[0], Mode::Agent, &[]);
    let _server = lab.serve();
    let online = || {
        list(&lab.json(&["status"])["hosts"])
            .iter()
            .map(|it| json!([it["name"], it["online"]]))
            .collect::<Vec<_>>()
    };
    lab.host_when(|host| host["online"] == true);

    let deployed = lab.run(&["deploy-agent", "gpu2", "gpu3"]);
    assert!(!deployed.stderr.contains("No server"), "{deployed:?}");
    assert!(deployed.ok().contains("4 of 4 GPUs free"));
    assert_eq!(online(), [json!(["gpu1", true]), json!(["gpu2", true]), json!(["gpu3", true])]);

    lab.run(&["remove", "gpu2"]).ok();
    assert_eq!(online(), [json!(["gpu1", true]), json!(["gpu3", true])]);
    assert_eq!(hosts[1].files(), [""; 0]);
    eventually(|| hosts[1].agents(), Vec::is_empty);
    let settings = fs::read_to_string(lab.path(Lab::SETTINGS)).unwrap();
    assert!(settings.starts_with("# Our lab.\ninterval = '2s' # no hurry\n"), "{settings}");
    assert!(settings.contains("[hosts.gpu3]") && !settings.contains("gpu2"), "{settings}");
}

#[test]
fn removal_spares_the_agent_of_another_host_with_the_same_home() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    lab.enrol(&host, Mode::Agent, &[]);
    host.sh("cd .cache/gpuwatch; cp used-by-* used-by-another-host");
    lab.run(&["remove", "gpu1"]).ok();
    assert_eq!(host.sh("ls .cache/gpuwatch | cut -c-5 | xargs"), "agent agent agent used-\n");
}

#[test]
fn an_unreachable_host_can_be_removed() {
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    lab.enrol(&host, Mode::Agent, &[]);
    host.stop_sshd();
    lab.run(&["remove", "gpu1"]).fails_saying(&["no longer enrolled", "could not be deleted"]);
    assert!(!fs::read_to_string(lab.path(Lab::SETTINGS)).unwrap().contains("gpu1"));
}

#[test]
fn the_agent_listens_on_no_port() {
    let (_lab, host, _server) = Lab::watching(Mode::Agent, &[]);
    let sockets = host
        .as_root("ss --all --numeric --processes --tcp --udp; ss --listening --processes --unix");
    assert!(sockets.contains("\"sshd\""), "ss sees this host's processes: {sockets}");
    let agents = host.agents();
    assert_eq!(agents.len(), 2);
    for (pid, _) in agents {
        assert!(!sockets.contains(&format!("pid={pid},")), "{sockets}");
    }
}

#[test]
fn the_agent_and_its_helper_go_with_the_aggregator_even_if_the_driver_hangs() {
    for signal in [Signal::TERM, Signal::INT, Signal::KILL] {
        let (lab, host, mut server) = Lab::watching(Mode::Agent, &[]);
        if signal == Signal::KILL {
            host.set_gpus("driver hung");
            lab.host_when(|host| says(&host["error"], "has not answered"));
        }
        assert_eq!(host.agents().len(), 2);
        server.process.signal(signal);
        within(Duration::from_secs(5), || host.agents(), Vec::is_empty);
        assert_eq!(server.process.exit_code(), (signal != Signal::KILL).then_some(0));
    }
}

#[test]
fn a_host_that_never_answers_delays_no_other() {
    let lab = Lab::default();
    let _host = lab.add_host("good", Gpus::Both);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // It would hold up anything behind it for longer than this test waits.
    lab.alias("bad", silent.local_addr().unwrap().port(), "ConnectTimeout 600");

    let _deploying = Running::start(&mut lab.command(&["deploy-agent", "bad", "good"]));
    eventually(
        || fs::read_to_string(lab.path(Lab::SETTINGS)).unwrap_or_default(),
        |text| text.contains("[hosts.good]"),
    );

    lab.append(Lab::SETTINGS, "[hosts.bad]\n");
    let _server = lab.serve();
    let hosts =
        eventually(|| lab.json(&["status"])["hosts"].take(), |hosts| hosts[1]["online"] == true);
    assert_eq!(json!([hosts[0]["name"], hosts[0]["connecting"]]), json!(["bad", true]));
}

#[test]
fn a_failed_host_is_not_enrolled_and_fails_the_command_in_part() {
    let (lab, _host, _server) = Lab::watching(Mode::Agent, &[]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    lab.alias("bad", silent.local_addr().unwrap().port(), "ConnectTimeout 1");

    let output = lab.run(&["deploy-agent", "gpu1", "bad"]);
    assert_eq!(output.code, Some(1));
    assert!(
        output.stdout.contains("2 of 2 GPUs free") && output.stderr.contains("bad: timed out"),
        "{output:?}"
    );
    assert_eq!(list(&lab.json(&["status"])["hosts"]).len(), 1);
    assert!(!fs::read_to_string(lab.path(Lab::SETTINGS)).unwrap().contains("bad"));
}
