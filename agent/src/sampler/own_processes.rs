//! The account's own processes, kept current at a cost that does not grow with the host's.
//!
//! The kernel gives out pids in order and says which was the last, so new processes are found
//! without listing /proc. A slow sweep of all the others catches whatever that misses.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    ops::Bound,
    os::unix::fs::MetadataExt,
};

use gpuwatch_core::process::ProcStat;

use crate::local::proc;

/// A new process is read at this many ticks in a row, as it may yet `exec` or change account.
const NEW_TICKS: usize = 3;
/// With more new pids than this, it is quicker to list them than to try each.
const MAX_TRIED_PIDS: u32 = 512;
/// Our other processes take turns, each at every so many ticks while they are few.
const OWN_PERIOD: usize = 3;
const MAX_OWN_A_TICK: usize = 24;
/// The sweep looks at this many processes at a tick, and starts again no sooner than this.
const SWEPT_A_TICK: usize = 8;
const SWEEP_TICKS: u32 = 60;

#[derive(Default)]
pub(super) struct OwnProcesses {
    uid: u32,
    known: BTreeMap<u32, ProcStat>,
    /// The last of them to have had its turn.
    turn: u32,
    last_pid: Option<u32>,
    /// The pids that were new at each of the last ticks.
    new: VecDeque<Vec<u32>>,
    /// In order, as of the last listing.
    listed: Vec<u32>,
    swept: usize,
    ticks_since_sweep: u32,
}

impl OwnProcesses {
    pub fn new(uid: u32) -> Self {
        Self { uid, ..Self::default() }
    }

    /// The account's processes and the `watched` ones, of which the latter are fresh.
    pub fn stats(&mut self, watched: &BTreeSet<u32>) -> Vec<ProcStat> {
        let (new, swept) = (self.find_new(), self.sweep());
        self.new.truncate(NEW_TICKS - 1);
        self.new.push_front(new);
        let mut due = watched.clone();
        due.extend(self.new.iter().flatten().copied().chain(swept));
        due.extend(self.take_turns());
        for pid in due {
            let is_wanted = watched.contains(&pid) || owner(pid) == Some(self.uid);
            match is_wanted.then(|| proc::stat(pid)).flatten() {
                Some(stat) => self.known.insert(pid, stat),
                None => self.known.remove(&pid),
            };
        }
        self.known.values().cloned().collect()
    }

    fn find_new(&mut self) -> Vec<u32> {
        let before = std::mem::replace(&mut self.last_pid, proc::last_pid());
        match before.zip(self.last_pid) {
            Some((before, last)) if (before..=before + MAX_TRIED_PIDS).contains(&last) => {
                (before + 1..=last).filter(|pid| proc::is_process(*pid)).collect()
            }
            _ => {
                let before = std::mem::replace(&mut self.listed, list());
                let new = self.listed.iter().filter(|pid| before.binary_search(pid).is_err());
                new.copied()
                    .filter(|pid| !before.is_empty() || owner(*pid) == Some(self.uid))
                    .collect()
            }
        }
    }

    fn sweep(&mut self) -> Vec<u32> {
        self.ticks_since_sweep += 1;
        if self.swept >= self.listed.len() && self.ticks_since_sweep >= SWEEP_TICKS {
            (self.listed, self.swept, self.ticks_since_sweep) = (list(), 0, 0);
        }
        let next = Vec::from_iter(self.listed.iter().skip(self.swept).take(SWEPT_A_TICK).copied());
        self.swept += next.len();
        next
    }

    fn take_turns(&mut self) -> Vec<u32> {
        let later = self.known.range((Bound::Excluded(self.turn), Bound::Unbounded));
        let count = self.known.len().div_ceil(OWN_PERIOD).min(MAX_OWN_A_TICK);
        let pids = Vec::from_iter(later.chain(&self.known).take(count).map(|(pid, _)| *pid));
        self.turn = pids.last().copied().unwrap_or(0);
        pids
    }
}

/// The kernel lists them in order.
fn list() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn owner(pid: u32) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}
