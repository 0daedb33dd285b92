//! Judges what has changed, and tells clients and history of it.

use std::{collections::HashMap, sync::Arc};

use gpuwatch_proto::watch_fleet_response::Change;

use super::state::Model;
use crate::{
    history::News,
    hosts::{Claim, HostState, Thresholds},
    notice::Notice,
    registry::shortened,
    verdicts::{self, LISTED_SECONDS, ListedRun},
};

/// A run that no reading has had judged is judged this often.
const TICK_SECONDS: f64 = 1.0;
/// A run waits this long between judgements for each part of it past the first few. So a job on
/// many hosts is judged once for all their reports, and not once for each.
const SECONDS_A_PART: f64 = 0.005;
const FREE_PARTS: usize = 16;
/// While nobody watches, this many runs are judged at a time, or more if some would otherwise
/// wait for over `MOST_TURNS`.
const RUNS_A_TURN: usize = 12;
const MOST_TURNS: usize = 150;

/// Who is waiting for the model's verdicts, which decides how long those may be put off.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// A client is about to read the model, so every due run is judged now.
    Asker,
    /// Clients are watching. Only a large run that was judged a moment ago waits.
    Watchers,
    /// Only alerts and history need the verdicts, so due runs are judged a few at a time.
    Nobody,
}

impl Model {
    /// Applies what the mere passing of time changes.
    pub fn tick(&mut self, now: f64) {
        // Those of a host that reports are judged at each of its readings.
        for run in self.listing.on(&[]) {
            let is_stale = !(0.0..2.0 * TICK_SECONDS).contains(&(now - run.judged_time));
            if is_stale
                && (!run.is_settled(now) || run.facts.last_active(now) < now - LISTED_SECONDS)
            {
                self.due.entry(run.facts.run.id.clone()).or_default();
            }
        }
        self.change_hosts(now, |state| state.notice_silence(now));
        self.find_aliases(now);
    }

    /// For when the server itself has been asleep or stopped.
    pub fn wake(&mut self, now: f64) {
        self.change_hosts(now, |state| {
            state.links.values_mut().for_each(|link| link.wake(now));
            true
        });
    }

    pub fn set_thresholds(&mut self, thresholds: Thresholds, now: f64) {
        self.rules.thresholds = thresholds;
        self.change_hosts(now, |_| true);
    }

    /// Judges anew the GPUs that were claimed, or now are.
    pub fn set_claims(&mut self, claims: Vec<Claim>, now: f64) {
        let concerned =
            [std::mem::replace(&mut self.rules.claims, claims.clone()), claims].concat();
        self.change_hosts(now, |state| concerned.iter().any(|claim| claim.is_on(&state.host)));
    }

    pub fn has_news(&self) -> bool {
        !self.notices.is_empty() || !self.due.is_empty() || !self.runs.changed.is_empty()
    }

    /// What watchers have yet to be told.
    pub fn take_notices(&mut self, now: f64, audience: Audience) -> Vec<Arc<Notice>> {
        self.judge_due_runs(now, audience);
        std::mem::take(&mut self.notices)
    }

    pub(super) fn judge_runs_on(
        &mut self,
        host: &String,
        is_concerned: impl Fn(&ListedRun) -> bool,
    ) {
        for run in self.listing.on(std::slice::from_ref(host)).filter(|run| is_concerned(run)) {
            if !self.due.contains_key(&run.facts.run.id) {
                self.due.insert(run.facts.run.id.clone(), false);
            }
        }
    }

    pub(super) fn judge_due_runs(&mut self, now: f64, audience: Audience) {
        self.due.extend(self.runs.changed.drain().map(|id| (id, true)));
        let must_wait = |run: &ListedRun| {
            let pause = (run.facts.size.saturating_sub(FREE_PARTS) as f64 * SECONDS_A_PART)
                .min(TICK_SECONDS);
            audience != Audience::Asker && (0.0..pause).contains(&(now - run.judged_time))
        };
        let most = match audience {
            Audience::Nobody => RUNS_A_TURN.max(self.due.len().div_ceil(MOST_TURNS)),
            _ => usize::MAX,
        };
        let due = self.due.extract_if(.., |id, _| !self.listing.get(id).is_some_and(must_wait));
        let due = Vec::from_iter(due.take(most));
        let mut gone = Vec::new();
        for (id, _) in due.iter().filter(|(_, has_changed)| *has_changed) {
            let is_new = self.listing.get(id).is_none();
            let Some(facts) = self.runs.facts(id, &self.registry) else {
                gone.extend(self.unlist(id));
                continue;
            };
            let crowded = is_new.then(|| facts.run.host.clone());
            self.listing.take(facts, now);
            for id in crowded
                .iter()
                .flat_map(|host| self.listing.surplus_on(host, now))
                .collect::<Vec<_>>()
            {
                gone.extend(self.unlist(&id));
            }
        }
        for (id, _) in &due {
            self.judge_run(id, now);
        }
        // After the runs that have taken these in.
        self.notices.extend(gone);
    }

    pub(super) fn publish_host(&mut self, name: &str, now: f64) {
        let Some(state) = self.hosts.get_mut(name).filter(|state| !state.links.is_empty()) else {
            return;
        };
        let id = state.id;
        self.notices.extend(state.publish(&self.rules, now, |before, host| {
            if let Some(recorder) = &mut self.recorder {
                recorder.take_host(id, (before, host), &mut self.registry, now);
            }
        }));
    }

    pub(super) fn shares_boot(&self, state: &HostState) -> bool {
        self.hosts.values().filter(|it| it.host.boot_id == state.host.boot_id).count() > 1
    }

    /// Of the names for one machine, each but the first is marked as the same as that.
    pub(super) fn find_aliases(&mut self, now: f64) {
        let mut boots = HashMap::<_, usize>::new();
        self.hosts.values().for_each(|state| *boots.entry(&state.host.boot_id).or_default() += 1);
        let mut first_names = HashMap::new();
        let aliases = self.hosts.iter().map(|(name, state)| {
            let identities = state.identities().take_while(|_| boots[&state.host.boot_id] > 1);
            let firsts = identities.map(|it| *first_names.entry(it).or_insert(name));
            firsts.filter(|first| *first != name).min().cloned()
        });
        let mut aliases = Vec::from_iter(aliases).into_iter();
        self.change_hosts(now, |state| {
            let before = std::mem::replace(&mut state.host.same_as, aliases.next().flatten());
            before != state.host.same_as
        });
    }

    /// `change` says whether it has changed a host.
    fn change_hosts(&mut self, now: f64, mut change: impl FnMut(&mut HostState) -> bool) {
        let changed =
            self.hosts.iter_mut().filter_map(|(name, state)| change(state).then(|| name.clone()));
        for name in Vec::from_iter(changed) {
            self.publish_host(&name, now);
            self.judge_runs_on(&name, |run| !run.is_settled(now));
        }
    }

    fn judge_run(&mut self, id: &str, now: f64) -> Option<()> {
        let facts = &self.listing.get(id)?.facts;
        let is_watched = facts.hosts.iter().any(|host| self.hosts.contains_key(host));
        if !is_watched || facts.last_active(now) < now - LISTED_SECONDS {
            let notice = self.unlist(id)?;
            self.notices.push(notice);
            return None;
        }
        let seen = verdicts::observe(facts, &self.hosts, &self.listing, now);
        let listed = self.listing.get_mut(id)?;
        let notice = listed.judge(seen, self.stall_limits, now)?;
        if let Change::Run(run) = &notice.change {
            let (was_stalled, news) = (listed.events.stalled_since, listed.events.news(run, now));
            if listed.events.stalled_since != was_stalled && run.end_time.is_none() {
                self.runs.set_stall(id, listed.events.stalled_since);
            }
            if let Some(recorder) = self.recorder.as_mut().filter(|_| !news.is_empty())
                && let Some(host) = self.registry.id(&run.host)
            {
                recorder.news.extend(news.into_iter().map(|(time, kind, detail)| {
                    let detail = detail.map(|it| shortened(&it).into());
                    (host, time, News::Run { id: id.into(), kind, detail })
                }));
            }
        }
        self.notices.push(notice);
        Some(())
    }

    /// Returns the notice of that, if clients know of the run.
    fn unlist(&mut self, id: &str) -> Option<Arc<Notice>> {
        let run = self.listing.remove(id).filter(|run| run.published.is_some())?;
        Some(Notice::new(run.facts.hosts, Change::RunRemoved(id.into())))
    }
}
