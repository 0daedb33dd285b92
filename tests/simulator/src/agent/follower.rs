//! Runs the real agent's logic on a simulated host's logs, for the length of one call.

use std::time::Duration;

use gpuwatch_core::{
    ingest::Clock,
    logs::Logs,
    machine::{Login, Now},
    process::{Command, JobTree},
    slurm::SlurmWatch,
    tail::Tail,
    text::TextRequests,
    tick::{LogReporter, Reads, Tick},
};
use gpuwatch_proto::{ReadText, Start, report::Kind};

use super::files::{Files, UID, process_id};
use crate::model::{Host, Job};

const TURN_BYTES: usize = 64 << 10;

pub struct Follower<'a> {
    host: &'a Host,
    files: &'a mut Files,
    reporter: LogReporter,
    texts: TextRequests,
}

impl<'a> Follower<'a> {
    pub fn new(host: &'a Host, files: &'a mut Files, start: Start) -> Self {
        let login =
            Login { uid: UID, home: "/home".into(), boot_id: host.boot_id(), ..Login::default() };
        Self {
            host,
            files,
            reporter: LogReporter::new(Logs::new(start, login)),
            texts: TextRequests::default(),
        }
    }

    /// The jobs if they have changed, and all that is new in their logs.
    pub async fn look(&mut self, time: f64) -> Vec<Kind> {
        let live = self.host.live_jobs(time);
        let (jobs, clock) = (live.iter().map(tree).collect(), Clock { now: time, utc_offset: 0 });
        self.files.advance(live, time);
        let tick = Tick {
            now: Now { steady: steady(time), clock },
            jobs,
            exits: Vec::new(),
            slurm: &SlurmWatch::default(),
            slurm_report: None,
            reads: Reads::Each(TURN_BYTES),
        };
        let mut reports = Vec::new();
        let Ok(()) = self.reporter.tick(self.files, &mut reports, tick).await;
        while self.reporter.is_behind() {
            let requests = self.reporter.logs.requests(TURN_BYTES, Tail::is_behind);
            let Ok(()) = self.reporter.read(self.files, &mut reports, &requests, clock).await;
        }
        reports
    }

    pub fn ask(&mut self, request: ReadText, time: f64) {
        self.texts.push(request, steady(time));
    }

    pub fn owes_text(&self) -> bool {
        self.texts.next_deadline().is_some()
    }

    /// The answers that are ready.
    pub async fn texts(&mut self, time: f64) -> Vec<Kind> {
        self.files.advance(self.host.live_jobs(time), time);
        let Ok(texts) = self.texts.answer(self.files, steady(time)).await;
        texts.into_iter().map(Kind::Text).collect()
    }
}

fn tree(job: &Job) -> JobTree {
    JobTree {
        id: process_id(job),
        uid: UID,
        user: job.user().into(),
        command: Command::new(job.command().split(' ').map(Into::into).collect()).into(),
        start_time: Some(job.start),
        gpus: job.gpus.clone().collect(),
        members: vec![job.pid],
        ..JobTree::default()
    }
}

fn steady(time: f64) -> Duration {
    Duration::from_secs_f64(time)
}
