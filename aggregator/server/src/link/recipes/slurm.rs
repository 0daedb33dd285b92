//! The queries of Slurm, which run in the shell's background.

use gpuwatch_core::{machine::Now, slurm::SlurmWatch};
use gpuwatch_deploy::marker;
use gpuwatch_proto::{AskSlurm, SlurmReport};

use super::{background::Background, script};
use crate::clock::steady;

/// It follows each field of a job, and a line of stderr is cut at 1,024 bytes.
const MARKER_CHARS: usize = 10;

pub struct Slurm {
    pub watch: SlurmWatch,
    pub is_installed: bool,
    /// Of the query that is under way.
    tag: Option<u64>,
}

impl Slurm {
    /// `ask` is `None` on a host with no Slurm.
    pub fn new(ask: Option<AskSlurm>, uid: u32) -> Self {
        Self { watch: SlurmWatch::new(ask, uid, steady()), is_installed: ask.is_some(), tag: None }
    }

    /// The step that starts a query, if one is due.
    pub fn ask(&mut self, background: &mut Background) -> String {
        let short_marker = || marker().chars().take(MARKER_CHARS).collect();
        let Some(argv) = self.watch.begin(steady(), short_marker) else { return String::new() };
        self.tag.into_iter().for_each(|stuck| background.forget(stuck));
        script::background(*self.tag.insert(background.start()), &argv)
    }

    pub fn poll(&mut self, background: &mut Background, now: Now) -> Option<SlurmReport> {
        self.watch.poll(self.tag.and_then(|tag| background.output(tag)), now)
    }
}
