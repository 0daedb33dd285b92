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

use gpuwatch_core::gpu::{DriverCall, GpuQuery, GpuWatch, Output};
use gpuwatch_proto::{GpuSample, Start};

use self::helper::Helper;
pub use self::tool::end_calls;
use crate::clock::steady;

/// A poller, and the outputs of its query.
type QueryOutputs = (usize, Vec<Output>);

pub struct Gpus {
    watch: GpuWatch,
    pollers: Vec<SyncSender<GpuQuery>>,
    answers: Receiver<QueryOutputs>,
}

impl Gpus {
    pub fn spawn(start: &Start) -> io::Result<Self> {
        let watch = GpuWatch::new(start, true);
        let (answer, answers) = mpsc::sync_channel(watch.marks().count());
        let mut pollers = Vec::new();
        for mark in watch.marks() {
            let ((poller, queries), answer) = (mpsc::sync_channel(1), answer.clone());
            thread::Builder::new().name(mark.into()).spawn(move || serve(&queries, &answer))?;
            pollers.push(poller);
        }
        Ok(Self { watch, pollers, answers })
    }

    /// Starts a reading, where the last is not still under way.
    pub fn ask(&mut self) {
        while let Ok(late) = self.answers.try_recv() {
            self.take(late);
        }
        for query in self.watch.begin(steady()) {
            self.send(query);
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

    fn take(&mut self, (poller, outputs): QueryOutputs) {
        if let Some(query) = self.watch.finish(poller, outputs, steady()) {
            self.send(query);
        }
    }

    fn send(&self, query: GpuQuery) {
        // A poller has one query at a time, and its thread ends only when this is dropped.
        let _ = self.pollers[query.poller].send(query);
    }
}

fn serve(queries: &Receiver<GpuQuery>, answers: &SyncSender<QueryOutputs>) {
    let mut helper = Helper::default();
    while let Ok(GpuQuery { poller, mark, calls }) = queries.recv() {
        let outputs = calls.iter().map(|call| match call {
            DriverCall::AwaitStuck => stuck::outlast(mark),
            DriverCall::Nvml => helper.ask(mark),
            DriverCall::Run(argv) => tool::find_and_run(argv, mark),
            DriverCall::Files(globs) => sysfs::read(globs),
        });
        let _ = answers.send((poller, outputs.collect()));
    }
}
