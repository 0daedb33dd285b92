//! One tick's order of work, for the agent, SSH-only mode and the simulator alike.
//!
//! Processes come before logs, since a job that is seen to be gone has written all that it will.
//! So a tick is [`find_jobs`], its reading, and then [`LogReporter::tick`]. Between ticks,
//! [`LogReporter::read`] reads on.

use std::time::Duration;

use gpuwatch_proto::{CaughtUp, Exit, GpuReading, LogBatch, Reading, SlurmReport, report::Kind};

use crate::{
    host::Boot,
    ingest::Clock,
    logs::{Logs, Request},
    machine::{Machine, Now},
    process::{JobTree, ProcStat, Tracker},
    slurm::SlurmWatch,
};

/// Where reports go. Sending may wait for the link.
#[expect(async_fn_in_trait, reason = "callers are generic, so they see whether a future is Send")]
pub trait ReportSink {
    type Error;

    async fn send(&mut self, reports: Vec<Kind>) -> Result<(), Self::Error>;
}

impl ReportSink for Vec<Kind> {
    type Error = std::convert::Infallible;

    async fn send(&mut self, reports: Vec<Kind>) -> Result<(), Self::Error> {
        self.extend(reports);
        Ok(())
    }
}

/// Groups the processes into jobs, and completes `reading` with what that shows. `lent` are
/// the GPUs as another account reads them, for a reading that has none of its own.
pub async fn find_jobs<M: Machine>(
    machine: &mut M,
    tracker: &mut Tracker,
    (reading, lent): (&mut Reading, &mut [GpuReading]),
    stats: Vec<ProcStat>,
    time: (Boot, Duration),
) -> Result<Vec<JobTree>, M::Error> {
    let own = reading.gpus.as_mut().map(|it| &mut it.gpus[..]).filter(|it| !it.is_empty());
    let jobs = tracker.update(machine, stats, own.unwrap_or(lent), time).await?;
    reading.jobs = jobs.iter().map(JobTree::work).collect();
    Ok(jobs)
}

/// What a tick has learnt before it turns to the logs.
pub struct Tick<'a> {
    pub now: Now,
    pub jobs: Vec<JobTree>,
    /// Those that the kernel has told of since the last tick.
    pub exits: Vec<Exit>,
    pub slurm: &'a SlurmWatch,
    pub slurm_report: Option<SlurmReport>,
    pub reads: Reads,
}

pub enum Reads {
    /// Up to this many new bytes of each log.
    Each(usize),
    /// These, which were sent to the host along with the question for its processes.
    Sent(Vec<Request>),
}

/// Reports a host's jobs and logs, for the length of one connection.
pub struct LogReporter {
    pub logs: Logs,
    has_ticked: bool,
    has_caught_up: bool,
}

impl LogReporter {
    pub fn new(logs: Logs) -> Self {
        Self { logs, has_ticked: false, has_caught_up: false }
    }

    /// Reports Slurm's answer, then the jobs, and only then the batches that name them.
    pub async fn tick<M: Machine, S: ReportSink<Error: From<M::Error>>>(
        &mut self,
        machine: &mut M,
        sink: &mut S,
        Tick { now, jobs, exits, slurm, slurm_report, reads }: Tick<'_>,
    ) -> Result<(), S::Error> {
        send(sink, slurm_report.map(Kind::Slurm)).await?;
        self.logs.add_exits(exits);
        self.logs.update(machine, (jobs, slurm), now).await?;
        self.has_ticked = true;
        send(sink, self.logs.changed_jobs().map(Kind::Jobs)).await?;
        let requests = match reads {
            Reads::Each(limit) => self.logs.requests(limit, |_| true),
            Reads::Sent(requests) => requests,
        };
        self.read(machine, sink, &requests, now.clock).await?;
        send_batches(sink, self.logs.read_panes(machine, now.clock).await?).await
    }

    /// Does nothing before the first tick, when every job would seem to be gone.
    pub async fn read<M: Machine, S: ReportSink<Error: From<M::Error>>>(
        &mut self,
        machine: &mut M,
        sink: &mut S,
        requests: &[Request],
        clock: Clock,
    ) -> Result<(), S::Error> {
        if !self.has_ticked {
            return Ok(());
        }
        for requests in requests.chunks(M::READS_AT_ONCE) {
            let reads = Vec::from_iter(requests.iter().map(|request| request.read.clone()));
            for answered in requests.iter().zip(machine.read(&reads).await?) {
                send_batches(sink, self.logs.absorb(machine, answered, clock).await?).await?;
            }
        }
        Ok(())
    }

    /// Whether to read again at once.
    pub fn is_behind(&self) -> bool {
        self.has_ticked && self.logs.is_behind()
    }

    /// Says, once, that all that was there at the start has been reported.
    pub async fn report_if_caught_up<S: ReportSink>(
        &mut self,
        sink: &mut S,
        slurm: &SlurmWatch,
    ) -> Result<(), S::Error> {
        if self.has_caught_up
            || !self.has_ticked
            || self.logs.is_backfilling()
            || slurm.is_starting()
        {
            return Ok(());
        }
        self.has_caught_up = true;
        send(sink, self.logs.changed_jobs().map(Kind::Jobs)).await?;
        send(sink, Some(Kind::CaughtUp(CaughtUp {}))).await
    }
}

async fn send<S: ReportSink>(sink: &mut S, report: Option<Kind>) -> Result<(), S::Error> {
    match report {
        Some(report) => sink.send(vec![report]).await,
        None => Ok(()),
    }
}

async fn send_batches<S: ReportSink>(sink: &mut S, batches: Vec<LogBatch>) -> Result<(), S::Error> {
    sink.send(batches.into_iter().map(Kind::Batch).collect()).await
}
