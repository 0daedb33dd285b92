//! The NVML helper: unpacked from this program, and run as a child.

use std::{
    env,
    fs::{self, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    process::{self, Child, Stdio},
    time::SystemTime,
};

use gpuwatch_proto::GpuSample;
use miniz_oxide::inflate::decompress_to_vec;
use prost::Message;

use crate::local::command::{self, MAX_OUTPUT_BYTES};

const PACKED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/helper.deflate"));
const UNPACKED_BYTES: &str = env!("NVML_HELPER_BYTES");

pub(super) struct Helper(Child);

impl Helper {
    pub fn start() -> Result<Self, String> {
        let path =
            unpack().map_err(|error| format!("the NVML helper cannot be unpacked: {error}"))?;
        let child = command::tied(path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        child.map(Self).map_err(|error| format!("the NVML helper does not start: {error}"))
    }

    /// Blocks for as long as the driver does. A helper that fails is ended.
    pub fn sample(mut self) -> Result<(Self, GpuSample), String> {
        let why = match self.exchange() {
            Ok(GpuSample { error: Some(why), .. }) => why,
            Ok(sample) => return Ok((self, sample)),
            Err(_) => {
                "the NVML helper ended without an answer; the host's glibc may be too old".into()
            }
        };
        command::abandon(self.0);
        Err(why)
    }

    fn exchange(&mut self) -> io::Result<GpuSample> {
        let (Some(stdin), Some(stdout)) = (&mut self.0.stdin, &mut self.0.stdout) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        stdin.write_all(b"?")?;
        let mut length = [0; 4];
        stdout.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut message = vec![0; length];
        stdout.read_exact(&mut message)?;
        Ok(GpuSample::decode(&message[..])?)
    }
}

/// Beside the agent, whose name holds a hash that covers the helper too. A plain
/// file, unlike one in memory, is something that an administrator can inspect.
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
