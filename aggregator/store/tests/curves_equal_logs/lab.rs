//! A host in memory, the agent's logic, the model and a real database, joined as the server joins them.

use std::{path::PathBuf, sync::mpsc, time::Duration};

use gpuwatch_core::{
    compact::MAX_POINTS,
    host::Boot,
    logs::Logs,
    machine::{Login, Now},
    process::{Tracker, Visibility},
    slurm::SlurmWatch,
    tail::Tail,
    tick::{LogReporter, Reads, Tick, find_jobs},
};
use gpuwatch_model::{
    Audience, Enrolment, Event, HostLogin, Model, StallLimits, Thresholds, registry::Registry,
    runs::RunTable,
};
use gpuwatch_proto::{Cursor, Mode, Reading, Run, Start, report::Kind};
use gpuwatch_store::{CurveQuery, Retention, Store};

use crate::fake::{Fake, UID, run};

/// A curve's name, and each point's step and value.
pub type Curve = (String, Vec<(Option<u64>, f64)>);

pub struct Server {
    path: PathBuf,
    model: Model,
    store: Store,
    tracker: Tracker,
    reporter: LogReporter,
}

fn source() -> HostLogin {
    HostLogin { host: "gpu1".into(), login: "ana@gpu1".into() }
}

impl Server {
    /// `change` has each stored cursor before the agent does.
    pub fn start(path: PathBuf, now: f64, change: fn(&mut Cursor)) -> Self {
        let retention = Retention { tiers: [1e9; 4], events: 1e9, runs: 1e9, max_bytes: u64::MAX };
        let (store, known) = Store::open(&path, retention, &mut |_, _| {}, drop).unwrap();
        let thresholds = Thresholds { free: Default::default(), held_after_seconds: 1e9 };
        let limits = StallLimits { least_seconds: 1e9, confirms: true };
        let mut model = Model::new(thresholds, limits, Default::default(), false);
        model.registry = Registry::new(known.hosts);
        model.runs = RunTable::new(&known.runs, known.last_id);
        let hosts = model.enrol(&[source()]);
        model.load_hosts(&hosts, store.queries().hosts(&hosts, 0.0).unwrap(), now);
        let enrolment = Enrolment { mode: Mode::Agent, labels: Vec::new(), paused: false };
        model.apply(&source(), Event::Added(enrolment), now);

        let mut cursors = model.cursors(&source());
        cursors.iter_mut().for_each(change);
        let login = Login { uid: UID, boot_id: "boot".into(), ..Login::default() };
        let reporter = LogReporter::new(Logs::new(Start { cursors, ..Start::default() }, login));
        Self { path, model, store, tracker: Tracker::new(UID, Visibility::default()), reporter }
    }

    /// What has not been flushed is lost.
    pub fn crash(self, now: f64, change: fn(&mut Cursor)) -> Self {
        let path = self.path.clone();
        drop(self);
        Self::start(path, now, change)
    }

    pub fn tick(&mut self, host: &mut Fake, read_limit: usize) {
        host.time += 1000;
        let now = Now { steady: Duration::from_millis(host.time), clock: host.clock() };
        let stats = host.processes.iter().map(|(stat, _)| stat.clone()).collect();
        let time = (Boot { time: Some(0.0), uptime: Some(now.clock.now) }, now.steady);
        let reading = (&mut Reading::default(), &mut [][..]);
        let jobs = run(find_jobs(host, &mut self.tracker, reading, stats, time));
        let (slurm, reads) = (&SlurmWatch::default(), Reads::Each(read_limit));
        let tick = Tick { now, jobs, exits: Vec::new(), slurm, slurm_report: None, reads };
        let mut reports = Vec::new();
        run(self.reporter.tick(host, &mut reports, tick));
        for _ in 0..10_000 {
            if !self.reporter.is_behind() {
                break;
            }
            let requests = self.reporter.logs.requests(read_limit, Tail::is_behind);
            run(self.reporter.read(host, &mut reports, &requests, now.clock));
        }
        for report in reports {
            let event = match report {
                Kind::Jobs(jobs) => Event::Jobs { jobs, reads_gpus: true },
                Kind::Batch(batch) => Event::Batch(Box::new(batch)),
                _ => continue,
            };
            self.model.apply(&source(), event, now.clock.now);
        }
    }

    pub fn flush(&mut self, now: f64) {
        self.model.take_notices(now, Audience::Asker);
        self.store.save(self.model.take_changes(|_| false));
        let (done, written) = mpsc::channel();
        self.store.flush(self.model.watched_hosts(), now, move || done.send(()).unwrap());
        written.recv().unwrap();
    }

    /// Oldest first.
    pub fn runs(&mut self, now: f64) -> Vec<(Run, Vec<Curve>)> {
        self.model.take_notices(now, Audience::Asker);
        let with_curves = |run: Run| {
            let (plans, unsaved) = self.model.runs.curves(&run.id, &self.model.registry).unwrap();
            let curves = plans.into_iter().map(|plan| (plan, 0)).collect();
            let query = CurveQuery { curves, limit: MAX_POINTS, unsaved };
            let points = self.store.queries().curves(&query).unwrap();
            let curves = query.curves.into_iter().zip(points).map(|((plan, _), points)| {
                (plan.name, points.iter().map(|point| (point.step, point.value)).collect())
            });
            (run, curves.collect())
        };
        self.model.runs(&[]).into_iter().map(with_curves).collect()
    }
}
