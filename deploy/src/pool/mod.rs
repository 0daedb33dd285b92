//! One connection for each login, which everything shares.

mod connection;
mod failure;
mod registry;
mod remote;
mod slot;

use std::{collections::HashMap, sync::Arc};

use self::registry::PoolState;
pub use self::remote::Remote;
use crate::{
    Destination, Limits, Login, Prompter, Target,
    ssh::{Passphrases, Route},
};
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Pool(Arc<PoolState>);

impl Pool {
    pub fn new(limits: Limits, prompter: Arc<dyn Prompter>) -> Self {
        Self(Arc::new(PoolState {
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
            Target::Local => Remote::new(self.0.clone(), self.0.slot(None), Login::default()),
            Target::Ssh { destination, config, login } => {
                let route = Route { destination, config, jumps: None };
                Remote::new(self.0.clone(), self.0.slot(Some(route)), login)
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
}
