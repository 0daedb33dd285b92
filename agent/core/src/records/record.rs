//! The file in which `aggregator run` records one job: lines of `key=value`.

use gpuwatch_proto::{Exit, ProcessId};

pub const RECORD_ENDING: &str = ".run";
pub const LOG_ENDING: &str = ".log";
pub(super) const MAX_BYTES: u64 = 16 << 10;
const MAX_VALUE_BYTES: usize = 2000;
const UNDER_HOME: &str = "/.local/state/gpuwatch/runs/";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub name: Option<String>,
    /// With secrets masked.
    pub command: String,
    pub directory: Option<String>,
    pub git_commit: Option<String>,
    pub start_time: f64,
    pub boot_id: String,
    pub job: ProcessId,
    /// The process that will add the exit status.
    pub wrapper: ProcessId,
    /// Indexes of the GPUs that were claimed for it.
    pub gpus: Vec<u32>,
    /// The files that its stdout and stderr were sent to, which only repeat its log.
    pub copies: Vec<String>,
    pub exit: Option<Exit>,
}

/// Where an account's records of one host are. Hosts may share a home.
pub fn directory(home: &str, host_name: &str) -> String {
    let host = host_name.replace(|char: char| !char.is_ascii_alphanumeric() && char != '-', "_");
    format!("{}{UNDER_HOME}{host}", home.trim_end_matches('/'))
}

pub fn log_path(record_path: &str) -> String {
    format!("{}{LOG_ENDING}", record_path.trim_end_matches(RECORD_ENDING))
}

/// Whether it is a log that `aggregator run` keeps.
pub fn is_own_log(path: &str) -> bool {
    record_path(path).is_some()
}

/// The record that goes with a log, if the log is one that `aggregator run` keeps.
pub(super) fn record_path(log_path: &str) -> Option<String> {
    let stem = log_path.strip_suffix(LOG_ENDING).filter(|it| it.contains("/gpuwatch/runs/"))?;
    Some(format!("{stem}{RECORD_ENDING}"))
}

impl Record {
    /// What is written as the job starts. The line that [`Self::parse`] insists on comes last.
    pub fn opening(&self) -> String {
        let mut text = String::new();
        let mut add = |key, value: &str| text += &line(key, value);
        let known = [
            ("name", &self.name),
            ("directory", &self.directory),
            ("git_commit", &self.git_commit),
        ];
        add("command", &self.command);
        for (key, value) in known {
            value.iter().for_each(|value| add(key, value));
        }
        self.gpus.iter().for_each(|index| add("gpu", &index.to_string()));
        self.copies.iter().for_each(|path| add("output", path));
        add("start_time", &format!("{:.3}", self.start_time));
        add("boot_id", &self.boot_id);
        add("wrapper", &format!("{} {}", self.wrapper.pid, self.wrapper.start_ticks));
        add("process", &format!("{} {}", self.job.pid, self.job.start_ticks));
        text
    }

    /// What is added when it has ended. The status comes last, so a part of this gives none.
    pub fn closing(exit: &Exit) -> String {
        let (key, status) = exit.signal.map_or(("exit_code", exit.code()), |it| ("signal", it));
        let flags = [("oom_kill", exit.oom_kill), ("shell", exit.of_shell)];
        let flags = String::from_iter(flags.iter().filter(|it| it.1).map(|it| line(it.0, "true")));
        line("end_time", &format!("{:.3}", exit.time())) + &flags + &line(key, &status.to_string())
    }

    /// `None` until the opening is whole. A line that has no end yet does not count.
    pub fn parse(text: &str) -> Option<Self> {
        let all = |key: &'static str| {
            let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            lines.filter_map(move |line| line.strip_prefix(key)?.strip_prefix('='))
        };
        let words = |key| all(key).next().map(String::from);
        let number = |key| all(key).next()?.parse().ok();
        let time =
            |key| fast_float2::parse(all(key).next()?).ok().filter(|it: &f64| it.is_finite());
        let process = |key| {
            let (pid, ticks) = all(key).next()?.split_once(' ')?;
            Some(ProcessId {
                pid: pid.parse().ok()?,
                start_ticks: ticks.parse().ok()?,
                from_slurm: false,
            })
        };
        let (job, code, signal) = (process("process")?, number("exit_code"), number("signal"));
        let exit = code.or(signal).map(|_| Exit {
            job: Some(job),
            code,
            signal,
            oom_kill: words("oom_kill").is_some(),
            of_shell: words("shell").is_some(),
            time: time("end_time"),
            boot_id: None,
        });
        Some(Self {
            name: words("name"),
            command: words("command")?,
            directory: words("directory"),
            git_commit: words("git_commit"),
            start_time: time("start_time")?,
            boot_id: words("boot_id")?,
            job,
            wrapper: process("wrapper")?,
            gpus: all("gpu").filter_map(|index| index.parse().ok()).collect(),
            copies: all("output").map(Into::into).collect(),
            exit,
        })
    }
}

fn line(key: &str, value: &str) -> String {
    let value = &value[..value.floor_char_boundary(MAX_VALUE_BYTES)];
    format!("{key}={}\n", value.replace(char::is_control, " "))
}
