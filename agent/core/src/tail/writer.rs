//! A job that writes a log, and the evidence that the file has older bytes than the job's.

use gpuwatch_proto::ProcessId;

use crate::machine::{Machine, Stamp};

/// Files' times are whole seconds, and a process's start is known no better.
pub(super) const SLACK_SECONDS: f64 = 3.0;
/// The same in the ticks that processes start at.
const SLACK_TICKS: u64 = 300;
/// How far above a job the shell that opened its output is looked for.
const MAX_PARENTS: usize = 3;
const O_APPEND: u32 = 0o2000;

#[derive(Clone, Debug, Default)]
pub struct Writer {
    pub id: ProcessId,
    /// The name that it knows the file by.
    pub path: String,
    pub start_time: Option<f64>,
    /// Its stdout or stderr ends up in the file.
    pub is_stream: bool,
    /// The file was made for it, so all the bytes are its own.
    pub owns_file: bool,
    pub holder: Option<Holder>,
    /// All its processes; empty if some may be missing.
    pub pids: Vec<u32>,
}

/// A process that has a log open for writing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    pub pid: u32,
    pub descriptor: u32,
}

impl Writer {
    /// Whether it started well after this time of a file's.
    pub(super) fn started_after(&self, time: i64) -> bool {
        self.start_time.is_some_and(|start| time as f64 + SLACK_SECONDS < start)
    }

    /// At least how many of the file's bytes are older than the job. `None` if nothing shows that any are.
    pub(super) async fn old_bytes<M: Machine>(
        &self,
        machine: &mut M,
        stamp: Stamp,
        created: Option<i64>,
    ) -> Result<Option<u64>, M::Error> {
        // A shell makes the file a moment before the job, but so it does for a first job that fails at once.
        let is_newer = |created| self.start_time.is_none_or(|start| created as f64 + 2.0 > start);
        // A copy that keeps its times is newer than its text.
        let is_new_file = created.is_some_and(is_newer) && !self.started_after(stamp.modified);
        if self.owns_file || stamp.size == 0 || is_new_file {
            return Ok(None);
        }
        let (written, appends) = self.read_counters(machine).await?;
        let may_follow_others = match self.holder {
            Some(holder) => appends == Some(true) || self.inherits(machine, holder).await?,
            None => false,
        };
        // `>` has emptied the file, whatever the clock of a file server says.
        if appends == Some(false) && !may_follow_others {
            return Ok(None);
        }
        if self.started_after(stamp.modified) {
            return Ok(Some(stamp.size));
        }
        let least = written.map_or(0, |written| stamp.size.saturating_sub(written));
        Ok((least > 0 || may_follow_others).then_some(least))
    }

    /// How many bytes it has written to anywhere, and whether it holds the file for appending.
    async fn read_counters<M: Machine>(
        &self,
        machine: &mut M,
    ) -> Result<(Option<u64>, Option<bool>), M::Error> {
        let outsider = self.holder.map(|it| it.pid).filter(|pid| !self.pids.contains(pid));
        let pids = Vec::from_iter(self.pids.iter().copied().chain(outsider));
        let mut files = Vec::from_iter(pids.iter().map(|pid| format!("/proc/{pid}/io")));
        files.extend(self.holder.map(|it| format!("/proc/{}/fdinfo/{}", it.pid, it.descriptor)));
        if files.is_empty() {
            return Ok((None, None));
        }
        let argv = Vec::from_iter(["cat"].into_iter().chain(files.iter().map(String::as_str)));
        let text = machine.output(&argv).await?.unwrap_or_default();
        let values = |name| text.lines().filter_map(move |it| Some(it.strip_prefix(name)?.trim()));
        let counts = Vec::from_iter(values("wchar:").filter_map(|it| it.parse::<u64>().ok()));
        let written = counts.iter().fold(0_u64, |sum, count| sum.saturating_add(*count));
        // Some kernels count nothing, and show 0 for reads too.
        let is_counted = written > 0 || self.is_stream && values("rchar:").any(|it| it != "0");
        let is_known = is_counted && counts.len() == pids.len() && !self.pids.is_empty();
        let flags = values("flags:").find_map(|it| u32::from_str_radix(it, 8).ok());
        Ok((is_known.then_some(written), flags.map(|flags| flags & O_APPEND != 0)))
    }

    /// Whether a process that started well before the job has the file open for it, as a shell's loop does.
    async fn inherits<M: Machine>(
        &self,
        machine: &mut M,
        holder: Holder,
    ) -> Result<bool, M::Error> {
        let mut pid = holder.pid;
        for _ in 0..=MAX_PARENTS {
            let Some(stat) = machine.stats(&[pid]).await?.pop() else { break };
            if stat.id.start_ticks.saturating_add(SLACK_TICKS) < self.id.start_ticks {
                let open = machine.open_files(&[pid]).await?;
                return Ok(open.iter().flat_map(|it| &it.links).any(|(_, it)| *it == self.path));
            }
            pid = stat.parent;
        }
        Ok(false)
    }
}
