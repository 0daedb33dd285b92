//! What the model holds, and how that is loaded and saved.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use foldhash::fast::RandomState;
use gpuwatch_proto::Summary;
use indexmap::IndexMap;

use crate::{
    changes::{Changes, StoredHosts},
    history::Recorder,
    hosts::{Faults, GpuRules, HostState, Thresholds},
    notice::Notice,
    registry::{HostId, HostLogin, Registry},
    runs::RunTable,
    verdicts::{ListedRuns, StallLimits},
};

pub struct Model {
    pub registry: Registry,
    pub runs: RunTable,
    pub(super) rules: GpuRules,
    pub(super) stall_limits: StallLimits,
    /// In the order of their names.
    pub(super) hosts: IndexMap<String, HostState, RandomState>,
    pub(super) listing: ListedRuns,
    /// `None` for a command with no server, which records no history.
    pub(super) recorder: Option<Recorder>,
    /// The runs that are to be judged again, in turn, each with whether its facts have changed.
    pub(super) due: IndexMap<String, bool, RandomState>,
    pub(super) notices: Vec<Arc<Notice>>,
    pub(super) faults: Faults,
    pub(super) have_faults_changed: bool,
    /// The whole fleet's last, and when it was made.
    pub(super) summary: RefCell<Option<(Summary, f64)>>,
    /// The hosts whose logs and recent runs are in memory.
    pub(super) loaded_hosts: HashSet<HostId>,
}

impl Model {
    pub fn new(
        thresholds: Thresholds,
        stall_limits: StallLimits,
        faults: Faults,
        records_history: bool,
    ) -> Self {
        Self {
            registry: Registry::default(),
            runs: RunTable::default(),
            rules: GpuRules { thresholds, claims: Vec::new() },
            stall_limits,
            hosts: IndexMap::default(),
            listing: ListedRuns::default(),
            recorder: records_history.then(Recorder::default),
            due: IndexMap::default(),
            notices: Vec::new(),
            faults,
            have_faults_changed: false,
            summary: RefCell::default(),
            loaded_hosts: HashSet::new(),
        }
    }

    /// Takes all the logins that are about to be watched. Returns the hosts among them whose logs
    /// and recent runs are to be loaded.
    pub fn enrol(&mut self, sources: &[HostLogin]) -> Vec<HostId> {
        let mut logins = BTreeMap::<&str, Vec<String>>::new();
        sources.iter().for_each(|it| logins.entry(&it.host).or_default().push(it.login.clone()));
        let mut unloaded = Vec::new();
        for (name, own) in &logins {
            if self.registry.has_logins(name, own) && self.hosts.contains_key(*name) {
                continue;
            }
            let id = self.registry.enrol(name, own.clone(), |other| logins.contains_key(other));
            self.hosts.entry((*name).into()).or_default().id = id;
            unloaded.extend(self.loaded_hosts.insert(id).then_some(id));
            self.runs.keep_logins(id, own);
        }
        self.hosts.sort_keys();
        unloaded
    }

    /// Takes what the store has of these hosts: their logs, their recent runs and their idle GPUs.
    pub fn load_hosts(&mut self, hosts: &[HostId], stored: StoredHosts, now: f64) {
        stored.logs.iter().for_each(|(host, record)| self.runs.load_file(*host, record));
        let ids = stored.runs.iter().filter_map(|record| self.runs.load(record, now));
        self.due.extend(ids.map(|id| (id, true)));
        for (host, gpu, period) in stored.idle.into_iter().filter(|_| self.recorder.is_some()) {
            if let Some(state) = self.hosts.get_mut(self.registry.name(host)) {
                state.idleness.restore(gpu, period);
            }
        }
        for host in hosts {
            self.runs.keep_logins(*host, self.registry.logins(*host));
        }
    }

    /// What the store has yet to be given. The points of hosts that have `no_room` are dropped.
    pub fn take_changes(&mut self, no_room: impl Fn(HostId) -> bool) -> Changes {
        let mut changes =
            Changes { hosts: self.registry.take_unsaved(), ..self.runs.take_changes(no_room) };
        if let Some(Recorder { history, news, .. }) = &mut self.recorder {
            (changes.history, changes.news) = (std::mem::take(history), std::mem::take(news));
        }
        changes
    }

    /// Lets go of the runs that are neither listed nor alive. They are loaded again when needed.
    pub fn evict(&mut self, now: f64) {
        let is_listed = |id: &str| self.listing.get(id).is_some() || self.due.contains_key(id);
        self.runs.evict(now, is_listed, |host| self.loaded_hosts.contains(&host));
    }

    pub fn take_changed_faults(&mut self) -> Option<Faults> {
        std::mem::take(&mut self.have_faults_changed).then(|| self.faults.clone())
    }
}
