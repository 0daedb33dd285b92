//! The account's own processes, kept current without reading all of /proc at every tick.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
};

use gpuwatch_core::process::ProcStat;

use crate::local::proc;

/// A new process is read at this many ticks in a row, as it may yet `exec` or change account.
const NEW_TICKS: u32 = 3;
/// After that, one of ours is read at every so many ticks, and anyone else's more rarely.
const OWN_PERIOD: u32 = 3;
const OTHERS_PERIOD: u32 = 60;

pub(super) struct OwnProcesses {
    uid: u32,
    tick: u32,
    known: BTreeMap<u32, Known>,
}

struct Known {
    first_tick: u32,
    last_tick: u32,
    /// `None` for another account's.
    stat: Option<ProcStat>,
}

impl OwnProcesses {
    pub fn new(uid: u32) -> Self {
        Self { uid, tick: 0, known: BTreeMap::new() }
    }

    /// The account's processes and the `watched` ones, of which the latter are fresh.
    pub fn stats(&mut self, watched: &BTreeSet<u32>) -> Vec<ProcStat> {
        self.tick = self.tick.wrapping_add(1);
        let tick = self.tick;
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else {
                continue;
            };
            let known = self.known.entry(pid).or_insert(Known {
                first_tick: tick,
                last_tick: tick,
                stat: None,
            });
            known.last_tick = tick;
            let period = if known.stat.is_some() { OWN_PERIOD } else { OTHERS_PERIOD };
            let is_new = tick.wrapping_sub(known.first_tick) < NEW_TICKS;
            if watched.contains(&pid) {
                known.stat = proc::stat(pid);
            } else if is_new || tick.wrapping_add(pid).is_multiple_of(period) {
                let is_ours = entry.metadata().is_ok_and(|directory| directory.uid() == self.uid);
                known.stat = is_ours.then(|| proc::stat(pid)).flatten();
            }
        }
        self.known.retain(|_, known| known.last_tick == tick);
        self.known.values().filter_map(|known| known.stat.clone()).collect()
    }
}
