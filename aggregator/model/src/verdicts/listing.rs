//! The listed runs. Each is listed on every host that it has been on.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::listed_run::ListedRun;
use crate::runs::RunFacts;

/// How long a run stays listed once nothing is happening to it.
pub const LISTED_SECONDS: f64 = 86_400.0;
/// On one host. The rest are still on record.
pub const MAX_LISTED_RUNS: usize = 1000;

#[derive(Default)]
pub struct ListedRuns {
    entries: HashMap<String, Box<ListedRun>>,
    ids_by_host: HashMap<String, BTreeSet<String>>,
}

impl ListedRuns {
    pub fn get(&self, id: &str) -> Option<&ListedRun> {
        self.entries.get(id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut ListedRun> {
        self.entries.get_mut(id).map(Box::as_mut)
    }

    /// Each once. With no host named, all.
    pub fn on<'a>(&'a self, hosts: &[String]) -> impl Iterator<Item = &'a ListedRun> + use<'a> {
        let ids = hosts.iter().filter_map(|host| self.ids_by_host.get(host)).flatten();
        let mut ids = Vec::from_iter(ids);
        if hosts.len() > 1 {
            ids.sort_unstable();
            ids.dedup();
        }
        let named = ids.into_iter().filter_map(|id| self.entries.get(id));
        hosts
            .is_empty()
            .then(|| self.entries.values())
            .into_iter()
            .flatten()
            .chain(named)
            .map(Box::as_ref)
    }

    /// Those that have been over for longest, where a host has more than are listed.
    pub fn surplus_on(&self, host: &str, now: f64) -> Vec<String> {
        let ids = self.ids_by_host.get(host).filter(|ids| ids.len() > MAX_LISTED_RUNS);
        let age = |id| Some((now - self.entries.get(id)?.facts.last_active(now), id));
        let mut aged = Vec::from_iter(ids.into_iter().flatten().filter_map(age));
        aged.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        aged.into_iter().skip(MAX_LISTED_RUNS).map(|(_, id)| id.clone()).collect()
    }

    pub fn take(&mut self, facts: RunFacts, now: f64) {
        let id = facts.run.id.clone();
        if self.get(&id).is_none_or(|entry| entry.facts.hosts != facts.hosts) {
            let entry = self.remove(&id).unwrap_or_default();
            self.entries.insert(id.clone(), entry);
            for host in &facts.hosts {
                self.ids_by_host.entry(host.clone()).or_default().insert(id.clone());
            }
        }
        self.get_mut(&id)
            .into_iter()
            .zip([facts])
            .for_each(|(entry, facts)| entry.take(facts, now));
    }

    pub fn remove(&mut self, id: &str) -> Option<Box<ListedRun>> {
        let entry = self.entries.remove(id)?;
        for host in &entry.facts.hosts {
            if self.ids_by_host.get_mut(host).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
                self.ids_by_host.remove(host);
            }
        }
        Some(entry)
    }
}
