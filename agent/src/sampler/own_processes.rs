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

const LOADAVG: &str = "/proc/loadavg";
/// A new process is read at this many ticks in a row, as it may yet `exec` or change account.
const NEW_TICKS: usize = 3;
/// With more new pids than this, it is quicker to list them than to try each.
const MAX_TRIED_PIDS: u32 = 512;
/// Our other processes take turns, each at every so many ticks while they are few.
const OWN_PERIOD: usize = 3;
const MAX_OWN_A_TICK: usize = 24;
/// The sweep looks at this many processes at a tick, and starts again no sooner than this.
const SWEPT_A_TICK: usize = 4;
const SWEEP_TICKS: u32 = 60;
/// With more of our own than this, those that have nothing to do with a job are set aside.
const CROWD: usize = 200;
/// But not this many of the youngest, such as a script that has yet to `exec` its training.
const YOUNGEST: usize = 48;

#[derive(Default)]
pub(super) struct OwnProcesses {
    uid: u32,
    known: BTreeMap<u32, ProcStat>,
    /// The last of them to have had its turn.
    turn: u32,
    /// The parent and the group of each that is set aside,
    aside: BTreeMap<u32, [u32; 2]>,
    /// and the jobs' pids and groups, by which it would come back.
    circle: BTreeSet<u32>,
    files: proc::HeldFiles,
    last_pid: Option<u32>,
    is_last_pid_ours: bool,
    /// The pids that were new at each of the last ticks.
    new: VecDeque<Vec<u32>>,
    /// In order, as of the last listing.
    listed: Vec<u32>,
    swept: usize,
    ticks_since_sweep: u32,
}

impl OwnProcesses {
    pub fn new(uid: u32) -> Self {
        // lxcfs puts a file of its own there, with a pid from outside the container.
        let [proc, loadavg] =
            ["/proc", LOADAVG].map(|path| fs::metadata(path).ok().map(|it| it.dev()));
        Self { uid, is_last_pid_ours: proc == loadavg, ..Self::default() }
    }

    /// The account's processes and the `watched` ones, of which the latter are fresh.
    /// `members` are those of the jobs that were found last time.
    pub fn stats(&mut self, watched: &BTreeSet<u32>, members: &BTreeSet<u32>) -> Vec<ProcStat> {
        let new = self.find_new();
        self.new.truncate(NEW_TICKS - 1);
        self.new.push_front(new);
        for pid in watched {
            self.note(*pid, ProcStat::parse(&self.files.text(&format!("/proc/{pid}/stat"))));
        }
        let mut due = BTreeSet::from_iter(self.thin_out(watched, members));
        due.extend(self.sweep().into_iter().chain(self.take_turns()));
        due.extend(self.new.iter().flatten());
        for &pid in due.difference(watched) {
            self.note(pid, (owner(pid) == Some(self.uid)).then(|| proc::stat(pid)).flatten());
        }
        self.files.close_unused();
        self.known.values().cloned().collect()
    }

    fn note(&mut self, pid: u32, stat: Option<ProcStat>) {
        self.aside.remove(&pid);
        match stat {
            Some(stat) => self.known.insert(pid, stat),
            None => self.known.remove(&pid),
        };
    }

    /// Sets a crowd aside, and returns those of it that a new job has made of interest.
    fn thin_out(&mut self, watched: &BTreeSet<u32>, members: &BTreeSet<u32>) -> Vec<u32> {
        if self.known.len() + self.aside.len() <= CROWD {
            return self.aside.keys().copied().collect();
        }
        // What descends from a job's mere ancestor, such as init, may well be the crowd.
        let jobs = self.known.values().filter(|stat| members.contains(&stat.id.pid));
        let ties = jobs.flat_map(|stat| [stat.id.pid, stat.group]);
        // The agent's own children count towards its cost.
        let circle = BTreeSet::from_iter(ties.chain([std::process::id()]));
        let is_near = |ties: &[u32; 2]| ties.iter().any(|pid| circle.contains(pid));
        let is_far =
            |it: &&ProcStat| !watched.contains(&it.id.pid) && !is_near(&[it.parent, it.group]);
        let far = BTreeSet::from_iter(
            self.known.values().filter(is_far).map(|it| (it.id.start_ticks, it.id.pid)),
        );
        for (_, pid) in far.into_iter().rev().skip(YOUNGEST) {
            self.aside.extend(self.known.remove(&pid).map(|it| (pid, [it.parent, it.group])));
        }
        let mut near = Vec::new();
        if !circle.is_subset(&self.circle) {
            near.extend(self.aside.iter().filter(|(_, ties)| is_near(ties)).map(|(pid, _)| *pid));
        }
        self.circle = circle;
        near
    }

    fn find_new(&mut self) -> Vec<u32> {
        let last = last_pid(&self.files.text(LOADAVG)).filter(|_| self.is_last_pid_ours);
        let before = std::mem::replace(&mut self.last_pid, last);
        match before.zip(self.last_pid) {
            Some((before, last)) if (before..=before + MAX_TRIED_PIDS).contains(&last) => {
                (before + 1..=last).filter(|pid| proc::is_process(*pid)).collect()
            }
            _ => {
                let before = std::mem::replace(&mut self.listed, proc::pids());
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
            (self.listed, self.swept, self.ticks_since_sweep) = (proc::pids(), 0, 0);
            self.aside.retain(|pid, _| self.listed.binary_search(pid).is_ok());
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

/// The last that the kernel gave out. A sandbox may say 0, or nothing.
fn last_pid(loadavg: &str) -> Option<u32> {
    loadavg.split_whitespace().nth(4)?.parse().ok().filter(|pid| *pid > 0)
}

fn owner(pid: u32) -> Option<u32> {
    Some(fs::metadata(format!("/proc/{pid}")).ok()?.uid())
}
