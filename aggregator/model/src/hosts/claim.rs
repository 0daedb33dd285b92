//! A claim, and what it makes of a GPU.

use gpuwatch_proto::{self as proto, Figure, Gpu, GpuReading, GpuState, Host};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Claim {
    pub id: String,
    pub user: String,
    pub host: String,
    /// With a GPU's UUID, it tells the machine under any name.
    pub boot_id: Option<String>,
    pub start_time: f64,
    pub end_time: f64,
    /// Those on which no job has yet come and gone.
    pub gpus: Vec<ClaimedGpu>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct ClaimedGpu {
    id: String,
    index: u32,
    /// The processes that it already had.
    pids: Vec<u32>,
    pub has_had_job: bool,
}

/// What a claim makes of one of its GPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Waiting,
    /// A job has appeared. While it loads its data, it may use too little to make the GPU busy.
    Taken,
}

impl Claim {
    /// One machine may be watched under two names.
    pub fn is_on(&self, host: &Host) -> bool {
        let mut uuids = host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref()?.uuid.as_ref());
        self.host == machine(host)
            || self.boot_id.is_some()
                && self.boot_id == host.boot_id
                && uuids.any(|uuid| self.gpus.iter().any(|it| it.id == *uuid))
    }

    /// For a GPU of its host.
    pub fn hold(&self, gpu: &Gpu, now: f64) -> Option<Hold> {
        let claimed = self.gpus.iter().find(|it| it.is(gpu) && now < self.end_time)?;
        match claimed.has_job(gpu) {
            true => Some(Hold::Taken),
            false => (!claimed.has_had_job).then_some(Hold::Waiting),
        }
    }

    /// The indexes of the GPUs on which no job has yet appeared.
    pub fn waiting(&self) -> Vec<u32> {
        self.gpus.iter().filter(|gpu| !gpu.has_had_job).map(|gpu| gpu.index).collect()
    }

    pub fn summary(&self) -> proto::Claim {
        let Self { id, user, start_time, end_time, .. } = self;
        proto::Claim {
            id: id.clone(),
            user: user.clone(),
            start_time: *start_time,
            end_time: *end_time,
        }
    }
}

pub fn machine(host: &Host) -> &str {
    host.same_as.as_ref().unwrap_or(&host.name)
}

impl ClaimedGpu {
    pub fn new(reading: &GpuReading) -> Self {
        let pids = reading.processes.iter().map(|process| process.pid).collect();
        Self {
            id: reading.id().unwrap_or_default().into(),
            index: reading.index(),
            pids,
            has_had_job: false,
        }
    }

    pub fn is(&self, gpu: &Gpu) -> bool {
        gpu.reading.as_ref().and_then(GpuReading::id).is_some_and(|id| id == self.id)
    }

    /// Takes a reading of it, and returns whether the claim still has a say.
    pub fn follow(&mut self, gpu: &Gpu) -> bool {
        let is_listed = gpu.reading.as_ref().is_some_and(|it| it.gap(Figure::Processes).is_none());
        let has_job = self.has_job(gpu);
        self.has_had_job |= has_job;
        has_job || !self.has_had_job || !is_listed || gpu.state() == GpuState::Unknown
    }

    /// Not every host lists its processes.
    fn has_job(&self, gpu: &Gpu) -> bool {
        let mut processes = gpu.reading.iter().flat_map(GpuReading::job_processes);
        matches!(gpu.state(), GpuState::Busy | GpuState::Held)
            || processes.any(|it| !self.pids.contains(&it.pid))
    }
}
