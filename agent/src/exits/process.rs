//! Holds on to one process, so that its exit status can be read though it is not our child.

use std::{
    fs::File,
    os::fd::OwnedFd,
    sync::{Mutex, PoisonError},
};

use gpuwatch_core::process::{
    ProcStat,
    death::{OomWatch, will_show_status, zombie_status},
};
use gpuwatch_proto::{Exit, ProcessId};
use rustix::{
    ioctl::{Updater, ioctl, opcode},
    process::{Pid, PidfdFlags, pidfd_open},
};

use crate::{clock::wall, local::proc};

pub struct Process {
    id: ProcessId,
    /// Readable once the process has exited. Linux has had these since 5.3.
    pub pidfd: Option<OwnedFd>,
    /// Its `stat`, if that will have its status. To open it then would lose the race with its parent.
    stat: Option<File>,
    oom: Mutex<OomWatch>,
}

/// The first version of Linux's `struct pidfd_info`.
#[repr(C)]
#[derive(Default)]
struct PidfdInfo {
    mask: u64,
    cgroup: u64,
    ids: [u32; 11],
    exit_status: u32,
}

const PIDFD_INFO_EXIT: u64 = 1 << 3;

impl Process {
    /// `None` if it is gone already.
    pub fn open(id: ProcessId, oom_kills: Option<u64>) -> Option<Self> {
        let stat = File::open(format!("/proc/{}/stat", id.pid)).ok()?;
        let pidfd = pidfd_open(Pid::from_raw(id.pid.try_into().ok()?)?, PidfdFlags::empty()).ok();
        // Read after both are open, this shows that the pid had not yet gone to another process.
        let text = proc::reread(&stat);
        ProcStat::parse(&text).filter(|it| it.id == id)?;
        let oom = Mutex::new(OomWatch::new(id.pid, oom_kills, &proc::text));
        Some(Self { id, pidfd, stat: will_show_status(&text).then_some(stat), oom })
    }

    pub fn refresh(&self, oom_kills: Option<u64>) {
        self.oom.lock().unwrap_or_else(PoisonError::into_inner).refresh(oom_kills, &proc::text);
    }

    /// The zombie has the status until its parent has waited for it, and the pidfd from then on.
    pub fn exit(&self) -> Option<Exit> {
        let of_zombie = self.stat.as_ref().and_then(|stat| zombie_status(&proc::reread(stat)));
        let status = of_zombie.or_else(|| reaped_status(self.pidfd.as_ref()?))?;
        let oom = self.oom.lock().unwrap_or_else(PoisonError::into_inner);
        let oom_kill = status != 0 && oom.has_risen(&proc::text);
        Some(Exit { oom_kill, ..Exit::from_wait_status(self.id, status, wall()) })
    }
}

/// It takes Linux 6.15.
fn reaped_status(pidfd: &OwnedFd) -> Option<u32> {
    const GET_INFO: rustix::ioctl::Opcode = opcode::read_write::<PidfdInfo>(0xFF, 11);
    let mut info = PidfdInfo { mask: PIDFD_INFO_EXIT, ..PidfdInfo::default() };
    #[expect(unsafe_code, reason = "no library wraps PIDFD_GET_INFO")]
    // SAFETY: the opcode carries the size of `PidfdInfo`, so the kernel writes no more than that,
    // and any bytes are valid for its integers.
    unsafe { ioctl(pidfd, Updater::<GET_INFO, _>::new(&mut info)) }.ok()?;
    (info.mask & PIDFD_INFO_EXIT != 0).then_some(info.exit_status)
}
