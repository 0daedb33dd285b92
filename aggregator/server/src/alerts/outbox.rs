//! Who is told of what, and the messages that are waiting to go.

use std::collections::{BTreeMap, BTreeSet};

use gpuwatch_model::alerts::{
    incidents::{Incidents, NEWS_SECONDS, short_hash},
    kinds::{self, Lifetime},
};
use gpuwatch_proto::{Alert, AlertKind, AlertMessage, AlertStatus, Delivery, DeliveryState};

use super::silences::Silence;
use crate::{alert_filter::Filter, http::DeliveryResult};

/// For each destination.
pub const MAX_QUEUED: usize = 1000;

/// Each destination's name, and what it wants.
pub type Routes = BTreeMap<String, Filter>;

#[derive(Default)]
pub struct Outbox {
    /// By a number that gives their order.
    messages: BTreeMap<i64, AlertMessage>,
    pub next_number: i64,
    /// Those that have been added or deleted since they were last saved.
    pub unsaved: BTreeSet<i64>,
}

impl Outbox {
    pub fn restore(messages: BTreeMap<i64, AlertMessage>) -> Self {
        let next_number = messages.keys().next_back().map_or(0, |last| last + 1);
        Self { messages, next_number, unsaved: BTreeSet::new() }
    }

    pub fn get(&self, number: i64) -> Option<&AlertMessage> {
        self.messages.get(&number)
    }

    /// A destination's messages, oldest first.
    pub fn queue(&self, destination: &str) -> impl Iterator<Item = (i64, &AlertMessage)> {
        let its = self.messages.iter().filter(move |(_, it)| it.destination == destination);
        its.map(|(number, message)| (*number, message))
    }

    /// Queues what is owed of these alerts. Each comes with whether it has just been raised.
    pub fn route(
        &mut self,
        incidents: &mut Incidents,
        alerts: BTreeMap<String, bool>,
        (routes, silences): (&Routes, &[Silence]),
        now: f64,
    ) {
        let mut to_raise = Vec::new();
        for (id, is_fresh) in &alerts {
            let Some(alert) = incidents.get(id) else { continue };
            let is_active = alert.end_time.is_none();
            let is_covered = silences.iter().any(|silence| silence.covers(alert, now));
            // A condition that outlasts its silence is still worth telling. A mishap is not.
            let is_due =
                *is_fresh || is_active && kinds::nature(alert.kind()) == Lifetime::Condition;
            let was_missed = !is_due && alert.silenced && alert.deliveries.is_empty();
            if (is_active || *is_fresh) && alert.silenced != (is_covered || was_missed) {
                incidents.edit(id, |alert| alert.silenced = is_covered || was_missed);
            }
            to_raise.extend((is_due && !is_covered).then_some(id));
        }
        for (destination, filter) in routes {
            let raised = to_raise.iter().filter_map(|id| incidents.get(id)).filter(|alert| {
                state(alert, destination, AlertStatus::Raised).is_none() && filter.matches(alert)
            });
            self.post(raised.cloned().collect(), destination, AlertStatus::Raised, incidents, now);
            let cleared = alerts.keys().filter_map(|id| incidents.get(id));
            let cleared = cleared.filter(|alert| is_owed_its_end(alert, destination, incidents));
            self.post(
                cleared.cloned().collect(),
                destination,
                AlertStatus::Cleared,
                incidents,
                now,
            );
        }
    }

    /// Takes the outcome of an attempt.
    pub fn settle(
        &mut self,
        number: i64,
        answer: &DeliveryResult,
        incidents: &mut Incidents,
        now: f64,
    ) {
        let (state, error) = match answer {
            DeliveryResult::Taken => (DeliveryState::Sent, None),
            DeliveryResult::Failed { why, .. } => (DeliveryState::Queued, Some(why)),
            DeliveryResult::Rejected(why) => (DeliveryState::Refused, Some(why)),
        };
        self.update(number, state, incidents, |delivery| {
            (delivery.error, delivery.time) = (error.cloned(), now);
            delivery.attempts += 1;
        });
    }

    /// Gives up the messages that have waited too long.
    pub fn expire(&mut self, incidents: &mut Incidents, now: f64) {
        let old = self.messages.iter().filter(|(_, message)| now - message.time > NEWS_SECONDS);
        for number in Vec::from_iter(old.map(|(number, _)| *number)) {
            self.give_up(number, "it was not taken within a day", incidents);
        }
    }

    /// Each run gets a message of its own. Other alerts share one with those of their kind.
    fn post(
        &mut self,
        mut alerts: Vec<Alert>,
        destination: &str,
        status: AlertStatus,
        incidents: &mut Incidents,
        now: f64,
    ) {
        alerts.sort_by(|a, b| a.title.cmp(&b.title));
        let mut groups = BTreeMap::<(AlertKind, Option<String>), Vec<Alert>>::new();
        for alert in alerts {
            let mut delivery =
                Delivery { destination: destination.into(), time: now, ..Delivery::default() };
            delivery.set_status(status);
            delivery.set_state(DeliveryState::Queued);
            incidents.edit(&alert.id, |alert| alert.deliveries.push(delivery));
            let group = groups.entry((alert.kind(), alert.run.clone())).or_default();
            group.push(Alert { deliveries: Vec::new(), ..alert });
        }
        for alerts in groups.into_values() {
            let oldest = self.queue(destination).next().map(|(number, _)| number);
            if let Some(oldest) = oldest.filter(|_| self.queue(destination).count() >= MAX_QUEUED) {
                self.give_up(oldest, "the queue was full", incidents);
            }
            let id = short_hash(&format!("{destination} {status:?} {}", alerts[0].id));
            let (destination, status) = (destination.into(), status.into());
            let message = AlertMessage { id, destination, status, time: now, alerts };
            self.messages.insert(self.next_number, message);
            self.unsaved.insert(self.next_number);
            self.next_number += 1;
        }
    }

    fn give_up(&mut self, number: i64, why: &str, incidents: &mut Incidents) {
        self.update(number, DeliveryState::Dropped, incidents, |delivery| {
            let last = delivery.error.take().map(|error| format!(". Its last attempt: {error}"));
            delivery.error = Some(format!("{why}{}", last.unwrap_or_default()));
        });
    }

    fn update(
        &mut self,
        number: i64,
        state: DeliveryState,
        incidents: &mut Incidents,
        change: impl Fn(&mut Delivery),
    ) {
        let Some(message) = self.messages.get(&number) else { return };
        let is_its = |it: &&mut Delivery| {
            it.destination == message.destination && it.status == message.status
        };
        for told in &message.alerts {
            incidents.edit(&told.id, |alert| {
                if let Some(delivery) = alert.deliveries.iter_mut().find(is_its) {
                    delivery.set_state(state);
                    change(delivery);
                }
            });
        }
        if state != DeliveryState::Queued {
            self.messages.remove(&number);
            self.unsaved.insert(number);
        }
    }
}

/// Only those who have heard of an alert hear of its end, unless what replaced it tells them.
fn is_owed_its_end(alert: &Alert, destination: &str, incidents: &Incidents) -> bool {
    let heir = alert.replaced_by.as_ref().and_then(|id| incidents.get(id));
    alert.resolution.is_some()
        && state(alert, destination, AlertStatus::Raised) == Some(DeliveryState::Sent)
        && state(alert, destination, AlertStatus::Cleared).is_none()
        && heir.is_none_or(|heir| state(heir, destination, AlertStatus::Raised).is_none())
}

fn state(alert: &Alert, destination: &str, status: AlertStatus) -> Option<DeliveryState> {
    let mut deliveries = alert.deliveries.iter();
    deliveries
        .find(|it| it.destination == destination && it.status() == status)
        .map(Delivery::state)
}
