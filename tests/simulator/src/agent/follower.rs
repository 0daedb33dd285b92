//! Runs the real agent's logic on a simulated host's logs, for the length of one call.

use std::time::Duration;

use gpuwatch_core::{
    ingest::Clock,
    logs::Logs,
    machine::{Login, Now},
    process::{Command, JobTree},
    text::TextRequests,
};
use gpuwatch_proto::{ReadText, Start, report::Kind};

use super::files::{Files, UID, process_id};
use crate::model::{Host, Job};

const TURN_BYTES: usize = 64 << 10;

pub struct Follower<'a> {
    host: &'a Host,
    files: &'a mut Files,
    logs: Logs,
    texts: TextRequests,
}

impl<'a> Follower<'a> {
    pub fn new(host: &'a Host, files: &'a mut Files, start: Start) -> Self {
        let login =
            Login { uid: UID, home: "/home".into(), boot_id: host.boot_id(), ..Login::default() };
        Self { host, files, logs: Logs::new(start, login), texts: TextRequests::default() }
    }

    /// The jobs if they have changed, and all that is new in their logs.
    pub async fn look(&mut self, time: f64) -> Vec<Kind> {
        let live = self.host.live_jobs(time);
        let trees = (live.iter().map(tree).collect(), &Default::default());
        self.files.advance(live, time);
        let clock = Clock { now: time, utc_offset: 0 };
        let Ok(()) = self.logs.update(self.files, trees, Now { steady: steady(time), clock }).await;

        let mut batches = Vec::new();
        let mut requests = self.logs.requests(TURN_BYTES, |_| true);
        while !requests.is_empty() {
            for request in &requests {
                let answer = self.files.answer(&request.read);
                let Ok(read) = self.logs.absorb(self.files, (request, answer), clock).await;
                batches.extend(read.into_iter().map(Kind::Batch));
            }
            requests = self.logs.requests(TURN_BYTES, |tail| tail.is_behind());
        }
        self.logs.changed_jobs().map(Kind::Jobs).into_iter().chain(batches).collect()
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
