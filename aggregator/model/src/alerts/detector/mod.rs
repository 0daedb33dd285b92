//! Turns the fleet's verdicts into incidents. It makes none of its own: it only decides when
//! one has lasted long enough to be told, and when two are the same trouble.

mod holds;
mod hosts;
mod runs;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use gpuwatch_proto::{Alert, AlertKind, Host, watch_fleet_response::Change};

pub use self::holds::AlertDelays;
use self::holds::{Observed, PendingChanges};
use super::incidents::{Incidents, Key, Subject};
use crate::{
    alerts::kinds::{self, Lifetime},
    notice::Notice,
};

/// A host or a run may be missing from the fleet for a moment, as when the server starts.
const MISSING_SECONDS: f64 = 60.0;
const MAX_TEXT_BYTES: usize = 400;

#[derive(Default)]
pub struct Detector {
    pub incidents: Incidents,
    /// The optional kinds that nobody asks for.
    pub unwanted: Vec<AlertKind>,
    holds: PendingChanges,
    hosts: HashMap<String, HostView>,
    runs: HashMap<String, RunView>,
    /// The hosts that have ever answered. No other can be gone.
    reached: HashSet<String>,
    /// Since when the subjects of active alerts have not been in the fleet.
    missing: BTreeMap<Subject, f64>,
}

#[derive(Default)]
struct HostView {
    labels: Vec<String>,
    backfilling: bool,
}

struct RunView {
    notice: Arc<Notice>,
    was_seen_alive: bool,
}

impl Detector {
    pub fn new(incidents: Incidents, reached: impl IntoIterator<Item = String>) -> Self {
        Self { incidents, reached: reached.into_iter().collect(), ..Self::default() }
    }

    pub fn observe(&mut self, notice: &Arc<Notice>, now: f64) {
        match &notice.change {
            Change::Snapshot(snapshot) => {
                let hosts: HashSet<_> = snapshot.hosts.iter().map(|host| &host.name).collect();
                let runs: HashSet<_> = snapshot.runs.iter().map(|run| &run.id).collect();
                self.hosts.retain(|name, _| hosts.contains(name));
                self.runs.retain(|id, _| runs.contains(id));
                snapshot.hosts.iter().for_each(|host| self.take_host(host, now));
                for run in &snapshot.runs {
                    self.take_run(&Notice::new(Vec::new(), Change::Run(run.clone())), now);
                }
            }
            Change::Host(host) => self.take_host(host, now),
            Change::Run(_) => self.take_run(notice, now),
            Change::HostRemoved(name) => drop(self.hosts.remove(name)),
            Change::RunRemoved(id) => drop(self.runs.remove(id)),
            Change::Summary(_) => {}
        }
    }

    pub fn observe_storage(&mut self, trouble: Option<&str>, now: f64) {
        let sign = match trouble {
            Some(why) => Observed::Present(Box::new(Alert {
                detail: Some(shortened(why)),
                ..draft(AlertKind::Storage, "gpuwatch cannot save what is new".into(), now)
            })),
            None => Observed::Absent("gpuwatch is saving again".into()),
        };
        self.weigh(Key::new(Subject::Server, AlertKind::Storage), sign, now);
    }

    /// Applies what the mere passing of time changes.
    pub fn tick(&mut self, patience: AlertDelays, now: f64) {
        self.close_orphans(now);
        self.holds.release(&mut self.incidents, patience, now);
        self.incidents.expire(now);
    }

    fn take_host(&mut self, host: &Host, now: f64) {
        let view = HostView { labels: host.labels.clone(), backfilling: host.backfilling };
        let before = self.hosts.insert(host.name.clone(), view).unwrap_or_default();
        if host.online && !self.reached.contains(&host.name) {
            self.reached.insert(host.name.clone());
        }
        self.judge_host(host, now);
        if before.backfilling != host.backfilling {
            let notices = self.runs.values().map(|view| &view.notice);
            let its = notices.filter(|it| it.run().is_some_and(|run| run.host == host.name));
            for notice in Vec::from_iter(its.cloned()) {
                self.take_run(&notice, now);
            }
        }
    }

    fn weigh(&mut self, key: Key, sign: Observed, now: f64) {
        let is_active = self.incidents.active(&key).is_some();
        let sign =
            if is_active || !self.unwanted.contains(&key.kind) { sign } else { Observed::Unknown };
        self.holds.weigh(key, sign, is_active, now);
    }

    fn close_orphans(&mut self, now: f64) {
        let is_listed = |subject: &Subject| match subject {
            Subject::Server => true,
            Subject::Host(name) => self.hosts.contains_key(name),
            Subject::Run(id) => self.runs.contains_key(id),
        };
        self.holds.retain(is_listed);
        let conditions = self
            .incidents
            .all_active()
            .filter(|it| kinds::nature(it.kind()) == Lifetime::Condition);
        let orphans: BTreeSet<Key> =
            conditions.map(Key::of).filter(|key| !is_listed(&key.subject)).collect();
        let before = std::mem::take(&mut self.missing);
        for key in orphans {
            let since = before.get(&key.subject).copied().unwrap_or(now);
            if now - since < MISSING_SECONDS {
                self.missing.insert(key.subject, since);
            } else if let Subject::Host(name) | Subject::Run(name) = &key.subject {
                self.incidents.close(&key, Some(format!("{name} is no longer watched")), None, now);
            }
        }
    }
}

fn draft(kind: AlertKind, title: String, start_time: f64) -> Alert {
    let severity = kinds::severity(kind).into();
    Alert { kind: kind.into(), severity, title: shortened(&title), start_time, ..Alert::default() }
}

/// A host may send text of any length.
fn shortened(text: &str) -> String {
    match text.floor_char_boundary(MAX_TEXT_BYTES) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.into(),
    }
}
