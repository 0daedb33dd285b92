//! Takes a reading once an interval, and tells the follower which jobs are alive.

mod own_processes;

use std::{
    collections::BTreeSet,
    io,
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::Duration,
};

use gpuwatch_core::{
    host::{CostMeter, LoadMeter, OWN_CGROUPS, PRIMING},
    process::{JobTree, Tracker},
    tick::find_jobs,
};
use gpuwatch_proto::{GpuReading, HostLoad, Reading};

use self::own_processes::OwnProcesses;
use crate::{
    clock::{steady, wall},
    exits,
    follower::Follower,
    gpu::{Gpus, sysfs},
    local::{self, Local, mounts, proc},
    outbox::Closed,
};

const QUEUED_ORDERS: usize = 64;

/// Where readings go. It may block.
pub type Deliver = Box<dyn Fn(Reading) -> Result<(), Closed> + Send>;

pub enum SamplerCommand {
    ReadNow(u64),
    Borrow(Vec<GpuReading>),
    /// A new connection has begun, and this is its follower.
    Serve(Follower),
}

/// It ends when what this returns is dropped.
pub fn spawn(
    interval: Duration,
    uid: u32,
    (gpus, has_slurm): (Gpus, bool),
    deliver: Deliver,
    follower: Follower,
) -> io::Result<SyncSender<SamplerCommand>> {
    let (sender, orders) = mpsc::sync_channel(QUEUED_ORDERS);
    let sampler = Sampler {
        interval,
        gpus,
        has_slurm,
        load: LoadMeter::new(&proc::text(OWN_CGROUPS)),
        files: proc::HeldFiles::default(),
        cost: CostMeter::default(),
        processes: OwnProcesses::new(uid),
        tracker: Tracker::new(uid, proc::visibility()),
        members: BTreeSet::new(),
        orders,
        follower,
        lent: Vec::new(),
        answers: 0,
    };
    thread::Builder::new().name("sampler".into()).spawn(move || sampler.run(&deliver))?;
    Ok(sender)
}

struct Sampler {
    interval: Duration,
    gpus: Gpus,
    has_slurm: bool,
    load: LoadMeter,
    files: proc::HeldFiles,
    cost: CostMeter,
    processes: OwnProcesses,
    tracker: Tracker,
    /// Those of all the jobs, as of the last reading.
    members: BTreeSet<u32>,
    orders: Receiver<SamplerCommand>,
    follower: Follower,
    /// The GPUs, where another account's agent reads them.
    lent: Vec<GpuReading>,
    /// The last request for a reading.
    answers: u64,
}

impl Sampler {
    fn run(mut self, deliver: &Deliver) -> Result<(), Closed> {
        self.read_load();
        self.ask();
        thread::sleep(PRIMING);
        // A command that takes just one reading should name a hung mount too.
        mounts::settle();
        let mut next = steady();
        loop {
            let (reading, jobs) = self.read();
            deliver(reading)?;
            self.follower.set_jobs(jobs);
            // After a stall, go on from now rather than catch up.
            next = (next + self.interval).max(steady() + PRIMING);
            next = self.rest_until(self.gpus.next_reading(next))?;
            self.ask();
        }
    }

    /// Returns when the next reading is due: at `next`, or now if one is asked for.
    fn rest_until(&mut self, next: Duration) -> Result<Duration, Closed> {
        loop {
            match self.orders.recv_timeout(next.saturating_sub(steady())) {
                Ok(SamplerCommand::Borrow(gpus)) => self.lent = gpus,
                Ok(SamplerCommand::ReadNow(id)) => {
                    self.answers = id;
                    return Ok(steady());
                }
                Ok(SamplerCommand::Serve(follower)) => {
                    (self.follower, self.lent, self.answers) = (follower, Vec::new(), 0);
                    return Ok(steady());
                }
                Err(RecvTimeoutError::Timeout) => return Ok(next),
                Err(RecvTimeoutError::Disconnected) => return Err(Closed),
            }
        }
    }

    /// Starts what is read on other threads.
    fn ask(&mut self) {
        self.gpus.ask();
        mounts::probe();
    }

    fn read_load(&mut self) -> HostLoad {
        if let Some(globs) = self.load.interfaces.wanted_files() {
            self.load.interfaces.read(&sysfs::read(globs).text, wall());
        }
        self.load.read(&|path| self.files.text(path), wall())
    }

    fn read(&mut self) -> (Reading, Vec<JobTree>) {
        let gpus = self.gpus.sample(self.interval);
        let load = self.read_load();
        let stats = self.processes.stats(self.tracker.watched(), &self.members);
        let own = std::process::id();
        let children = stats.iter().filter(|it| it.parent == own).map(|it| it.id.pid);
        let cost = self.cost.read(&proc::text, children.chain([own]), steady());
        let mut reading = Reading {
            gpus: Some(gpus),
            load: Some(load),
            disks: mounts::disks(),
            answers: self.answers,
            time: Some(wall()),
            cost,
            agent_version: cost.map(|_| env!("CARGO_PKG_VERSION").into()),
            has_slurm: self.has_slurm,
            ..Reading::default()
        };
        let (gpus, time) = ((&mut reading, &mut self.lent[..]), (self.load.boot(), steady()));
        let jobs =
            local::run(find_jobs(&mut Local::default(), &mut self.tracker, gpus, stats, time));
        exits::watch(&jobs);
        self.members = jobs.iter().flat_map(|job| job.members.iter().copied()).collect();
        (reading, jobs)
    }
}
