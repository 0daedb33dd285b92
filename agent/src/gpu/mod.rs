//! Reads the GPUs from the best source that works, on a thread that is allowed to hang.

mod helper;
mod smi;

use std::{
    io,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};

use gpuwatch_core::gpu::LatestSample;
use gpuwatch_proto::GpuSample;

use self::{helper::Helper, smi::Smi};
use crate::clock::steady;

/// How often a source that failed is tried again.
const RETRY: Duration = Duration::from_secs(30);

pub struct Gpus {
    requests: SyncSender<()>,
    answers: Receiver<GpuSample>,
    latest: LatestSample,
}

impl Gpus {
    pub fn spawn() -> io::Result<Self> {
        let (requests, asked) = mpsc::sync_channel(1);
        let (answer, answers) = mpsc::sync_channel(1);
        thread::Builder::new().name("gpu".into()).spawn(move || {
            let mut sources = Sources::default();
            while asked.recv().is_ok() && answer.send(sources.sample()).is_ok() {}
        })?;
        Ok(Self { requests, answers, latest: LatestSample::default() })
    }

    /// Starts a reading, unless one is still under way.
    pub fn ask(&mut self) {
        if let Ok(late) = self.answers.try_recv() {
            self.latest.finish(late);
        }
        if self.latest.begin(steady()) {
            // The thread ends only with the process.
            let _ = self.requests.send(());
        }
    }

    /// Waits a little for that reading, and otherwise gives what is known.
    pub fn sample(&mut self, interval: Duration) -> GpuSample {
        if let Ok(answer) = self.answers.recv_timeout(self.latest.wait(interval, steady())) {
            self.latest.finish(answer);
        }
        self.latest.current(steady())
    }
}

#[derive(Default)]
struct Sources {
    helper: Option<Helper>,
    /// Why there is no helper.
    helper_failure: Option<String>,
    next_helper_try: Duration,
    smi: Smi,
}

impl Sources {
    fn sample(&mut self) -> GpuSample {
        if self.helper.is_some() || steady() >= self.next_helper_try {
            match self.ask_helper() {
                Ok(sample) => return sample,
                Err(why) => {
                    (self.helper_failure, self.next_helper_try) = (Some(why), steady() + RETRY)
                }
            }
        }
        GpuSample { source_reason: self.helper_failure.clone(), ..self.smi.sample() }
    }

    fn ask_helper(&mut self) -> Result<GpuSample, String> {
        // One that has worked gets a fresh start at once: it may only have been killed.
        if let Some(Ok((helper, sample))) = self.helper.take().map(Helper::sample) {
            self.helper = Some(helper);
            return Ok(sample);
        }
        let (helper, sample) = Helper::start()?.sample()?;
        self.helper = Some(helper);
        Ok(sample)
    }
}
