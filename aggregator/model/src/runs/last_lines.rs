//! When the end of each log is to be fetched, for when the log can no longer be read.

use std::collections::HashMap;

use gpuwatch_proto::Cursor;

use super::table::RunTable;
use crate::{
    changes::{LastLines, SegmentId},
    registry::Registry,
};

/// The least time between two fetches from a live run's log.
const PAUSE_SECONDS: f64 = 30.0;
const LOGS_OF_A_HOST_AT_ONCE: usize = 4;
/// Hosts that connected together would otherwise all fall due together, and hold up the clients.
const LOGS_AT_ONCE: usize = 48;

/// A segment that has grown since its last lines were saved.
pub struct StaleLines {
    pub host: String,
    pub login: Option<String>,
    /// Where it ends.
    pub cursor: Cursor,
    /// Where it begins.
    pub start: u64,
    segment: SegmentId,
}

impl RunTable {
    /// The longest due of the hosts that `can_be_asked`. Each comes up again after a pause, until it is saved.
    pub fn take_stale_lines(
        &mut self,
        registry: &Registry,
        can_be_asked: impl Fn(&str) -> bool,
        now: f64,
    ) -> Vec<StaleLines> {
        let is_due = |time: f64| !(now..=now + PAUSE_SECONDS).contains(&time) || time == now;
        let mut due = Vec::from_iter(
            self.lines_due
                .iter()
                .filter(|(_, (time, _))| is_due(*time))
                .map(|(id, (time, run))| (*time, *id, run.clone())),
        );
        due.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut stale, mut counts) = (Vec::new(), HashMap::new());
        for (_, id, run) in due {
            let Some(segment) =
                self.runs.get(&run).and_then(|run| run.segment(id)).filter(|it| it.has_new_lines)
            else {
                self.lines_due.remove(&id);
                continue;
            };
            let (host, count) =
                (registry.name(segment.host), counts.entry(segment.host).or_insert(0));
            if stale.len() < LOGS_AT_ONCE && *count < LOGS_OF_A_HOST_AT_ONCE && can_be_asked(host) {
                *count += 1;
                let login = self
                    .file(segment.host, &segment.cursor.path)
                    .and_then(|file| file.login.clone());
                let (cursor, start) = (segment.cursor.clone(), segment.start);
                stale.push(StaleLines { host: host.into(), login, cursor, start, segment: id });
                self.lines_due.insert(id, (now + PAUSE_SECONDS, run));
            }
        }
        stale
    }

    /// With no `text`, what was saved before is all that there will be.
    pub fn save_last_lines(
        &mut self,
        stale: &StaleLines,
        text: Option<String>,
        now: f64,
    ) -> Option<()> {
        let (_, run) = self.lines_due.get(&stale.segment)?.clone();
        let segment = self.edit(&run)?.segment_mut(stale.segment)?;
        segment.has_new_lines = segment.cursor != stale.cursor;
        let lines = LastLines { time: now, text: text? };
        self.unsaved.last_lines.insert(stale.segment, lines);
        Some(())
    }

    pub fn unsaved_last_lines(&self, segment: SegmentId) -> Option<LastLines> {
        self.unsaved.last_lines.get(&segment).cloned()
    }
}
