//! Takes a reading once an interval, and tells the follower which jobs are alive.

mod disks;
mod own_processes;

use std::{io, thread, time::Duration};

use gpuwatch_core::{
    host::{LOAD_FILES, LoadMeter, PRIMING},
    process::{JobTree, Tracker},
};
use gpuwatch_proto::{Reading, report};

use self::{disks::DiskProbes, own_processes::OwnProcesses};
use crate::{
    clock::steady,
    follower::Follower,
    gpu::Gpus,
    local::{self, Local, proc},
    uplink::{Closed, Outbox},
};

pub fn spawn(interval: Duration, uid: u32, outbox: Outbox, follower: Follower) -> io::Result<()> {
    let sampler = Sampler {
        interval,
        gpus: Gpus::spawn()?,
        load: LoadMeter::default(),
        disks: DiskProbes::default(),
        processes: OwnProcesses::new(uid),
        tracker: Tracker::new(uid),
    };
    thread::Builder::new().name("sampler".into()).spawn(move || sampler.run(&outbox, &follower))?;
    Ok(())
}

struct Sampler {
    interval: Duration,
    gpus: Gpus,
    load: LoadMeter,
    disks: DiskProbes,
    processes: OwnProcesses,
    tracker: Tracker,
}

impl Sampler {
    fn run(mut self, outbox: &Outbox, follower: &Follower) -> Result<(), Closed> {
        self.load.read(&LOAD_FILES.map(proc::text));
        self.ask();
        thread::sleep(PRIMING);
        let mut next = steady();
        loop {
            let (reading, jobs) = self.read();
            outbox.send(report::Kind::Reading(reading))?;
            follower.set_jobs(jobs);
            // After a stall, go on from now rather than catch up.
            next = (next + self.interval).max(steady() + PRIMING);
            thread::sleep(next.saturating_sub(steady()));
            self.ask();
        }
    }

    /// Starts what is read on other threads.
    fn ask(&mut self) {
        self.gpus.ask();
        self.disks.ask();
    }

    fn read(&mut self) -> (Reading, Vec<JobTree>) {
        let mut gpus = self.gpus.sample(self.interval);
        let load = self.load.read(&LOAD_FILES.map(proc::text));
        let stats = self.processes.stats(self.tracker.watched());
        let time = (self.load.boot(), steady());
        let jobs =
            local::run(self.tracker.update(&mut Local::default(), stats, &mut gpus.gpus, time));
        (Reading { gpus: Some(gpus), load: Some(load), disks: self.disks.changes() }, jobs)
    }
}
