//! Files in /proc. No library reads them for the agent, since the recipes need the parsers anyway.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs::{self, DirEntry, File},
    io::{self, BufRead, BufReader},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use gpuwatch_core::{
    host::MOUNTS,
    machine::{CONTEXT_DEVICES, GPU_DEVICES, GpuUse, Identity, Namespace, OpenFiles},
    process::{Environment, PID_NAMESPACE, ProcStat, Visibility},
};

const MAX_FILE_BYTES: usize = 4 << 20;
const MAX_HELD_FILES: usize = 64;
/// The owner's write bit. On a link in `/proc/PID/fd` it shows how the file was opened.
const OPEN_FOR_WRITING: u32 = 0o200;

/// Empty if the file cannot be read.
pub fn text(path: &str) -> String {
    lossy(bytes(path, MAX_FILE_BYTES))
}

/// What an open file says now. Empty if it cannot be read.
pub fn reread(file: &File) -> String {
    lossy(read_all(file, MAX_FILE_BYTES).unwrap_or_default())
}

/// For files that are read at every tick. To open one costs more than to read it.
#[derive(Default)]
pub struct HeldFiles(RefCell<BTreeMap<String, OpenStat>>);

struct OpenStat {
    file: File,
    is_used: bool,
}

impl HeldFiles {
    /// Empty if the file cannot be read.
    pub fn text(&self, path: &str) -> String {
        let mut held = self.0.borrow_mut();
        if let Some(OpenStat { file, is_used }) = held.get_mut(path)
            && let Ok(bytes) = read_all(file, MAX_FILE_BYTES)
        {
            *is_used = true;
            return lossy(bytes);
        }
        // If its process has ended, the path may name another's file by now.
        let Ok(file) = File::open(path) else { return String::new() };
        let text = reread(&file);
        if held.len() < MAX_HELD_FILES {
            held.insert(path.into(), OpenStat { file, is_used: true });
        }
        text
    }

    /// Those that have not been read since this was last called.
    pub fn close_unused(&mut self) {
        self.0.get_mut().retain(|_, held| std::mem::take(&mut held.is_used));
    }
}

/// In order.
pub fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn stat(pid: u32) -> Option<ProcStat> {
    ProcStat::parse(&text(&format!("/proc/{pid}/stat")))
}

/// A thread has a directory too, though it is not listed. Only a process sends a signal at its end.
pub fn is_process(pid: u32) -> bool {
    let stat = text(&format!("/proc/{pid}/stat"));
    stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.split(' ').nth(35) != Some("-1"))
}

pub(super) fn identity(pid: u32) -> Option<Identity> {
    let cmdline = bytes(&format!("/proc/{pid}/cmdline"), Identity::MAX_CMDLINE_BYTES);
    let [status, cgroups, environment] =
        ["status", "cgroup", "environ"].map(|name| text(&format!("/proc/{pid}/{name}")));
    Identity::parse(pid, (&status, &cgroups), &cmdline, Environment::parse(environment.split('\0')))
}

pub(super) fn open_files(pid: u32) -> Option<OpenFiles> {
    let cwd = link(format!("/proc/{pid}/cwd").as_ref())?;
    let links = descriptors(pid).filter_map(|entry| {
        let fd: u32 = entry.file_name().to_str()?.parse().ok()?;
        let is_written = || entry.metadata().is_ok_and(|link| link.mode() & OPEN_FOR_WRITING != 0);
        let target = (fd <= 2 || is_written()).then(|| link(&entry.path()))??;
        (fd <= 2 || OpenFiles::is_file(&target)).then_some((fd, target))
    });
    let links = Vec::from_iter(links.take(OpenFiles::MAX_LINKS));
    Some(OpenFiles { pid, cwd, namespace: foreign_namespace(pid, &links), links })
}

fn foreign_namespace(pid: u32, links: &[(u32, String)]) -> Option<Namespace> {
    let name = link(format!("/proc/{pid}/ns/mnt").as_ref())?;
    link("/proc/self/ns/mnt".as_ref()).filter(|ours| *ours != name)?;
    let mount = |(fd, _): &(u32, String)| {
        let about = text(&format!("/proc/{pid}/fdinfo/{fd}"));
        Some((
            *fd,
            about.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim().parse().ok()?,
        ))
    };
    Some(Namespace { name, mounts: links.iter().filter_map(mount).collect() })
}

pub(super) fn uses(how: GpuUse, pid: u32) -> bool {
    match how {
        GpuUse::Any => {
            let mut targets = descriptors(pid).filter_map(|entry| link(&entry.path()));
            targets.any(|target| GPU_DEVICES.contains(&&*target))
        }
        GpuUse::Context => File::open(format!("/proc/{pid}/maps")).is_ok_and(|maps| {
            let mut lines = BufReader::new(maps).split(b'\n').map_while(Result::ok);
            lines.any(|line| {
                let path = line.rsplit(|byte| *byte == b' ').next();
                CONTEXT_DEVICES.iter().any(|device| path == Some(device.as_bytes()))
            })
        }),
    }
}

pub fn visibility() -> Visibility {
    let has_gpu_device = GPU_DEVICES.iter().any(|device| Path::new(device).exists());
    Visibility::new(
        &text(MOUNTS),
        &link(PID_NAMESPACE.as_ref()).unwrap_or_default(),
        has_gpu_device,
    )
}

fn descriptors(pid: u32) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten()
}

fn link(path: &Path) -> Option<String> {
    Some(fs::read_link(path).ok()?.to_string_lossy().into_owned())
}

fn bytes(path: &str, limit: usize) -> Vec<u8> {
    File::open(path).and_then(|file| read_all(&file, limit)).unwrap_or_default()
}

/// From the start, which has the kernel write the text afresh. These files report no size.
fn read_all(file: &File, limit: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
    while let count @ 1.. = file.read_at(&mut piece, bytes.len() as u64)?.min(limit - bytes.len()) {
        bytes.extend_from_slice(&piece[..count]);
    }
    Ok(bytes)
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into())
}
