//! The NVML helper: unpacked from this program, and run as a child.

use std::{
    env,
    fs::{self, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::{self, Child, Stdio},
    time::{Instant, SystemTime},
};

use gpuwatch_core::gpu::{DriverCall, Output};
use gpuwatch_proto::GpuSample;
use miniz_oxide::inflate::decompress_to_vec;
use prost::Message;

use super::tool;
use crate::local::command;

const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/helper.deflate"));
const UNPACKED_BYTES: &str = env!("NVML_HELPER_BYTES");

#[derive(Default)]
pub(super) struct Helper(Option<Child>);

impl Helper {
    /// Blocks for as long as the driver does. A helper that fails is ended.
    pub fn ask(&mut self, mark: &str) -> Output {
        // One that has worked gets a fresh start at once: it may only have been killed.
        let answer = match self.0.take().map(|child| self.exchange(child)) {
            Some(Ok(sample)) => Ok(sample),
            Some(Err(error)) if error.kind() == io::ErrorKind::TimedOut => Err(stopped()),
            _ => self.start(mark),
        };
        match answer {
            Ok(sample) => Output { sample: Some(sample), ..Output::default() },
            Err(why) => Output::new(why, -1),
        }
    }

    fn start(&mut self, mark: &str) -> Result<GpuSample, String> {
        let path =
            unpack().map_err(|error| format!("the NVML helper cannot be unpacked: {error}"))?;
        let mut helper = tool::marked(&path, mark);
        match helper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn() {
            Ok(child) => self.exchange(child).map_err(|error| match error.kind() {
                io::ErrorKind::TimedOut => stopped(),
                _ => explain_death(&path, mark),
            }),
            // It is the loader that is missing.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err("the NVML helper needs glibc, which the host lacks".into())
            }
            Err(error) => Err(format!("the NVML helper does not start: {error}")),
        }
    }

    fn exchange(&mut self, mut child: Child) -> io::Result<GpuSample> {
        let answer = request(&mut child);
        if answer.as_ref().is_ok_and(|sample| sample.error.is_none()) {
            self.0 = Some(child);
        } else {
            // While it is stuck in the kernel, no other call may follow it there.
            let _ = child.kill();
            let _ = child.wait();
        }
        answer
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(command::abandon);
    }
}

fn request(helper: &mut Child) -> io::Result<GpuSample> {
    let (Some(stdin), Some(stdout)) = (&mut helper.stdin, &mut helper.stdout) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    stdin.write_all(b"?")?;
    command::await_input(stdout, Instant::now() + DriverCall::DEADLINE)?;
    let mut length = [0; 4];
    stdout.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > Output::MAX_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut message = vec![0; length];
    stdout.read_exact(&mut message)?;
    Ok(GpuSample::decode(&message[..])?)
}

fn stopped() -> String {
    format!("NVML was stopped after {} s", DriverCall::DEADLINE.as_secs())
}

/// With no request the helper touches nothing, so all that it can print is the loader's complaint.
fn explain_death(helper: &Path, mark: &str) -> String {
    let said = tool::run(tool::marked(helper, mark)).text;
    match said.split_once("`GLIBC_").and_then(|(_, rest)| rest.split_once('\'')) {
        Some((version, _)) => {
            format!("the host's glibc is too old for the NVML helper, which needs {version}")
        }
        None => "the NVML helper ended without an answer".into(),
    }
}

/// Beside the agent, whose name holds a hash that covers the helper too. A plain
/// file, unlike one in memory, is something that an administrator can inspect.
/// Security monitors also take a program that runs from memory for malware.
fn unpack() -> io::Result<PathBuf> {
    let agent = env::current_exe()?;
    let path =
        PathBuf::from(format!("{}-nvml", agent.to_string_lossy().trim_end_matches(" (deleted)")));
    if fs::metadata(&path).is_ok_and(|file| file.len().to_string() == UNPACKED_BYTES) {
        return Ok(path);
    }
    let helper = decompress_to_vec(PACKED).map_err(|_| io::ErrorKind::InvalidData)?;
    // Hosts that share a home can have the same pid.
    let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
    let partial = path.with_added_extension(format!("{}.{moment}", process::id()));
    let mut options = OpenOptions::new();
    let written = options.write(true).create_new(true).mode(0o700).open(&partial);
    let written = written.and_then(|mut file| file.write_all(&helper));
    if let Err(error) = written.and_then(|()| fs::rename(&partial, &path)) {
        let _ = fs::remove_file(&partial);
        return Err(error);
    }
    Ok(path)
}
