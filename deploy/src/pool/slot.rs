//! What the pool keeps for one login.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{connection::Connection, failure::LastFailure};
use crate::{
    ConnectError, Transport,
    ssh::{Passwords, Route},
};

pub(super) struct Slot {
    pub route: Option<Route>,
    pub connections: Mutex<Vec<Arc<Connection>>>,
    /// Why `ssh` must be run, where only the host could tell us.
    pub needs_system: Mutex<Option<String>>,
    /// Those on the way, kept so that the pool does not forget their failures.
    jump_hosts: Mutex<Vec<Arc<Slot>>>,
    /// Held during a handshake, so that there is one at a time.
    pub handshake: tokio::sync::Mutex<(LastFailure, Passwords)>,
    is_retired: AtomicBool,
}

impl Slot {
    pub fn new(route: Option<Route>) -> Self {
        Self {
            route,
            connections: Mutex::default(),
            needs_system: Mutex::default(),
            jump_hosts: Mutex::default(),
            handshake: tokio::sync::Mutex::default(),
            is_retired: AtomicBool::new(false),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.connections.lock().iter().any(|connection| !connection.is_closed())
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        self.close();
    }

    pub fn remember_jump_host(&self, slot: &Arc<Self>) {
        let mut known = self.jump_hosts.lock();
        known.retain(|it| it.route != slot.route);
        known.push(slot.clone());
    }

    pub fn close(&self) {
        self.connections.lock().drain(..).for_each(|connection| connection.close());
    }

    /// An open connection that is none of `except`, by this transport or by any.
    pub fn open(
        &self,
        except: &[Arc<Connection>],
        transport: Option<Transport>,
    ) -> Result<Option<Arc<Connection>>, ConnectError> {
        if self.is_retired() {
            return Err(ConnectError::Removed);
        }
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.is_closed());
        let will_do = |it: &&Arc<Connection>| {
            !except.iter().any(|other| Arc::ptr_eq(it, other))
                && (transport.is_none() || transport == it.description.transport)
        };
        Ok(connections.iter().find(will_do).cloned())
    }
}
