//! Push mode: agents that stay on their hosts and dial the server.

mod booting;
pub mod caller;
mod deploying;
mod identity;
mod joining;
mod outages;

use gpuwatch_tests::{Host, Lab, Server, eventually};
use serde_json::Value;

/// The push agent's directory, as a shell on the host finds it.
const HOME: &str = "$(echo ~/.local/state/gpuwatch-agent/*)";

/// A host whose agent pushes to a running server, and that server's URL.
fn pushing(flags: &[&str]) -> (Lab, Host, Server, String) {
    let (mut lab, host) = Lab::with_host();
    let (url, server) = (lab.fix_address(), serve(&lab));
    deploy(&lab, &url, flags);
    (lab, host, server, url)
}

/// With no host enrolled, a server would watch the machine that the tests run on.
fn serve(lab: &Lab) -> Server {
    if !lab.path(Lab::SETTINGS).exists() {
        lab.append(Lab::SETTINGS, "[hosts.unjoined]\npush = 'localhost'\njoined = true\n");
    }
    lab.serve()
}

#[track_caller]
fn deploy(lab: &Lab, url: &str, flags: &[&str]) -> Value {
    let deployed = lab.json(&[&["deploy-agent", "gpu1", "--push", url], flags].concat());
    assert_eq!(deployed["hosts"][0]["mode"], "push", "{deployed}");
    deployed["hosts"][0].clone()
}

#[track_caller]
pub fn status_when(lab: &Lab, name: &str, is_right: impl Fn(&Value) -> bool) -> Value {
    eventually(|| lab.json(&["status", name])["hosts"][0].take(), is_right)
}

fn is_online(host: &Value) -> bool {
    host["online"] == true && host["gpus_pending"] == false
}

/// The pids of the push agents themselves, without their helpers.
fn residents(host: &Host) -> Vec<u32> {
    let command =
        |pid| std::fs::read(host.proc().join(format!("{pid}/cmdline"))).unwrap_or_default();
    let is_resident = |pid: &u32| {
        let stat =
            std::fs::read_to_string(host.proc().join(format!("{pid}/stat"))).unwrap_or_default();
        // A child that has yet to become another program looks the same, but for its one thread.
        let threads = stat.rsplit(") ").next().and_then(|it| it.split(' ').nth(17)?.parse().ok());
        command(*pid).windows(7).any(|it| it == b"reside\0") && threads > Some(1_u32)
    };
    host.agents().into_iter().map(|(pid, _)| pid).filter(is_resident).collect()
}
