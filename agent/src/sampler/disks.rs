//! Probes each mount on a short-lived thread, since a dead one never answers.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

use gpuwatch_core::host::{DiskWatch, MOUNTS, Usage};
use gpuwatch_proto::Disks;

use crate::{clock::steady, local::proc};

type Probed = (String, Result<Usage, String>);

pub(super) struct DiskProbes {
    watch: DiskWatch,
    /// Bounded by the watch, which allows one probe a mount.
    answers: (Sender<Probed>, Receiver<Probed>),
}

impl Default for DiskProbes {
    fn default() -> Self {
        Self { watch: DiskWatch::default(), answers: mpsc::channel() }
    }
}

impl DiskProbes {
    pub fn ask(&mut self) {
        if !self.watch.is_due(steady()) {
            return;
        }
        for mount in self.watch.begin(&proc::text(MOUNTS), steady()) {
            let (answers, probed) = (self.answers.0.clone(), mount.clone());
            let probe = move || answers.send((probed.clone(), usage(&probed)));
            if let Err(error) = thread::Builder::new().name("disk".into()).spawn(probe) {
                self.watch.finish(&mount, Err(error.to_string()));
            }
        }
    }

    pub fn changes(&mut self) -> Option<Disks> {
        for (mount, usage) in self.answers.1.try_iter() {
            self.watch.finish(&mount, usage);
        }
        self.watch.changes(steady())
    }
}

fn usage(mount: &str) -> Result<Usage, String> {
    let stat = rustix::fs::statvfs(mount).map_err(|error| error.to_string())?;
    let bytes = |blocks: u64| blocks.saturating_mul(stat.f_frsize);
    Ok(Usage {
        total_bytes: bytes(stat.f_blocks),
        used_bytes: bytes(stat.f_blocks.saturating_sub(stat.f_bfree)),
        available_bytes: bytes(stat.f_bavail),
    })
}
