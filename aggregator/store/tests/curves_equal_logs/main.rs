//! For any jobs, logs, rotations, restarts, crashes of the server and changes of parser version,
//! each run's curves equal a parse of its own bytes.

#![allow(clippy::unwrap_used, reason = "here, to panic is to report")]

#[path = "../../../../agent/core/tests/logic/fake.rs"]
#[allow(dead_code, reason = "the agent's tests use the rest")]
mod fake;
mod lab;

use std::sync::Arc;

use gpuwatch_core::ingest::{Clock, Ingest};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    fake::{Fake, UID},
    lab::{Curve, Server},
};

/// Jobs follow each other in each of these, and run in all at once.
const LOGS: [&str; 3] = ["/a/nohup.out", "/b/train.log", "/c/metrics.csv"];
const OOM: &str = "Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\nRuntimeError: CUDA out of memory.\n";

#[derive(Clone, Copy, Debug)]
enum Action {
    /// A new job, after the log's last one has gone.
    Start(usize, Opening),
    /// The log's job fails, and is started again from this many steps back.
    Resume(usize, u64),
    Print(usize, u64),
    Rotate(usize),
    End(usize),
    Tick,
    Flush,
    /// Past the minute at which the store moves what waits to its tables.
    Wait,
    Crash,
    Upgrade,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Opening {
    Append,
    Truncate,
}

/// What a user would call one run.
#[derive(Default)]
struct Training {
    log: usize,
    pid: Option<u32>,
    step: u64,
    /// What each of its processes has written, after the header if the log has one.
    texts: Vec<String>,
}

struct World {
    host: Fake,
    server: Server,
    read_limit: usize,
    trainings: Vec<Training>,
    /// Makes each pid, value and rotated name different.
    counter: u32,
    has_rotated: bool,
}

impl World {
    fn act(mut self, action: Action) -> Self {
        let now = self.host.clock().now;
        match action {
            Action::Start(log, opening) => {
                self.end(log);
                if opening == Opening::Truncate {
                    // What is overwritten unread is lost to any reader.
                    self.observe();
                    self.host.files.entry(LOGS[log].into()).and_modify(|file| file.bytes.clear());
                }
                self.trainings.push(Training { log, ..Training::default() });
                self.launch(log, "");
            }
            Action::Resume(log, back) if self.live(log).is_some() => {
                self.write(log, if is_csv(log) { "" } else { OOM });
                let training = self.live(log).unwrap();
                training.step = training.step.saturating_sub(back);
                self.end(log);
                self.launch(log, " --resume");
            }
            Action::Print(log, lines) => self.print(log, lines),
            Action::Rotate(log) if !is_csv(log) && self.live(log).is_some() => {
                (self.counter, self.has_rotated) = (self.counter + 1, true);
                self.host.rename(LOGS[log], &format!("{}-2027{:04}", LOGS[log], self.counter));
                self.print(log, 1);
            }
            Action::End(log) => self.end(log),
            Action::Tick => self.server.tick(&mut self.host, self.read_limit),
            Action::Flush => self.server.flush(now),
            Action::Wait => self.host.time += 61_000,
            Action::Crash => self.server = self.server.crash(now, |_| {}),
            Action::Upgrade => self.server = self.server.crash(now, |it| it.parser = vec![1]),
            Action::Resume(..) | Action::Rotate(_) => {}
        }
        self
    }

    fn live(&mut self, log: usize) -> Option<&mut Training> {
        self.trainings.iter_mut().rfind(|it| it.log == log).filter(|it| it.pid.is_some())
    }

    /// Starts a process for the log's last training. It lives to be seen.
    fn launch(&mut self, log: usize, flags: &str) {
        self.counter += 1;
        // Files' times are whole seconds, and tell nothing of a file that is only just older than a job.
        self.host.time += if self.has_rotated { 3000 } else { 10 };
        let (pid, number) =
            (100 + self.counter, self.trainings.iter().rposition(|it| it.log == log));
        self.host.spawn(pid, 1, UID, &format!("python train.py --seed {}{flags}", number.unwrap()));
        self.host.processes.last_mut().unwrap().0.id.start_ticks = self.host.time / 10;
        let descriptor = if is_csv(log) { 3 } else { 1 };
        self.host.held.insert(pid, vec![(descriptor, LOGS[log].into(), true)]);
        let header = if is_csv(log) { "step,loss,lr\n" } else { "" };
        let (known, printed) = if flags.is_empty() { ("", header) } else { (header, "") };
        self.trainings[number.unwrap()].pid = Some(pid);
        self.trainings[number.unwrap()].texts.push(known.into());
        self.write(log, printed);
        self.print(log, 3);
        self.observe();
    }

    fn observe(&mut self) {
        (0..2).for_each(|_| self.server.tick(&mut self.host, self.read_limit));
        self.server.flush(self.host.clock().now);
    }

    fn print(&mut self, log: usize, lines: u64) {
        for _ in 0..lines {
            self.counter += 1;
            let loss = f64::from(self.counter) / 8.0;
            let Some(Training { step, pid: Some(pid), .. }) = self.live(log) else { return };
            *step += 1;
            let line = match is_csv(log) {
                true => format!("{step},{loss},0.0{pid}\n"),
                false => format!("step {step}/9999 loss={loss} lr=0.0{pid}\n"),
            };
            self.write(log, &line);
        }
    }

    fn write(&mut self, log: usize, text: &str) {
        let training = self.live(log).unwrap();
        *training.texts.last_mut().unwrap() += text;
        let pid = training.pid.unwrap();
        self.host.append(LOGS[log], text.as_bytes());
        *self.host.written.entry(pid).or_default() += text.len();
    }

    fn end(&mut self, log: usize) {
        if let Some(pid) = self.live(log).and_then(|training| training.pid.take()) {
            self.host.processes.retain(|(stat, _)| stat.id.pid != pid);
            self.host.held.remove(&pid);
        }
    }
}

fn is_csv(log: usize) -> bool {
    LOGS[log].ends_with(".csv")
}

fn parse(texts: &[String], clock: Clock) -> Vec<Curve> {
    let mut curves = Vec::<Curve>::new();
    let mut keep = |point: gpuwatch_core::ingest::Point<'_>| match curves
        .iter_mut()
        .find(|(name, _)| name == point.name)
    {
        Some((_, points)) => points.push((point.step, point.value)),
        None => curves.push((point.name.into(), vec![(point.step, point.value)])),
    };
    for text in texts {
        let mut ingest = Ingest::new(Arc::default());
        ingest.feed(text.as_bytes(), clock, &mut keep);
        ingest.finish(clock, &mut keep);
    }
    curves
}

fn action() -> impl Strategy<Value = Action> {
    let log = || 0..LOGS.len();
    prop_oneof![
        3 => log().prop_map(|log| Action::Start(log, Opening::Append)),
        1 => log().prop_map(|log| Action::Start(log, Opening::Truncate)),
        2 => (log(), 0..6_u64).prop_map(|(log, back)| Action::Resume(log, back)),
        6 => (log(), 1..9_u64).prop_map(|(log, lines)| Action::Print(log, lines)),
        2 => log().prop_map(Action::Rotate),
        1 => log().prop_map(Action::End),
        4 => Just(Action::Tick),
        2 => Just(Action::Flush),
        1 => Just(Action::Wait),
        1 => Just(Action::Crash),
        1 => Just(Action::Upgrade),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_runs_curves_equal_a_parse_of_its_own_bytes(
        actions in prop::collection::vec(action(), 1..40),
        read_limit in prop_oneof![20..200_usize, Just(4096)],
    ) {
        // In memory, since every flush waits for its disk.
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let host = Fake { time: 1_000_000, ..Fake::default() };
        let server = Server::start(directory.path().join("db"), host.clock().now, |_| {});
        let world = World { host, server, read_limit, trainings: Vec::new(), counter: 0, has_rotated: false };
        let mut world = actions.into_iter().fold(world, World::act);
        world.observe();

        let clock = world.host.clock();
        let runs = world.server.runs(clock.now).into_iter();
        let runs = runs.map(|(run, curves)| (run.end_time.is_none(), curves));
        let expected = world.trainings.iter().map(|it| (it.pid.is_some(), parse(&it.texts, clock)));
        let (runs, expected) = (Vec::from_iter(runs), Vec::from_iter(expected));
        prop_assert_eq!(runs, expected);
    }
}
