//! gpuwatch in each mode and its peers, all watching one host during the same minute.

use std::{
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
};

use gpuwatch_tests::{Account, Lab, Process, Running, Workload, eventually, repository, run};

use crate::support::{
    meter::{Cost, Meter},
    report::{at_most, each_second, rounded},
};

const SECONDS: u64 = 60;
/// So that each has loaded, and has read the logs' past.
const WARM_UP_SECONDS: u64 = 15;
const PYTHON: &str = "PYTHONPATH=/mnt/peers/python python3 -m";

/// Each one's name and command, and what its page must mention for it to count as working.
const EXPORTERS: [(&str, &str, &str); 4] = [
    ("nvitop-exporter", "PYTHON nvitop_exporter --interval 1 -B 127.0.0.1 --port", "logger.py"),
    ("all-smi, with processes", "all-smi-copy api --interval 1 --processes --port", "python"),
    ("all-smi", "all-smi api --interval 1 --port", "Stand-in GPU"),
    ("node_exporter", "prometheus-node-exporter --web.listen-address=127.0.0.1:", "node_load1"),
];
const FIRST_PORT: u16 = 9100;

const FIGURES: [&str; 6] = [
    "nvidia-smi --query-gpu=utilization.gpu,memory.used,power.draw --format=csv,noheader,nounits",
    "nvidia-smi --query-compute-apps=pid,used_gpu_memory --format=csv,noheader,nounits",
    "ps -eo pid,user,args",
    "head -1 /proc/stat",
    "free -b",
    "df -P",
];

pub fn measure() {
    eprintln!("Watching one host with gpuwatch and its peers for {SECONDS} s…");
    let mut load = Workload::default();
    let _server = start_gpuwatch(&mut load);
    let _clients = start_peers(&load);

    let ports = (FIRST_PORT..).zip(EXPORTERS);
    for (port, (_, _, sign)) in ports.clone() {
        eventually(|| scrape(port).is_ok_and(|page| page.contains(sign)), |is_up| *is_up);
    }
    let work = || {
        load.host.vary_gpus();
        FIGURES.iter().for_each(|it| drop(run(ssh(&load, "from-ldap").arg(it)).ok()));
        Vec::from_iter(ports.clone().map(|(port, _)| scrape(port).unwrap().len()))
    };
    each_second(WARM_UP_SECONDS).for_each(|()| drop(work()));

    let find = |part: &str| {
        let found = load.host.processes().into_iter().find(|it| it.command.contains(part));
        found.unwrap_or_else(|| panic!("no process has {part:?} in its command"))
    };
    let attached = load.agent("/gpuwatch/agent-");
    let shell = load.host.processes().into_iter().find(|it| {
        let parent = Process::of(it.parent).map(|parent| parent.command).unwrap_or_default();
        it.pid != attached.pid && parent.contains("tester@notty")
    });
    let mut programs = vec![
        ("gpuwatch, attached", attached),
        ("gpuwatch, push", load.agent("/agent-push")),
        ("gpuwatch, SSH only", shell.unwrap()),
        ("gpustat --json each second", find("gpustat --json & sleep")),
        ("one SSH command a figure", find("from-ldap [priv]")),
        ("an empty agent", find("/mnt/floor")),
    ];
    programs.extend(ports.clone().map(|(port, (name, ..))| (name, find(&format!("{port} ")))));
    let mut meters =
        Vec::from_iter(programs.into_iter().map(|(name, it)| (name, Meter::start(it))));

    let mut pages = Vec::new();
    for () in each_second(SECONDS) {
        pages = work();
        meters.iter_mut().for_each(|(_, meter)| meter.look_at_memory());
    }
    let mut costs = Vec::from_iter(meters.iter().map(|(name, meter)| (*name, meter.cost())));
    for ((_, cost), bytes) in costs.iter_mut().rev().zip(pages.iter().rev()) {
        cost.kilobytes_a_second = *bytes as f64 / 1e3;
    }
    load.assert_kept_up();
    report(&costs);
}

/// Each mode has a name of its own for the host.
fn start_gpuwatch(load: &mut Workload) -> impl Sized + use<> {
    let (url, Workload { lab, host }) = (load.lab.fix_address(), &*load);
    lab.alias("gpu1-*", host.port, &format!("IdentityFile {}", lab.path("key").display()));
    fs::write(lab.path(Lab::SETTINGS), "ssh_interval = '1s'\n").unwrap();
    lab.json(&["deploy-agent", "gpu1", "--agent"]);
    lab.json(&["deploy-agent", "gpu1-ssh", "--ssh-only"]);
    let server = lab.serve_every("1s");
    lab.json(&["deploy-agent", "gpu1-push", "--push", &url]);
    load.await_curves(3);
    server
}

/// They run as other accounts, so that gpuwatch does not take them for jobs.
fn start_peers(load: &Workload) -> [Running; 2] {
    let host = &load.host;
    run(Command::new("cp")
        .arg("-a")
        .arg(repository().join("target/tools/peers"))
        .arg(host.path("")))
    .ok();
    // Two that ran from one file would each be charged only half of it.
    run(Command::new("cp").args(["all-smi", "all-smi-copy"]).current_dir(host.path("peers/bin")))
        .ok();
    let floor = repository().join("tests/benches/peers/floor.c");
    run(Command::new("cc").args(["-O2", "-static", "-o"]).arg(host.path("floor")).arg(floor)).ok();

    let start = |command: &str| {
        let command = format!("PATH=$PATH:/mnt/peers/bin {}", command.replace("PYTHON", PYTHON));
        host.start_as(Account::Neighbour, "peers", &command);
    };
    for (port, (_, command, _)) in (FIRST_PORT..).zip(EXPORTERS) {
        let space = if command.ends_with(':') { "" } else { " " };
        start(&format!("{command}{space}{port}"));
    }
    let gpustat = run(&mut host.command(Account::Neighbour, &format!("{PYTHON} gpustat --json")));
    assert_eq!(gpustat.json()["gpus"][7]["processes"][0]["username"], "tester");
    start("bash -c 'while :; do PYTHON gpustat --json & sleep 1; done'");

    let master = Running::start(ssh(load, "from-ldap").args(["-M", "-N"]));
    eventually(|| load.lab.path("from-ldap").exists(), |is_up| *is_up);
    [master, Running::start(ssh(load, "neighbour").arg("/mnt/floor"))]
}

/// By way of the account's master connection, if it has one.
fn ssh(Workload { lab, .. }: &Workload, account: &str) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.arg("-F").arg(lab.path("ssh_config")).arg("-S").arg(lab.path(account));
    ssh.args(["-l", account, "gpu1"]).stdin(Stdio::null());
    ssh
}

fn scrape(port: u16) -> io::Result<String> {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut page).map(|_| page)
}

fn report(costs: &[(&str, Cost)]) {
    println!("\n{:30}{:>14}{:>10}{:>10}", "On the watched host", "% of a core", "MB", "kB/s");
    for (name, Cost { cpu_percent, megabytes, kilobytes_a_second }) in costs {
        let [cpu, memory, wire] = [*cpu_percent, *megabytes, *kilobytes_a_second].map(rounded);
        println!("{name:30}{cpu:14}{memory:10}{wire:10}");
    }
    let of = |name: &str| &costs.iter().find(|(its, _)| *its == name).unwrap().1;
    let (nvitop, lightest) = (of("nvitop-exporter"), of("all-smi"));
    for mode in ["attached", "push"] {
        println!();
        let agent = of(&format!("gpuwatch, {mode}"));
        let cpu = |peer: &Cost| agent.cpu_percent / peer.cpu_percent;
        let memory = |peer: &Cost| agent.megabytes / peer.megabytes;
        for (what, ratio, must, aim) in [
            ("CPU against nvitop-exporter", cpu(nvitop), 4.0, 10.0),
            ("memory against nvitop-exporter", memory(nvitop), 5.0, 8.0),
            ("CPU against all-smi", cpu(lightest), 4.0 / 3.0, 3.0),
            ("memory against all-smi", memory(lightest), 4.0 / 3.0, 3.0),
        ] {
            at_most(1.0 / must).aiming_at(1.0 / aim).judge_ratio(&format!("{mode}: {what}"), ratio);
        }
        let what = format!("{mode}: on the wire");
        at_most(4.0).aiming_at(2.0).judge(&what, agent.kilobytes_a_second, "kB/s");
    }
    let poll = of("gpuwatch, SSH only").cpu_percent / of("gpustat --json each second").cpu_percent;
    println!();
    at_most(1.0 / 8.0).aiming_at(1.0 / 15.0).judge_ratio("SSH only: a poll against gpustat", poll);
}
