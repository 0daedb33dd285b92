//! What is known of each host and run, and how events change it.

mod runs;
mod sight;
#[cfg(test)]
mod tests;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use gpuwatch_proto::{
    Host, Reading, Run, Search, SlurmReport, Summary, watch_fleet_response::Change,
};

use self::runs::Runs;
use super::{
    Claim, Faults, Notice, TICK, charts,
    host::{Enrolment, Machine, Session, Terms},
    stall::Patience,
    summary, verdict,
};
use crate::{
    history::Spell,
    names::{Source, Term},
    settings::Thresholds,
    store::{LISTED_SECONDS, RunChanges, RunFacts},
};

/// However many watch the whole fleet, it is summed up no more often than this.
const SUMMARY_SECONDS: f64 = 0.5;

/// What a link says.
pub enum Event {
    /// It is watched from now on, or afresh.
    Added(Enrolment),
    Removed,
    Down(String),
    /// It has stopped sampling, because nobody is watching.
    Idle,
    /// A source has begun to report.
    Session(Session),
    Reading(Box<Reading>),
    Slurm(Box<SlurmReport>),
    /// How long its GPUs had been idle when they were last saved, by their ids.
    Spells(Vec<(String, Spell)>),
    /// The store now knows which jobs are alive. With them, the GPUs that `aggregator run` keeps for some.
    Jobs(Vec<Search>, Vec<u32>),
    Runs(RunChanges),
    CaughtUp,
    /// How what it sends is being cut down, or that it no longer is.
    Capped(Option<String>),
}

type Changes = Vec<Arc<Notice>>;

pub struct State {
    terms: Terms,
    patience: Patience,
    hosts: BTreeMap<String, Entry>,
    runs: Runs,
    changes: Changes,
    faults: Faults,
    have_faults_changed: bool,
    /// The whole fleet's last, and when it was made.
    summary: RefCell<Option<(Summary, f64)>>,
}

#[derive(Default)]
struct Entry {
    machine: Machine,
    /// What watchers were last told of it.
    published: Option<Arc<Notice>>,
}

impl State {
    pub fn new(thresholds: Thresholds, patience: Patience) -> Self {
        Self {
            terms: Terms { thresholds, claims: Vec::new() },
            patience,
            hosts: BTreeMap::new(),
            runs: Runs::default(),
            changes: Vec::new(),
            faults: Faults::default(),
            have_faults_changed: false,
            summary: RefCell::default(),
        }
    }

    pub fn with_faults(self, faults: Faults) -> Self {
        Self { faults, ..self }
    }

    pub fn take_changed_faults(&mut self) -> Option<Faults> {
        std::mem::take(&mut self.have_faults_changed).then(|| self.faults.clone())
    }

    /// These hosts, or all if none is named.
    pub fn hosts(&self, names: &[String]) -> Vec<Host> {
        self.each_host(names).cloned().collect()
    }

    pub fn each_host(&self, names: &[String]) -> impl Iterator<Item = &Host> {
        self.entries(names).map(|entry| &entry.machine.host)
    }

    /// The same hosts, each as it was last announced.
    pub fn host_notices(&self, names: &[String]) -> Vec<Arc<Notice>> {
        self.entries(names).filter_map(|entry| entry.published.clone()).collect()
    }

    pub fn thresholds(&self) -> Thresholds {
        self.terms.thresholds
    }

    /// The runs on these hosts, by host and then oldest first.
    pub fn runs(&self, hosts: &[String]) -> Vec<Run> {
        let mut runs: Vec<Run> = self.runs.on(hosts).map(|entry| entry.run.clone()).collect();
        runs.sort_by(|a, b| {
            a.host.cmp(&b.host).then(a.start_time.total_cmp(&b.start_time)).then(a.pid.cmp(&b.pid))
        });
        runs
    }

    /// The same runs, with all else that is known of them.
    pub fn facts(&self, hosts: &[String]) -> Vec<RunFacts> {
        self.runs.on(hosts).map(|entry| entry.facts.clone()).collect()
    }

    pub fn summary(&self, names: &[String], now: f64) -> Summary {
        let hosts = Vec::from_iter(self.each_host(names));
        let runs = self.runs.on(names);
        let summary = summary::of(&hosts, &Vec::from_iter(runs.map(|entry| &entry.run)), now);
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

    /// Any run on record, listed or not.
    pub fn run(&self, mut facts: RunFacts, now: f64) -> Run {
        charts::rank(&mut facts.run);
        let listed = self.runs.get(&facts.run.id);
        listed.map_or_else(|| verdict::run(&facts, false, None, now), |entry| entry.run.clone())
    }

    pub fn searches(&self, host: &str) -> Option<Vec<Search>> {
        self.hosts.get(host)?.machine.searches()
    }

    /// The names of the hosts that a term selects.
    pub fn select(&self, term: &Term) -> Vec<String> {
        let is_selected = |(host, entry): &(&String, &Entry)| {
            entry.machine.links.iter().any(|(login, link)| {
                term.selects(&Source { host: (*host).clone(), login: login.clone() }, &link.labels)
            })
        };
        self.hosts.iter().filter(is_selected).map(|(name, _)| name.clone()).collect()
    }

    pub fn apply(&mut self, Source { host: name, login }: &Source, event: Event, now: f64) {
        if let Event::Added(_) = event {
            let machine = &mut self.hosts.entry(name.clone()).or_default().machine;
            machine.host.name = name.clone();
            machine.links.entry(login.clone()).or_default();
        }
        let Some(entry) = self.hosts.get_mut(name) else { return };
        let Some(link) = entry.machine.links.get_mut(login) else { return };
        let concerns_host = !matches!(&event, Event::Jobs(_, gpus) if *gpus == link.claimed_gpus);
        let gpus_before = entry.machine.host.gpus.len();
        match event {
            Event::Added(enrolment) => {
                self.have_faults_changed |= enrolment.paused && self.faults.forget(name);
                link.enrol(login, enrolment);
            }
            Event::Removed => drop(entry.machine.links.remove(login)),
            Event::Down(error) => link.lose_contact(error),
            Event::Idle => link.rest(),
            Event::Session(session) => link.begin(session),
            Event::Reading(mut reading) => {
                let sample = reading.gpus.as_mut().filter(|sample| !sample.gpus.is_empty());
                if let Some((sample, boot_id)) = sample.zip(link.boot_id_if_reader()) {
                    self.have_faults_changed |= self.faults.apply(name, boot_id, &mut sample.gpus);
                }
                entry.machine.take_reading(login, *reading, now);
            }
            Event::Slurm(report) => {
                link.slurm.take(*report, now);
                link.slurm.learn_order(&entry.machine.host.gpus);
            }
            Event::Spells(spells) => entry.machine.idleness.restore(spells),
            Event::Jobs(searches, gpus) => {
                (link.searches, link.claimed_gpus) = (Some(searches), gpus)
            }
            Event::Runs(runs) => return self.take_runs(runs, name, now),
            Event::Capped(how) => link.login.capped = how,
            Event::CaughtUp => (link.backfilling, link.idle) = (false, false),
        }
        let is_removed = entry.machine.links.is_empty();
        if is_removed {
            self.hosts.remove(name);
        } else if concerns_host {
            entry.publish(&self.terms, now, &mut self.changes);
        }
        self.judge_runs(self.runs.ids_on(name), now);
        if is_removed {
            self.changes.push(Notice::new(vec![name.clone()], Change::HostRemoved(name.clone())));
        }
        let has_new_gpus = |it: &Entry| it.machine.host.gpus.len() != gpus_before;
        if self.hosts.get(name).is_none_or(|entry| has_new_gpus(entry) && self.may_have_twin(entry))
        {
            self.find_twins(now);
        }
    }

    /// Applies what the mere passing of time changes.
    pub fn tick(&mut self, now: f64) {
        // Those of a host that reports are judged at each of its readings.
        let mut due = self.runs.ids_not_judged_within(TICK.as_secs_f64(), now);
        for (name, entry) in &mut self.hosts {
            if entry.machine.notice_silence(now) {
                entry.publish(&self.terms, now, &mut self.changes);
                due.append(&mut self.runs.ids_on(name));
            }
        }
        self.judge_runs(due, now);
        self.find_twins(now);
    }

    /// Judges every GPU anew.
    pub fn set_thresholds(&mut self, thresholds: Thresholds, now: f64) {
        self.terms.thresholds = thresholds;
        for entry in self.hosts.values_mut() {
            entry.publish(&self.terms, now, &mut self.changes);
        }
    }

    /// Judges anew the GPUs that were claimed, or now are.
    pub fn set_claims(&mut self, claims: Vec<Claim>, now: f64) {
        let before = std::mem::replace(&mut self.terms.claims, claims);
        for entry in self.hosts.values_mut() {
            if before.iter().chain(&self.terms.claims).any(|claim| claim.is_on(&entry.machine.host))
            {
                entry.publish(&self.terms, now, &mut self.changes);
            }
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// What watchers have yet to be told.
    pub fn take_changes(&mut self) -> Changes {
        std::mem::take(&mut self.changes)
    }

    fn take_runs(&mut self, changes: RunChanges, host: &String, now: f64) {
        let RunChanges { changed, removed, serial } = changes;
        let ids = Vec::from_iter(changed.iter().map(|facts| facts.run.id.clone()));
        changed.into_iter().for_each(|facts| self.runs.take(facts, serial, host, now));
        for id in removed {
            if self.runs.note_deletion(&id, serial) {
                self.unlist(&id);
            }
        }
        self.runs.surplus_on(host, now).iter().for_each(|id| self.unlist(id));
        self.judge_runs(ids, now);
    }

    fn judge_runs(&mut self, ids: Vec<String>, now: f64) {
        for id in ids {
            let listed = self.runs.get(&id).filter(|entry| {
                entry.facts.last_active(now) >= now - LISTED_SECONDS
                    && entry.hosts.iter().any(|host| self.hosts.contains_key(host))
            });
            let sight = listed.map(|entry| sight::of(&entry.facts, &self.hosts, &self.runs, now));
            let Some((sight, entry)) = sight.zip(self.runs.get_mut(&id)) else {
                self.unlist(&id);
                continue;
            };
            if let Some(run) = entry.judge(sight, self.patience, now).cloned() {
                self.changes.push(Notice::new(entry.hosts.clone(), Change::Run(run)));
            }
        }
    }

    fn unlist(&mut self, id: &str) {
        let announced = self.runs.remove(id).filter(|entry| !entry.run.id.is_empty());
        self.changes
            .extend(announced.map(|entry| Notice::new(entry.hosts, Change::RunRemoved(id.into()))));
    }

    fn may_have_twin(&self, entry: &Entry) -> bool {
        let is_same_boot = |it: &&Entry| it.machine.host.boot_id == entry.machine.host.boot_id;
        self.hosts.values().filter(is_same_boot).count() > 1
    }

    /// Of the names for one machine, each but the first is marked as the same as that.
    fn find_twins(&mut self, now: f64) {
        let mut first_names = HashMap::new();
        let twins = self.hosts.iter().map(|(name, entry)| {
            let firsts =
                entry.machine.identities().map(|it| *first_names.entry(it).or_insert(name));
            firsts.filter(|first| *first != name).min().cloned()
        });
        let twins: Vec<Option<String>> = twins.collect();
        for (entry, twin) in self.hosts.values_mut().zip(twins) {
            if entry.machine.host.same_as != twin {
                entry.machine.host.same_as = twin;
                entry.publish(&self.terms, now, &mut self.changes);
            }
        }
    }

    fn entries(&self, names: &[String]) -> impl Iterator<Item = &Entry> {
        let named = BTreeSet::from_iter(names).into_iter().filter_map(|name| self.hosts.get(name));
        names.is_empty().then(|| self.hosts.values()).into_iter().flatten().chain(named)
    }
}

impl Entry {
    fn publish(&mut self, terms: &Terms, now: f64, changes: &mut Changes) {
        self.machine.summarise(terms, now);
        let host = &self.machine.host;
        let last = self.published.as_ref().map(|notice| &notice.change);
        if !matches!(last, Some(Change::Host(last)) if last == host) {
            let notice = Notice::new(vec![host.name.clone()], Change::Host(host.clone()));
            changes.push(self.published.insert(notice).clone());
        }
    }
}
