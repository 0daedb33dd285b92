//! Files in /proc.

use std::{
    fs::{self, DirEntry, File},
    io::{BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use gpuwatch_core::{
    host::MOUNTS,
    machine::{CONTEXT_DEVICES, GPU_DEVICES, GpuUse, Identity, Namespace, OpenFiles},
    process::{Environment, PID_NAMESPACE, ProcStat, Sight},
};

const MAX_FILE_BYTES: usize = 4 << 20;
/// The owner's write bit. On a link in `/proc/PID/fd` it shows how the file was opened.
const OPEN_FOR_WRITING: u32 = 0o200;

/// Empty if the file cannot be read.
pub fn text(path: &str) -> String {
    String::from_utf8(bytes(path, MAX_FILE_BYTES))
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into())
}

pub fn stat(pid: u32) -> Option<ProcStat> {
    ProcStat::parse(&text(&format!("/proc/{pid}/stat")))
}

/// The last that the kernel gave out. A sandbox may say 0, or nothing.
pub fn last_pid() -> Option<u32> {
    text("/proc/loadavg").split_whitespace().nth(4)?.parse().ok().filter(|pid| *pid > 0)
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

pub fn sight() -> Sight {
    let has_gpu_device = GPU_DEVICES.iter().any(|device| Path::new(device).exists());
    Sight::new(&text(MOUNTS), &link(PID_NAMESPACE.as_ref()).unwrap_or_default(), has_gpu_device)
}

fn descriptors(pid: u32) -> impl Iterator<Item = DirEntry> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten()
}

fn link(path: &Path) -> Option<String> {
    Some(fs::read_link(path).ok()?.to_string_lossy().into_owned())
}

fn bytes(path: &str, limit: usize) -> Vec<u8> {
    // These files report no size, and most fit in this.
    let mut bytes = Vec::with_capacity(2048);
    match File::open(path).and_then(|file| file.take(limit as u64).read_to_end(&mut bytes)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}
