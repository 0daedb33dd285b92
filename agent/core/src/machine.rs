//! What the logic needs from a host. The agent answers with system calls, and the
//! recipes with a shell; there every call is a round trip, so each takes a batch.

use std::time::Duration;

use crate::{
    ingest::Clock,
    process::{Cgroup, Environment, ProcStat},
};

/// A host, as one account sees it. What has vanished or is hidden is left out of an answer.
///
/// It is `async` for the shell's sake. The agent's answers are always ready, so need no runtime.
#[expect(async_fn_in_trait, reason = "callers are generic, so they see whether a future is Send")]
pub trait Machine {
    /// Contact with the host is lost.
    type Error;
    /// How many logs to read in one call. Their bytes are all in memory at once.
    const READS_AT_ONCE: usize = 1;

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, Self::Error>;

    async fn identities(&mut self, pids: &[u32]) -> Result<Vec<Identity>, Self::Error>;

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, Self::Error>;

    /// Those that are seen to use a GPU in that way.
    async fn gpu_users(&mut self, how: GpuUse, pids: &[u32]) -> Result<Vec<u32>, Self::Error>;

    /// The regular files that each listing finds, in the listings' order.
    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, Self::Error>;

    /// One answer for each read, in order.
    async fn read(&mut self, reads: &[Read]) -> Result<Vec<ReadResult>, Self::Error>;

    /// A command's stdout, whatever its status; `None` if it takes more than a few seconds.
    async fn output(&mut self, argv: &[&str]) -> Result<Option<String>, Self::Error>;
}

/// Whatever computes on a GPU has one of these open: NVIDIA's, AMD's or WSL's.
pub const GPU_DEVICES: &[&str] = &["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"];
/// A context maps one of these. To watch GPUs, or to count them with CUDA, does not.
pub const CONTEXT_DEVICES: &[&str] = &["/dev/nvidia-uvm", "/dev/kfd"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GpuUse {
    /// One of the [`GPU_DEVICES`] is open.
    Any,
    /// One of the [`CONTEXT_DEVICES`] is mapped.
    Context,
}

/// What the logic will ask next unless something has changed. A shell asks it all ahead, at once.
/// A wrong forecast costs a round trip, and never changes an answer.
#[derive(Debug, Default)]
pub struct Forecast {
    pub stats: Vec<u32>,
    pub open_files: Vec<u32>,
    pub listings: Vec<Listing>,
    pub commands: Vec<Vec<String>>,
}

/// What stays the same for as long as a host is connected.
#[derive(Clone, Debug, Default)]
pub struct Login {
    pub uid: u32,
    pub home: String,
    pub boot_id: String,
    pub host_name: String,
}

/// The time, by both of its meanings.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since any fixed moment. It never jumps.
    pub steady: Duration,
    /// The host's own clock, which its files and logs are stamped by.
    pub clock: Clock,
}

/// Whose a process is, and what it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub pid: u32,
    pub uid: u32,
    pub argv: Vec<String>,
    pub cgroup: Cgroup,
    /// Empty for another account's process.
    pub environment: Environment,
}

impl Identity {
    /// How much of a command line is read.
    pub const MAX_CMDLINE_BYTES: usize = 32 << 10;

    /// From the `Uid:` line of `/proc/PID/status`, and that directory's `cgroup` and `cmdline`.
    pub fn parse(
        pid: u32,
        (status, cgroups): (&str, &str),
        cmdline: &[u8],
        environment: Environment,
    ) -> Option<Self> {
        let uids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
        let cmdline = String::from_utf8_lossy(cmdline);
        let argv = cmdline.trim_end_matches('\0').split('\0').map(Into::into).collect();
        let uid = uids.split_whitespace().next()?.parse().ok()?;
        Some(Self { pid, uid, argv, cgroup: Cgroup::parse(cgroups), environment })
    }
}

/// A process's working directory, its descriptors 0 to 2, and the files that it is writing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenFiles {
    pub pid: u32,
    pub cwd: String,
    /// Each descriptor with its link in `/proc/PID/fd`, such as `/a/b.log` or `pipe:[7]`.
    pub links: Vec<(u32, String)>,
    /// Set if it sees other mounts than the login does, as in a container.
    pub namespace: Option<Namespace>,
}

/// A process's own mount namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    /// Such as `mnt:[4026532001]`.
    pub name: String,
    /// Each descriptor with the id of the mount that its file is on.
    pub mounts: Vec<(u32, u32)>,
}

impl OpenFiles {
    /// How many links are reported.
    pub const MAX_LINKS: usize = 48;

    /// Goes by the link's text alone: to ask about the file itself could hang.
    pub fn is_file(link: &str) -> bool {
        let is_device = link.starts_with("/dev/") && !link.starts_with("/dev/shm/");
        link.starts_with('/')
            && !is_device
            && !split_root(link).1.starts_with("/proc/")
            && !link.ends_with(" (deleted)")
    }

    pub fn link(&self, descriptor: u32) -> Option<&str> {
        self.links.iter().find(|(fd, _)| *fd == descriptor).map(|(_, link)| link.as_str())
    }
}

/// A search for files, as `find ROOT -maxdepth DEPTH` makes it, once symbolic
/// links in `root` are resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub root: String,
    pub depth: usize,
    /// Globs for the file's name, of which one must match. Empty takes every file.
    pub names: Vec<String>,
}

impl Listing {
    /// How many files are reported.
    pub const MAX_FILES: usize = 1000;
    /// Directories below the root that are never entered. Nor are hidden ones.
    pub const SKIPPED: [&str; 3] = ["__pycache__", "node_modules", "site-packages"];

    /// Finds just this file.
    pub fn file(path: impl Into<String>) -> Self {
        Self { root: path.into(), depth: 0, names: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileInfo {
    pub path: String,
    /// Its path below the listing's root; empty for the root itself.
    pub relative: String,
    pub stamp: Stamp,
    /// The fraction of the stamp's second, or 0 where the host does not tell.
    pub modified_nanoseconds: u32,
    /// In whole seconds, if the filesystem says. It may be left out for files below the root.
    pub created: Option<i64>,
    pub uid: u32,
}

/// Changes when a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    /// Whole seconds since 1970.
    pub modified: i64,
}

/// Asks for part of a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Read {
    pub path: String,
    /// Once open, the file must be a regular one and, if this is set, this account's.
    pub owner: Option<u32>,
    pub offset: u64,
    pub limit: ReadLimit,
    /// Read nothing if the file still has this stamp.
    pub unless: Option<Stamp>,
    /// The file that has been read so far. A machine that still holds it open
    /// answers from it while it has more, whatever `path` now names.
    pub following: Option<Following>,
}

/// The most bytes that a [`Read`] may return. No value is over [`Self::MAX_BYTES`], so a wrong
/// sum cannot use up a host's memory or overflow a shell's answer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReadLimit(u32);

impl ReadLimit {
    pub const MAX_BYTES: u32 = 1 << 20;

    pub fn new(bytes: u64) -> Self {
        Self(bytes.min(Self::MAX_BYTES.into()) as u32)
    }

    pub fn bytes(self) -> usize {
        self.0 as usize
    }
}

impl Read {
    /// How many bytes it returns from a file of this size.
    pub fn length(&self, size: u64) -> usize {
        size.saturating_sub(self.offset).min(self.limit.0.into()) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Following {
    pub inode: u64,
    /// How far it has been read.
    pub position: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ReadResult {
    Unchanged,
    Bytes { stamp: Stamp, bytes: Vec<u8> },
    Refused(Refusal),
}

/// Why a file was not read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it does not exist")]
    Missing,
    #[error("this account may not read it")]
    Denied,
    #[error("it is not a regular file")]
    NotRegular,
    #[error("the job's account does not own it")]
    WrongOwner,
    /// It may yet be read to its end, however long that takes.
    #[error("{0} does not answer")]
    Hung(String),
    /// Perhaps only this time.
    #[error("reading it failed: {0}")]
    Failed(String),
}

/// Splits off a leading `/proc/PID/root`. Only the kernel can follow that link, and
/// what the links below it call `/` is that directory.
pub fn split_root(path: &str) -> (&str, &str) {
    let after_pid =
        path.strip_prefix("/proc/").map(|it| it.trim_start_matches(|it: char| it.is_ascii_digit()));
    let rest = after_pid
        .and_then(|it| it.strip_prefix("/root"))
        .filter(|it| it.is_empty() || it.starts_with('/'));
    path.split_at(path.len() - rest.unwrap_or(path).len())
}

/// The last part of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The directory that an absolute path is in.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|it| !it.is_empty()).unwrap_or("/")
}
