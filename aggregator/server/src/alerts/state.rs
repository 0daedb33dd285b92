//! All that alerting knows, as one state machine that is told the time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use gpuwatch_model::{
    Notice,
    alerts::{
        detector::{AlertDelays, Detector},
        incidents::Incidents,
        kinds,
    },
};
use gpuwatch_proto::{Alert, AlertMessage};
use gpuwatch_store::{SavedAlerts, UnsavedAlerts};

use super::{
    outbox::{Outbox, Routes},
    silences::Silence,
};
use crate::http::DeliveryResult;

pub struct AlertState {
    pub patience: AlertDelays,
    pub routes: Routes,
    pub silences: Vec<Silence>,
    detector: Detector,
    outbox: Outbox,
}

impl AlertState {
    pub fn new(patience: AlertDelays) -> Self {
        let (detector, outbox) = Default::default();
        Self { patience, routes: Routes::new(), silences: Vec::new(), detector, outbox }
    }

    pub fn restore(&mut self, SavedAlerts { alerts, messages, reached }: SavedAlerts, now: f64) {
        self.detector = Detector::new(Incidents::restore(alerts, now), reached);
        self.outbox = Outbox::restore(messages);
    }

    pub fn observe(&mut self, notice: &Arc<Notice>, now: f64) {
        let is_wanted = |kind: &_| self.routes.values().any(|filter| filter.kinds.contains(kind));
        self.detector.unwanted =
            kinds::OPTIONAL.into_iter().filter(|kind| !is_wanted(kind)).collect();
        self.detector.observe(notice, now);
        self.route(BTreeSet::new(), now);
    }

    pub fn tick(&mut self, storage_trouble: Option<&str>, now: f64) {
        self.detector.observe_storage(storage_trouble, now);
        self.detector.tick(self.patience, now);
        self.outbox.expire(&mut self.detector.incidents, now);
        // A silence may have ended, or a destination have been added.
        let active = self.detector.incidents.all_active().map(|alert| alert.id.clone()).collect();
        self.route(active, now);
    }

    pub fn alerts(&self) -> impl Iterator<Item = &Alert> {
        self.detector.incidents.all()
    }

    pub fn next_message(&self, destination: &str) -> Option<(i64, AlertMessage)> {
        self.outbox.queue(destination).next().map(|(number, message)| (number, message.clone()))
    }

    pub fn settle(&mut self, number: i64, answer: &DeliveryResult, now: f64) {
        self.outbox.settle(number, answer, &mut self.detector.incidents, now);
        self.route(BTreeSet::new(), now);
    }

    /// It grows whenever a message is queued.
    pub fn messages_ever(&self) -> i64 {
        self.outbox.next_number
    }

    pub fn take_unsaved(&mut self) -> UnsavedAlerts {
        let (incidents, outbox) = (&mut self.detector.incidents, &mut self.outbox);
        let (alerts, messages) =
            (std::mem::take(&mut incidents.unsaved), std::mem::take(&mut outbox.unsaved));
        UnsavedAlerts {
            alerts: alerts.iter().map(|id| (id.clone(), incidents.get(id).cloned())).collect(),
            messages: messages.iter().map(|at| (*at, outbox.get(*at).cloned())).collect(),
        }
    }

    /// Takes back what the store could not take.
    pub fn keep_unsaved(&mut self, UnsavedAlerts { alerts, messages }: &UnsavedAlerts) {
        self.detector.incidents.unsaved.extend(alerts.iter().map(|(id, _)| id.clone()));
        self.outbox.unsaved.extend(messages.iter().map(|(number, _)| number));
    }

    /// Routes the alerts that have changed, and these.
    fn route(&mut self, also: BTreeSet<String>, now: f64) {
        let incidents = &mut self.detector.incidents;
        let mut alerts = BTreeMap::from_iter(also.into_iter().map(|id| (id, false)));
        alerts.extend(incidents.take_unrouted());
        self.outbox.route(incidents, alerts, (&self.routes, &self.silences), now);
    }
}
