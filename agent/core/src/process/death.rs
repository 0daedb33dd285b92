//! What /proc shows of a process's death: its exit status, and whether memory ran out.

use gpuwatch_proto::ProcessId;

use crate::host::{Files, field};

const VMSTAT: &str = "/proc/vmstat";
const OOM_KILLS: &str = "oom_kill ";
/// `PF_EXITING` among a process's flags, and SIGKILL among its pending signals.
const EXITING: u64 = 0x4;
const KILL_PENDING: u64 = 1 << 8;

/// The fields of `/proc/PID/stat`, as proc(5) numbers them.
#[derive(Clone, Copy)]
enum Stat {
    State = 3,
    Flags = 9,
    StartTicks = 22,
    StackStart = 28,
    PendingSignals = 31,
    ExitStatus = 52,
}

impl Stat {
    fn of(self, stat: &str) -> Option<&str> {
        stat.rsplit_once(") ")?.1.split_whitespace().nth(self as usize - Stat::State as usize)
    }

    fn number(self, stat: &str) -> u64 {
        self.of(stat).and_then(|it| it.parse().ok()).unwrap_or(0)
    }
}

/// Names a process by its `stat`, even one that has just exited.
pub fn identify(pid: u32, stat: &str) -> ProcessId {
    ProcessId { pid, start_ticks: Stat::StartTicks.number(stat), from_slurm: false }
}

pub fn is_stopped(stat: &str) -> bool {
    Stat::State.of(stat) == Some("T")
}

/// Whether a live process's `stat` will have its exit status. Where the kernel keeps that from
/// us it gives 0, which would read as success. It then gives 0 for the stack's address too.
pub fn will_show_status(stat: &str) -> bool {
    Stat::StackStart.number(stat) != 0
}

/// The status, as `waitpid` would give it, of a process that has yet to be waited for.
pub fn zombie_status(stat: &str) -> Option<u32> {
    Stat::State.of(stat).filter(|state| ["Z", "X"].contains(state))?;
    Stat::ExitStatus.of(stat)?.parse().ok()
}

/// A large process can take many seconds to give its memory back.
fn is_dying(stat: &str) -> bool {
    stat.is_empty()
        || Stat::Flags.number(stat) & EXITING != 0
        || Stat::PendingSignals.number(stat) & KILL_PENDING != 0
}

/// How many processes the kernel has killed for want of memory.
pub fn oom_kills(files: Files) -> Option<u64> {
    field(&files(VMSTAT), OOM_KILLS)
}

/// Tells whether the counts of OOM kills rose just as one process died.
pub struct OomWatch {
    pid: u32,
    cgroup_file: Option<String>,
    /// The kernel's count and the cgroup's: those that the process has outlived, and the latest.
    outlived: [Option<u64>; 2],
    latest: [Option<u64>; 2],
}

impl OomWatch {
    /// `kernel`, here and below, is from [`oom_kills`].
    pub fn new(pid: u32, kernel: Option<u64>, files: Files) -> Self {
        let cgroups = files(&format!("/proc/{pid}/cgroup"));
        let path_after = |mark| cgroups.lines().find_map(|line| Some(line.split_once(mark)?.1));
        let cgroup_file = match path_after(":memory:") {
            Some(path) => Some(format!("/sys/fs/cgroup/memory{path}/memory.oom_control")),
            None => path_after("0::").map(|path| format!("/sys/fs/cgroup{path}/memory.events")),
        };
        let watch = Self { pid, cgroup_file, outlived: [None; 2], latest: [None; 2] };
        let counts = watch.counts(kernel, files);
        Self { outlived: counts, latest: counts, ..watch }
    }

    /// Call it every few seconds. A rise is forgotten at the second call that finds the process well.
    pub fn refresh(&mut self, kernel: Option<u64>, files: Files) {
        let counts = self.counts(kernel, files);
        if counts != self.outlived && !is_dying(&files(&format!("/proc/{}/stat", self.pid))) {
            self.outlived = std::mem::replace(&mut self.latest, counts);
        }
    }

    pub fn has_risen(&self, files: Files) -> bool {
        let mut counts = self.counts(oom_kills(files), files).into_iter().zip(self.outlived);
        counts.any(|(now, before)| before.is_some() && now > before)
    }

    fn counts(&self, kernel: Option<u64>, files: Files) -> [Option<u64>; 2] {
        [kernel, self.cgroup_file.as_ref().and_then(|path| field(&files(path), OOM_KILLS))]
    }
}
