//! The tailer against a model: whatever happens to a log, the points that are
//! stored are the lines that were written.

use std::sync::Arc;

use gpuwatch_core::{
    discover::log_notes,
    logs::Logs,
    machine::{Login, Machine, Now, ReadLimit, ReadResult, Refusal},
    tail::{Tail, Writer, estimated_times},
};
use gpuwatch_proto::{Cursor, LogBatch, ProcessId, Start};
use proptest::prelude::*;
use prost::Message;

use crate::fake::{Fake, UID, run};

const LOG: &str = "/logs/train.log";
const JOB: ProcessId = ProcessId { pid: 7, start_ticks: 7, from_slurm: false };

fn writer() -> Writer {
    Writer { id: JOB, path: LOG.into(), ..Writer::default() }
}

#[derive(Clone, Debug)]
enum Action {
    /// Writes this many bytes of the endless log, so lines and characters are cut anywhere.
    Write(usize),
    /// Reads at most this many bytes.
    Read(usize),
    FailedRead,
    /// The aggregator stores this many of the batches that are on their way.
    Commit(usize),
    /// The rest are lost, and reading resumes from the stored cursor.
    Crash,
    /// The same, with a parser of another version.
    Upgrade,
    /// The writer goes on in the renamed file for this many bytes before it reopens the log.
    Rename(usize),
    /// With a hole, as a writer without O_APPEND leaves one.
    CopyTruncate {
        hole: bool,
    },
    /// Loss is unavoidable unless the log has been read and stored, so that is done first.
    DeleteAndRemake,
    Wait(u64),
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        6 => (1..400_usize).prop_map(Action::Write),
        6 => (1..600_usize).prop_map(Action::Read),
        1 => Just(Action::FailedRead),
        3 => (1..4_usize).prop_map(Action::Commit),
        2 => Just(Action::Crash),
        1 => Just(Action::Upgrade),
        1 => (0..100_usize).prop_map(Action::Rename),
        1 => any::<bool>().prop_map(|hole| Action::CopyTruncate { hole }),
        1 => Just(Action::DeleteAndRemake),
        2 => (0..3000_u64).prop_map(Action::Wait),
    ]
}

struct World {
    machine: Fake,
    tail: Tail,
    /// What is left of the line that is being written, and its step.
    unwritten: Vec<u8>,
    step: u64,
    in_flight: Vec<LogBatch>,
    cursor: Cursor,
    stored: Vec<u64>,
}

impl World {
    fn new() -> Self {
        let tail = Tail::new(LOG, Arc::default());
        let cursor = tail.cursor();
        Self {
            machine: Fake::default(),
            tail,
            unwritten: Vec::new(),
            step: 0,
            in_flight: Vec::new(),
            cursor,
            stored: Vec::new(),
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Write(count) => self.write(LOG, count),
            Action::Read(limit) => self.read(limit, None),
            Action::FailedRead => self.read(100, Some(Refusal::Failed("EIO".into()))),
            Action::Commit(count) => self.commit(count),
            Action::Crash => {
                self.in_flight.clear();
                self.tail = Tail::resume(self.cursor.clone(), Arc::default());
            }
            Action::Upgrade => {
                self.cursor.parser = vec![1];
                self.act(Action::Crash);
            }
            Action::Rename(late) => {
                let old = self.make_room();
                self.machine.rename(LOG, &old);
                self.machine.append(LOG, b"");
                self.read(1000, None);
                self.write(&old, late);
                self.finish_line(&old);
                self.write(LOG, 20);
            }
            Action::CopyTruncate { hole } => {
                self.finish_line(LOG);
                let copy = self.make_room();
                let bytes = std::mem::take(&mut self.machine.files.get_mut(LOG).unwrap().bytes);
                self.machine.append(&copy, &bytes);
                self.machine.append(LOG, &vec![0; if hole { bytes.len() } else { 0 }]);
                self.write(LOG, 20);
            }
            Action::DeleteAndRemake => {
                self.settle();
                self.machine.files.remove(LOG);
                self.write(LOG, 20);
                self.settle();
            }
            Action::Wait(milliseconds) => self.machine.time += milliseconds,
        }
    }

    fn write(&mut self, path: &str, count: usize) {
        for _ in 0..count {
            if self.unwritten.is_empty() {
                self.step += 1;
                let end = ["\n", "\r\n"][self.step as usize % 2];
                self.unwritten = format!("step={0} 损失={0}.5{end}", self.step).into();
            }
            self.machine.append(path, &[self.unwritten.remove(0)]);
        }
    }

    fn finish_line(&mut self, path: &str) {
        self.write(path, self.unwritten.len());
    }

    /// Shifts the old parts up, as logrotate does, and returns the name that this frees.
    fn make_room(&mut self) -> String {
        for part in (1..self.machine.files.len()).rev() {
            self.machine.rename(&format!("{LOG}.{part}"), &format!("{LOG}.{}", part + 1));
        }
        format!("{LOG}.1")
    }

    fn read(&mut self, limit: usize, refusal: Option<Refusal>) {
        let (read, clock) = (self.tail.request(limit), self.machine.clock());
        let answer = run(self.machine.read(std::slice::from_ref(&read))).remove(0);
        let answer = refusal.map_or(answer, ReadResult::Refused);
        self.in_flight.extend(run(self.tail.absorb(&mut self.machine, (&read, answer), clock)));
    }

    fn commit(&mut self, count: usize) {
        for batch in self.in_flight.drain(..count.min(self.in_flight.len())) {
            for sample in &batch.samples {
                assert_eq!(sample.value, sample.step.unwrap() as f64 + 0.5);
                self.stored.extend(sample.step);
            }
            self.cursor = batch.cursor.unwrap();
        }
    }

    fn settle(&mut self) {
        self.finish_line(LOG);
        let is_behind = |_| {
            self.read(4096, None);
            self.tail.is_behind()
        };
        assert!(!(0..1000).all(is_behind), "it never catches up");
        self.commit(usize::MAX);
    }
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn no_point_is_lost_or_repeated(actions in prop::collection::vec(action(), 0..40)) {
        let mut world = World::new();
        world.write(LOG, 1);
        world.settle();
        actions.into_iter().for_each(|action| world.act(action));
        world.settle();
        prop_assert_eq!(world.stored, Vec::from_iter(1..=world.step));
    }

    #[test]
    fn a_log_that_is_filled_with_nuls_and_written_over_loses_no_point(
        steps in prop::collection::vec((0..300_usize, 1..600_usize, any::<bool>()), 0..20),
        is_utf16: bool,
    ) {
        let text = String::from_iter((1..=100).map(|step| format!("step={step} loss={step}.5\n")));
        let text: Vec<u8> = match is_utf16 {
            true => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            false => text.into(),
        };
        let (mut world, mut written) = (World::new(), 0);
        world.machine.append(LOG, &[0; 20_000]);
        for (count, limit, crashes) in steps.into_iter().chain([(text.len(), 100, false)]) {
            written = (written + 2 * count).min(text.len());
            world.machine.files.get_mut(LOG).unwrap().bytes[..written].copy_from_slice(&text[..written]);
            world.machine.time += 3000;
            world.read(limit, None);
            world.act(if crashes { Action::Crash } else { Action::Commit(9) });
        }
        world.settle();
        prop_assert_eq!(world.stored, Vec::from_iter(1..=100));
        prop_assert_eq!((world.cursor.generation, world.cursor.padded_size), (0, Some(20_000)));
    }

    #[test]
    fn no_cursor_makes_it_panic(offset: u64, anchor_end: u64, parser: Vec<u8>, small: bool) {
        let (offset, anchor_end) = if small { (offset % 99, anchor_end % 99) } else { (offset, anchor_end) };
        let mut world = World::new();
        world.write(LOG, 50);
        world.tail = Tail::resume(Cursor { offset, anchor_end, parser, ..world.cursor.clone() }, Arc::default());
        prop_assert!(world.tail.request(100).limit.bytes() < 10_000);
        world.read(100, None);
        prop_assert!(world.in_flight.iter().all(|batch| batch.samples.len() <= 3));
    }
}

#[test]
fn a_last_line_with_no_newline_is_read_once_its_job_is_gone() {
    let mut world = World::new();
    world.machine.append(LOG, b"step=1 loss=1.5\nstep=2 loss=2.5");
    world.tail.set_writers(vec![writer()], true);
    world.settle();
    assert_eq!(world.stored, [1]);
    world.tail.set_writers(Vec::new(), false);
    world.settle();
    assert_eq!(world.stored, [1, 2]);
    assert!(world.tail.is_done() && !world.cursor.open);
}

#[test]
fn a_new_file_is_not_credited_to_a_job_that_has_just_died() {
    let mut world = World::new();
    world.tail.set_writers(vec![writer()], true);
    world.write(LOG, 100);
    world.settle();

    world.machine.files.remove(LOG);
    world.machine.append(LOG, b"step=1 loss=1.5\nstep=2 loss=2");
    for _ in 0..2 {
        // The list of jobs is a moment old, and still has it.
        world.tail.set_writers(vec![writer()], true);
        world.read(100, None);
    }
    let last = world.in_flight.pop().unwrap();
    assert_eq!((last.samples.len(), last.job, last.cursor.unwrap().generation), (1, None, 1));
}

#[test]
fn a_flood_travels_in_small_batches_and_starves_no_other_log() {
    let mut machine = Fake::default();
    let flood: String =
        (0..20_000).map(|step| format!("step={step} a=1 b=2 c=3 d=4 loss=5\n")).collect();
    machine.append("/logs/flood.log", flood.as_bytes());
    machine.append("/logs/quiet.log", b"step=1 loss=1\n");
    let start = Start { logs: vec!["/logs/*.log".into()], ..Start::default() };
    let mut logs = Logs::new(start, Login { uid: UID, ..Login::default() });
    let now = Now { steady: Default::default(), clock: machine.clock() };
    run(logs.update(&mut machine, (Vec::new(), &Default::default()), now));

    let mut batches = Vec::new();
    for request in logs.requests(256 << 10, |_| true) {
        let answer = run(machine.read(std::slice::from_ref(&request.read))).remove(0);
        batches.extend(run(logs.absorb(&mut machine, (&request, answer), now.clock)));
    }
    assert!(logs.is_behind());
    assert!(batches.len() > 10 && batches.iter().all(|batch| batch.encoded_len() <= 64_000));
    assert_eq!(batches.pop().unwrap().cursor.unwrap().path, "/logs/quiet.log");
}

#[test]
fn a_log_that_outruns_its_reader_says_so_once_its_past_is_read() {
    let (mut world, megabyte) = (World::new(), "chatter\n".repeat(1 << 17));
    let mut notes_after = |written: usize, read: usize| {
        world.machine.append(LOG, megabyte.repeat(written).as_bytes());
        (0..2 * read).for_each(|_| world.read(512 << 10, None));
        log_notes(&world.in_flight.pop().unwrap().summary.unwrap()).concat()
    };
    assert_eq!(notes_after(3, 1), "");
    assert_eq!(notes_after(4, 2), "it grows faster than it is read, and is 4 MB ahead");
    assert_eq!(notes_after(0, 4), "");
}

#[test]
fn no_read_is_longer_than_the_bound() {
    assert_eq!(ReadLimit::new(u64::MAX).bytes(), 1 << 20);
}

#[test]
fn the_end_of_a_large_log_is_read_in_small_pieces_also_after_a_crash() {
    let mut world = World::new();
    world.machine.append(LOG, &vec![0; 70 << 20]);
    world.machine.append(LOG, b"\nstep=1 loss=1.5\n");
    world.read(1 << 16, None);
    assert!(world.tail.request(100).limit.bytes() < 1000);
    world.commit(1);
    world.act(Action::Crash);
    assert!(world.cursor.skipped_bytes > 0 && world.tail.request(100).limit.bytes() < 1000);
    while world.tail.is_behind() {
        world.read(1 << 19, None);
    }
    world.settle();
    assert_eq!(world.stored, [1]);
}

#[test]
fn a_large_log_that_is_replaced_before_any_of_its_end_is_read_starts_over() {
    let mut world = World::new();
    world.machine.append(LOG, &vec![b'\n'; 65 << 20]);
    world.read(100, None);
    world.machine.files.get_mut(LOG).unwrap().bytes = "step=1 loss=1.5\n".into();
    world.settle();
    assert_eq!(world.stored, [1]);
}

#[test]
fn reading_resumes_within_a_line_that_is_longer_than_any_read() {
    let mut world = World::new();
    world.machine.append(LOG, b"step=1 loss=1.5\nstep=2 ");
    world.machine.append(LOG, &vec![0; 3 << 20]);
    world.machine.append(LOG, b"loss=2");
    world.settle();
    world.act(Action::Crash);
    world.machine.append(LOG, b".5\n");
    world.settle();
    assert_eq!((&world.stored[..], world.cursor.generation), (&[1, 2][..], 0));
}

#[test]
fn a_padded_log_is_read_from_its_start_however_large_and_left_when_rotated() {
    let mut world = World::new();
    world.machine.append(LOG, b"step=1 loss=1.5\n");
    world.machine.append(LOG, &vec![0; 65 << 20]);
    world.settle();
    assert!(world.tail.request(1 << 19).limit.bytes() < 5000, "it waits with short reads");
    world.machine.rename(LOG, &format!("{LOG}.1"));
    world.machine.append(LOG, b"step=2 loss=2.5\n");
    world.settle();
    assert_eq!(world.stored, [1, 2]);
}

#[test]
fn the_lines_that_a_job_has_already_written_are_dated_from_its_start_and_later_ones_are_not() {
    let (mut machine, mut tail) =
        (Fake { time: 1_300_000, ..Fake::default() }, Tail::new(LOG, Arc::default()));
    machine.append(LOG, b"step=1 loss=3\nstep=2 loss=2\nstep=3 loss=1\n");
    machine.time += 60_000;
    tail.set_writers(vec![Writer { start_time: Some(1000.0), ..writer() }], true);
    let mut read = |machine: &mut Fake, limit| {
        let (request, clock) = (tail.request(limit), machine.clock());
        let answer = run(machine.read(std::slice::from_ref(&request))).remove(0);
        let batches = run(tail.absorb(machine, (&request, answer), clock));
        Vec::from_iter(batches.iter().flat_map(estimated_times).map(|it| it.map(f64::round)))
    };
    assert_eq!(read(&mut machine, 30), [Some(1100.0), Some(1200.0)]);
    machine.append(LOG, b"step=4 loss=0\n");
    assert_eq!(read(&mut machine, 100), [Some(1300.0), None]);
}

#[test]
fn a_cause_leaves_the_host_with_its_secrets_masked() {
    let mut world = World::new();
    world.machine.time = 1_798_200_000_000;
    world.machine.append(LOG, b"09:00:00 [rank2]: ValueError: bad api_key=abcdef123456\n");
    world.read(100, None);
    let cause = world.in_flight.remove(0).summary.unwrap().cause.unwrap();
    assert_eq!(cause.text, "09:00:00 [rank2]: ValueError: bad api_key=***");
    assert_eq!((cause.offset, cause.rank, cause.time), (Some(0), Some(2), Some(1_798_189_200.0)));
}

#[test]
fn a_lost_state_is_rebuilt_in_silence_and_keeps_the_header_of_any_size_of_file() {
    for filler in [0, 65 << 20] {
        let mut world = World::new();
        world.machine.append(LOG, b"step,loss\n1,1.5\n");
        world.settle();
        world.machine.append(LOG, &vec![0; filler]);
        world.machine.append(LOG, b"\n2,2.5\n3,");
        let read_all = |world: &mut World| {
            (0..).find(|_| {
                world.read(1 << 19, None);
                !world.tail.is_behind()
            })
        };
        read_all(&mut world);
        world.commit(usize::MAX);
        world.act(Action::Upgrade);
        world.machine.append(LOG, b"3.5\n");
        read_all(&mut world);
        let progress = |batch: &LogBatch| batch.summary.clone()?.progress.map(|it| it.current);
        assert!(world.in_flight.iter().all(|batch| progress(batch) >= Some(2)));
        world.commit(usize::MAX);
        assert_eq!(world.stored, [1, 2, 3]);
    }
}

#[test]
fn the_header_of_thousands_of_columns_is_in_no_cursor_and_yet_survives_a_crash() {
    let mut world = World::new();
    let row = |step: u32| format!("{step}{}\n", format!(",{step}.5").repeat(3000));
    let names = String::from_iter((0..3000).map(|at| format!(",layer{at}/norm")));
    world.machine.append(LOG, format!("step{names}\n{}", row(1)).as_bytes());
    world.settle();
    assert!(world.cursor.encoded_len() < 1000);
    world.act(Action::Crash);
    world.machine.append(LOG, row(2).as_bytes());
    world.settle();
    assert_eq!(world.stored, [[1; 3000], [2; 3000]].concat());
}
