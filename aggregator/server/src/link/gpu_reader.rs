//! When several accounts on a host are enrolled, only one reads the GPUs. It passes the GPU
//! processes' pids to the others, so that each can tell which of its own jobs hold GPUs.

use std::sync::Arc;

use gpuwatch_proto::{GpuProcess, GpuReading, LentGpus};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

#[derive(Clone, Default)]
pub(super) struct GpuReaderRole {
    reader_lock: Arc<Mutex<()>>,
    shared: watch::Sender<SharedGpus>,
}

/// The right to read the GPUs.
pub(super) type ReaderLock = OwnedMutexGuard<()>;

type Processes = Vec<(u32, i32)>;

#[derive(Default, PartialEq)]
pub(super) struct SharedGpus {
    /// The pids mean nothing in any other boot.
    pub boot_id: String,
    /// Each GPU's index, with the pid and the kind of each of its processes.
    gpus: Vec<(Option<u32>, Processes)>,
}

impl SharedGpus {
    pub fn lent(&self) -> LentGpus {
        let process = |&(pid, kind): &_| GpuProcess { pid, kind, ..GpuProcess::default() };
        let gpus = self.gpus.iter().map(|(index, processes)| GpuReading {
            index: *index,
            processes: processes.iter().map(process).collect(),
            ..GpuReading::default()
        });
        LentGpus { gpus: gpus.collect() }
    }
}

impl GpuReaderRole {
    pub fn try_lock(&self) -> Option<ReaderLock> {
        self.reader_lock.clone().try_lock_owned().ok()
    }

    pub async fn lock(&self) -> ReaderLock {
        self.reader_lock.clone().lock_owned().await
    }

    pub fn share(&self, boot_id: &str, gpus: &[GpuReading]) {
        let processes =
            |gpu: &GpuReading| gpu.processes.iter().map(|it| (it.pid, it.kind)).collect();
        let gpus = gpus.iter().map(|gpu| (gpu.index, processes(gpu))).collect();
        let shared = SharedGpus { boot_id: boot_id.into(), gpus };
        self.shared.send_if_modified(|old| std::mem::replace(old, shared) != *old);
    }

    pub fn subscribe(&self) -> watch::Receiver<SharedGpus> {
        let mut updates = self.shared.subscribe();
        updates.mark_changed();
        updates
    }
}
