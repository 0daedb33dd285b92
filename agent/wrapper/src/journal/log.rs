//! A job's own log. Output reaches the file through a pipe, which is all that waits for the disk.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::fs::OpenOptionsExt,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, poll};

/// How long the job is held up, once, before its output is left out of the log.
const PATIENCE: Duration = Duration::from_secs(3);
/// At this size a log is moved aside, in place of the one that was moved aside before.
const MAX_BYTES: u64 = 512 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// The side that is written to.
pub struct Log(Mutex<Queue>);

struct Queue {
    /// `None` once it is closed.
    pipe: Option<PipeWriter>,
    is_stuck: bool,
    has_dropped: bool,
}

/// The side that writes the file.
pub struct LogFile {
    queue: PipeReader,
    path: String,
    file: File,
    size: u64,
}

impl Log {
    pub fn create(path: String) -> io::Result<(Self, LogFile)> {
        let (queue, pipe) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        let log = Self(Mutex::new(Queue { pipe: Some(pipe), is_stuck: false, has_dropped: false }));
        Ok((log, LogFile { queue, file: open(&path)?, path, size: 0 }))
    }

    pub fn write(&self, mut bytes: &[u8]) {
        let mut queue = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Queue { pipe: Some(pipe), is_stuck, has_dropped } = &mut *queue else { return };
        while !bytes.is_empty() {
            let patience = if *is_stuck { Duration::ZERO } else { PATIENCE };
            let _ =
                poll(&mut [PollFd::new(pipe, PollFlags::OUT)], patience.try_into().ok().as_ref());
            let written = pipe.write(bytes);
            *is_stuck = written.is_err();
            *has_dropped |= *is_stuck;
            bytes = &bytes[written.unwrap_or(bytes.len())..];
        }
    }

    /// Returns whether all that was written went into the pipe.
    pub fn close(&self) -> bool {
        let mut queue = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        queue.pipe = None;
        !queue.has_dropped
    }
}

impl LogFile {
    /// Returns once the log is closed. An error does not end it, since a full disk may be cleared.
    pub fn fill(mut self) -> io::Result<()> {
        let (mut chunk, mut outcome) = (vec![0; CHUNK_BYTES], Ok(()));
        while let count @ 1.. = self.queue.read(&mut chunk)? {
            outcome = outcome.and(self.append(&chunk[..count]));
        }
        outcome
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        if self.size >= MAX_BYTES && bytes.ends_with(b"\n") || self.size >= 2 * MAX_BYTES {
            self.size = 0;
            fs::rename(&self.path, format!("{}.1", self.path))?;
            self.file = open(&self.path)?;
        }
        Ok(())
    }
}

fn open(path: &str) -> io::Result<File> {
    private().append(true).open(path)
}

/// Makes a file that only its owner can read.
pub(super) fn private() -> OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}
