//! The tasks that raise, save and send alerts while the server runs.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::join_all;
use gpuwatch_deploy::Backoff;
use gpuwatch_store::StoreError;
use tokio::{
    sync::{Mutex, watch},
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};

use super::{Alerts, services, state::AlertState};
use crate::{access::Tokens, clock::wall, fleet::Fleet, http::DeliveryResult, link::Watchers};

const TICK: Duration = Duration::from_millis(500);
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// A message is saved before it goes, unless the store is slower than this.
const SAVE_DEADLINE: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(300);
/// How long a shutdown waits for the answers to what has been sent.
const FAREWELL: Duration = Duration::from_secs(5);

pub struct Alerting {
    shared: Arc<Shared>,
    watcher: JoinHandle<()>,
    couriers: JoinHandle<()>,
}

struct Shared {
    alerts: Alerts,
    tokens: Arc<Tokens>,
    /// Told whenever the queue changes. It holds whether the server is stopping.
    bell: watch::Sender<bool>,
    /// Why the last save failed. Its lock keeps saves in order.
    saving: Mutex<Option<String>>,
}

impl Alerting {
    pub async fn start(
        alerts: Alerts,
        fleet: Fleet,
        audience: Watchers,
        tokens: Arc<Tokens>,
    ) -> Result<Self> {
        alerts.load().await?;
        let shared = Arc::new(Shared {
            alerts,
            tokens,
            bell: watch::Sender::new(false),
            saving: Mutex::default(),
        });
        let couriers = tokio::spawn(shared.clone().keep_couriers(audience));
        let ours = shared.clone();
        let watcher = fleet.clone().spawn_beside(async move {
            // The watcher never waits for the store, so neither a slow disk nor a full one delays it.
            tokio::select! {
                () = fleet.follow(|notice| ours.change(|ledger| ledger.observe(notice, wall()))) => {}
                () = ours.keep_ticking() => {}
                () = ours.keep_saving() => {}
            }
        });
        Ok(Self { shared, watcher, couriers })
    }

    /// It must come before the links stop, which is no news. What is queued goes after the next start.
    pub async fn finish(self) {
        self.watcher.abort();
        self.shared.bell.send_replace(true);
        let _ = timeout(FAREWELL, self.couriers).await;
        let _ = timeout(FAREWELL, self.shared.save()).await;
    }
}

impl Shared {
    async fn keep_ticking(&self) {
        loop {
            sleep(TICK).await;
            let health = self.alerts.store.health();
            let loss = health.error.or(health.warning.filter(|_| !health.full_hosts.is_empty()));
            self.change(|ledger| ledger.tick(loss.as_deref(), wall()));
        }
    }

    async fn keep_saving(self: &Arc<Self>) {
        loop {
            sleep(SAVE_EVERY).await;
            self.save().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut AlertState)) {
        let mut ledger = self.alerts.ledger();
        let before = ledger.messages_ever();
        change(&mut ledger);
        self.bell.send_if_modified(|_| ledger.messages_ever() != before);
    }

    /// On a task of its own, so that a caller who stops waiting loses nothing.
    async fn save(self: &Arc<Self>) {
        let ours = self.clone();
        let save = async move {
            let mut last_error = ours.saving.lock().await;
            let unsaved = Arc::new(ours.alerts.ledger().take_unsaved());
            if unsaved.alerts.is_empty() && unsaved.messages.is_empty() {
                return;
            }
            let (store, all) = (ours.alerts.store.clone(), unsaved.clone());
            let error = spawn_blocking(move || store.save_alerts(all))
                .await
                .unwrap_or(Err(StoreError::Closed))
                .err();
            if error.is_some() {
                ours.alerts.ledger().keep_unsaved(&unsaved);
            }
            // The store itself tells of a full disk.
            let error =
                error.filter(|it| !matches!(it, StoreError::NoRoom)).map(|it| it.to_string());
            if let Some(error) = error.as_ref().filter(|_| error != *last_error) {
                tracing::error!(
                    "alerts are not being saved, so a restart may repeat some: {error}"
                );
            }
            *last_error = error;
        };
        let _ = tokio::spawn(save).await;
    }

    /// One for each destination, so that a slow one delays no other.
    async fn keep_couriers(self: Arc<Self>, audience: Watchers) {
        let (mut changes, mut bell) = (self.alerts.settings.subscribe(), self.bell.subscribe());
        let mut couriers = HashMap::new();
        loop {
            let settings = changes.borrow_and_update().clone();
            // Somebody is waiting to hear, so the hosts must not go idle.
            let _presence = (!settings.destinations.is_empty()).then(|| audience.join());
            for (name, to) in &settings.destinations {
                if let Err(error) = services::check(to) {
                    tracing::error!("alerts to {name} are held back: {error:#}");
                }
                let start = || tokio::spawn(self.clone().deliver(name.0.clone()));
                couriers.entry(name.0.clone()).or_insert_with(start);
            }
            tokio::select! {
                _ = changes.changed() => {}
                _ = bell.wait_for(|is_stopping| *is_stopping) => break,
            }
        }
        join_all(couriers.into_values()).await;
    }

    async fn deliver(self: Arc<Self>, name: String) {
        let (mut changes, mut bell) = (self.alerts.settings.subscribe(), self.bell.subscribe());
        let (mut backoff, mut last) =
            (Backoff::new(FIRST_RETRY, LAST_RETRY), DeliveryResult::Taken);
        while !*bell.borrow_and_update() {
            let settings = changes.borrow_and_update().clone();
            let next = self.alerts.ledger().next_message(&name);
            let Some((to, (number, mut message))) = settings.destination(&name).zip(next) else {
                tokio::select! {
                    _ = bell.changed() => continue,
                    _ = changes.changed() => continue,
                }
            };
            let _ = timeout(SAVE_DEADLINE, self.save()).await;
            services::withhold_logs(&mut message, to, &self.tokens.colleagues());
            let answer = services::send(message, to, &settings).await;
            self.change(|ledger| ledger.settle(number, &answer, wall()));
            let _ = timeout(SAVE_DEADLINE, self.save()).await;
            log(&name, &answer, &last);
            match &answer {
                // An edit to the settings may be the cure, so it ends the wait.
                DeliveryResult::Failed { wait, .. } => tokio::select! {
                    () = sleep(backoff.next_delay().max(*wait)) => {}
                    _ = changes.changed() => {}
                    _ = bell.wait_for(|is_stopping| *is_stopping) => {}
                },
                DeliveryResult::Taken | DeliveryResult::Rejected(_) => {
                    backoff.reset();
                    sleep(services::least_pause(to)).await;
                }
            }
            last = answer;
        }
    }
}

fn log(name: &str, answer: &DeliveryResult, last: &DeliveryResult) {
    match answer {
        DeliveryResult::Rejected(why) => {
            tracing::error!("{name} has refused an alert, which is lost: {why}")
        }
        _ if answer.is_like(last) => {}
        DeliveryResult::Taken => tracing::info!("{name} is taking alerts again"),
        DeliveryResult::Failed { why, .. } => {
            tracing::warn!("cannot send alerts to {name}, so they are queued: {why}");
        }
    }
}
