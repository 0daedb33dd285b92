//! `/proc/PID/stat`.

use gpuwatch_proto::ProcessId;

/// The kernel's flag for a process that was forked and has run no other program.
const PF_FORKNOEXEC: u32 = 0x40;
const SHELLS: [&str; 8] = ["bash", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh"];
const PLUMBING: [&str; 11] =
    ["awk", "cat", "grep", "head", "sed", "sleep", "sort", "sshd", "tail", "tee", "timeout"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcStat {
    pub id: ProcessId,
    /// The kernel's short name for it. It changes at an `exec`.
    pub comm: String,
    pub parent: u32,
    pub group: u32,
    /// It is a copy of its parent, made by `fork` with no `exec`.
    pub is_fork: bool,
    /// Processor time used so far.
    pub cpu_ticks: u64,
}

impl ProcStat {
    /// `None` for a process that has ended and not yet been waited for.
    pub fn parse(text: &str) -> Option<Self> {
        // The name may hold spaces and parentheses.
        let (pid, rest) = text.split_once(" (")?;
        let (comm, rest) = rest.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        fields.next().filter(|state| !["Z", "X"].contains(state))?;
        let parent = fields.next()?.parse().ok()?;
        let group = fields.next()?.parse().ok()?;
        let is_fork = fields.nth(3)?.parse().is_ok_and(|flags: u32| flags & PF_FORKNOEXEC != 0);
        let user_ticks: u64 = fields.nth(4)?.parse().ok()?;
        let cpu_ticks = user_ticks.checked_add(fields.next()?.parse().ok()?)?;
        let (pid, start_ticks) = (pid.parse().ok()?, fields.nth(6)?.parse().ok()?);
        let id = ProcessId { pid, start_ticks, from_slurm: false };
        Some(Self { id, comm: comm.into(), parent, group, is_fork, cpu_ticks })
    }

    /// Whether it is of a program that comes and goes all the time, and is never a job.
    pub(super) fn is_plumbing(&self) -> bool {
        PLUMBING.contains(&self.comm.as_str()) || is_shell(&self.comm)
    }
}

/// `program` is a name or a path.
pub fn is_shell(program: &str) -> bool {
    program.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
}
