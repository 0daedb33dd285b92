//! One poll: what it asks, and the reports that come of it.

use std::time::Duration;

use gpuwatch_core::{
    host::{LoadMeter, parse_utc_offset},
    ingest::Clock,
    logs::{Logs, Request},
    machine::{Now, Read},
    process::{ProcStat, Tracker},
    tail::Tail,
    tick::{LogReporter, Reads, ReportSink, Tick, find_jobs},
};
use gpuwatch_deploy::Shell;
use gpuwatch_proto::{Cost, GpuReading, HostLoad, Reading, Start, report::Kind};

use super::{
    read_budget::ReadBudget,
    remote::Remote,
    script::{self, Question},
    sections::Sections,
    slurm::Slurm,
};
use crate::{
    clock::{steady, wall},
    link::{SessionError, Sink},
};

pub struct Poller<'a> {
    pub remote: Remote,
    pub interval: Duration,
    /// The GPUs, where another account's link reads them.
    pub lent: Vec<GpuReading>,
    /// The last request for a reading.
    pub answers: u64,
    pub slurm: Slurm,
    sink: &'a mut Sink,
    shell_pid: u32,
    /// The host's clock less ours, and its zone.
    clock_offset: f64,
    utc_offset: i32,
    load: LoadMeter,
    tracker: Tracker,
    reporter: LogReporter,
    read_budget: ReadBudget,
}

impl<'a> Poller<'a> {
    pub async fn start(
        shell: Shell,
        start: Start,
        sink: &'a mut Sink,
    ) -> Result<Self, SessionError> {
        let mut remote = Remote::new(shell, &start);
        let output = remote.shell.run(&script::opening(&remote.marker, &start)).await?;
        let sections = remote.sections(&output);
        let (login, shell_pid) = sections.login();
        let mut poller = Self {
            remote,
            interval: Duration::from_secs_f64(start.interval),
            lent: Vec::new(),
            answers: 0,
            slurm: Slurm::new(start.slurm.filter(|_| sections.first("slurm").is_some()), login.uid),
            sink,
            shell_pid,
            clock_offset: 0.0,
            utc_offset: 0,
            load: LoadMeter::new(&sections.text("cgroups")),
            tracker: Tracker::new(login.uid, sections.visibility()),
            reporter: LogReporter::new(Logs::new(start, login)),
            read_budget: ReadBudget::default(),
        };
        poller.take_surroundings(&sections);

        // So that the first reading has rates and disks, and names a hung mount.
        let steps = poller.slurm.ask(&mut poller.remote.background) + &script::load(&poller.load);
        let output = poller.remote.poll(&steps, &[]).await?;
        poller.read_load(&poller.remote.sections(&output));
        poller.remote.settle().await;
        Ok(poller)
    }

    /// `text_reads` are those that clients are waiting for.
    pub async fn poll(&mut self, text_reads: Vec<Read>) -> Result<(), SessionError> {
        let (began, requests) = (steady(), self.requests(|_| true));
        let expected =
            Question::all(reads(&requests).chain(text_reads), self.reporter.logs.forecast(began));
        let mut steps = self.remote.ask_gpus() + &self.slurm.ask(&mut self.remote.background);
        if self.remote.disks.watch.wants_table(began) {
            steps += &script::surroundings();
        }
        // Processes before logs: a job that is seen to be gone has written all that it will.
        steps += &script::poll(&self.load, self.tracker.watched());
        let output = self.remote.poll(&steps, &expected).await?;
        let took = steady() - began;
        self.read_budget.learn(took, output.len());
        let cost = Cost {
            poll_seconds: Some(took.as_secs_f64()),
            poll_bytes: Some(output.len() as u64),
            ..Cost::default()
        };
        let sections = self.remote.sections(&output);
        self.take_surroundings(&sections);

        let load = self.read_load(&sections);
        let gpus = self.remote.gpus(self.interval).await?;
        let stats = without_descendants(sections.stats(), self.shell_pid);
        self.remote.disks.collect(&mut self.remote.background);
        let mut reading = Reading {
            gpus: Some(gpus),
            load: Some(load),
            disks: self.remote.disks.watch.changes(steady()),
            answers: self.answers,
            time: Some(self.now().clock.now),
            cost: Some(cost),
            has_slurm: self.slurm.is_installed,
            ..Reading::default()
        };
        let (gpus, time) = ((&mut reading, &mut self.lent[..]), (self.load.boot(), steady()));
        let jobs = find_jobs(&mut self.remote, &mut self.tracker, gpus, stats, time).await?;
        self.sink.report(Kind::Reading(reading)).await?;

        let now = self.now();
        let tick = Tick {
            slurm_report: self.slurm.poll(&mut self.remote.background, now),
            slurm: &self.slurm.watch,
            // The forecast holds for the time that it was made for.
            now: Now { steady: began, ..now },
            jobs,
            exits: Vec::new(),
            reads: Reads::Sent(requests),
        };
        self.reporter.tick(&mut self.remote, self.sink, tick).await
    }

    pub fn is_behind(&self) -> bool {
        self.reporter.is_behind()
    }

    pub async fn read_backlog(&mut self) -> Result<(), SessionError> {
        let (began, requests) = (steady(), self.requests(Tail::is_behind));
        let bytes =
            self.remote.ask_ahead(&Vec::from_iter(reads(&requests).map(Question::Read))).await?;
        self.read_budget.learn(steady() - began, bytes);
        let clock = self.now().clock;
        self.reporter.read(&mut self.remote, self.sink, &requests, clock).await
    }

    pub async fn report_if_caught_up(&mut self) -> Result<(), SessionError> {
        self.reporter.report_if_caught_up(self.sink, &self.slurm.watch).await
    }

    fn requests(&self, wanted: fn(&Tail) -> bool) -> Vec<Request> {
        let count = self.reporter.logs.files().filter(|(_, tail)| wanted(tail)).count();
        self.reporter.logs.requests(self.read_budget.each(count), wanted)
    }

    fn read_load(&mut self, sections: &Sections<'_>) -> HostLoad {
        let now = self.now().clock.now;
        if self.load.interfaces.wanted_files().is_some() {
            self.load.interfaces.read(&sections.text("files"), now);
        }
        self.load.read(&sections.files(), now)
    }

    fn take_surroundings(&mut self, sections: &Sections<'_>) {
        if let Some(date) = sections.first("date") {
            self.clock_offset = date.number::<i64>(0).map_or(0.0, |host| host as f64 - wall());
            self.utc_offset =
                date.words.get(1).and_then(|zone| parse_utc_offset(zone)).unwrap_or(0);
        }
        if let Some(mounts) = sections.first("mounts") {
            self.remote.disks.watch.set_table(&mounts.text());
        }
    }

    fn now(&self) -> Now {
        Now {
            steady: steady(),
            clock: Clock { now: wall() + self.clock_offset, utc_offset: self.utc_offset },
        }
    }
}

impl ReportSink for Sink {
    type Error = SessionError;

    async fn send(&mut self, reports: Vec<Kind>) -> Result<(), SessionError> {
        self.report_all(reports).await
    }
}

fn reads(requests: &[Request]) -> impl Iterator<Item = Read> {
    requests.iter().map(|request| request.read.clone())
}

/// Leaves out the recipes' own commands, which would each cost a round trip to identify.
fn without_descendants(mut stats: Vec<ProcStat>, shell_pid: u32) -> Vec<ProcStat> {
    let mut parents = vec![shell_pid];
    while !parents.is_empty() {
        let children = stats.extract_if(.., |stat| parents.contains(&stat.parent));
        parents = children.map(|child| child.id.pid).collect();
    }
    stats
}
