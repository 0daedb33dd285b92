//! The hosts, their jobs and the aggregator that watches them.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    path::PathBuf,
    process::{Command, Stdio},
    time::SystemTime,
};

use gpuwatch_tests::{Account, Host, Lab, Process, Running, Server, run};

use crate::cable::{Cable, addresses};

/// A small disk of its own, in this process's mount namespace.
pub const STATE: &str = "/mnt";
const PORT: u16 = 7610;
const PUSH_AGENT: &str = ".local/state/gpuwatch-agent/*/agent-push";

pub const STATIONS: [(&str, Reader); 4] = [
    ("attached", Reader::Agent),
    ("shell", Reader::Shell),
    ("push", Reader::Push),
    ("lasting", Reader::LastingPush),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Agent,
    Shell,
    Push,
    /// A push agent that is never killed, so that a leak in it adds up.
    LastingPush,
}

pub struct Fleet {
    /// With the client that notes every verdict.
    server: Option<(Server, Running)>,
    pub stations: Vec<Station>,
    pub lab: Lab,
}

pub struct Station {
    pub host: Host,
    pub reader: Reader,
    pub cable: Cable,
    /// The first lasts throughout.
    pub jobs: Vec<Job>,
}

pub struct Job {
    /// On its host.
    pub pid: u32,
    pub directory: PathBuf,
    /// Its id, once the aggregator is known to have its points.
    pub run: Option<String>,
    pub is_finished: bool,
}

impl Fleet {
    pub fn start() -> Self {
        let own = ["net", "mnt"].map(|kind| {
            let of = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok();
            of(std::process::id()) != of(std::os::unix::process::parent_id())
        });
        assert!(own == [true; 2], "it needs namespaces of its own. Run tests/soak");
        run(Command::new("mount").args([
            "-t",
            "tmpfs",
            "-o",
            "size=128m,mode=700",
            "tmpfs",
            STATE,
        ]))
        .ok();

        let mut lab = Lab::default();
        lab.listen = format!("0.0.0.0:{PORT}");
        lab.append(Lab::SETTINGS, "agent_retry = '3s'\n");
        let stations =
            Vec::from_iter((0..STATIONS.len()).map(|number| Station::boot(&lab, number)));
        lab.environment = vec![
            ("GPUWATCH_STATE_DIR", STATE.into()),
            ("LD_PRELOAD", format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1")),
            ("FAKETIME_TIMESTAMP_FILE", lab.path("clock").display().to_string()),
            ("FAKETIME_CACHE_DURATION", "0".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ("NO_FAKE_STAT", "1".into()),
        ];
        let mut fleet = Self { server: None, stations, lab };
        fleet.set_clock(0);
        for (number, (name, reader)) in STATIONS.into_iter().enumerate() {
            let how = match reader {
                Reader::Agent => "--agent".into(),
                Reader::Shell => "--ssh-only".into(),
                _ => format!("--push=https://{}:{PORT}", addresses(number)[0]),
            };
            fleet.lab.run(&["deploy-agent", name, &how]).ok();
        }
        fleet.start_server();
        let maps = fs::read_to_string(format!("/proc/{}/maps", fleet.server().pid)).unwrap();
        assert!(maps.contains("faketime"), "a static aggregator's clock cannot be made to jump");
        crate::checks::await_runs(&mut fleet);
        fleet
    }

    pub fn server(&self) -> Process {
        Process::of(self.server.as_ref().unwrap().0.process.pid()).expect("the aggregator has died")
    }

    pub fn start_server(&mut self) {
        let server = self.lab.serve_from(STATE, &["--plain-text", "--interval", "0.5s"]);
        let verdicts = File::options().append(true).create(true).open(self.lab.path("verdicts"));
        let mut watch = client(&self.lab, &server, &["watch"]);
        let watch = Running::writing_to(verdicts.unwrap(), watch.stderr(Stdio::null()));
        self.server = Some((server, watch));
    }

    pub fn kill_server(&mut self) {
        self.server();
        self.server = None;
    }

    /// A command that asks over TCP. `None` while there is no server.
    pub fn client(&self, arguments: &[&str]) -> Option<Command> {
        Some(client(&self.lab, &self.server.as_ref()?.0, arguments))
    }

    /// Hosts share the kernel's clock, so it is the aggregator's that jumps.
    pub fn set_clock(&self, seconds_ahead: i32) {
        fs::write(self.lab.path("clock.new"), format!("{seconds_ahead:+}\n")).unwrap();
        fs::rename(self.lab.path("clock.new"), self.lab.path("clock")).unwrap();
    }
}

fn client(lab: &Lab, server: &Server, arguments: &[&str]) -> Command {
    let mut command = lab.command(arguments);
    command.arg(format!("--server=http://127.0.0.1:{PORT}")).env("GPUWATCH_TOKEN", &server.token);
    command
}

impl Station {
    fn boot(lab: &Lab, number: usize) -> Self {
        let (name, reader) = STATIONS[number];
        let host = lab.add_distant_host(name, &addresses(number)[1]);
        host.as_root(
            "for disk in /home/tester/.cache /home/tester/.local; do
                 mkdir $disk; mount -t tmpfs -o size=16m,uid=4001,mode=700 tmpfs $disk
             done",
        );
        host.set_gpus("gpu util=90\ngpu util=90");
        let mut station = Self { cable: Cable::lay(number, &host), host, reader, jobs: Vec::new() };
        station.start_job(0);
        station.start_job(1);
        station
    }

    /// Its newest job finishes, and another starts.
    pub fn change_jobs(&mut self) {
        self.jobs.last_mut().unwrap().finish();
        self.start_job(1);
    }

    fn start_job(&mut self, gpu: u32) {
        let name = format!("job{}", self.jobs.len());
        let pid = self.host.start(&name, "python3 /mnt/steady.py");
        self.host.hold_gpu(gpu, pid);
        let directory = self.host.path(&format!("/home/tester/{name}"));
        self.jobs.push(Job { pid, directory, run: None, is_finished: false });
    }

    /// One of the live jobs whose log has been seen. `choice` is from 0 to 1.
    pub fn known_job(&self, choice: f64) -> Option<Process> {
        let known =
            Vec::from_iter(self.jobs.iter().filter(|it| it.run.is_some() && !it.is_finished));
        let name = known.get((choice * known.len() as f64) as usize)?.directory.file_name()?;
        let is_there = |it: &Process| {
            fs::read_link(format!("/proc/{}/cwd", it.pid)).is_ok_and(|cwd| cwd.ends_with(name))
        };
        self.host.processes().into_iter().find(is_there)
    }

    pub fn agent(&self) -> Option<Process> {
        self.oldest(if self.reader == Reader::Shell { "sh" } else { "agent" })
    }

    pub fn helper(&self) -> Option<Process> {
        self.oldest("helper")
    }

    /// As a boot or systemd would. It leaves a running one alone.
    pub fn restart_push_agent(&self) {
        if self.reader == Reader::Push {
            run(&mut self.host.command(Account::Tester, &format!("{PUSH_AGENT} start"))).ok();
        }
    }

    fn oldest(&self, name: &str) -> Option<Process> {
        let wanted = self.host.processes().into_iter().filter(|it| program(it) == name);
        wanted.min_by_key(|it| it.stat(22))
    }
}

impl Job {
    pub fn finish(&mut self) {
        fs::write(self.directory.join("finish"), "").unwrap();
        self.is_finished = true;
    }
}

/// "agent", "helper", or else the name of its file or the first word of its title.
pub fn program(process: &Process) -> &str {
    match process.command.split(' ').next().unwrap().rsplit('/').next().unwrap() {
        name if name.ends_with("-nvml") => "helper",
        name if name.starts_with("agent-") => "agent",
        name => name,
    }
}

/// As the server's log has it.
pub fn time_of_day() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    format!("{:02}:{:02}:{:04.1}", now as u64 / 3600 % 24, now as u64 / 60 % 60, now % 60.0)
}
