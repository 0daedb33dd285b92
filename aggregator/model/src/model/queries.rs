//! What can be asked of the model.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use gpuwatch_proto::{Host, Run, Search, Summary};

use super::state::Model;
use crate::{
    hosts::HostState,
    notice::Notice,
    registry::{HostId, HostLogin},
    runs::{RunFacts, StaleLines},
    summary,
    verdicts::{ListedRun, run_state},
};

/// However many watch the whole fleet, it is summed up no more often than this.
const SUMMARY_SECONDS: f64 = 0.5;

impl Model {
    /// These hosts, or all if none is named.
    pub fn hosts(&self, names: &[String]) -> Vec<Host> {
        self.each_host(names).cloned().collect()
    }

    pub fn each_host(&self, names: &[String]) -> impl Iterator<Item = &Host> {
        self.states(names).filter_map(HostState::shown)
    }

    /// The same hosts, each as it was last announced.
    pub fn host_notices(&self, names: &[String]) -> Vec<Arc<Notice>> {
        self.states(names).filter_map(|state| state.published.clone()).collect()
    }

    /// The logs whose last lines are due to be fetched, on hosts that are in contact and not `busy`.
    pub fn take_stale_lines(&mut self, busy: &HashSet<String>, now: f64) -> Vec<StaleLines> {
        let is_online = |state: &HostState| state.links.values().any(|link| link.login.online);
        let can_be_asked =
            |host: &str| !busy.contains(host) && self.hosts.get(host).is_some_and(is_online);
        self.runs.take_stale_lines(&self.registry, can_be_asked, now)
    }

    pub fn watched_hosts(&self) -> Vec<HostId> {
        self.hosts.values().map(|state| state.id).collect()
    }

    pub fn each_run(&self, hosts: &[String]) -> impl Iterator<Item = &Run> {
        self.listing.on(hosts).filter_map(ListedRun::run)
    }

    /// The listed runs on these hosts, by host and then oldest first.
    pub fn runs(&self, hosts: &[String]) -> Vec<Run> {
        let mut runs = Vec::from_iter(self.each_run(hosts).cloned());
        runs.sort_by(|a, b| {
            let by_time = a.host.cmp(&b.host).then(a.start_time.total_cmp(&b.start_time));
            by_time.then((a.pid, &a.id).cmp(&(b.pid, &b.id)))
        });
        runs
    }

    /// The same runs, with all else that is known of them.
    pub fn facts(&self, hosts: &[String]) -> Vec<RunFacts> {
        self.listing.on(hosts).map(|run| run.facts.clone()).collect()
    }

    /// Any run that is in memory, listed or not.
    pub fn run(&self, id: &str, now: f64) -> Option<Run> {
        let unlisted =
            || Some(run_state::run(&self.runs.facts(id, &self.registry)?, false, None, now));
        self.listing.get(id).and_then(ListedRun::run).cloned().or_else(unlisted)
    }

    pub fn summary(&self, names: &[String], now: f64) -> Summary {
        let mut runs = Vec::from_iter(self.each_run(names));
        runs.sort_unstable_by_key(|run| &run.id);
        let summary = summary::of(&Vec::from_iter(self.each_host(names)), &runs, now);
        if names.is_empty() {
            self.summary.replace(Some((summary.clone(), now)));
        }
        summary
    }

    /// For those who ask again and again. It is never older than one that they have had.
    pub fn recent_summary(&self, names: &[String], now: f64) -> Summary {
        let is_recent = |(_, time): &&(_, f64)| (0.0..SUMMARY_SECONDS).contains(&(now - time));
        let kept = self.summary.borrow().as_ref().filter(is_recent).map(|(it, _)| it.clone());
        kept.filter(|_| names.is_empty()).unwrap_or_else(|| self.summary(names, now))
    }

    pub fn searches(&self, host: &str) -> Option<Vec<Search>> {
        self.hosts.get(host)?.searches()
    }

    /// The names of the hosts with a login that `is_selected`, which is also given its labels.
    pub fn select(&self, is_selected: impl Fn(&HostLogin, &[String]) -> bool) -> Vec<String> {
        let has_one = |(host, state): &(&String, &HostState)| {
            let source = |login: &String| HostLogin { host: (*host).clone(), login: login.clone() };
            state.links.iter().any(|(login, link)| is_selected(&source(login), &link.labels))
        };
        self.hosts.iter().filter(has_one).map(|(name, _)| name.clone()).collect()
    }

    fn states(&self, names: &[String]) -> impl Iterator<Item = &HostState> {
        let named = BTreeSet::from_iter(names).into_iter().filter_map(|name| self.hosts.get(name));
        let all = names.is_empty().then(|| self.hosts.values()).into_iter().flatten();
        all.chain(named).filter(|state| state.published.is_some())
    }
}
