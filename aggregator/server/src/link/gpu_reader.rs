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

#[derive(Default, PartialEq)]
pub(super) struct SharedGpus {
    /// The pids mean nothing in any other boot.
    pub boot_id: String,
    pub gpus: LentGpus,
}

impl GpuReaderRole {
    pub fn try_lock(&self) -> Option<ReaderLock> {
        self.reader_lock.clone().try_lock_owned().ok()
    }

    pub async fn lock(&self) -> ReaderLock {
        self.reader_lock.clone().lock_owned().await
    }

    pub fn share(&self, boot_id: &str, gpus: &[GpuReading]) {
        let holder =
            |it: &GpuProcess| GpuProcess { pid: it.pid, kind: it.kind, ..GpuProcess::default() };
        let holders = |gpu: &GpuReading| GpuReading {
            index: gpu.index,
            processes: gpu.processes.iter().map(holder).collect(),
            ..GpuReading::default()
        };
        let gpus = LentGpus { gpus: gpus.iter().map(holders).collect() };
        let shared = SharedGpus { boot_id: boot_id.into(), gpus };
        self.shared.send_if_modified(|old| std::mem::replace(old, shared) != *old);
    }

    pub fn subscribe(&self) -> watch::Receiver<SharedGpus> {
        let mut updates = self.shared.subscribe();
        updates.mark_changed();
        updates
    }
}
