//! Whether anybody is watching. With `idle_stop`, hosts are sampled only while somebody is.

use std::{future::pending, time::Duration};

use tokio::{sync::watch, time::timeout};

#[derive(Clone)]
pub struct Watchers {
    watchers: watch::Sender<usize>,
    idle_stop: Option<Duration>,
}

/// Somebody who is watching, until this is dropped.
pub struct WatcherGuard(watch::Sender<usize>);

impl Watchers {
    pub fn new(idle_stop: Option<Duration>) -> Self {
        Self { watchers: watch::Sender::new(0), idle_stop }
    }

    pub fn join(&self) -> WatcherGuard {
        self.watchers.send_modify(|watchers| *watchers += 1);
        WatcherGuard(self.watchers.clone())
    }

    pub fn can_leave(&self) -> bool {
        self.idle_stop.is_some()
    }

    /// Waits until nobody has watched for `idle_stop`. What it returns waits for the next to come.
    pub(super) async fn leaves(&self) -> impl Future<Output = ()> + use<> {
        let Some(idle_stop) = self.idle_stop else { return pending().await };
        let mut watchers = self.watchers.subscribe();
        while watchers.wait_for(|watchers| *watchers == 0).await.is_ok()
            && timeout(idle_stop, watchers.changed()).await.is_ok()
        {}
        async move { drop(watchers.changed().await) }
    }
}

impl Drop for WatcherGuard {
    fn drop(&mut self) {
        self.0.send_modify(|watchers| *watchers -= 1);
    }
}
