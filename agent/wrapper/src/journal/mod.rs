//! Writes a job's record and its log. Once the job runs, only a thread of their own touches those
//! files, so a disk that is full or hung costs the job nothing.

mod expiry;
mod log;

use std::{
    env,
    fs::{self, DirBuilder},
    io,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::Path,
    process::{self, Command, Stdio},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use gpuwatch_core::{
    records::{self, RECORD_ENDING, Record},
    redact,
};
use gpuwatch_proto::{Exit, ProcessId};

pub use self::log::Log;
use self::log::{LogFile, private};
use crate::{
    Offer, Options,
    host::{boot_id, identify, now},
};

/// How long the job's shell is kept waiting for a slow disk.
const CLOSING_DEADLINE: Duration = Duration::from_secs(10);

/// The files of a job that has yet to start.
pub struct Journal {
    record: Record,
    record_path: String,
    log: Log,
    log_file: LogFile,
}

/// The same once it has.
pub struct Recorder {
    log: Arc<Log>,
    exit: Sender<Exit>,
    written: Receiver<io::Result<()>>,
}

impl Journal {
    pub fn create(options: &Options, offer: &Offer) -> io::Result<Self> {
        let home = env::var("HOME").ok().filter(|home| home.starts_with('/'));
        let home = home.ok_or_else(|| io::Error::other("HOME is not set"))?;
        let directory =
            records::directory(&home, &rustix::system::uname().nodename().to_string_lossy());
        let in_directory =
            |error: io::Error| io::Error::other(format!("cannot write in {directory}: {error}"));
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(in_directory)?;
        // The path by which a listing finds it, with no link in it.
        let directory = fs::canonicalize(&directory).map(text)?;

        let (start_time, pid) = (now(), process::id());
        let record_path = format!("{directory}/{}-{pid}{RECORD_ENDING}", start_time as u64);
        let (log, log_file) = Log::create(records::log_path(&record_path)).map_err(in_directory)?;
        let argv = options.command.iter().map(|word| word.to_string_lossy().into());
        let outputs = ["1", "2"].map(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).ok());
        let record = Record {
            name: options.name.clone(),
            command: redact::command_line(&Vec::from_iter(argv)),
            directory: env::current_dir().ok().map(text),
            git_commit: git_commit(),
            start_time,
            boot_id: boot_id(),
            wrapper: identify(pid),
            gpus: offer.gpus.iter().filter_map(|gpu| gpu.index).collect(),
            copies: outputs.into_iter().flatten().filter(|it| it.is_file()).map(text).collect(),
            ..Record::default()
        };
        Ok(Self { record, record_path, log, log_file })
    }

    pub fn record_path(&self) -> &str {
        &self.record_path
    }

    pub fn log_path(&self) -> String {
        records::log_path(&self.record_path)
    }

    /// For a job that could not be started.
    pub fn discard(self) {
        // An empty file that stays will expire.
        let _ = fs::remove_file(self.log_path());
    }

    pub fn start(self, job: ProcessId) -> Recorder {
        let Self { record, record_path, log, log_file } = self;
        let ((exit, exits), (report, written)) = (mpsc::channel(), mpsc::channel());
        let (expiring, path) = (report.clone(), record_path.clone());
        // If either cannot start, `finish` learns of that or does without it.
        let _ = thread::Builder::new().spawn(move || {
            expiry::expire(Path::new(&path), now());
            drop(expiring);
        });
        let _ = thread::Builder::new().spawn(move || {
            let _ = report.send(write(&Record { job, ..record }, &record_path, log_file, &exits));
        });
        Recorder { log: Arc::new(log), exit, written }
    }
}

impl Recorder {
    pub fn log(&self) -> Arc<Log> {
        self.log.clone()
    }

    pub fn finish(self, exit: &Exit) -> io::Result<()> {
        let is_whole = self.log.close();
        let _ = self.exit.send(exit.clone());
        let stuck = || io::Error::other("its disk does not answer");
        self.written.recv_timeout(CLOSING_DEADLINE).map_err(|_| stuck())??;
        // The channel closes once old records have been deleted too.
        let _ = self.written.recv_timeout(CLOSING_DEADLINE);
        is_whole.then_some(()).ok_or_else(stuck)
    }
}

/// The exit status is written after the whole log, so a reader that has one can have the other.
fn write(record: &Record, path: &str, log_file: LogFile, exits: &Receiver<Exit>) -> io::Result<()> {
    let save = |text: &str| private().write(true).open(path)?.write_all_at(text.as_bytes(), 0);
    // There may be room again by the end, when all of it is written once more.
    let _ = save(&record.opening());
    let copied = log_file.fill();
    let closing = exits.recv().map(|exit| Record::closing(&exit)).unwrap_or_default();
    save(&(record.opening() + &closing)).and(copied)
}

fn git_commit() -> Option<String> {
    let mut git = Command::new("git");
    let output = git.args(["rev-parse", "--verify", "HEAD"]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into()
}
