//! Where the agent goes when the home is of no use, and what stays on a host.

use std::thread;

use gpuwatch_tests::{Host, Lab, Mode, eventually};
use serde_json::json;

use crate::checks::says;

fn installed(host: &Host) -> Vec<String> {
    host.sh("ls .cache/gpuwatch 2>/dev/null || true").lines().map(Into::into).collect()
}

fn agents(host: &Host) -> Vec<String> {
    let is_agent = |name: &String| name.starts_with("agent-") && !name.ends_with("-nvml");
    installed(host).into_iter().filter(is_agent).collect()
}

#[test]
fn a_missing_full_read_only_or_noexec_home_sends_the_agent_to_tmp() {
    for trouble in [
        "rmdir /home/tester",
        "mount -t tmpfs -o size=64k,uid=4001 tmpfs /home/tester",
        "mount -o remount,bind,ro /home",
        "mount -o remount,bind,noexec /home",
    ] {
        let (lab, host) = Lab::with_host();
        host.as_root(trouble);
        let status = lab.enrol(&host, Mode::Agent, &[]);
        assert_eq!(json!([status["mode"], status["gpu_source"]]), json!(["agent", "nvml"]));
        let files = host.as_root("find /home /tmp");
        assert!(
            files.contains("/tmp/gpuwatch-4001/agent-") && !files.contains(".cache"),
            "{files}"
        );
        assert_eq!(lab.enrol(&host, Mode::Agent, &[])["uploaded_bytes"], 0, "{trouble}");
        assert_eq!(lab.enrol(&host, Mode::Ssh, &[])["gpus"][0]["state"], "free", "{trouble}");
    }
}

#[test]
fn a_home_is_shared_by_two_architectures() {
    let (lab, host) = Lab::with_host();
    lab.enrol(&host, Mode::Agent, &[]);
    let ours = installed(&host);

    // The same name and home, on a machine that this build has no agent for.
    host.sh("echo 'exec setarch linux32 sh' >.bashrc");
    let status = lab.enrol(&host, Mode::Agent, &[]);
    assert!(status["mode"] == "ssh" && says(&status["mode_reason"], "no agent for"), "{status}");
    lab.run(&["remove", "gpu1"]).ok();
    assert_eq!(installed(&host), ours);

    // What a build that has one would leave there.
    host.sh("rm .bashrc; cd .cache/gpuwatch; arch=$(setarch linux32 uname -m)
             touch agent-$arch-1; echo agent-$arch-1 >used-by-$(uname -n)-$arch");
    assert_eq!(lab.enrol(&host, Mode::Agent, &[])["uploaded_bytes"], 0);
    assert_eq!(agents(&host).len(), 2);
    lab.run(&["remove", "gpu1"]).ok();
    assert!(matches!(&agents(&host)[..], [theirs] if theirs.ends_with("-1")));
}

#[test]
fn aggregators_that_deploy_at_once_all_get_the_agent() {
    let (lab, host) = Lab::with_host();
    let others = [(); 3].map(|()| {
        let mut other = Lab::default();
        other.environment =
            vec![("GPUWATCH_SSH_CONFIG", lab.path("ssh_config").display().to_string())];
        other
    });
    // No login goes on until all are there.
    host.sh("echo 'touch in-$$; until [ $(ls in-* | wc -l) -ge 3 ]; do sleep 0.01; done' >.bashrc");
    thread::scope(|scope| {
        for other in &others {
            scope.spawn(|| {
                let status = other.json(&["deploy-agent", "gpu1"])["hosts"][0].take();
                assert_eq!(json!([status["mode"], status["gpu_source"]]), json!(["agent", "nvml"]));
            });
        }
    });
    assert_eq!(installed(&host).len(), 4, "{:?}", host.files());
    assert!(!host.files().iter().any(|file| file.starts_with("/tmp/")));
}

#[test]
fn an_upload_that_is_cut_short_leaves_nothing_and_is_made_again() {
    let (lab, host) = Lab::with_host();
    host.sh("echo 'stdbuf -o0 head -c 500000 | sh; touch cut; exit' >.bashrc");
    assert_eq!(lab.run(&["deploy-agent", "gpu1"]).code, Some(1));
    eventually(|| host.path("/home/tester/cut").exists(), |is_cut| *is_cut);
    assert_eq!(installed(&host), [""; 0]);

    // With no chance to tidy up, as at a power cut.
    host.sh("echo '{ stdbuf -o0 head -c 500000; pkill -KILL -s 0; } | sh' >.bashrc");
    assert_eq!(lab.run(&["deploy-agent", "gpu1"]).code, Some(1));
    assert!(installed(&host).iter().any(|name| name.starts_with("upload-")));
    assert_eq!(agents(&host), [""; 0]);

    host.sh("rm .bashrc");
    assert_eq!(lab.enrol(&host, Mode::Agent, &[])["mode"], "agent");
    assert_eq!(installed(&host).len(), 4, "{:?}", host.files());
}

#[test]
fn old_files_are_pruned_unless_someone_may_be_using_them() {
    let (lab, host) = Lab::with_host();
    host.sh("mkdir -p .cache/gpuwatch; cd .cache/gpuwatch
        touch agent-a-old agent-a-old-nvml agent-a-abandoned agent-a-marked; cp /usr/bin/sleep agent-a-running
        echo agent-a-marked >used-by-near; touch -d '20 days ago' used-by-near
        echo agent-a-abandoned >used-by-gone; touch -d '40 days ago' used-by-gone
        touch -d '12 hours ago' upload-skewed-7; touch -d '3 days ago' upload-gone-7");
    host.start(".", ".cache/gpuwatch/agent-a-running 600");
    let before = installed(&host);
    lab.enrol(&host, Mode::Agent, &[]);
    let kept = Vec::from_iter(installed(&host).into_iter().filter(|name| before.contains(name)));
    assert_eq!(kept, ["agent-a-marked", "agent-a-running", "upload-skewed-7", "used-by-near"]);
}
