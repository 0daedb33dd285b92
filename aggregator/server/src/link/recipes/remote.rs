//! The shell on a host. Each step is a round trip, so a poll carries the questions
//! that are expected to follow it, and their replies are kept until they do.

use std::time::Duration;

use gpuwatch_deploy::{Shell, ShellError, marker};
use gpuwatch_proto::{GpuSample, Start};

use super::{
    background::Background,
    disks::{Disks, Probes},
    script::{self, Question},
    sections::{self, Sections},
};
use crate::clock::steady;

/// With this many, nothing more is asked until some return.
const MAX_STUCK_CALLS: usize = 64;

/// What the shell printed, or else the place that does not answer.
pub type Reply = Result<Vec<u8>, String>;

pub struct Remote {
    pub shell: Shell,
    pub marker: String,
    pub background: Background,
    pub disks: Disks,
    ahead: Vec<(Question, Reply)>,
}

impl Remote {
    pub fn new(shell: Shell, start: &Start) -> Self {
        let marker = marker();
        let background = Background::new(&marker, start);
        Self { shell, marker, background, disks: Disks::default(), ahead: Vec::new() }
    }

    pub fn sections<'a>(&self, output: &'a [u8]) -> Sections<'a> {
        Sections::split(output, &self.marker)
    }

    /// Runs `steps`, asks the questions ahead and starts the disk probes that are due.
    pub async fn poll(
        &mut self,
        steps: &str,
        expected: &[Question],
    ) -> Result<Vec<u8>, ShellError> {
        if !expected.is_empty() {
            self.settle().await;
        }
        let probes = self.disks.due(&mut self.background);
        self.trip(steps, expected, probes).await
    }

    /// One reply for each question, in order. Only those that were not asked ahead cost a trip.
    pub async fn ask(&mut self, questions: &[Question]) -> Result<Vec<Reply>, ShellError> {
        let mut replies: Vec<Option<Reply>> = questions.iter().map(|_| None).collect();
        loop {
            let mut open = Vec::new();
            for (question, reply) in questions.iter().zip(&mut replies).filter(|it| it.1.is_none())
            {
                match self.ahead.iter().position(|(asked, _)| asked == question) {
                    Some(at) => *reply = Some(self.ahead.remove(at).1),
                    None => open.push(question.clone()),
                }
            }
            if open.is_empty() {
                return Ok(replies.into_iter().flatten().collect());
            }
            self.ask_ahead(&open).await?;
        }
    }

    /// Makes one trip, and returns how many bytes it brought.
    pub async fn ask_ahead(&mut self, questions: &[Question]) -> Result<usize, ShellError> {
        if !questions.is_empty() {
            self.settle().await;
        }
        Ok(self.trip("", questions, Probes::default()).await?.len())
    }

    /// The steps that start a reading of the GPUs, where the last is not still under way.
    pub fn ask_gpus(&mut self) -> String {
        self.background.collect(self.shell.stderr());
        self.background.gpus.begin(steady());
        self.background.gpus.take_steps()
    }

    /// Waits a little for that reading, and otherwise gives what is known.
    /// It takes more round trips only while a source is being looked for.
    pub async fn gpus(&mut self, interval: Duration) -> Result<GpuSample, ShellError> {
        let began = steady();
        loop {
            self.background.collect(self.shell.stderr());
            let steps = self.background.gpus.take_steps();
            self.run(&steps).await?;
            let end = began + self.background.gpus.watch.wait(interval, began);
            if !self.background.wait(self.shell.stderr(), end.saturating_sub(steady())).await {
                return Ok(self.background.gpus.watch.current(steady()));
            }
        }
    }

    /// Drops the replies that were not needed after all, before they grow old.
    pub fn forget_replies(&mut self) {
        self.ahead.clear();
    }

    pub async fn settle(&mut self) {
        self.disks.settle(&mut self.background, self.shell.stderr()).await;
    }

    /// Returns all the output. It gets a reply to one question at least; a slow host may
    /// leave the rest for later.
    async fn trip(
        &mut self,
        steps: &str,
        questions: &[Question],
        probes: Probes,
    ) -> Result<Vec<u8>, ShellError> {
        let questions = self.refuse_hopeless(questions);
        let tag = self.background.start();
        let asking = match questions[..] {
            [] => probes.steps.clone(),
            _ => script::ask((tag, &questions), (&self.disks.watch.calls, steady()), &probes.steps),
        };
        let output = self.run(&format!("{steps}{asking}")).await?;

        let (printed, rest) = sections::replies(&output, &self.marker);
        let mut replies: Vec<Reply> =
            printed.into_iter().take(questions.len()).map(|it| Ok(it.to_vec())).collect();
        if let Some(path) = self.sections(rest).cut_at() {
            replies.push(Err(self.disks.stuck(&mut self.background, (tag, &path), probes)));
            let probes = self.disks.due(&mut self.background);
            self.run(&probes.steps).await?;
            self.disks.started(probes);
        } else {
            self.background.forget(tag);
            self.disks.started(probes);
        }
        if replies.is_empty() {
            replies.resize(questions.len(), Ok(Vec::new()));
        }
        self.ahead.extend(questions.into_iter().cloned().zip(replies));
        Ok(output)
    }

    async fn run(&mut self, steps: &str) -> Result<Vec<u8>, ShellError> {
        if steps.is_empty() { Ok(Vec::new()) } else { self.shell.run(steps).await }
    }

    /// Replies to the questions that would only get stuck too, and returns the others.
    fn refuse_hopeless<'a>(&mut self, questions: &'a [Question]) -> Vec<&'a Question> {
        let (calls, now) = (&self.disks.watch.calls, steady());
        let is_swamped = calls.hung(now).count() >= MAX_STUCK_CALLS;
        let can_be_asked = |question: &&Question| {
            let obstacle = match question {
                _ if is_swamped => Some("the host's storage"),
                Question::Read(read) => calls.obstacle(&read.path, now),
                _ => None,
            };
            self.ahead.extend(obstacle.map(|place| ((*question).clone(), Err(place.into()))));
            obstacle.is_none()
        };
        questions.iter().filter(can_be_asked).collect()
    }
}
