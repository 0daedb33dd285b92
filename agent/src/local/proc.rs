//! Files in /proc.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::Path,
};

use gpuwatch_core::{
    machine::{Identity, OpenFiles},
    process::ProcStat,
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

pub(super) fn identity(pid: u32) -> Option<Identity> {
    let cmdline = bytes(&format!("/proc/{pid}/cmdline"), Identity::MAX_CMDLINE_BYTES);
    Identity::parse(pid, &text(&format!("/proc/{pid}/status")), &cmdline)
}

pub(super) fn open_files(pid: u32) -> Option<OpenFiles> {
    let link = |path: &Path| Some(fs::read_link(path).ok()?.to_string_lossy().into_owned());
    let cwd = link(format!("/proc/{pid}/cwd").as_ref())?;
    let links = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().filter_map(|entry| {
        let fd: u32 = entry.file_name().to_str()?.parse().ok()?;
        let is_written_file = || {
            entry.metadata().is_ok_and(|link| link.mode() & OPEN_FOR_WRITING != 0)
                && entry.path().is_file()
        };
        (fd <= 2 || is_written_file()).then(|| Some((fd, link(&entry.path())?)))?
    });
    Some(OpenFiles { pid, cwd, links: links.take(OpenFiles::MAX_LINKS).collect() })
}

fn bytes(path: &str, limit: usize) -> Vec<u8> {
    // These files report no size, and most fit in this.
    let mut bytes = Vec::with_capacity(2048);
    match File::open(path).and_then(|file| file.take(limit as u64).read_to_end(&mut bytes)) {
        Ok(_) => bytes,
        Err(_) => Vec::new(),
    }
}
