//! Alerts: one message for each incident, and one when it clears.
//!
//! The model's detector follows the fleet as any client does, and keeps the incidents. The
//! [`outbox`] decides who is told. Together they are the [`state`], which does no I/O.
//! [`alerting`] feeds it, saves it, and hands its messages to the [`services`].

mod alerting;
mod outbox;
mod services;
mod silences;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use gpuwatch_model::alerts::{
    detector::AlertDelays,
    incidents::short_hash,
    kinds::{self, Lifetime},
};
use gpuwatch_proto::{Alert, AlertMessage, AlertStatus, DestinationTest, ListAlertsResponse};
use gpuwatch_store::{Queries, Store};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use self::state::AlertState;
use crate::{
    clock::{steady, wall},
    database,
    http::DeliveryResult,
    settings::AlertSettings,
    state_dir::StateDir,
    state_file::StateFile,
};

pub use self::{
    alerting::Alerting,
    silences::{Silence, Silences},
};

const MAX_LISTED: usize = 1000;

/// With no server, it holds what was saved, and nothing changes it.
#[derive(Clone)]
pub struct Alerts {
    ledger: Arc<Mutex<AlertState>>,
    settings: watch::Sender<Arc<AlertSettings>>,
    is_loaded: Arc<tokio::sync::OnceCell<()>>,
    store: Store,
}

impl Alerts {
    pub fn new(settings: AlertSettings, store: Store) -> Self {
        let alerts = Self {
            ledger: Arc::new(Mutex::new(AlertState::new(patience(&settings)))),
            settings: watch::Sender::default(),
            is_loaded: Arc::default(),
            store,
        };
        alerts.configure(settings);
        alerts
    }

    pub fn configure(&self, settings: AlertSettings) {
        let mut ledger = self.ledger();
        ledger.patience = patience(&settings);
        let routes = settings.destinations.iter().map(|(name, to)| (&name.0, &to.filter));
        ledger.routes = routes.map(|(name, filter)| (name.clone(), filter.clone())).collect();
        self.settings.send_replace(Arc::new(settings));
    }

    pub async fn list(&self, active_only: bool) -> Result<ListAlertsResponse> {
        self.load().await?;
        let (ledger, time) = (self.ledger(), wall());
        let is_listed = |alert: &&Alert| match kinds::nature(alert.kind()) {
            Lifetime::Notice => !active_only && !alert.deliveries.is_empty(),
            _ => !active_only || alert.end_time.is_none(),
        };
        let mut alerts = Vec::from_iter(ledger.alerts().filter(is_listed));
        alerts.sort_by(|a, b| {
            let is_over = |alert: &Alert| alert.end_time.is_some();
            is_over(a).cmp(&is_over(b)).then(b.start_time.total_cmp(&a.start_time))
        });
        let silences = ledger.silences.iter().filter(|silence| time < silence.end_time);
        Ok(ListAlertsResponse {
            alerts: alerts.into_iter().take(MAX_LISTED).cloned().collect(),
            silences: silences.cloned().map(Into::into).collect(),
            destinations: ledger.routes.keys().cloned().collect(),
            time,
        })
    }

    /// Nothing changes if `change` fails, or if the file cannot be written.
    pub async fn edit_silences<T>(
        &self,
        change: impl FnOnce(&mut Silences) -> Result<T>,
    ) -> Result<T> {
        self.load().await?;
        // Held throughout, so that the ledger takes two edits in the order that the file did.
        let mut ledger = self.ledger();
        let (outcome, silences) = Silences::edit(&StateDir::locate()?.silences(), |file| {
            file.expire(wall());
            Ok((change(file)?, file.silences.clone()))
        })?;
        ledger.silences = silences;
        Ok(outcome)
    }

    pub fn destinations(&self) -> Vec<String> {
        self.ledger().routes.keys().cloned().collect()
    }

    /// Sends each of these one message, past the queue, the filters and the silences.
    pub async fn test(&self, names: &[String]) -> Vec<DestinationTest> {
        let settings = &self.settings();
        let named = settings.destinations.iter().filter(|(name, _)| names.contains(&name.0));
        let tests = named.map(|(name, to)| async move {
            let (destination, time, began) = (name.0.clone(), wall(), steady());
            let message = AlertMessage {
                id: short_hash(&format!("{destination} {time}")),
                destination: destination.clone(),
                status: AlertStatus::Test.into(),
                time,
                alerts: Vec::new(),
            };
            let error = match services::send(message, to, settings).await {
                DeliveryResult::Taken => None,
                DeliveryResult::Failed { why, .. } | DeliveryResult::Rejected(why) => Some(why),
            };
            let seconds = (steady() - began).as_secs_f64();
            DestinationTest { destination, service: to.service.name().into(), error, seconds }
        });
        join_all(tests).await
    }

    /// Reads what is saved, the first time that it is needed.
    async fn load(&self) -> Result<()> {
        let load = || async {
            let silences = Silences::read(&StateDir::locate()?.silences())?.silences;
            let saved = database::query(&self.store, Queries::alerts).await?;
            let mut ledger = self.ledger();
            ledger.restore(saved, wall());
            ledger.silences = silences;
            Ok(())
        };
        self.is_loaded.get_or_try_init(load).await.copied()
    }

    fn settings(&self) -> Arc<AlertSettings> {
        self.settings.borrow().clone()
    }

    fn ledger(&self) -> MutexGuard<'_, AlertState> {
        self.ledger.lock()
    }
}

fn patience(settings: &AlertSettings) -> AlertDelays {
    AlertDelays {
        host_gone_after: settings.host_gone_after.0.as_secs_f64(),
        clear_after: settings.clear_after.0.as_secs_f64(),
    }
}
