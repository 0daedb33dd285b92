//! One connection for each login, which everything shares.

mod connection;
mod failure;
mod remote;
mod slot;

use std::{collections::HashMap, sync::Arc};

pub(crate) use self::connection::{Connection, Lease, Session};
pub use self::remote::Remote;
use self::slot::Slot;
use crate::{
    Destination, Limits, Login, Prompter, Target,
    ssh::{Passphrases, Route},
};
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    limits: Limits,
    prompter: Arc<dyn Prompter>,
    passphrases: Passphrases,
    jump_logins: Mutex<HashMap<Destination, Login>>,
    /// This machine has no route.
    slots: Mutex<HashMap<Option<Route>, Arc<Slot>>>,
}

impl Pool {
    pub fn new(limits: Limits, prompter: Arc<dyn Prompter>) -> Self {
        Self(Arc::new(Shared {
            limits,
            prompter,
            passphrases: Passphrases::default(),
            jump_logins: Mutex::default(),
            slots: Mutex::default(),
        }))
    }

    /// A way to the target. Nothing is connected until it is used.
    pub fn remote(&self, target: Target) -> Remote {
        match target {
            Target::Local => Remote::new(self.clone(), self.slot(None), Login::default()),
            Target::Ssh { destination, config, login } => {
                let route = Route { destination, config, jumps: None };
                Remote::new(self.clone(), self.slot(Some(route)), login)
            }
        }
    }

    /// Says how to log in to jump hosts, by their names in ProxyJump.
    pub fn set_jump_logins(&self, logins: HashMap<Destination, Login>) {
        *self.0.jump_logins.lock() = logins;
    }

    pub fn close_all(&self) {
        self.0.slots.lock().drain().for_each(|(_, slot)| slot.retire());
    }

    fn jump_login(&self, name: &Destination) -> Login {
        let logins = self.0.jump_logins.lock();
        let spelt_otherwise = || Some(logins.iter().find(|(known, _)| known.is_same(name))?.1);
        logins.get(name).or_else(spelt_otherwise).cloned().unwrap_or_default()
    }

    fn slot(&self, route: Option<Route>) -> Arc<Slot> {
        let mut slots = self.0.slots.lock();
        slots.retain(|_, slot| {
            !slot.is_retired() && (Arc::strong_count(slot) > 1 || slot.is_connected())
        });
        slots.entry(route.clone()).or_insert_with(|| Arc::new(Slot::new(route))).clone()
    }
}
