//! Makes the GPU sources' calls, on a thread for each driver that is allowed to hang.

mod helper;
mod stuck;
pub mod sysfs;
mod tool;

use std::{
    io,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use gpuwatch_core::gpu::{Call, Errand, GpuWatch, Output};
use gpuwatch_proto::{GpuSample, Start};

use self::helper::Helper;
pub use self::tool::end_calls;
use crate::clock::steady;

/// A lane, and the outputs of its errand.
type Answer = (usize, Vec<Output>);

pub struct Gpus {
    watch: GpuWatch,
    lanes: Vec<SyncSender<Errand>>,
    answers: Receiver<Answer>,
}

impl Gpus {
    pub fn spawn(start: &Start) -> io::Result<Self> {
        let watch = GpuWatch::new(start, true);
        let (answer, answers) = mpsc::sync_channel(watch.marks().count());
        let mut lanes = Vec::new();
        for mark in watch.marks() {
            let ((lane, errands), answer) = (mpsc::sync_channel(1), answer.clone());
            thread::Builder::new().name(mark.into()).spawn(move || serve(&errands, &answer))?;
            lanes.push(lane);
        }
        Ok(Self { watch, lanes, answers })
    }

    /// Starts a reading, where the last is not still under way.
    pub fn ask(&mut self) {
        while let Ok(late) = self.answers.try_recv() {
            self.take(late);
        }
        for errand in self.watch.begin(steady()) {
            self.send(errand);
        }
    }

    /// Waits a little for that reading, and otherwise gives what is known.
    pub fn sample(&mut self, interval: Duration) -> GpuSample {
        let began = steady();
        let left =
            |watch: &GpuWatch| (began + watch.wait(interval, began)).saturating_sub(steady());
        while let Ok(answer) = self.answers.recv_timeout(left(&self.watch)) {
            self.take(answer);
        }
        self.watch.current(steady())
    }

    pub fn next_reading(&self, planned: Duration) -> Duration {
        self.watch.next_reading(planned, steady())
    }

    fn take(&mut self, (lane, outputs): Answer) {
        if let Some(errand) = self.watch.finish(lane, outputs, steady()) {
            self.send(errand);
        }
    }

    fn send(&self, errand: Errand) {
        // A lane has one errand at a time, and its thread ends only when this is dropped.
        let _ = self.lanes[errand.lane].send(errand);
    }
}

fn serve(errands: &Receiver<Errand>, answers: &SyncSender<Answer>) {
    let mut helper = Helper::default();
    while let Ok(Errand { lane, mark, calls }) = errands.recv() {
        let outputs = calls.iter().map(|call| match call {
            Call::AwaitStuck => stuck::outlast(mark),
            Call::Nvml => helper.ask(mark),
            Call::Run(argv) => tool::find_and_run(argv, mark),
            Call::Files(globs) => sysfs::read(globs),
        });
        let _ = answers.send((lane, outputs.collect()));
    }
}
