//! The latest events of a log.

use serde::{Deserialize, Serialize};

use super::SourceLine;
use crate::{Event, EventKind};

/// Of each kind, so that a flood of one cannot hide another.
const KEPT_EVENTS: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Events {
    events: Vec<Event>,
    /// The present stretch of non-finite losses has had its event.
    is_in_stretch: bool,
}

impl Events {
    pub fn latest(&self) -> Vec<Event> {
        self.events.clone()
    }

    pub fn extend(&mut self, event: Option<Event>) {
        let Some(event) = event else { return };
        let is_alike = |other: &Event| other.kind == event.kind;
        if self.events.iter().filter(|other| is_alike(other)).count() >= KEPT_EVENTS
            && let Some(oldest) = self.events.iter().position(is_alike)
        {
            self.events.remove(oldest);
        }
        self.events.push(event);
    }

    pub fn note_non_finite_loss(&mut self, at: &SourceLine, step: Option<u64>, detail: String) {
        if !std::mem::replace(&mut self.is_in_stretch, true) {
            self.extend(Some(at.event(EventKind::NonFiniteLoss, step, detail)));
        }
    }

    pub fn note_finite_loss(&mut self) {
        self.is_in_stretch = false;
    }
}
