//! Carries the job's stdout and stderr to the wrapper's own, and to the log.
//!
//! A stream that is a terminal is one to the job too. Two streams that go to the same place stay
//! one, which keeps their order.

mod standby;
mod terminal;

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixDatagram},
    },
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, poll};

use self::{standby::Standby, terminal::Terminal};
use crate::{journal::Log, signals};

const CHUNK_BYTES: usize = 64 << 10;
/// More than a pipe holds. What comes after that is from a process that has outlived the job.
const MAX_LAST_BYTES: usize = 2 << 20;

/// They are open, and nothing is read from them yet.
pub struct Streams {
    streams: Vec<Stream>,
    /// It is closed when the job has exited.
    job_life: (PipeReader, PipeWriter),
}

pub struct Relays {
    threads: Vec<JoinHandle<io::Result<()>>>,
    terminals: Vec<Arc<Terminal>>,
    job_life: PipeWriter,
}

struct Stream {
    source: File,
    destination: File,
    terminal: Option<Arc<Terminal>>,
    standby: Standby,
}

/// Why a stream is no longer read.
enum End {
    /// It has no writer left or, as in `| head`, no reader.
    Closed,
    /// The job has exited, and a process that it started still has the stream.
    Outlived,
}

impl Streams {
    /// Also returns the job's stdout and stderr.
    pub fn open(log: String, claims: &[UnixDatagram]) -> io::Result<(Self, [OwnedFd; 2])> {
        let (stdout, stderr) = (copy_of(io::stdout().as_fd())?, copy_of(io::stderr().as_fd())?);
        let place = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let are_one = place(&stdout)? == place(&stderr)?;
        let (first, job_stdout) = Stream::open(stdout, &log, claims)?;
        let (second, job_stderr) = match are_one {
            true => (None, job_stdout.try_clone()?),
            false => Stream::open(stderr, &log, claims).map(|(stream, end)| (Some(stream), end))?,
        };
        let streams = [first].into_iter().chain(second).collect();
        Ok((Self { streams, job_life: io::pipe()? }, [job_stdout, job_stderr]))
    }

    pub fn close(self) {
        self.streams.into_iter().for_each(|stream| stream.standby.dismiss());
    }

    pub fn relay(self, log: Arc<Log>) -> Relays {
        let (job_life, writer) = (Arc::new(self.job_life.0), self.job_life.1);
        let terminals = self.streams.iter().filter_map(|it| it.terminal.clone()).collect();
        // A stream whose thread cannot start is dropped, at which its standby takes over.
        let threads = self.streams.into_iter().filter_map(|stream| {
            let (log, job_life) = (log.clone(), job_life.clone());
            thread::Builder::new().spawn(move || stream.relay(&log, &job_life)).ok()
        });
        Relays { threads: threads.collect(), terminals, job_life: writer }
    }
}

impl Relays {
    /// Gives the job's terminals the size of ours, and returns whether that was news.
    pub fn resize(&self) -> bool {
        self.terminals.iter().filter(|terminal| terminal.copy_size()).count() > 0
    }

    /// Returns when all that the job wrote has been passed on, or when it `gives_up` on a slow reader.
    /// It is an error if a file did not take all of it.
    pub fn finish(self, gives_up: &mut dyn FnMut() -> bool) -> io::Result<()> {
        drop(self.job_life);
        while !self.threads.iter().all(JoinHandle::is_finished) && !gives_up() {
            thread::sleep(Duration::from_millis(1));
        }
        let finished = self.threads.into_iter().filter(JoinHandle::is_finished);
        finished.flat_map(JoinHandle::join).collect()
    }
}

impl Stream {
    fn open(destination: File, log: &str, claims: &[UnixDatagram]) -> io::Result<(Self, OwnedFd)> {
        let (source, job_end, terminal) = if destination.is_terminal() {
            let (terminal, job_end) = Terminal::like(&destination)?;
            (terminal.master()?, job_end, Some(Arc::new(terminal)))
        } else {
            let (reader, writer) = io::pipe()?;
            (OwnedFd::from(reader).into(), writer.into(), None)
        };
        let standby = Standby::start((&source, &destination), log, claims)?;
        Ok((Self { source, destination, terminal, standby }, job_end))
    }

    fn relay(self, log: &Log, job_life: &PipeReader) -> io::Result<()> {
        signals::block_all();
        let mut written = Ok(());
        let end = self.copy(log, job_life, &mut written);
        self.terminal.iter().for_each(|terminal| terminal.copy_modes());
        match end {
            End::Closed => self.standby.dismiss(),
            End::Outlived => self.standby.hand_over((&self.source, &self.destination)),
        }
        // A terminal that has hung up has nobody left to miss the rest.
        if self.terminal.is_some() { Ok(()) } else { written }
    }

    fn copy(&self, log: &Log, job_life: &PipeReader, written: &mut io::Result<()>) -> End {
        let (mut chunk, mut bytes_since_exit) = (vec![0; CHUNK_BYTES], 0);
        loop {
            let mut sources = [self.source.as_fd(), job_life.as_fd()].map(readable);
            if poll(&mut sources, None).is_err() {
                continue;
            }
            let [has_more, has_exited] = sources.map(|it| !it.revents().is_empty());
            if !has_more || bytes_since_exit > MAX_LAST_BYTES {
                return End::Outlived;
            }
            // A terminal that nobody has open gives an error in place of an end.
            let Ok(count @ 1..) = (&self.source).read(&mut chunk) else { return End::Closed };
            bytes_since_exit += if has_exited { count } else { 0 };
            self.terminal.iter().for_each(|terminal| terminal.copy_modes());
            log.write(&chunk[..count]);
            match write_all(&self.destination, &chunk[..count]) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return End::Closed,
                // That loses only this copy. The job goes on, and so does its log.
                error => *written = error,
            }
        }
    }
}

/// Another program may have left the destination non-blocking.
fn write_all(mut destination: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match destination.write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                poll(&mut [PollFd::new(destination, PollFlags::OUT)], None)?;
            }
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

fn readable(source: BorrowedFd<'_>) -> PollFd<'_> {
    PollFd::from_borrowed_fd(source, PollFlags::IN)
}

fn copy_of(stream: BorrowedFd<'_>) -> io::Result<File> {
    stream.try_clone_to_owned().map(File::from)
}
