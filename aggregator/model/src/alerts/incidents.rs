//! The alerts on record, and what has changed among them.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::HEXLOWER;
use gpuwatch_proto::{Alert, AlertKind};
use ring::digest::{SHA256, digest};

use crate::alerts::kinds::{self, Lifetime};

/// As long as a failed run is a problem in the fleet's summary.
pub const MISHAP_SECONDS: f64 = 3600.0;
/// Nothing older is worth a message.
pub const NEWS_SECONDS: f64 = 86_400.0;
const KEPT_SECONDS: f64 = 7.0 * 86_400.0;
pub const MAX_KEPT: usize = 5000;
const ID_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Server,
    Host(String),
    Run(String),
}

/// What makes two alerts the same trouble. At most one with each key is active.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub subject: Subject,
    pub kind: AlertKind,
    pub gpu: Option<u32>,
    pub mount: Option<String>,
    xid: Option<u32>,
}

#[derive(Default)]
pub struct Incidents {
    alerts: BTreeMap<String, Alert>,
    latest: BTreeMap<Key, String>,
    /// What happened up to this time may have been told and then forgotten, for lack of room.
    horizon: f64,
    /// Since they were last routed, each with whether it was raised meanwhile.
    unrouted: BTreeMap<String, bool>,
    /// Those that have been changed or deleted since they were last saved.
    pub unsaved: BTreeSet<String>,
}

impl Key {
    pub fn new(subject: Subject, kind: AlertKind) -> Self {
        Self { subject, kind, gpu: None, mount: None, xid: None }
    }

    pub fn of(alert: &Alert) -> Self {
        let host = alert.host.clone().map_or(Subject::Server, Subject::Host);
        let (subject, kind) = (alert.run.clone().map_or(host, Subject::Run), alert.kind());
        let xid = alert.xid.filter(|_| kind == AlertKind::Xid);
        Self { subject, kind, gpu: alert.gpu, mount: alert.mount.clone(), xid }
    }

    pub fn with(&self, kind: AlertKind) -> Self {
        Self { kind, ..self.clone() }
    }
}

impl Incidents {
    pub fn restore(mut saved: Vec<Alert>, now: f64) -> Self {
        saved.sort_by(|a, b| end(a).total_cmp(&end(b)).then(a.start_time.total_cmp(&b.start_time)));
        let mut incidents = Self {
            latest: saved.iter().map(|alert| (Key::of(alert), alert.id.clone())).collect(),
            alerts: saved.into_iter().map(|alert| (alert.id.clone(), alert)).collect(),
            ..Self::default()
        };
        incidents.expire(now);
        incidents
    }

    pub fn all(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.values()
    }

    pub fn all_active(&self) -> impl Iterator<Item = &Alert> {
        self.all().filter(|alert| alert.end_time.is_none())
    }

    pub fn get(&self, id: &str) -> Option<&Alert> {
        self.alerts.get(id)
    }

    pub fn latest(&self, key: &Key) -> Option<&Alert> {
        self.get(self.latest.get(key)?)
    }

    pub fn active(&self, key: &Key) -> Option<&Alert> {
        self.latest(key).filter(|alert| alert.end_time.is_none())
    }

    pub fn active_keys(&self, subject: &Subject) -> impl Iterator<Item = &Key> {
        keys_of(&self.latest, subject).filter(|key| self.active(key).is_some())
    }

    /// Whether something that happened at `time` would still be on record, had it been raised.
    pub fn is_recent(&self, time: f64, now: f64) -> bool {
        time > self.horizon.max(now - NEWS_SECONDS)
    }

    /// Returns its id.
    pub fn raise(&mut self, mut alert: Alert, now: f64) -> String {
        let key = Key::of(&alert);
        alert.id = short_hash(&format!("{key:?} {}", alert.start_time));
        while self.alerts.contains_key(&alert.id) {
            alert.id = short_hash(&alert.id);
        }
        self.close(&key, None, Some(&alert.id), now);
        alert.end_time = (kinds::nature(key.kind) == Lifetime::Notice).then_some(now);
        self.put(alert, true)
    }

    /// Makes an active alert say something else, and stay the one incident. Returns its id.
    pub fn rewrite(&mut self, key: &Key, draft: Alert, now: f64) -> Option<String> {
        let old = self.active(key)?;
        let (id, deliveries) = (old.id.clone(), old.deliveries.clone());
        let alert = Alert { id, deliveries, silenced: old.silenced, ..draft };
        if alert == *old {
            return Some(alert.id);
        }
        self.latest.remove(key);
        self.close(&Key::of(&alert), None, Some(&alert.id), now);
        let is_other_kind = alert.kind() != key.kind;
        Some(self.put(alert, is_other_kind))
    }

    /// With no resolution, nobody is told.
    pub fn close(&mut self, key: &Key, resolution: Option<String>, heir: Option<&str>, now: f64) {
        let Some(id) = self.active(key).map(|alert| alert.id.clone()) else { return };
        self.edit(&id, |alert| {
            (alert.end_time, alert.resolution) = (Some(now), resolution);
            alert.replaced_by = heir.map(Into::into);
        });
    }

    pub fn edit(&mut self, id: &str, change: impl FnOnce(&mut Alert)) {
        if let Some(alert) = self.alerts.get_mut(id) {
            change(alert);
            self.unrouted.entry(id.into()).or_default();
            self.unsaved.insert(id.into());
        }
    }

    pub fn take_unrouted(&mut self) -> BTreeMap<String, bool> {
        std::mem::take(&mut self.unrouted)
    }

    /// Ends the mishaps that are no longer news, and forgets what is long over.
    pub fn expire(&mut self, now: f64) {
        let lapsed = self.all_active().filter(|alert| {
            kinds::nature(alert.kind()) == Lifetime::Mishap
                && now - alert.start_time > MISHAP_SECONDS
        });
        for key in Vec::from_iter(lapsed.map(Key::of)) {
            self.close(&key, None, None, now);
        }

        let mut ends = Vec::from_iter(self.all().filter_map(|alert| alert.end_time));
        let mut oldest_kept = now - KEPT_SECONDS;
        if let Some(surplus) = ends.len().checked_sub(MAX_KEPT) {
            self.horizon = *ends.select_nth_unstable_by(surplus, f64::total_cmp).1;
            oldest_kept = oldest_kept.max(self.horizon);
        }
        for (id, alert) in self.alerts.extract_if(.., |_, alert| end(alert) < oldest_kept) {
            let key = Key::of(&alert);
            if self.latest.get(&key) == Some(&id) {
                self.latest.remove(&key);
            }
            self.unsaved.insert(id);
        }
    }

    fn put(&mut self, alert: Alert, is_raised: bool) -> String {
        let id = alert.id.clone();
        self.latest.insert(Key::of(&alert), id.clone());
        self.alerts.insert(id.clone(), alert);
        *self.unrouted.entry(id.clone()).or_default() |= is_raised;
        self.unsaved.insert(id.clone());
        id
    }
}

pub fn keys_of<'a, T>(map: &'a BTreeMap<Key, T>, of: &Subject) -> impl Iterator<Item = &'a Key> {
    let from = map.range(Key::new(of.clone(), AlertKind::Unspecified)..);
    from.map(|(key, _)| key).take_while(move |key| key.subject == *of)
}

pub fn short_hash(text: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, text.as_bytes()).as_ref()[..ID_BYTES])
}

fn end(alert: &Alert) -> f64 {
    alert.end_time.unwrap_or(f64::INFINITY)
}
