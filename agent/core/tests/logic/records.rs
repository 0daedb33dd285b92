//! The records of `aggregator run`, and the jobs and exits that they give.

use std::time::Duration;

use gpuwatch_core::{
    logs::Logs,
    machine::{Login, Machine, Now},
    process::death::{OomWatch, oom_kills, will_show_status, zombie_status},
    records::Record,
};
use gpuwatch_proto::{Cursor, Exit, Jobs, ProcessId, Start};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::fake::{Fake, UID, run};

const PATH: &str = "/home/me/.local/state/gpuwatch/runs/gpu_1/1000-20";

fn id(pid: u32) -> ProcessId {
    ProcessId { pid, start_ticks: pid.into(), from_slurm: false }
}

fn record(boot_id: &str) -> Record {
    let (command, boot_id) = ("./train".into(), boot_id.into());
    Record { command, boot_id, job: id(21), wrapper: id(20), gpus: vec![1], ..Record::default() }
}

fn closing(code: u32) -> String {
    Record::closing(&Exit { code: Some(code), time: Some(5.0), ..Exit::default() })
}

/// One connection, and what it has reported.
struct Connection {
    logs: Logs,
    steady: Duration,
    jobs: Jobs,
    exits: Vec<Exit>,
    points: usize,
    cursors: Vec<Cursor>,
}

impl Connection {
    fn new(cursors: Vec<Cursor>) -> Self {
        let [home, boot_id, host_name] = ["/home/me", "now", "gpu.1"].map(String::from);
        let start = Start { cursors: cursors.clone(), ..Start::default() };
        let logs = Logs::new(start, Login { uid: UID, home, boot_id, host_name });
        Self {
            logs,
            steady: Duration::ZERO,
            jobs: Jobs::default(),
            exits: Vec::new(),
            points: 0,
            cursors,
        }
    }

    /// Returns the pids of the jobs that are then listed.
    fn tick(&mut self, machine: &mut Fake) -> Vec<u32> {
        self.steady += Duration::from_secs(5);
        let now = Now { steady: self.steady, clock: machine.clock() };
        run(self.logs.update(machine, (Vec::new(), &Default::default()), now));
        for turn in 0.. {
            if let Some(jobs) = self.logs.changed_jobs() {
                self.exits.extend(jobs.exits.clone());
                self.jobs = jobs;
            }
            let requests = self.logs.requests(16, |tail| turn == 0 || tail.is_behind());
            let Some(request) = requests.first() else { break };
            let answer = run(machine.read(std::slice::from_ref(&request.read))).remove(0);
            for batch in run(self.logs.absorb(machine, (request, answer), now.clock)) {
                self.points += batch.samples.len();
                self.cursors = Vec::from_iter(batch.cursor);
            }
        }
        assert!(!self.logs.is_backfilling());
        self.jobs.jobs.iter().filter_map(|job| Some(job.id?.pid)).collect()
    }

    fn codes(&self) -> Vec<(Option<u32>, &str)> {
        self.exits.iter().map(|exit| (exit.code, exit.boot_id())).collect()
    }
}

fn with_record(boot_id: &str) -> Fake {
    let mut machine = Fake::default();
    machine.append(&format!("{PATH}.run"), record(boot_id).opening().as_bytes());
    machine.append(&format!("{PATH}.log"), b"step=1 loss=2.5\nstep=2 loss=1.5\n");
    machine
}

#[test]
fn a_job_is_listed_until_its_wrapper_has_written_its_status() {
    let mut machine = with_record("now");
    machine.spawn(20, 1, UID, "aggregator run ./train");
    machine.spawn(21, 20, UID, "./train");
    let mut connection = Connection::new(Vec::new());
    assert_eq!(connection.tick(&mut machine), [21]);
    assert_eq!((connection.points, &connection.jobs.jobs[0].claimed_gpus), (2, &vec![1]));
    machine.processes.pop();
    assert_eq!(connection.tick(&mut machine), [21]);
    machine.append(&format!("{PATH}.run"), closing(7).as_bytes());
    assert_eq!((connection.tick(&mut machine), connection.codes()), (vec![], vec![(Some(7), "")]));
}

#[test]
fn a_job_that_ended_unseen_is_reported_once_with_its_log() {
    for (boot_id, status) in [("now", Some(0)), ("before", Some(3)), ("before", None)] {
        let mut machine = with_record(boot_id);
        machine.append(&format!("{PATH}.run"), status.map(closing).unwrap_or_default().as_bytes());
        // Another boot may have a process with the same pid and start.
        machine.spawn(21, 1, UID, "sshd");
        let mut first = Connection::new(Vec::new());
        assert_eq!([first.tick(&mut machine), first.tick(&mut machine)], [[], []]);
        assert_eq!(
            (first.points, first.codes()),
            (2, Vec::from_iter(status.map(|it| (Some(it), ""))))
        );

        let mut second = Connection::new(first.cursors);
        assert_eq!((second.tick(&mut machine).len(), second.points, second.exits.len()), (0, 0, 0));
    }
}

#[test]
fn the_exit_of_a_job_that_was_seen_before_a_reboot_names_that_boot() {
    let mut machine = with_record("before");
    machine.append(&format!("{PATH}.run"), closing(7).as_bytes());
    let seen = Cursor {
        path: format!("{PATH}.log"),
        writer: Some(id(21)),
        open: true,
        ..Cursor::default()
    };
    let mut connection = Connection::new(vec![seen]);
    assert_eq!(
        (connection.tick(&mut machine), connection.codes()),
        (vec![], vec![(Some(7), "before")])
    );
}

/// `/proc/PID/stat` with these of its fields, as proc(5) numbers them.
fn stat(state: &str, fields: &[(usize, u64)]) -> String {
    let field = |number| fields.iter().find(|it| it.0 == number).map_or(0, |it| it.1).to_string();
    format!("7 (a) b) {state} {}\n", Vec::from_iter((4..=52).map(field)).join(" "))
}

#[test]
fn only_a_zombie_has_a_status_and_only_for_those_who_may_see_it() {
    assert_eq!(
        ["S", "Z"].map(|state| zombie_status(&stat(state, &[(52, 1792)]))),
        [None, Some(1792)]
    );
    assert_eq!(
        [0, 140_000].map(|stack| will_show_status(&stat("S", &[(28, stack)]))),
        [false, true]
    );
}

#[test]
fn an_oom_kill_counts_until_the_process_has_been_seen_to_outlive_it() {
    for (flags, refreshes, expected) in [(0, 0, true), (0, 1, true), (0, 2, false), (4, 9, true)] {
        let files = |count: u32| {
            move |path: &str| match path {
                "/proc/vmstat" => format!("pgfault 9\noom_kill {count}\n"),
                "/proc/7/stat" => stat("R", &[(9, flags)]),
                _ => String::new(),
            }
        };
        let mut watch = OomWatch::new(7, oom_kills(&files(3)), &files(3));
        assert!(!watch.has_risen(&files(3)));
        (0..refreshes).for_each(|_| watch.refresh(oom_kills(&files(4)), &files(4)));
        assert_eq!(watch.has_risen(&files(4)), expected, "{flags} {refreshes}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_record_that_is_cut_anywhere_gives_no_wrong_status(
        name in r"(\nexit_code=0\n|=|\PC){1,8}",
        code in 1..256_u32,
        cut: prop::sample::Index,
    ) {
        let written = Record { name: Some(name.clone()), ..record("now") };
        let text = written.opening() + &closing(code);
        let whole = Record::parse(&text).unwrap();
        prop_assert_eq!(whole.exit.as_ref().and_then(|exit| exit.code), Some(code));
        prop_assert_eq!(Record { exit: None, ..whole }, Record { name: Some(name.replace('\n', " ")), ..written });
        let part = Record::parse(&text[..text.floor_char_boundary(cut.index(text.len()))]);
        prop_assert_eq!(part.and_then(|record| record.exit), None);
    }
}
