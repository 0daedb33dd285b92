//! A simulated host's jobs and logs, as the `Machine` that the agent's own logic reads.

use std::{collections::BTreeMap, convert::Infallible};

use gpuwatch_core::{
    machine::{
        FileInfo, GpuUse, Identity, Listing, Machine, OpenFiles, Read, ReadResult, Refusal, Stamp,
    },
    process::ProcStat,
};
use gpuwatch_proto::ProcessId;

use crate::model::Job;

/// Every job counts as the agent's own account's, so that all their logs can be read.
pub const UID: u32 = 1000;
/// A log is deleted this many seconds after its job has ended.
const KEPT_FOR: f64 = 6.0 * 3600.0;
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Default)]
pub struct Files {
    live: Vec<Job>,
    /// By path.
    logs: BTreeMap<String, Log>,
}

/// It holds no text, since its job can print any of it again.
struct Log {
    job: Job,
    /// Where each report's text starts, and then where the last ends.
    offsets: Vec<u64>,
}

impl Files {
    /// Lets the jobs print all that they would have by `time`.
    pub fn advance(&mut self, live: Vec<Job>, time: f64) {
        for job in &live {
            let Some(path) = job.log() else { continue };
            self.logs.entry(path).or_insert_with(|| Log { job: job.clone(), offsets: vec![0] });
        }
        self.live = live;
        self.logs.retain(|_, log| time < log.job.end() + KEPT_FOR);
        self.logs.values_mut().for_each(|log| log.advance(time));
    }

    pub fn answer(&self, read: &Read) -> ReadResult {
        match self.logs.get(&read.path) {
            None => ReadResult::Refused(Refusal::Missing),
            Some(log) if read.unless == Some(log.stamp()) => ReadResult::Unchanged,
            Some(log) => ReadResult::Bytes {
                stamp: log.stamp(),
                bytes: log.bytes(read.offset, read.limit.bytes()),
            },
        }
    }
}

impl Log {
    fn printed(&self) -> u64 {
        self.offsets.len() as u64 - 1
    }

    fn size(&self) -> u64 {
        self.offsets.last().copied().unwrap_or(0)
    }

    fn advance(&mut self, time: f64) {
        while self.printed() <= self.job.last_report() && self.job.time_of(self.printed()) <= time {
            self.offsets.push(self.size() + self.job.text(self.printed()).len() as u64);
        }
    }

    fn stamp(&self) -> Stamp {
        let modified = self.job.time_of(self.printed().saturating_sub(1)) as i64;
        Stamp { inode: self.job.pid.into(), size: self.size(), modified }
    }

    fn bytes(&self, offset: u64, limit: usize) -> Vec<u8> {
        let first = self.offsets.partition_point(|start| *start <= offset) - 1;
        let texts = (first as u64..self.printed()).map(|report| self.job.text(report).into_bytes());
        texts.flatten().skip((offset - self.offsets[first]) as usize).take(limit).collect()
    }
}

/// The jobs are handed to the logic whole, so it asks nothing about processes but what they have open.
impl Machine for Files {
    type Error = Infallible;

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, Infallible> {
        let open = self.live.iter().filter(|job| pids.contains(&job.pid)).map(|job| OpenFiles {
            pid: job.pid,
            cwd: job.directory(),
            namespace: None,
            links: vec![(1, job.log().unwrap_or("/dev/pts/3".into()))],
        });
        Ok(open.collect())
    }

    async fn read(&mut self, reads: &[Read]) -> Result<Vec<ReadResult>, Infallible> {
        Ok(reads.iter().map(|read| self.answer(read)).collect())
    }

    /// Each log is its job's stdout, and is never rotated, so no search has anything to find.
    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, Infallible> {
        Ok(vec![Vec::new(); listings.len()])
    }

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, Infallible> {
        let live = self.live.iter().filter(|job| pids.contains(&job.pid));
        Ok(live.map(|job| ProcStat { id: process_id(job), ..ProcStat::default() }).collect())
    }

    async fn identities(&mut self, _: &[u32]) -> Result<Vec<Identity>, Infallible> {
        Ok(Vec::new())
    }

    async fn gpu_users(&mut self, _: GpuUse, _: &[u32]) -> Result<Vec<u32>, Infallible> {
        Ok(Vec::new())
    }

    async fn output(&mut self, _: &[&str]) -> Result<Option<String>, Infallible> {
        Ok(None)
    }
}

pub fn process_id(job: &Job) -> ProcessId {
    ProcessId { pid: job.pid, start_ticks: (job.start * TICKS_A_SECOND) as u64, from_slurm: false }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fleet;

    const ORIGIN: f64 = 1.8e9;

    #[test]
    fn any_piece_of_a_log_is_that_piece_of_all_that_its_job_has_printed() {
        let job = fleet(1, 1, ORIGIN)[0].live_jobs(ORIGIN).remove(0);
        let whole = String::from_iter((0..=40).map(|report| job.text(report))).into_bytes();
        let (mut files, mut random) = (Files::default(), fastrand::Rng::with_seed(1));
        files.advance(vec![job.clone()], job.time_of(40));
        let log = &files.logs[&job.log().unwrap()];
        assert_eq!(log.size(), whole.len() as u64);
        for offset in 0..whole.len() + 5 {
            let limit = random.usize(..300);
            let piece = Vec::from_iter(whole.iter().copied().skip(offset).take(limit));
            assert_eq!(log.bytes(offset as u64, limit), piece);
        }
    }

    #[test]
    fn old_logs_are_deleted() {
        let (host, mut files) = (fleet(9, 1, ORIGIN).remove(1), Files::default());
        let times = (0..48).map(|halves| ORIGIN + 1800.0 * f64::from(halves));
        let counts = times.map(|time| {
            files.advance(host.live_jobs(time), time);
            files.logs.len()
        });
        assert!((2..=6).contains(&counts.max().unwrap()));
    }
}
