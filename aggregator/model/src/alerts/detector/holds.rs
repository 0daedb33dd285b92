//! Makes a change last before it counts, so that nothing flaps, and lets
//! changes that came together count together, so that they make one message.

use std::collections::BTreeMap;

use gpuwatch_proto::{Alert, AlertKind};

use crate::alerts::incidents::{Incidents, Key, Subject, keys_of};

/// Time for a single bad step to pass, and for a log to be read to its end.
const NON_FINITE_SECONDS: f64 = 5.0;
/// A shared filesystem fills on all of its hosts, which do not read it in step.
const DISK_SECONDS: f64 = 30.0;
/// A forecast comes and goes with every checkpoint, and is made anew after a restart.
const FORECAST_SECONDS: f64 = 1800.0;
/// A run's first steps are its slowest.
const PACE_SECONDS: f64 = 60.0;
/// Changes that are noticed within this time of each other came together.
const TOGETHER_SECONDS: f64 = 30.0;
/// How long a host that is back waits for those that were lost with it.
const STRAGGLER_SECONDS: f64 = 60.0;

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct AlertDelays {
    pub host_gone_after: f64,
    pub clear_after: f64,
}

/// What the fleet shows of one trouble.
pub enum Observed {
    Present(Box<Alert>),
    /// With the words for its end.
    Absent(String),
    Unknown,
}

/// The signs that differ from what is on record, each with when it began to.
#[derive(Default)]
pub struct PendingChanges(BTreeMap<Key, (Observed, f64)>);

impl PendingChanges {
    pub fn weigh(&mut self, key: Key, sign: Observed, is_active: bool, now: f64) {
        let held = self.0.remove(&key);
        if let (Observed::Present(_), false) | (Observed::Absent(_), true) = (&sign, is_active) {
            let held = held.filter(|(before, _)| before.raises() == sign.raises());
            self.0.insert(key, (sign, held.map_or(now, |(_, since)| since)));
        }
    }

    pub fn keys(&self, subject: &Subject) -> impl Iterator<Item = &Key> {
        keys_of(&self.0, subject)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Subject) -> bool) {
        self.0.retain(|key, _| is_kept(&key.subject));
    }

    /// Raises and clears what has lasted.
    pub fn release(&mut self, incidents: &mut Incidents, patience: AlertDelays, now: f64) {
        let mut groups = BTreeMap::<(AlertKind, bool), Vec<(f64, Key)>>::new();
        for (key, (sign, since)) in &self.0 {
            groups.entry((key.kind, sign.raises())).or_default().push((*since, key.clone()));
        }
        for ((kind, raises), mut waiting) in groups {
            waiting.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (hold, (first, first_key)) = (patience.hold(kind, raises), &waiting[0]);
            let is_ready = if (kind, raises) == (AlertKind::HostGone, false) {
                now - first >= STRAGGLER_SECONDS || !self.has_stragglers(first_key, incidents)
            } else {
                let last = first + hold.min(TOGETHER_SECONDS);
                waiting.iter().all(|(since, _)| *since > last || now - since >= hold)
            };
            for (since, key) in waiting.iter().filter(|it| is_ready && now - it.0 >= hold) {
                match self.0.remove(key) {
                    Some((Observed::Present(alert), _)) => raise(*alert, *since, incidents, now),
                    Some((Observed::Absent(how), _)) => incidents.close(key, Some(how), None, now),
                    _ => {}
                }
            }
        }
    }

    fn has_stragglers(&self, back: &Key, incidents: &Incidents) -> bool {
        let Some(lost) = incidents.active(back).map(|alert| alert.start_time) else { return false };
        incidents.all_active().any(|other| {
            other.kind() == back.kind
                && (other.start_time - lost).abs() <= TOGETHER_SECONDS
                && !self.0.contains_key(&Key::of(other))
        })
    }
}

fn raise(alert: Alert, since: f64, incidents: &mut Incidents, now: f64) {
    let (key, title) = (Key::of(&alert), alert.title.clone());
    let id = incidents.raise(Alert { start_time: alert.start_time.min(since), ..alert }, now);
    if key.kind == AlertKind::DiskFull {
        incidents.close(&key.with(AlertKind::DiskFilling), Some(title), Some(&id), now);
    }
}

impl Observed {
    fn raises(&self) -> bool {
        matches!(self, Self::Present(_))
    }
}

impl AlertDelays {
    fn hold(self, kind: AlertKind, raises: bool) -> f64 {
        use AlertKind::*;
        match (kind, raises) {
            (HostGone, true) => self.host_gone_after,
            (NonFiniteLoss, true) => NON_FINITE_SECONDS,
            (DiskFull | DiskFilling, true) => DISK_SECONDS,
            (RunShortOfTime, true) => PACE_SECONDS,
            (_, true) | (HostGone | RunStalled, false) => 0.0,
            (DiskFilling, false) => self.clear_after.max(FORECAST_SECONDS),
            (_, false) => self.clear_after,
        }
    }
}
