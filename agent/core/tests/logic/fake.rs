//! A machine in memory. Like a shell, it holds no file open.

use std::{collections::BTreeMap, convert::Infallible};

use futures_util::FutureExt;
use glob::Pattern;
use gpuwatch_core::{
    ingest::Clock,
    machine::{
        FileInfo, GpuUse, Identity, Listing, Machine, OpenFiles, Read, ReadResult, Refusal, Stamp,
    },
    process::ProcStat,
};
use gpuwatch_proto::ProcessId;

pub const UID: u32 = 1000;

#[derive(Default)]
pub struct Fake {
    pub files: BTreeMap<String, File>,
    pub processes: Vec<(ProcStat, Identity)>,
    /// The processes that have a GPU's device open.
    pub gpu_users: Vec<u32>,
    /// The files that each process has open, and whether it appends to them.
    pub held: BTreeMap<u32, Vec<(u32, String, bool)>>,
    /// How many bytes each process has written.
    pub written: BTreeMap<u32, usize>,
    /// As on NFS.
    pub hides_creation: bool,
    /// How often a process's descriptors have been read.
    pub looks: usize,
    /// What each command prints.
    pub outputs: BTreeMap<String, String>,
    /// In milliseconds. Every write moves it on.
    pub time: u64,
    /// How many questions have been asked about processes.
    pub questions: usize,
}

#[derive(Clone)]
pub struct File {
    inode: u64,
    created: u64,
    modified: u64,
    pub bytes: Vec<u8>,
}

pub fn run<T>(logic: impl Future<Output = Result<T, Infallible>>) -> T {
    logic.now_or_never().unwrap().unwrap()
}

impl Fake {
    pub fn clock(&self) -> Clock {
        Clock { now: self.time as f64 / 1000.0, utc_offset: 0 }
    }

    /// A new file takes the lowest free inode, so inodes are reused as soon as they can be.
    pub fn append(&mut self, path: &str, bytes: &[u8]) {
        let inode =
            (1..).find(|inode| self.files.values().all(|file| file.inode != *inode)).unwrap();
        let file = self.files.entry(path.into()).or_insert(File {
            inode,
            created: self.time,
            modified: 0,
            bytes: Vec::new(),
        });
        self.time += 1;
        file.modified = self.time;
        file.bytes.extend(bytes);
    }

    pub fn rename(&mut self, from: &str, to: &str) {
        if let Some(file) = self.files.remove(from) {
            self.files.insert(to.into(), file);
        }
    }

    /// Arguments are divided by spaces. A process starts at the tick of its pid.
    pub fn spawn(&mut self, pid: u32, parent: u32, uid: u32, command: &str) {
        let argv: Vec<String> = command.split(' ').map(Into::into).collect();
        let id = ProcessId { pid, start_ticks: pid.into(), from_slurm: false };
        let stat = ProcStat { id, parent, comm: argv[0].clone(), ..ProcStat::default() };
        self.processes.push((stat, Identity { pid, uid, argv, ..Identity::default() }));
    }

    fn proc_file(&self, path: &str) -> Option<String> {
        let (pid, name) = path.strip_prefix("/proc/")?.split_once('/')?;
        let pid = pid.parse().ok()?;
        if name == "io" {
            return Some(format!("rchar: 9\nwchar: {}\n", self.written.get(&pid).unwrap_or(&0)));
        }
        let (.., appends) =
            self.held.get(&pid)?.iter().find(|it| name == format!("fdinfo/{}", it.0))?;
        Some(format!("pos:\t0\nflags:\t{}\n", if *appends { "0102001" } else { "0100001" }))
    }

    fn processes(&mut self, pids: &[u32]) -> impl Iterator<Item = (ProcStat, Identity)> {
        self.questions += 1;
        self.processes.iter().filter(|(stat, _)| pids.contains(&stat.id.pid)).cloned()
    }
}

impl File {
    fn stamp(&self) -> Stamp {
        Stamp {
            inode: self.inode,
            size: self.bytes.len() as u64,
            modified: (self.modified / 1000) as i64,
        }
    }
}

impl Machine for Fake {
    type Error = Infallible;

    async fn stats(&mut self, pids: &[u32]) -> Result<Vec<ProcStat>, Infallible> {
        Ok(self.processes(pids).map(|(stat, _)| stat).collect())
    }

    async fn identities(&mut self, pids: &[u32]) -> Result<Vec<Identity>, Infallible> {
        Ok(self.processes(pids).map(|(_, identity)| identity).collect())
    }

    async fn open_files(&mut self, pids: &[u32]) -> Result<Vec<OpenFiles>, Infallible> {
        self.looks += pids.len();
        let open = pids.iter().filter_map(|&pid| {
            let links = self.held.get(&pid)?.iter().map(|(fd, path, _)| (*fd, path.clone()));
            Some(OpenFiles { pid, cwd: "/".into(), links: links.collect(), namespace: None })
        });
        Ok(open.collect())
    }

    async fn gpu_users(&mut self, _: GpuUse, pids: &[u32]) -> Result<Vec<u32>, Infallible> {
        self.questions += usize::from(!pids.is_empty());
        Ok(pids.iter().copied().filter(|pid| self.gpu_users.contains(pid)).collect())
    }

    async fn list(&mut self, listings: &[Listing]) -> Result<Vec<Vec<FileInfo>>, Infallible> {
        let list = |Listing { root, names, depth }: &Listing| {
            let found = self.files.iter().filter_map(|(path, file)| {
                let relative = path.strip_prefix(root)?.trim_start_matches('/');
                if !relative.is_empty() && *depth == 0 {
                    return None;
                }
                let matches = |name: &String| Pattern::new(name).unwrap().matches(relative);
                (names.is_empty() || names.iter().any(matches)).then(|| FileInfo {
                    path: path.clone(),
                    relative: relative.into(),
                    stamp: file.stamp(),
                    modified_nanoseconds: (file.modified % 1000 * 1_000_000) as u32,
                    created: (!self.hides_creation).then_some((file.created / 1000) as i64),
                    uid: UID,
                })
            });
            found.collect()
        };
        Ok(listings.iter().map(list).collect())
    }

    async fn read(&mut self, reads: &[Read]) -> Result<Vec<ReadResult>, Infallible> {
        let answer = |read: &Read| match self.files.get(&read.path) {
            None => ReadResult::Refused(Refusal::Missing),
            Some(file) if read.unless == Some(file.stamp()) => ReadResult::Unchanged,
            Some(file) => {
                let rest = file.bytes.get(read.offset as usize..).unwrap_or_default();
                ReadResult::Bytes {
                    stamp: file.stamp(),
                    bytes: rest[..read.limit.bytes().min(rest.len())].into(),
                }
            }
        };
        Ok(reads.iter().map(answer).collect())
    }

    async fn output(&mut self, argv: &[&str]) -> Result<Option<String>, Infallible> {
        let of_proc = String::from_iter(argv.iter().filter_map(|path| self.proc_file(path)));
        Ok(self.outputs.get(&argv.join(" ")).cloned().or(Some(of_proc).filter(|it| !it.is_empty())))
    }
}
