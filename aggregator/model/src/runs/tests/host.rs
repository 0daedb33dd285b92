//! A host that reports to a table of runs.

use std::{cell::RefCell, ops::Range, rc::Rc};

use gpuwatch_proto::{
    Cursor, Job, Jobs, LogBatch, LogSummary, Point, ProcessId, Run, Sample, Search,
};

use crate::{
    registry::{HostId, Registry},
    runs::{CurvePlan, Reporter, RunTable},
};

pub const NOW: f64 = 1e6;

#[derive(Clone)]
pub struct Host {
    pub table: Rc<RefCell<RunTable>>,
    pub registry: Rc<RefCell<Registry>>,
    pub id: HostId,
    name: String,
    login: &'static str,
}

/// One batch of `loss`, whose value is its step plus `bias`. A line takes ten bytes.
#[derive(Clone, Default)]
pub struct Lines {
    pub path: &'static str,
    pub generation: u32,
    pub segment: u32,
    pub job: Option<u32>,
    pub steps: Range<u64>,
    pub bias: f64,
    pub closed: bool,
    /// The rest of its cursor, and its summary.
    pub cursor: Cursor,
    pub summary: LogSummary,
}

pub fn process(pid: u32) -> ProcessId {
    ProcessId { pid, start_ticks: 1, from_slurm: false }
}

pub fn job(pid: u32, command: &str) -> Job {
    let search = Some(Search { subject: command.into(), ..Search::default() });
    Job { id: Some(process(pid)), training: true, own: true, search, ..Job::default() }
}

pub fn lines(job: impl Into<Option<u32>>, steps: Range<u64>) -> Lines {
    Lines { path: "/a.log", job: job.into(), steps, ..Lines::default() }
}

impl Host {
    pub fn new() -> Self {
        let (table, registry, name) = Default::default();
        Self { table, registry, id: 0, name, login: "ana" }.beside("gpu1")
    }

    /// Another host that reports to the same table.
    pub fn beside(&self, name: &str) -> Self {
        let id = self.registry.borrow_mut().enrol(name, Vec::new(), |_| true);
        Self { id, name: name.into(), ..self.clone() }
    }

    pub fn as_login(&self, login: &'static str) -> Self {
        Self { login, ..self.clone() }
    }

    pub fn jobs(&self, pids: &[u32]) {
        self.list(pids.iter().map(|pid| job(*pid, "python train.py")).collect());
    }

    pub fn list(&self, jobs: Vec<Job>) {
        self.report(Jobs { boot_id: "boot".into(), jobs, ..Jobs::default() });
    }

    pub fn report(&self, jobs: Jobs) {
        let boot_id = jobs.boot_id.clone();
        self.table.borrow_mut().take_jobs(self.reporter(&boot_id), true, jobs, NOW);
    }

    pub fn log(&self, lines: Lines) {
        let Lines { path, generation, segment, job, steps, bias, closed, cursor, summary } = lines;
        let job = job.map(process);
        let cursor = Cursor {
            path: path.into(),
            generation,
            segment,
            offset: steps.end * 10,
            writer: job,
            open: job.is_some() && !closed,
            ..cursor
        };
        let sample = |step| Sample {
            value: step as f64 + bias,
            step: Some(step),
            offset: step * 10,
            ..Sample::default()
        };
        let (names, samples) = (vec!["loss".into()], steps.map(sample).collect());
        let (cursor, summary) = (Some(cursor), Some(summary));
        self.send(LogBatch { cursor, summary, names, samples, job, ..LogBatch::default() });
    }

    pub fn send(&self, batch: LogBatch) {
        self.table.borrow_mut().take_batch(self.reporter("boot"), batch, NOW);
    }

    /// The runs that have been on it, by their pids.
    pub fn listed(&self) -> Vec<Run> {
        let (table, registry) = (self.table.borrow(), self.registry.borrow());
        let facts = table.runs.keys().filter_map(|id| table.facts(id, &registry));
        let own = facts.filter(|facts| facts.hosts.contains(&self.name));
        let mut runs = Vec::from_iter(own.map(|facts| facts.run));
        runs.sort_by_key(|run| (run.pid, run.end_time.is_none()));
        runs
    }

    pub fn curves(&self, run: &Run) -> Vec<(CurvePlan, Vec<Point>)> {
        let (plans, unsaved) =
            self.table.borrow().curves(&run.id, &self.registry.borrow()).unwrap();
        let with_points = |plan: CurvePlan| {
            let mut points = Vec::new();
            for part in &plan.parts {
                let own = unsaved[&part.segment].iter().filter(|(key, _)| key.0 == part.series);
                points.extend(own.flat_map(|it| it.1).filter(|it| part.stored.contains(&it.index)));
            }
            (plan, points)
        };
        plans.into_iter().map(with_points).collect()
    }

    /// Each run's pid, whether it has ended, and its steps.
    pub fn runs(&self) -> Vec<(Option<u32>, bool, Vec<u64>)> {
        let describe = |run: Run| {
            let points = self.curves(&run).into_iter().flat_map(|(_, points)| points);
            (run.pid, run.end_time.is_some(), points.filter_map(|point| point.step).collect())
        };
        let mut runs = Vec::from_iter(self.listed().into_iter().map(describe));
        runs.sort();
        runs
    }

    fn reporter<'a>(&'a self, boot_id: &'a str) -> Reporter<'a> {
        Reporter { host: self.id, host_name: &self.name, login: self.login, boot_id }
    }
}
