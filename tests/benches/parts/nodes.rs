//! What one job costs the model as it spreads over more nodes, each with a log for each of 8 ranks.

use gpuwatch_model::{
    Audience, Enrolment, Event, HostLogin, Model, Session, StallLimits, Thresholds,
};
use gpuwatch_proto::{
    Cursor, Job, JobGroup, Jobs, LogBatch, LogSummary, Mode, ProcessId, Reading, Sample,
};

use crate::support::report::{at_most, rounded, seconds_of};

const RANKS: u32 = 8;
const SECONDS: u64 = 120;
const JOB: ProcessId = ProcessId { pid: 1, start_ticks: 1, from_slurm: false };

pub fn measure() {
    println!("\n Nodes  % of a core  A node's share");
    let shares = [8, 16, 32, 64].map(|nodes| {
        let cpu = cpu_percent(nodes);
        println!("{nodes:6}{:13}{:16}", rounded(cpu), rounded(cpu / f64::from(nodes)));
        cpu / f64::from(nodes)
    });
    at_most(1.5).judge("A node's share at 64, against that at 8", shares[3] / shares[0], "times");
}

/// Each node has a reading a second, and each log a line of three values. The model is asked for
/// notices after each node's reports, and for changes every 5 s, as the server asks.
fn cpu_percent(nodes: u32) -> f64 {
    let thresholds = Thresholds { free: Default::default(), held_after_seconds: 3600.0 };
    let limits = StallLimits { least_seconds: 300.0, confirms: true };
    let mut model = Model::new(thresholds, limits, Default::default(), true);
    let login = |node| HostLogin { host: format!("node{node}"), login: format!("ana@node{node}") };
    let logins = Vec::from_iter((0..nodes).map(login));
    model.enrol(&logins);
    for (node, login) in (0..).zip(&logins) {
        arrival(node).into_iter().for_each(|event| model.apply(login, event, 0.0));
    }
    let seconds = seconds_of(|| {
        for step in 1..=SECONDS {
            for (node, login) in (0..).zip(&logins) {
                let now = step as f64 + f64::from(node) / f64::from(nodes);
                model.apply(login, Event::Reading(Box::<Reading>::default()), now);
                let ranks = node * RANKS..(node + 1) * RANKS;
                ranks.for_each(|rank| model.apply(login, line(rank, step), now));
                model.take_notices(now, Audience::Watchers);
            }
            if step % 5 == 0 {
                model.take_changes(|_| false);
            }
        }
    });
    model.take_notices(SECONDS as f64 + 1.0, Audience::Asker);
    let [run] = model.runs(&[]).try_into().unwrap();
    assert_eq!((run.nodes.len(), run.latest[0].count), (nodes as usize, SECONDS));
    100.0 * seconds / SECONDS as f64
}

fn arrival(node: u32) -> [Event; 3] {
    let group = Some(JobGroup { key: "slurm 7".into(), node: Some(node), ..JobGroup::default() });
    let job = Job { id: Some(JOB), training: true, own: true, group, ..Job::default() };
    let interval = std::time::Duration::from_secs(1);
    [
        Event::Added(Enrolment { mode: Mode::Agent, labels: Vec::new(), paused: false }),
        Event::Session(Session { interval, reads_gpus: true, ..Session::default() }),
        Event::Jobs { jobs: Jobs { jobs: vec![job], ..Jobs::default() }, reads_gpus: true },
    ]
}

/// Each rank has a loss of its own, and all have the same other two.
fn line(rank: u32, step: u64) -> Event {
    let (path, offset) = (format!("/out/rank{rank}.log"), 100 * step);
    let cursor = Cursor { path, offset, writer: Some(JOB), open: true, ..Cursor::default() };
    let values = [f64::from(rank) + 1.0 / step as f64, 0.001, step as f64 / 7.0];
    let sample =
        |(name, value)| Sample { name, value, step: Some(step), offset, ..Sample::default() };
    Event::Batch(Box::new(LogBatch {
        cursor: Some(cursor),
        summary: Some(LogSummary::default()),
        job: Some(JOB),
        names: ["loss", "lr", "grad_norm"].map(Into::into).into(),
        samples: (0..).zip(values).map(sample).collect(),
        ..LogBatch::default()
    }))
}
