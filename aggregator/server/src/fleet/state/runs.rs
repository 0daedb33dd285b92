//! The listed runs. Each is listed on every host that it has been on.
//!
//! The links of a run's hosts and logins race to bring what the store has told them, so older
//! news of it can come after newer. The store's serial says which is which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    fleet::run::RunEntry,
    store::{MAX_LISTED_RUNS, RunFacts},
};

/// Far more than can overtake one link's news.
const REMEMBERED_DELETIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Runs {
    entries: BTreeMap<String, RunEntry>,
    ids_by_host: BTreeMap<String, BTreeSet<String>>,
    /// The runs that the store has last done away with, and the serials of that news.
    deletions: VecDeque<(String, u64)>,
}

impl Runs {
    pub fn get(&self, id: &str) -> Option<&RunEntry> {
        self.entries.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut RunEntry> {
        self.entries.get_mut(id)
    }

    /// Each once. With no host named, all.
    pub fn on<'a>(&'a self, hosts: &[String]) -> impl Iterator<Item = &'a RunEntry> + use<'a> {
        let ids = hosts.iter().filter_map(|host| self.ids_by_host.get(host)).flatten();
        let named = BTreeSet::from_iter(ids).into_iter().filter_map(|id| self.entries.get(id));
        hosts.is_empty().then(|| self.entries.values()).into_iter().flatten().chain(named)
    }

    pub fn ids_on(&self, host: &str) -> Vec<String> {
        self.ids_by_host.get(host).into_iter().flatten().cloned().collect()
    }

    /// Those that have been over for longest, where a host has more than are listed.
    pub fn surplus_on(&self, host: &str, now: f64) -> Vec<String> {
        let ids = self.ids_by_host.get(host).filter(|ids| ids.len() > MAX_LISTED_RUNS);
        let age = |id| Some((now - self.entries.get(id)?.facts.last_active(now), id));
        let mut aged = Vec::from_iter(ids.into_iter().flatten().filter_map(age));
        aged.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        aged.into_iter().skip(MAX_LISTED_RUNS).map(|(_, id)| id.clone()).collect()
    }

    pub fn ids_not_judged_within(&self, seconds: f64, now: f64) -> Vec<String> {
        let due =
            self.entries.iter().filter(|(_, it)| !(0.0..seconds).contains(&(now - it.judged_time)));
        due.map(|(id, _)| id.clone()).collect()
    }

    pub fn take(&mut self, facts: RunFacts, serial: u64, told_by: &String, now: f64) {
        let id = &facts.run.id;
        let is_deleted = || self.deletions.iter().any(|(run, its)| *its > serial && run == id);
        if !self.entries.contains_key(id) && is_deleted() {
            return;
        }
        let entry = self.entries.entry(id.clone()).or_default();
        for host in facts.run.places().map(|(host, _)| host).chain([told_by]) {
            if !entry.hosts.contains(host) {
                entry.hosts.push(host.clone());
                self.ids_by_host.entry(host.clone()).or_default().insert(id.clone());
            }
        }
        if serial >= entry.serial {
            entry.serial = serial;
            entry.take(facts, now);
        }
    }

    /// Returns whether this is the latest news of the run.
    pub fn note_deletion(&mut self, id: &str, serial: u64) -> bool {
        if self.deletions.len() == REMEMBERED_DELETIONS {
            self.deletions.pop_front();
        }
        self.deletions.push_back((id.into(), serial));
        self.entries.get(id).is_none_or(|entry| serial >= entry.serial)
    }

    pub fn remove(&mut self, id: &str) -> Option<RunEntry> {
        let entry = self.entries.remove(id)?;
        for host in &entry.hosts {
            if self.ids_by_host.get_mut(host).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                self.ids_by_host.remove(host);
            }
        }
        Some(entry)
    }
}
