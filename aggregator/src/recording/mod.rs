//! The task that keeps history while the server runs.

mod last_lines;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    clock::{steady, wall},
    engine::Engine,
    history::{Journal, Recorder},
    settings::Retention,
    store::{Store, StoreError},
};

/// Half of what a crash may cost, which leaves the other half for a busy store.
const SAVE_EVERY: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_secs(60);
const FINISH_DEADLINE: Duration = Duration::from_secs(10);

pub struct Recording {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

struct Saver<'a> {
    store: &'a Store,
    recorder: &'a Mutex<Recorder>,
    /// A journal that the store could not take. It goes before any newer one.
    refused: Option<Arc<Journal>>,
}

impl Recording {
    pub fn start(engine: Engine, retention: Retention) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let recorder = Mutex::new(Recorder::default());
            let saver = Saver { store: &engine.store, recorder: &recorder, refused: None };
            // The watcher never waits for the store, so a slow disk costs no reading.
            tokio::select! {
                () = engine.fleet.follow(|change| recorder.lock().observe(change, wall())) => {}
                () = last_lines::keep(&engine) => {}
                () = saver.run(retention, stopped) => {}
            }
        });
        Self { stop, task }
    }

    /// Saves what is left.
    pub async fn finish(self) {
        drop(self.stop);
        let _ = timeout(FINISH_DEADLINE, self.task).await;
    }
}

impl Saver<'_> {
    async fn run(mut self, retention: Retention, mut stopped: oneshot::Receiver<()>) {
        let (mut next_expiry, mut last_error) = (Duration::ZERO, None);
        loop {
            tokio::select! {
                () = sleep(SAVE_EVERY) => {}
                _ = &mut stopped => break,
            }
            let mut result = self.save().await;
            if result.is_ok() && steady() >= next_expiry {
                next_expiry = steady() + EXPIRE_EVERY;
                let watched = self.recorder.lock().watched_hosts();
                result = self.store.expire(retention, watched, wall()).await;
            }
            // The store itself tells of a full disk.
            let error = result.err().filter(|error| !matches!(error, StoreError::NoRoom));
            let error = error.map(|error| error.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::error!("history is not being saved: {error}");
            }
            last_error = error;
        }
        match self.save().await {
            Ok(()) => self.store.checkpoint().await,
            Err(error) => tracing::error!("the newest history is lost: {error}"),
        }
    }

    async fn save(&mut self) -> Result<(), StoreError> {
        if let Some(journal) = &self.refused {
            self.store.save_history(journal.clone()).await?;
        }
        let journal = self.refused.insert(Arc::new(self.recorder.lock().take_journal()));
        self.store.save_history(journal.clone()).await?;
        self.refused = None;
        Ok(())
    }
}
