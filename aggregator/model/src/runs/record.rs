//! All that is kept of a run. The fields' tags are part of the database's format.

use std::collections::{BTreeMap, BTreeSet};

use gpuwatch_core::redact;
use gpuwatch_proto::{Cause, Cursor, Exit, Job, LogSummary, ProcessId, SlurmJob};
use prost::Message;

use super::{progress_gaps::ProgressGaps, series::Series};
use crate::{
    changes::{LogRow, RunRow, SegmentId},
    masking,
    registry::HostId,
};

/// Of one run, each of which takes memory. A run with more than half of them is not started over,
/// since its curves would need as many again.
pub(super) const MAX_SERIES: usize = 32_768;

#[derive(Clone, Message, PartialEq)]
pub struct RunRecord {
    #[prost(string, tag = 1)]
    pub id: String,
    /// That of the attempt which leads its latest launch.
    #[prost(uint32, tag = 2)]
    pub host: HostId,
    #[prost(double, tag = 3)]
    pub start_time: f64,
    /// When it was seen to be gone.
    #[prost(double, optional, tag = 4)]
    pub end_time: Option<f64>,
    /// When one of its logs was last written.
    #[prost(double, tag = 5)]
    pub last_write: f64,
    #[prost(message, repeated, tag = 6)]
    pub attempts: Vec<Attempt>,
    /// In the order of their ids.
    #[prost(message, repeated, tag = 7)]
    pub segments: Vec<Segment>,
    #[prost(message, optional, tag = 8)]
    pub gaps: Option<ProgressGaps>,
    #[prost(message, optional, boxed, tag = 9)]
    pub gpu_error: Option<Box<RecordedGpuError>>,
    /// When its last stall began, unless it has come out of that.
    #[prost(double, optional, tag = 10)]
    pub stalled_since: Option<f64>,
    /// The runs that wrote its logs before it. It may yet prove to be a restart of one.
    #[prost(string, repeated, tag = 11)]
    pub follows: Vec<String>,
    /// It is what a log held before that was first read, and is shown only if a job goes on from it.
    #[prost(bool, tag = 12)]
    pub is_earlier: bool,
    /// Its process has gone on to the next trial of a sweep, which is another run.
    #[prost(bool, tag = 13)]
    pub is_superseded: bool,
    /// Points that there was no room to keep.
    #[prost(uint64, tag = 14)]
    pub lost_points: u64,
}

/// One start of a job on one host.
#[derive(Clone, Message, PartialEq)]
pub struct Attempt {
    #[prost(uint32, tag = 1)]
    pub host: HostId,
    #[prost(string, tag = 2)]
    pub boot_id: String,
    #[prost(message, required, tag = 3)]
    pub job: Job,
    #[prost(bool, tag = 4)]
    pub alive: bool,
    /// That of the job's own account. `None` if only another's has reported it.
    /// With this, one account's silence ends no other account's run.
    #[prost(string, optional, tag = 5)]
    pub login: Option<String>,
    #[prost(double, tag = 6)]
    pub start_time: f64,
    /// The same for the attempts that began together on several hosts, and higher for a restart.
    #[prost(uint64, tag = 7)]
    pub launch: u64,
    /// The id that it had as a run of its own.
    #[prost(string, tag = 8)]
    pub first_run_id: String,
    /// What Slurm last said of the job that it is, or runs in.
    #[prost(message, optional, boxed, tag = 9)]
    pub slurm: Option<Box<SlurmJob>>,
    #[prost(message, optional, tag = 10)]
    pub exit: Option<Exit>,
    /// When it was first reported to hold a GPU.
    #[prost(double, optional, tag = 11)]
    pub gpu_time: Option<f64>,
    /// If it is a restart: how far the run had come,
    #[prost(uint64, optional, tag = 12)]
    pub step_before: Option<u64>,
    /// how it had ended, such as "oom, exit code 1",
    #[prost(string, optional, tag = 13)]
    pub earlier_ending: Option<String>,
    /// and its first error.
    #[prost(message, optional, boxed, tag = 14)]
    pub earlier_cause: Option<Box<Cause>>,
}

/// The bytes that one attempt wrote to one log in one round. Points are stored by segment, so
/// moving a segment to another run moves no point.
#[derive(Clone, Message, PartialEq)]
pub struct Segment {
    #[prost(uint64, tag = 1)]
    pub id: SegmentId,
    #[prost(uint32, tag = 2)]
    pub host: HostId,
    /// Where it ends so far, without the parser's state.
    #[prost(message, required, tag = 3)]
    pub cursor: Cursor,
    #[prost(message, optional, tag = 4)]
    pub writer: Option<ProcessId>,
    #[prost(uint64, tag = 5)]
    pub launch: u64,
    /// How many segments of this file the launch had before it, as when its steps start over.
    #[prost(uint32, tag = 6)]
    pub round: u32,
    /// Where it begins in the cursor's generation.
    #[prost(uint64, tag = 7)]
    pub start: u64,
    /// About when it began, by its host's clock.
    #[prost(int64, tag = 8)]
    pub began: i64,
    #[prost(message, required, tag = 9)]
    pub summary: LogSummary,
    #[prost(message, repeated, tag = 10)]
    pub series: Vec<Series>,
    /// Hashes of the names that had no room among its series.
    #[prost(fixed32, repeated, tag = 11)]
    pub left_out: Vec<u32>,
    /// It has grown since its last lines were saved.
    #[prost(bool, tag = 12)]
    pub has_new_lines: bool,
    /// The file has been replaced since its last point, perhaps by a rewrite of the same rows.
    #[prost(bool, tag = 13)]
    pub is_at_new_file: bool,
    /// The first few steps after which a new file began too far on.
    #[prost(uint64, repeated, tag = 14)]
    pub steps_before_gaps: Vec<u64>,
}

/// The latest error of a GPU that a run was on.
#[derive(Clone, Message, PartialEq)]
pub struct RecordedGpuError {
    #[prost(message, required, tag = 1)]
    pub cause: Cause,
    #[prost(double, tag = 2)]
    pub time: f64,
    #[prost(bool, tag = 3)]
    pub is_fault: bool,
}

/// A log on a host, and how far it has been read.
#[derive(Clone, Message, PartialEq)]
pub struct LogFile {
    #[prost(message, required, tag = 1)]
    pub cursor: Cursor,
    /// The one that reads it. With `None`, any may.
    #[prost(string, optional, tag = 2)]
    pub login: Option<String>,
    #[prost(double, tag = 3)]
    pub read_time: f64,
    /// The segments that it feeds, one for each writer, with their runs.
    #[prost(btree_map = "uint64, string", tag = 4)]
    pub segments: BTreeMap<SegmentId, String>,
    /// The last training run to have written this generation before those.
    #[prost(string, optional, tag = 5)]
    pub earlier_run: Option<String>,
}

impl RunRecord {
    /// The attempts of its latest launch, oldest first. The queue's view of a Slurm job is no
    /// part of that once its processes are known.
    pub(super) fn latest_launch(&self) -> Vec<&Attempt> {
        self.launch(self.attempts.iter().map(|attempt| attempt.launch).max().unwrap_or(0))
    }

    pub(super) fn launch(&self, launch: u64) -> Vec<&Attempt> {
        let mut parts = Vec::from_iter(self.attempts.iter().filter(|it| it.launch == launch));
        if parts.iter().any(|part| !part.process().from_slurm) {
            parts.retain(|part| !part.process().from_slurm);
        }
        parts
    }

    /// The attempt that stands for the run.
    pub(super) fn head(&self) -> Option<&Attempt> {
        self.latest_launch().into_iter().min_by_key(|Attempt { job, host, .. }| {
            let node = job.group.as_ref().and_then(|group| group.node);
            (node != Some(0), *host != self.host, job.gpus.is_empty())
        })
    }

    pub(super) fn segment(&self, id: SegmentId) -> Option<&Segment> {
        self.segments.get(self.segments.binary_search_by_key(&id, |it| it.id).ok()?)
    }

    pub(super) fn segment_mut(&mut self, id: SegmentId) -> Option<&mut Segment> {
        let at = self.segments.binary_search_by_key(&id, |it| it.id).ok()?;
        self.segments.get_mut(at)
    }

    pub(super) fn has_points(&self) -> bool {
        self.segments.iter().any(|segment| !segment.series.is_empty())
    }

    /// If so, the queue's view of it no longer keeps it alive.
    pub(super) fn has_processes(&self) -> bool {
        self.attempts.iter().any(|attempt| !attempt.process().from_slurm)
    }

    /// Its bytes are being read for a change of writers, and the agent has yet to say whose they are.
    pub(super) fn awaits_writer(&self) -> bool {
        self.attempts.is_empty() && self.segments.iter().any(|segment| segment.cursor.open)
    }

    /// Whether clients are told of it. Any Python script is a job, and most are not training.
    pub(super) fn is_shown(&self) -> bool {
        match self.attempts.first() {
            None => !self.is_earlier && !self.segments.is_empty() && !self.awaits_writer(),
            Some(first) => {
                self.has_points()
                    || self.attempts.iter().any(|it| it.job.training || it.host != first.host)
            }
        }
    }

    pub(super) fn is_live(&self) -> bool {
        !self.attempts.is_empty() && self.end_time.is_none()
    }

    pub(super) fn hosts(&self) -> Vec<HostId> {
        let others = self.attempts.iter().map(|it| it.host).filter(|host| *host != self.host);
        [self.host].into_iter().chain(BTreeSet::from_iter(others)).collect()
    }

    /// For one from the store, whose text an earlier version may have masked by a weaker rule.
    pub(super) fn mask(&mut self) {
        for Attempt { job, earlier_cause, .. } in &mut self.attempts {
            let command = job.search.iter_mut().map(|search| &mut search.subject);
            command
                .chain(earlier_cause.iter_mut().map(|it| &mut it.text))
                .for_each(redact::in_place);
        }
        for segment in &mut self.segments {
            masking::summary(&mut segment.summary);
            segment.series.retain(|it| !redact::is_secret_number(&it.name, it.last_value));
        }
    }

    pub fn row(&self) -> RunRow {
        let of_attempts = self.attempts.iter().flat_map(|it| {
            [it.command(), it.job.name(), it.job.slurm.as_deref().map_or("", SlurmJob::name)]
        });
        let former_ids = self.attempts.iter().map(|attempt| &*attempt.first_run_id);
        let paths = self.segments.iter().map(|segment| &*segment.cursor.path);
        let words = BTreeSet::from_iter(of_attempts.chain(former_ids).chain(paths));
        RunRow {
            hosts: self.hosts(),
            is_live: self.is_live(),
            last_active: self.end_time.unwrap_or(self.start_time).max(self.last_write),
            words: Vec::from_iter(words).join("\n"),
            segments: self.segments.iter().map(|segment| segment.id).collect(),
            record: self.encode_to_vec().into(),
        }
    }
}

impl Attempt {
    pub(super) fn process(&self) -> ProcessId {
        self.job.id.unwrap_or_default()
    }

    pub(super) fn command(&self) -> &str {
        self.job.search.as_ref().map_or("", |search| &search.subject)
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.job.search.as_ref()?.user.as_deref()
    }

    pub(super) fn slurm_id(&self) -> Option<u32> {
        self.job.slurm.as_ref().map(|job| job.id)
    }
}

impl Segment {
    pub(super) fn file(&self) -> (HostId, &str) {
        (self.host, &self.cursor.path)
    }

    /// Several jobs wrote it at once.
    pub(super) fn is_shared(&self) -> bool {
        !self.cursor.other_writers.is_empty()
    }
}

impl LogFile {
    pub fn row(&self) -> LogRow {
        LogRow { read_time: self.read_time, record: self.encode_to_vec().into() }
    }
}
