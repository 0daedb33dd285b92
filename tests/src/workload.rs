//! The load that an agent's cost is measured under: 8 busy GPUs, each with a job that logs.

use std::fs;

use crate::{Gpus, Host, Lab, Process};

pub const BUSY_GPUS: u32 = 8;

pub struct Workload {
    pub lab: Lab,
    pub host: Host,
}

impl Default for Workload {
    /// Each job logs 10 lines a second, with three values in each.
    fn default() -> Self {
        Self::with_first_job("")
    }
}

impl Workload {
    /// `flags` are those of `tests/jobs/logger.py`.
    pub fn with_first_job(flags: &str) -> Self {
        let lab = Lab::default();
        let host = lab.add_host("gpu1", Gpus::Both);
        host.vary_gpus();
        for index in 0..BUSY_GPUS {
            let flags = if index == 0 { flags } else { "" };
            let job = format!("python3 /mnt/logger.py {flags} >train.log");
            host.hold_gpu(index, host.start(&format!("job{index}"), &job));
        }
        Self { lab, host }
    }

    /// Returns once a server has curves of every job from this many logins.
    pub fn await_curves(&self, logins: usize) {
        self.lab.runs_when(|runs| {
            let with_curves = runs.iter().filter(|it| it["latest"][0]["count"].as_u64() > Some(20));
            with_curves.count() == logins * BUSY_GPUS as usize
        });
    }

    /// An agent that has fallen behind would seem light.
    pub fn assert_kept_up(&self) {
        self.assert_within(3);
    }

    pub fn assert_within(&self, seconds: u64) {
        let log = self.host.path(&format!("home/tester/job{}/train.log", BUSY_GPUS - 1));
        let lines = fs::read_to_string(log).unwrap().lines().count() as u64;
        for run in self.lab.runs_when(|runs| runs.len() >= BUSY_GPUS as usize) {
            let counts = run["latest"].as_array().unwrap().iter().map(|it| it["count"].as_u64());
            let recent = counts.filter(|count| *count > Some(lines - 10 * seconds));
            assert_eq!(recent.count(), 3, "{lines} lines: {run}");
        }
    }

    /// The one whose file's name has this in it.
    pub fn agent(&self, name: &str) -> Process {
        let is_it = |it: &Process| {
            let program = it.command.split(' ').next().unwrap_or_default();
            program.contains(name) && !program.ends_with("-nvml")
        };
        self.host.processes().into_iter().find(is_it).unwrap()
    }
}

impl Host {
    /// Gives it 8 GPUs, with noise of the size that a busy one shows.
    pub fn vary_gpus(&self) {
        let gpu = |_| {
            let [util, used, temp, power, sm] =
                [70..101, 60_000..60_100, 65..75, 500_000..700_000, 1700..1980].map(fastrand::u32);
            format!("gpu util={util} used={used} temp={temp} power={power} sm={sm}\n")
        };
        self.set_gpus(&(0..BUSY_GPUS).map(gpu).collect::<String>());
    }
}
