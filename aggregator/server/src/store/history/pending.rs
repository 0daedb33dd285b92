//! History on its way to the database. Live and late readings both pass here, so neither repeats the other.

use std::sync::Arc;

use gpuwatch_proto::{Host, watch_fleet_response::Change};

use super::hosts;
use crate::{
    history::{Journal, Recorder},
    store::{Store, StoreError},
};

#[derive(Default)]
pub(in crate::store) struct Pending {
    recorder: parking_lot::Mutex<Recorder>,
    /// A journal that the database could not take. It goes before any newer one. Whoever saves holds this.
    refused: tokio::sync::Mutex<Option<Arc<Journal>>>,
}

impl Store {
    /// It never waits for the disk, so a slow one costs no reading.
    pub fn observe(&self, change: &Change, now: f64) {
        self.pending.recorder.lock().observe(change, now);
    }

    pub fn observed_hosts(&self) -> Vec<String> {
        self.pending.recorder.lock().watched_hosts()
    }

    /// Saves all that was observed, or none. After a full disk, this is also what saves the rest.
    pub async fn save_history(&self) -> Result<(), StoreError> {
        let mut refused = self.pending.refused.lock().await;
        if let Some(journal) = refused.take() {
            self.save_or_keep(journal, &mut refused).await?;
        }
        let journal = Arc::new(self.pending.recorder.lock().take_journal());
        self.save_or_keep(journal, &mut refused).await
    }

    /// Puts one host's readings, oldest first, into the gaps of its history.
    /// They are saved at once, since their agent will keep them no longer.
    pub async fn save_late_readings(&self, readings: Vec<Host>) -> Result<(), StoreError> {
        let (Some(first), Some(last)) = (readings.first(), readings.last()) else { return Ok(()) };
        let (store, host) = (self.clone(), first.name.clone());
        let range = (first.read_time(), last.read_time());
        // A link can be cancelled at any moment, which must not leave a saved journal as refused.
        let saving = tokio::spawn(async move {
            let Pending { recorder, refused } = &*store.pending;
            let mut refused = refused.lock().await;
            let mut covered = store.archive.covered(host.clone(), range).await?;
            refused.iter().for_each(|journal| journal.cover(&host, &mut covered));
            recorder.lock().add_late(&host, readings, covered);
            if refused.is_some() {
                return Ok(());
            }
            let journal = Arc::new(recorder.lock().take_page(&host));
            store.save_or_keep(journal, &mut refused).await
        });
        saving.await.map_err(|_| StoreError::Closed)?
    }

    /// Saves all of it or none.
    pub async fn save_journal(&self, journal: Arc<Journal>) -> Result<(), StoreError> {
        self.send(move |writer| writer.on_disk(|db| hosts::write(db, &journal))).await
    }

    async fn save_or_keep(
        &self,
        journal: Arc<Journal>,
        refused: &mut Option<Arc<Journal>>,
    ) -> Result<(), StoreError> {
        self.save_journal(journal.clone()).await.inspect_err(|_| *refused = Some(journal))
    }
}
