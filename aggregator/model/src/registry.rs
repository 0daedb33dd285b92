//! The lasting identities of hosts and GPUs. Runs and history refer to a host by its id, so a
//! host that is renamed keeps them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpuwatch_proto::{GpuReading, RecordedGpu};

/// Room for every card that a host will ever hold, but not for one that makes them up.
const MAX_GPUS_EVER: usize = 1024;
const MAX_TEXT_BYTES: usize = 256;

pub type HostId = u32;
pub type GpuId = u32;

/// Where reports come from: one account on one host.
#[derive(Clone, Debug, PartialEq)]
pub struct HostLogin {
    /// Such as "gpu1".
    pub host: String,
    /// Such as "ana@gpu1".
    pub login: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostRecord {
    pub name: String,
    /// Those that it was last watched through.
    pub logins: Vec<String>,
    pub labels: Vec<String>,
    pub gpus: Vec<(GpuId, RecordedGpu)>,
    /// The GPUs of its latest reading. None if it is another name for a watched machine.
    pub present: Vec<GpuId>,
}

#[derive(Default)]
pub struct Registry {
    hosts: BTreeMap<HostId, HostRecord>,
    ids: HashMap<String, HostId>,
    last_gpu: GpuId,
    unsaved: BTreeSet<HostId>,
}

impl Registry {
    pub fn new(hosts: BTreeMap<HostId, HostRecord>) -> Self {
        let ids = hosts.iter().map(|(id, host)| (host.name.clone(), *id)).collect();
        let gpus = hosts.values().flat_map(|host| &host.gpus);
        let last_gpu = gpus.map(|(id, _)| *id).max().unwrap_or(0);
        Self { hosts, ids, last_gpu, unsaved: BTreeSet::new() }
    }

    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    pub fn name(&self, id: HostId) -> &str {
        self.hosts.get(&id).map_or("", |host| &host.name)
    }

    pub fn logins(&self, id: HostId) -> &[String] {
        self.hosts.get(&id).map_or(&[], |host| &host.logins)
    }

    pub(crate) fn has_logins(&self, name: &str, logins: &[String]) -> bool {
        self.id(name).is_some_and(|id| self.logins(id) == logins)
    }

    /// A new name takes over the record that one of its logins had under a name that is no longer watched.
    pub fn enrol(
        &mut self,
        name: &str,
        logins: Vec<String>,
        is_watched: impl Fn(&str) -> bool,
    ) -> HostId {
        let is_renamed = |(_, host): &(&HostId, &HostRecord)| {
            host.logins.iter().any(|login| logins.contains(login)) && !is_watched(&host.name)
        };
        let renamed = || self.hosts.iter().rfind(is_renamed).map(|(id, _)| *id);
        let next = self.hosts.last_key_value().map_or(1, |(id, _)| id + 1);
        let id = self.id(name).or_else(renamed).unwrap_or(next);
        let host = self.hosts.entry(id).or_default();
        if host.name != name || host.logins != logins {
            self.ids.remove(&host.name);
            self.ids.insert(name.into(), id);
            (host.name, host.logins) = (name.into(), logins);
            self.unsaved.insert(id);
        }
        id
    }

    /// `None` if the GPU has nothing to be known by, or its host has had too many.
    pub fn gpu(&mut self, host: HostId, reading: &GpuReading) -> Option<GpuId> {
        let (gpus, uuid) = (&mut self.hosts.get_mut(&host)?.gpus, reading.id()?);
        let uuid = shortened(&uuid);
        let likely = gpus.get(reading.index() as usize).filter(|(_, gpu)| gpu.id == uuid);
        let known = likely.map(|_| reading.index() as usize);
        let known = known.or_else(|| gpus.iter().position(|(_, gpu)| gpu.id == uuid));
        let at = known.unwrap_or(gpus.len());
        if known.is_none() && at < MAX_GPUS_EVER {
            self.last_gpu += 1;
            gpus.push((self.last_gpu, RecordedGpu { id: uuid.into(), ..RecordedGpu::default() }));
            self.unsaved.insert(host);
        }
        let (id, gpu) = gpus.get_mut(at)?;
        let index = reading.index.or(gpu.index);
        let name = reading.name.as_deref().map(shortened).or(gpu.name.as_deref());
        let memory = reading.memory_total_bytes.or(gpu.memory_total_bytes);
        if (index, name, memory) != (gpu.index, gpu.name.as_deref(), gpu.memory_total_bytes) {
            (gpu.index, gpu.name, gpu.memory_total_bytes) = (index, name.map(Into::into), memory);
            self.unsaved.insert(host);
        }
        Some(*id)
    }

    pub fn set_present(&mut self, id: HostId, labels: &[String], gpus: &[GpuId]) {
        let is_changed = |host: &&mut HostRecord| host.labels != labels || host.present != gpus;
        if let Some(host) = self.hosts.get_mut(&id).filter(is_changed) {
            (host.labels, host.present) = (labels.into(), gpus.into());
            self.unsaved.insert(id);
        }
    }

    pub fn take_unsaved(&mut self) -> BTreeMap<HostId, HostRecord> {
        let ids = std::mem::take(&mut self.unsaved).into_iter();
        ids.filter_map(|id| Some((id, self.hosts.get(&id)?.clone()))).collect()
    }
}

/// A host may send text of any length, and history keeps it for years.
pub(crate) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
