//! What a pool's logins share: its settings, and a slot for each route.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::slot::Slot;
use crate::{
    Destination, Limits, Login, Prompter,
    ssh::{Passphrases, Route},
};

pub(super) struct PoolState {
    pub limits: Limits,
    pub prompter: Arc<dyn Prompter>,
    pub passphrases: Passphrases,
    pub jump_logins: Mutex<HashMap<Destination, Login>>,
    /// This machine has no route.
    pub slots: Mutex<HashMap<Option<Route>, Arc<Slot>>>,
}

impl PoolState {
    pub fn jump_login(&self, name: &Destination) -> Login {
        let logins = self.jump_logins.lock();
        let spelt_otherwise = || Some(logins.iter().find(|(known, _)| known.is_same(name))?.1);
        logins.get(name).or_else(spelt_otherwise).cloned().unwrap_or_default()
    }

    pub fn slot(&self, route: Option<Route>) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        slots.retain(|_, slot| {
            !slot.is_retired() && (Arc::strong_count(slot) > 1 || slot.is_connected())
        });
        slots.entry(route.clone()).or_insert_with(|| Arc::new(Slot::new(route))).clone()
    }
}
