//! The links to one host. One of them reads the GPUs, and lends the others what it sees there,
//! so that each can tell which of its own account's jobs hold GPUs.

use std::sync::Arc;

use gpuwatch_proto::{GpuProcess, GpuReading, LentGpus};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

#[derive(Clone, Default)]
pub(super) struct Crew {
    post: Arc<Mutex<()>>,
    loan: watch::Sender<Loan>,
}

/// The right to read the GPUs.
pub(super) type Post = OwnedMutexGuard<()>;

#[derive(Default, PartialEq)]
pub(super) struct Loan {
    /// The pids mean nothing in any other boot.
    pub boot_id: String,
    pub gpus: LentGpus,
}

impl Crew {
    pub fn take_post(&self) -> Option<Post> {
        self.post.clone().try_lock_owned().ok()
    }

    pub async fn wait_for_post(&self) -> Post {
        self.post.clone().lock_owned().await
    }

    pub fn lend(&self, boot_id: &str, gpus: &[GpuReading]) {
        let holder =
            |it: &GpuProcess| GpuProcess { pid: it.pid, kind: it.kind, ..GpuProcess::default() };
        let holders = |gpu: &GpuReading| GpuReading {
            index: gpu.index,
            processes: gpu.processes.iter().map(holder).collect(),
            ..GpuReading::default()
        };
        let gpus = LentGpus { gpus: gpus.iter().map(holders).collect() };
        let loan = Loan { boot_id: boot_id.into(), gpus };
        self.loan.send_if_modified(|old| std::mem::replace(old, loan) != *old);
    }

    pub fn borrow(&self) -> watch::Receiver<Loan> {
        let mut loans = self.loan.subscribe();
        loans.mark_changed();
        loans
    }
}
