//! A job on two hosts is one run.

use std::{fs, os::unix::fs::chown};

use gpuwatch_tests::{Account, Gpus, Host, Lab, Mode, Receiver, Server};
use serde_json::{Value, json};

use crate::checks::{list, losses, says, steps, text};

in_both_modes!(
    a_log_that_the_nodes_share_gives_its_points_once,
    the_error_of_another_node_is_the_cause_and_one_message,
    nodes_that_spell_the_rendezvous_differently_are_one_run,
);

fn two_hosts(lab: &Lab, mode: Mode) -> ([Host; 2], Server) {
    let hosts = ["gpu1", "gpu2"].map(|name| lab.add_host(name, Gpus::Both));
    hosts.iter().for_each(|host| drop(lab.enrol(host, mode, &[])));
    (hosts, lab.serve())
}

fn nodes(run: &Value) -> Value {
    list(&run["nodes"]).iter().map(|node| json!([node["host"], node["gpus"]])).collect()
}

fn a_log_that_the_nodes_share_gives_its_points_once(mode: Mode) {
    let lab = Lab::default();
    let ([first, second], _server) = two_hosts(&lab, mode);
    // One inode at one path, as on a network filesystem.
    let log = first.path("/mnt/slurm-7.out");
    fs::write(&log, "").unwrap();
    chown(&log, Some(Account::Tester as u32), None).unwrap();
    fs::hard_link(&log, second.path("/mnt/slurm-7.out")).unwrap();

    let job = "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=2 python3 -u train.py >>/mnt/slurm-7.out";
    first.hold_gpu(0, first.start("job", &format!("{job} --pause-after 5")));
    lab.run_when(|run| run["gpus"] == json!([0]));
    second.hold_gpu(1, second.start("job", &format!("{job} --steps 0")));
    lab.run_when(|run| nodes(run) == json!([["gpu1", [0]], ["gpu2", [1]]]) && losses(run) == 5);

    // Either host can give the points.
    first.stop_sshd();
    first.sh("touch job/go");
    lab.run_when(|run| losses(run) == 20 && run["state"] == "unknown");
    first.start_sshd();
    first.sh("touch job/stop");
    lab.run_when(|run| list(&run["nodes"]).iter().any(|node| node["alive"] == false));
    second.sh("touch job/stop");
    let run = lab.run_when(|run| run["state"] == "finished");
    assert_eq!(steps(&lab, &run), Vec::from_iter(1..=20));
    assert_eq!((list(&run["logs"]).len(), list(&run["latest"]).len()), (1, 2), "{run}");
}

fn the_error_of_another_node_is_the_cause_and_one_message(mode: Mode) {
    let lab = Lab::default();
    let receiver = Receiver::webhook(&lab, "hook", "");
    let ([first, second], _server) = two_hosts(&lab, mode);
    let job = |node: u32, flags: &str| {
        let place = format!("MASTER_ADDR=gpu1 WORLD_SIZE=2 NODE_RANK={node}");
        format!("{place} python3 -u train.py --last 5 {flags} >train.log 2>&1")
    };
    second.hold_gpu(1, second.start("job", &job(1, "--pause-after 5 --then crash")));
    let early_id = lab.run_when(|run| losses(run) == 5)["id"].take();
    first.hold_gpu(0, first.start("job", &job(0, "")));
    let run = lab.run_when(|run| nodes(run) == json!([["gpu1", [0]], ["gpu2", [1]]]));
    for name in ["gpu1:0", "gpu2:1", text(&early_id)] {
        assert_eq!(lab.json(&["why", name])["id"], run["id"]);
    }
    assert!(lab.run(&["runs", "gpu2"]).ok().contains("gpu1+1"));

    second.sh("touch job/go");
    lab.run_when(|run| run["nodes"][1]["alive"] == false && run["state"] == "running");
    first.sh("touch job/stop");
    let cause = lab.run_when(|run| run["state"] == "failed")["cause"].take();
    assert!(says(&cause["text"], "shapes do not match") && cause["host"] == "gpu2", "{cause}");
    // The log that gave the curves is the first, whichever host has it.
    let logs = ["0", "1"].map(|index| lab.run(&["logs", "gpu1:0", "--index", index]).ok());
    assert!(logs[0].contains("shapes") && !logs[1].contains("shapes"), "{logs:?}");
    receiver.expect(&lab, &["raised run_failed"]);
}

fn nodes_that_spell_the_rendezvous_differently_are_one_run(mode: Mode) {
    let lab = Lab::default();
    let ([first, second], _server) = two_hosts(&lab, mode);
    second.set_gpus("gpu\ngpu\ngpu");
    first.as_root("echo '192.0.2.7 head.lab head' >/mnt/hosts; mount --bind /mnt/hosts /etc/hosts");
    let start = |host: &Host, gpu, master| {
        let job = format!("MASTER_ADDR={master} WORLD_SIZE=4 NODE_RANK={gpu} python3 -u train.py");
        host.hold_gpu(gpu, host.start(&format!("job{gpu}"), &job));
    };
    start(&first, 0, "head");
    start(&second, 2, "192.0.2.8");
    start(&second, 1, "192.0.2.7");
    let expected = [json!([]), json!([["gpu1", [0]], ["gpu2", [1]]])];
    lab.runs_when(|runs| {
        runs.len() == 2 && expected.iter().all(|it| runs.iter().any(|run| nodes(run) == *it))
    });
}
