//! What the writer shares with those who save and those who read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use gpuwatch_model::{
    history::News,
    registry::{HostId, HostRecord},
};

use crate::pending::Pending;

#[derive(Default)]
pub struct WriteBuffer {
    /// The database's count of folds that `older` and `newer` go on from.
    pub folds: i64,
    /// What a fold is writing, or the last one has left.
    pub older: Arc<Pending>,
    /// What has been saved since that fold began.
    pub newer: Pending,
    pub unwritten: Unwritten,
    pub health: StoreHealth,
    /// The runs that have expired, which the model has yet to be told of.
    pub expired: Vec<String>,
}

/// What has been saved since the last write.
#[derive(Default)]
pub struct Unwritten {
    /// Each is a [`Pending`], packed.
    pub recovery: Vec<Vec<u8>>,
    pub hosts: BTreeMap<HostId, HostRecord>,
    pub news: Vec<(HostId, f64, News)>,
    pub deleted_runs: Vec<String>,
}

#[derive(Clone, Default, PartialEq)]
pub struct StoreHealth {
    /// Why nothing is being saved, as when the disk is full.
    pub error: Option<String>,
    /// That the database is near its size limit, or at it.
    pub warning: Option<String>,
    /// Those whose points there is no room for under that limit.
    pub full_hosts: BTreeSet<HostId>,
    /// So much waits in memory that no more points are taken.
    pub is_memory_full: bool,
}

impl StoreHealth {
    pub fn has_no_room_for(&self, host: HostId) -> bool {
        self.is_memory_full || self.full_hosts.contains(&host)
    }
}

impl Unwritten {
    pub fn is_empty(&self) -> bool {
        self.recovery.is_empty() && self.hosts.is_empty() && self.news.is_empty()
    }
}
