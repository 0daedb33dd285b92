//! A host with jobs that write logs, watched by the tracker and the tailer together.

use std::time::Duration;

use gpuwatch_core::{
    host::Boot,
    logs::Logs,
    machine::{Login, Machine, Now},
    process::{Tracker, Visibility},
    tail::Tail,
};
use gpuwatch_proto::{Cursor, GpuProcess, GpuReading, Job, LogBatch, LogSummary, Outcome, Start};

use crate::fake::{Fake, UID, run};

pub const LOG: &str = "/lab/nohup.out";
pub const OOM: &str = "Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\nRuntimeError: CUDA out of memory.\n";

pub struct Lab {
    pub machine: Fake,
    /// The pids that the driver lists, one for each GPU.
    pub gpus: Vec<u32>,
    pub jobs: Vec<Job>,
    pub batches: Vec<LogBatch>,
    pub read_limit: usize,
    pub named: Vec<String>,
    has_listed: bool,
    tracker: Tracker,
    logs: Logs,
}

/// The batches of one segment, put together.
pub struct Segment {
    pub cursor: Cursor,
    pub summary: LogSummary,
    pub points: Vec<(String, Option<u64>, f64)>,
}

pub fn steps(first: u32, last: u32, total: u32) -> String {
    (first..=last).map(|step| format!("step {step}/{total} loss={step}.5\n")).collect()
}

impl Lab {
    pub fn new() -> Self {
        let mut lab = Self {
            machine: Fake { time: 1_000_000, ..Fake::default() },
            gpus: Vec::new(),
            jobs: Vec::new(),
            batches: Vec::new(),
            read_limit: 4096,
            named: Vec::new(),
            has_listed: false,
            tracker: Tracker::new(UID, Visibility::default()),
            logs: Logs::new(Start::default(), Login::default()),
        };
        lab.reconnect(|_| {});
        lab
    }

    /// Goes on from the cursors of the batches so far, after `change` has had each.
    pub fn reconnect(&mut self, change: fn(&mut Cursor)) {
        let mut cursors: Vec<Cursor> = Vec::new();
        for mut cursor in self.batches.iter().filter_map(|batch| batch.cursor.clone()) {
            change(&mut cursor);
            cursors.retain(|known| known.path != cursor.path);
            cursors.push(cursor);
        }
        let start = Start { cursors, logs: self.named.clone(), ..Start::default() };
        self.logs = Logs::new(start, Login { uid: UID, ..Login::default() });
        (self.tracker, self.has_listed) = (Tracker::new(UID, Visibility::default()), false);
    }

    /// As `COMMAND >>LOG` does.
    pub fn start(&mut self, pid: u32, parent: u32, command: &str) {
        self.machine.time += 10;
        self.machine.spawn(pid, parent, UID, command);
        self.machine.processes.last_mut().unwrap().0.id.start_ticks = self.machine.time / 10;
        self.hold(pid, 1, LOG);
    }

    pub fn hold(&mut self, pid: u32, descriptor: u32, path: &str) {
        if !self.machine.files.contains_key(path) {
            self.machine.append(path, b"");
        }
        let held = self.machine.held.entry(pid).or_default();
        held.retain(|it| it.0 != descriptor);
        held.push((descriptor, path.into(), true));
    }

    pub fn print(&mut self, pid: u32, text: &str) {
        self.machine.append(LOG, text.as_bytes());
        *self.machine.written.entry(pid).or_default() += text.len();
    }

    pub fn end(&mut self, pid: u32) {
        self.machine.processes.retain(|(stat, _)| stat.id.pid != pid);
        self.machine.held.remove(&pid);
    }

    pub fn wait(&mut self, seconds: u64) {
        self.machine.time += 1000 * seconds;
    }

    pub fn ticks(&mut self, count: usize) {
        for _ in 0..count {
            self.wait(1);
            self.list_jobs();
            self.read();
        }
    }

    pub fn list_jobs(&mut self) {
        let gpu = |(index, pid): (u32, &u32)| GpuReading {
            index: Some(index),
            processes: vec![GpuProcess { pid: *pid, ..GpuProcess::default() }],
            ..GpuReading::default()
        };
        let mut gpus = Vec::from_iter((0..).zip(&self.gpus).map(gpu));
        let stats = self.machine.processes.iter().map(|(stat, _)| stat.clone()).collect();
        let now =
            Now { steady: Duration::from_millis(self.machine.time), clock: self.machine.clock() };
        let time = (Boot { time: Some(0.0), uptime: Some(now.clock.now) }, now.steady);
        let jobs = run(self.tracker.update(&mut self.machine, stats, &mut gpus, time));
        run(self.logs.update(&mut self.machine, (jobs, &Default::default()), now));
        self.has_listed = true;
        if let Some(changed) = self.logs.changed_jobs() {
            self.jobs = changed.jobs;
        }
    }

    /// To the end, by the last list of jobs.
    pub fn read(&mut self) {
        if !self.has_listed {
            return;
        }
        let mut requests = self.logs.requests(self.read_limit, |_| true);
        for _ in 0..10_000 {
            for request in &requests {
                let answer = run(self.machine.read(std::slice::from_ref(&request.read))).remove(0);
                let clock = self.machine.clock();
                self.batches.extend(run(self.logs.absorb(
                    &mut self.machine,
                    (request, answer),
                    clock,
                )));
            }
            requests = self.logs.requests(self.read_limit, Tail::is_behind);
            if requests.is_empty() {
                return;
            }
        }
        panic!("it never catches up");
    }

    pub fn segments(&self, path: &str) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        for batch in &self.batches {
            let Some(cursor) = batch.cursor.clone().filter(|it| it.path == path) else { continue };
            let goes_on = |last: &mut Segment| {
                let is_same_file = last.cursor.generation == cursor.generation || last.cursor.open;
                last.cursor.segment == cursor.segment && is_same_file
            };
            let mut points = segments.pop_if(goes_on).map_or(Vec::new(), |last| last.points);
            points.extend(
                batch
                    .samples
                    .iter()
                    .map(|it| (batch.names[it.name as usize].clone(), it.step, it.value)),
            );
            segments.push(Segment { cursor, summary: batch.summary.clone().unwrap(), points });
        }
        segments
    }

    /// Each segment of the log as its writers, its steps and its ending, such as `7 1-9 complete`.
    pub fn outline(&self) -> Vec<String> {
        let describe = |Segment { cursor, summary, points }: Segment| {
            let writers = cursor.writer.iter().chain(&cursor.other_writers);
            let writers = Vec::from_iter(writers.map(|it| it.pid.to_string())).join("+");
            let steps = points.first().zip(points.last());
            let words = [
                Some(writers)
                    .filter(|it| !it.is_empty())
                    .or((!cursor.is_earlier).then(|| "unseen".into())),
                cursor.is_earlier.then(|| "earlier".into()),
                steps.map(|(first, last)| format!("{}-{}", first.1.unwrap(), last.1.unwrap())),
                summary.progress.as_ref().filter(|it| it.complete).map(|_| "complete".into()),
                (summary.outcome() != Outcome::Ok).then(|| "failed".into()),
                cursor.open.then(|| "open".into()),
            ];
            Vec::from_iter(words.into_iter().flatten()).join(" ")
        };
        self.segments(LOG).into_iter().map(describe).collect()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.jobs.iter().map(|job| job.id.unwrap().pid).collect()
    }
}
