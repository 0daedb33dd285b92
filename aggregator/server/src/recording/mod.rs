//! The task that keeps history while the server runs.

mod last_lines;

use std::time::Duration;

use tokio::{
    sync::oneshot,
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    clock::{steady, wall},
    engine::Engine,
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

impl Recording {
    pub fn start(engine: Engine, retention: Retention) -> Self {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            tokio::select! {
                () = engine.fleet.follow(|change| engine.store.observe(change, wall())) => {}
                () = last_lines::keep(&engine) => {}
                () = keep_saving(&engine.store, retention, stopped) => {}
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

async fn keep_saving(store: &Store, retention: Retention, mut stopped: oneshot::Receiver<()>) {
    let (mut next_expiry, mut last_error) = (Duration::ZERO, None);
    loop {
        tokio::select! {
            () = sleep(SAVE_EVERY) => {}
            _ = &mut stopped => break,
        }
        let mut result = store.save_history().await;
        if result.is_ok() && steady() >= next_expiry {
            next_expiry = steady() + EXPIRE_EVERY;
            result = store.expire(retention, store.observed_hosts(), wall()).await;
        }
        // The store itself tells of a full disk.
        let error = result.err().filter(|error| !matches!(error, StoreError::NoRoom));
        let error = error.map(|error| error.to_string());
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            tracing::error!("history is not being saved: {error}");
        }
        last_error = error;
    }
    match store.save_history().await {
        Ok(()) => store.checkpoint().await,
        Err(error) => tracing::error!("the newest history is lost: {error}"),
    }
}
