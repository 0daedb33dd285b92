//! Many real SSH connections, each with a real agent. All lead to one test host.

use std::time::Duration;

use gpuwatch_tests::{BUSY_GPUS, Gpus, Lab, Process, within};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{
    meter::Meter,
    report::{at_most, each_second, rounded, seconds_of},
};

const HOSTS: usize = 200;
const HELD_SECONDS: u64 = 30;

pub fn measure() {
    eprintln!("Deploying to {HOSTS} hosts, holding them for {HELD_SECONDS} s, and restarting…");
    let lab = Lab::default();
    let host = lab.add_host("gpu1", Gpus::Both);
    host.vary_gpus();
    host.hold_gpu(0, host.start("job", "python3 /mnt/logger.py --rate 1 >train.log"));
    // Each login gets a new home, and so has to be sent the agent, even after the restart.
    host.configure_sshd(
        "MaxStartups 1000\nForceCommand export HOME=/tmp/home-$$; mkdir $HOME; eval \"$SSH_ORIGINAL_COMMAND\"",
    );
    lab.alias("node*", host.port, &format!("IdentityFile {}", lab.path("key").display()));
    lab.json(&["deploy-agent", "node000"]);
    let mut server = lab.serve_every("1s");

    let is_read = |host: &&Value| {
        let gpus = host["gpus"].as_array().unwrap();
        host["online"] == true && host["mode"] == "agent" && gpus.len() == BUSY_GPUS as usize
    };
    let read = || lab.json(&["status"])["hosts"].as_array().unwrap().iter().filter(is_read).count();
    let await_all = || within(Duration::from_secs(600), read, |count| *count > HOSTS);
    let deploying = seconds_of(|| {
        let deployed = lab.json(&["deploy-agent", &format!("node[001-{HOSTS}]")]);
        let hosts = deployed["hosts"].as_array().unwrap();
        assert_eq!(hosts.iter().filter(|it| it["uploaded_bytes"] != 0).count(), HOSTS);
        await_all();
    });

    let agents = host.agents();
    let mut meter = Meter::start(Process::of(server.process.pid()).unwrap());
    each_second(HELD_SECONDS).for_each(|()| meter.look_at_memory());
    let cost = meter.cost();
    assert_eq!((agents.len(), &agents), (2 * (HOSTS + 1), &host.agents()), "an agent was lost");

    let returning = seconds_of(|| {
        server.process.signal(Signal::TERM);
        server.process.exit_code();
        server = lab.serve_every("1s");
        await_all();
    });
    println!();
    at_most(60.0).judge(&format!("Deploying to {HOSTS} hosts over SSH"), deploying, "s");
    at_most(60.0).judge("Restarting, until all are back", returning, "s");
    let (cpu, memory) = (rounded(cost.cpu_percent), rounded(cost.megabytes));
    println!("Holding them takes the aggregator {cpu}% of a core and {memory} MB");
}
