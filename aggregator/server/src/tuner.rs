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
pub struct Tuner {
    fleet: Fleet,
    links: Links,
    known: Arc<Mutex<Known>>,
}

/// They differ where `serve --interval` has overridden the file.
struct Known {
    in_force: Tunables,
    in_file: Tunables,
}

pub enum TuningError {
    OutOfRange(String),
    NotSaved(anyhow::Error),
}

impl Tuner {
    pub fn new(in_force: Tunables, fleet: Fleet, links: Links) -> Self {
        let in_file = Settings::load().map_or(in_force, |settings| Tunables::of(&settings));
        Self { fleet, links, known: Arc::new(Mutex::new(Known { in_force, in_file })) }
    }

    pub async fn in_force(&self) -> Tuning {
        self.known.lock().await.in_force.into()
    }

    /// Saves a change, and then applies it. It must not be cancelled.
    pub async fn update(&self, change: Tuning) -> Result<Tuning, TuningError> {
        let mut known = self.known.lock().await;
        let wanted = known.in_force.with(change).map_err(TuningError::OutOfRange)?;
        settings::save_tuning(change).map_err(TuningError::NotSaved)?;
        known.in_file = known.in_file.with(change).map_err(TuningError::OutOfRange)?;
        self.apply(&mut known, wanted).await;
        Ok(wanted.into())
    }

    /// Applies what has been edited in the file since it was last read.
    pub async fn reload(&self) -> anyhow::Result<()> {
        let mut known = self.known.lock().await;
        let in_file = Tunables::of(&Settings::load()?);
        let edits = in_file.changes_since(std::mem::replace(&mut known.in_file, in_file));
        let wanted = known.in_force.with(edits).map_err(anyhow::Error::msg)?;
        self.apply(&mut known, wanted).await;
        Ok(())
    }

    async fn apply(&self, known: &mut Known, wanted: Tunables) {
        let change = wanted.changes_since(std::mem::replace(&mut known.in_force, wanted));
        if change
            .free_utilization_percent
            .or(change.free_memory_percent)
            .or(change.held_after)
            .is_some()
        {
            self.fleet.set_thresholds(wanted.free).await;
        }
        if change.interval.or(change.ssh_interval).is_some() {
            self.links.set_intervals(wanted.interval.0, wanted.ssh_interval.0).await;
        }
    }
}
