//! Applies new intervals and thresholds to a running engine.

use std::sync::Arc;

use gpuwatch_proto::Tuning;
use tokio::sync::Mutex;

use crate::{
    fleet::Fleet,
    link::Links,
    settings::{self, Settings, Tunables},
};

#[derive(Clone)]
pub struct LiveSettings {
    fleet: Fleet,
    links: Links,
    versions: Arc<Mutex<Versions>>,
}

/// The two differ where `serve --interval` has overridden the file.
struct Versions {
    in_force: Tunables,
    in_file: Tunables,
}

pub enum TuningError {
    OutOfRange(String),
    NotSaved(anyhow::Error),
}

impl LiveSettings {
    pub fn new(in_force: Tunables, fleet: Fleet, links: Links) -> Self {
        let in_file = Settings::load().map_or(in_force, |settings| Tunables::of(&settings));
        Self { fleet, links, versions: Arc::new(Mutex::new(Versions { in_force, in_file })) }
    }

    pub async fn in_force(&self) -> Tuning {
        self.versions.lock().await.in_force.into()
    }

    /// Saves a change, and then applies it. It must not be cancelled.
    pub async fn update(&self, change: Tuning) -> Result<Tuning, TuningError> {
        let mut versions = self.versions.lock().await;
        let wanted = versions.in_force.with(change).map_err(TuningError::OutOfRange)?;
        settings::save_tuning(change).map_err(TuningError::NotSaved)?;
        versions.in_file = versions.in_file.with(change).map_err(TuningError::OutOfRange)?;
        self.apply(&mut versions, wanted).await;
        Ok(wanted.into())
    }

    /// Applies what has been edited in the file since it was last read.
    pub async fn reload(&self) -> anyhow::Result<()> {
        let mut versions = self.versions.lock().await;
        let in_file = Tunables::of(&Settings::load()?);
        let edits = in_file.changes_since(std::mem::replace(&mut versions.in_file, in_file));
        let wanted = versions.in_force.with(edits).map_err(anyhow::Error::msg)?;
        self.apply(&mut versions, wanted).await;
        Ok(())
    }

    async fn apply(&self, versions: &mut Versions, wanted: Tunables) {
        let change = wanted.changes_since(std::mem::replace(&mut versions.in_force, wanted));
        if change
            .free_utilization_percent
            .or(change.free_memory_percent)
            .or(change.held_after)
            .is_some()
        {
            self.fleet.set_thresholds(wanted.free.into()).await;
        }
        if change.interval.or(change.ssh_interval).is_some() {
            self.links.set_intervals(wanted.interval.0, wanted.ssh_interval.0).await;
        }
    }
}
