//! This host, as a `Machine`: system calls answer what the shared logic asks.

pub mod command;
mod files;
pub mod mounts;
pub mod proc;
mod walk;

use std::{convert::Infallible, env};

use futures_util::FutureExt;
use gpuwatch_core::{
    machine::{FileInfo, GpuUse, Identity, Listing, Login, Machine, OpenFiles, Read, ReadResult},
    process::ProcStat,
};

#[derive(Default)]
pub struct Local {
    pub files: files::HeldLogs,
}

impl Machine for Local {
    type Error = Infallible;

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, Infallible> {
        Ok(pids.iter().copied().filter_map(proc::stat).collect())
    }

    async fn identities(&mut self, pids: &[u32]) -> Result<Vec<Identity>, Infallible> {
        Ok(pids.iter().copied().filter_map(proc::identity).collect())
    }

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, Infallible> {
        Ok(pids.iter().copied().filter_map(proc::open_files).collect())
    }

    async fn gpu_users(&mut self, how: GpuUse, pids: &[u32]) -> Result<Vec<u32>, Infallible> {
        Ok(pids.iter().copied().filter(|pid| proc::uses(how, *pid)).collect())
    }

    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, Infallible> {
        Ok(listings.iter().map(walk::list).collect())
    }

    async fn read(&mut self, reads: &[Read]) -> Result<Vec<ReadResult>, Infallible> {
        Ok(reads.iter().map(|read| self.files.read(read)).collect())
    }

    async fn output(&mut self, argv: &[&str]) -> Result<Option<String>, Infallible> {
        Ok(command::quick(argv))
    }
}

/// Runs shared logic against [`Local`], whose calls block rather than wait, and never fail.
pub fn run<T>(logic: impl Future<Output = Result<T, Infallible>>) -> T {
    let Ok(value) = complete(logic);
    value
}

/// The same for logic that also sends reports, which can fail.
pub fn complete<T>(logic: impl Future<Output = T>) -> T {
    logic.now_or_never().expect("a call to Local is always ready")
}

pub fn login() -> Login {
    Login {
        uid: rustix::process::geteuid().as_raw(),
        home: env::var("HOME").unwrap_or_default(),
        boot_id: proc::text("/proc/sys/kernel/random/boot_id").trim().into(),
        host_name: rustix::system::uname().nodename().to_string_lossy().into(),
    }
}
