//! The logs of each host: how far each has been read, by which login, and whose bytes it holds.

use std::ops::Range;

use gpuwatch_core::logs::MAX_RESTING_CURSORS;
use gpuwatch_proto::Cursor;
use prost::Message;

use super::{
    record::{LogFile, Segment},
    run_logs,
    table::{JobKey, Reporter, RunTable},
};
use crate::{
    changes::SegmentId,
    registry::{HostId, Registry},
};

/// Older logs that their jobs have finished with go without the parser's state. If a job appends
/// to one, the agent reads it again for its header.
const PARSER_STATES_KEPT: usize = 32;

/// Where to read one of a run's logs.
pub struct LogPlace {
    pub host: String,
    pub login: Option<String>,
    pub cursor: Cursor,
    /// The run's own bytes. The end is `u64::MAX` unless another job has written after them.
    pub bytes: Range<u64>,
}

impl RunTable {
    pub fn load_file(&mut self, host: HostId, record: &[u8]) {
        if let Ok(file) = LogFile::decode(record) {
            self.files.entry(host).or_default().entry(file.cursor.path.clone()).or_insert(file);
        }
    }

    /// Where each of a login's logs left off, oldest first. Each connection starts from these, so
    /// a batch needs no acknowledgement: what was not applied is read again.
    pub fn cursors(&mut self, host: HostId, login: &str) -> Vec<Cursor> {
        self.trim_files(host, login);
        let mut files = self.files_of(host, login);
        files.sort_by(|a, b| {
            a.read_time.total_cmp(&b.read_time).then(a.cursor.path.cmp(&b.cursor.path))
        });
        files.into_iter().map(|file| file.cursor.clone()).collect()
    }

    /// Leaves what a host's former logins were reporting to those that it has now.
    pub fn keep_logins(&mut self, host: HostId, logins: &[String]) {
        let is_former =
            |login: &Option<String>| login.as_ref().is_some_and(|it| !logins.contains(it));
        let attempts = self.attempts_on(host).filter(|(_, it)| it.alive && is_former(&it.login));
        for key in Vec::from_iter(attempts.map(|(_, attempt)| JobKey::of(attempt))) {
            self.edit_attempt(&key).into_iter().for_each(|attempt| attempt.login = None);
        }
        for (path, file) in self.files.entry(host).or_default() {
            if is_former(&file.login) {
                file.login = None;
                self.unsaved_files.insert((host, path.clone()));
            }
        }
    }

    /// `None` if another job has overwritten what the run wrote to the log of this name.
    pub fn find_log(&self, id: &str, name: &str, registry: &Registry) -> Option<LogPlace> {
        let segments = self.segments_named(id, name, registry);
        let last = segments.first()?;
        let file = self.file(last.host, &last.cursor.path)?;
        let (is_current, generation) =
            (file.segments.contains_key(&last.id), file.cursor.generation);
        let has_ended = self.runs.get(id)?.end_time.is_some();
        if last.cursor.generation != generation && (has_ended || !is_current) {
            return None;
        }
        let starts =
            segments.iter().filter(|it| it.cursor.generation == generation).map(|it| it.start);
        let is_followed = !is_current || last.cursor.segment != file.cursor.segment;
        let end =
            if is_followed { last.cursor.offset.max(last.cursor.anchor_end) } else { u64::MAX };
        let (host, login) = (registry.name(last.host).into(), file.login.clone());
        let own = Cursor { rotated_path: file.cursor.rotated_path.clone(), ..last.cursor.clone() };
        let cursor = if is_followed { own } else { file.cursor.clone() };
        Some(LogPlace { host, login, cursor, bytes: starts.min().unwrap_or(0)..end })
    }

    /// The host and the path of each log that still feeds a run.
    pub fn open_logs(&self, id: &str, registry: &Registry) -> Vec<(String, String)> {
        let is_fed = |it: &&Segment| {
            self.file(it.host, &it.cursor.path)
                .is_some_and(|file| file.segments.contains_key(&it.id))
        };
        let segments = self.runs.get(id).into_iter().flat_map(|run| &run.segments).filter(is_fed);
        segments.map(|it| (registry.name(it.host).into(), it.cursor.path.clone())).collect()
    }

    /// The segments of the log that a run lists under this name, the latest first.
    pub fn segments_named(&self, id: &str, name: &str, registry: &Registry) -> Vec<&Segment> {
        let Some(run) = self.runs.get(id) else { return Vec::new() };
        let is_it = |segment: &&Segment| {
            name.ends_with(&segment.cursor.path) && run_logs::name(run, segment, registry) == name
        };
        run.segments.iter().rev().filter(is_it).collect()
    }

    /// What a run calls the log that a segment is of.
    pub fn log_name(&self, id: &str, segment: SegmentId, registry: &Registry) -> Option<String> {
        let run = self.runs.get(id)?;
        Some(run_logs::name(run, run.segment(segment)?, registry))
    }

    /// Two accounts may both read a file, and its points must count once. It stays with the first,
    /// until its job there is over and one of the other's writes it. Returns whether it is ours.
    pub(super) fn claim_file(
        &mut self,
        from: Reporter<'_>,
        cursor: &Cursor,
        has_job: bool,
    ) -> bool {
        let files = self.files.entry(from.host).or_default();
        let Some(file) = files.get_mut(&cursor.path) else {
            if files.len() % MAX_RESTING_CURSORS == PARSER_STATES_KEPT * 2 {
                self.trim_files(from.host, from.login);
            }
            self.new_logs += 1;
            self.files
                .entry(from.host)
                .or_default()
                .insert(cursor.path.clone(), LogFile::default());
            return true;
        };
        if file.login.as_ref().is_none_or(|login| login == from.login) {
            return true;
        }
        let is_replaced = has_job && !file.cursor.open && file.cursor.writer != cursor.writer;
        if is_replaced {
            *file = LogFile::default();
        }
        is_replaced
    }

    fn files_of(&self, host: HostId, login: &str) -> Vec<&LogFile> {
        let files = self.files.get(&host).into_iter().flat_map(|files| files.values());
        files.filter(|file| file.login.as_ref().is_none_or(|its| its == login)).collect()
    }

    /// Forgets the logs that are past the limit, so one of those would start a new run.
    fn trim_files(&mut self, host: HostId, login: &str) {
        let mut files = self.files_of(host, login);
        files.sort_by(|a, b| {
            b.cursor.open.cmp(&a.cursor.open).then(b.read_time.total_cmp(&a.read_time))
        });
        let is_spent = |it: &Cursor| !it.open && it.writer.is_some() && !it.parser.is_empty();
        let old = files.iter().enumerate().skip(PARSER_STATES_KEPT);
        let old =
            old.filter(|(place, file)| *place >= MAX_RESTING_CURSORS || is_spent(&file.cursor));
        for (place, path) in
            Vec::from_iter(old.map(|(place, file)| (place, file.cursor.path.clone())))
        {
            self.edit_file(host, &path)
                .into_iter()
                .for_each(|file| file.cursor.parser = Vec::new());
            if place >= MAX_RESTING_CURSORS {
                self.files.entry(host).or_default().remove(&path);
            }
        }
    }
}
