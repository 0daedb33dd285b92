//! `--gpus` and `--wait`.

use gpuwatch_tests::{Account, Host, Lab, Mode, eventually, run};

use super::host_with_aggregator;
use crate::checks::list;

/// Notes its GPUs, and then keeps them until it is told. It never touches one, as while it loads its data.
const JOB: &str = "sh -c 'echo $0 $CUDA_VISIBLE_DEVICES >>/tmp/started; until [ -e /tmp/end-$0 ]; do sleep 0.1; done'";
const PROGRAMS: [&str; 2] = ["aggregator", "/mnt/bin/agent"];

/// Claims are by UUID and hold for the whole machine, so each test's GPUs are its own.
fn host_with(gpus: &[&str]) -> (Lab, Host) {
    let (lab, host) = host_with_aggregator();
    let serial = fastrand::u32(1..1 << 30);
    host.set_gpus(&String::from_iter(
        gpus.iter().map(|gpu| format!("gpu serial={serial} {gpu}\n")),
    ));
    lab.enrol(&host, Mode::Agent, &[]);
    host.as_root("install /home/tester/.cache/gpuwatch/agent.* /mnt/bin/agent; install -m666 /dev/null /tmp/started");
    (lab, host)
}

#[track_caller]
fn started(host: &Host, expected: &str) {
    let all = eventually(|| host.sh("xargs </tmp/started"), |all| all.len() > expected.len());
    assert_eq!(all.trim(), expected);
}

/// One test, since the queue too is the whole machine's.
#[test]
fn gpus_are_claimed_until_the_job_ends_and_waited_for_in_turn() {
    for programs in [PROGRAMS, [PROGRAMS[1], PROGRAMS[0]]] {
        a_queue_is_fair_and_shares_nothing(programs);
    }
    a_loops_commands_are_served_in_its_order();
    PROGRAMS.into_iter().for_each(what_cannot_be_had_is_refused);
}

fn a_queue_is_fair_and_shares_nothing([first, second]: [&str; 2]) {
    let (lab, host) = host_with(&["", "util=90 used=60000", ""]);
    let _server = lab.serve();
    let queue = |account, program: &str, name: &str, count: u32| {
        host.start_as(
            account,
            "job",
            &format!("{program} run --gpus {count} --wait -- {JOB} {name} 2>/tmp/said-{name}"),
        )
    };
    let says = |name: &str, words: &str| {
        eventually(
            || host.sh(&format!("cat /tmp/said-{name} || true")),
            |said| said.contains(words),
        );
    };
    let wrapper = queue(Account::Tester, first, "a", 1);
    started(&host, "a 0");
    assert_eq!(host.sh("aggregator free | grep -o 'DEVICES=.*'"), "DEVICES=2\n");
    let states = |host: &serde_json::Value| {
        Vec::from_iter(list(&host["gpus"]).iter().map(|it| it["state"].clone()))
    };
    lab.host_when(|host| states(host) == ["busy", "busy", "free"]);

    queue(Account::Neighbour, second, "b", 2);
    says("b", "has too few free GPUs (1 of the 2 needed)");
    queue(Account::Tester, first, "c", 1);
    says("c", "1 command is ahead");
    queue(Account::Neighbour, second, "d", 1);
    says("d", "2 commands are ahead");
    let refused = run(&mut host.command(Account::Tester, &format!("{first} run --gpus 1 true")));
    assert!(refused.code == Some(125) && refused.stderr.contains("Add --wait"), "{refused:?}");

    // The claim is the job's, and outlives its wrapper.
    host.sh(&format!("kill -9 {wrapper}"));
    assert_eq!(host.sh("aggregator free | grep -o 'DEVICES=.*'"), "DEVICES=2\n");
    host.sh("touch /tmp/end-a");
    started(&host, "a 0 b 0,2");
    host.sh("touch /tmp/end-b");
    started(&host, "a 0 b 0,2 c 0 d 2");
    host.sh("touch /tmp/end-c /tmp/end-d");
    lab.host_when(|host| states(host) == ["free", "busy", "free"]);
}

fn a_loops_commands_are_served_in_its_order() {
    let (_lab, host) = host_with(&[""]);
    let served = host.sh(
        "for n in 1 2 3 4 5 6; do /mnt/bin/agent run --gpus 1 --wait echo $n 2>/dev/null & done | xargs",
    );
    assert_eq!(served, "1 2 3 4 5 6\n");
}

fn what_cannot_be_had_is_refused(program: &str) {
    let (_lab, host) = host_with(&["", "lost=1"]);
    for (gpus, arguments, code, words) in [
        (None, "--gpus 2 --wait true", 125, "1 GPUs at most"),
        (None, "--wait true", 2, "--gpus"),
        (None, "--gpus 0 true", 2, "--gpus"),
        (Some("driver unloaded"), "--gpus 1 --wait true", 125, "driver"),
    ] {
        gpus.into_iter().for_each(|gpus| host.set_gpus(gpus));
        let refused =
            run(&mut host.command(Account::Tester, &format!("{program} run {arguments}")));
        assert!(
            refused.code == Some(code) && refused.stderr.contains(words),
            "{program} {arguments}: {refused:?}"
        );
    }
}
