//! A change, as all of the fleet's watchers share it.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
};

use gpuwatch_proto::{EncodedWatchFleetResponse, Host, Run, watch_fleet_response::Change};
use parking_lot::Mutex;

#[derive(Debug)]
pub struct Notice {
    /// Those that it concerns.
    pub hosts: Vec<String>,
    pub change: Change,
    /// The same for all the notices of one host, or of one run. Those of hosts sort first.
    pub subject: (bool, u64),
    /// Each form that a client has been sent it in.
    forms: Mutex<Vec<(Form, EncodedWatchFleetResponse)>>,
}

/// What is left out for a client.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form {
    pub has_sparklines: bool,
    pub is_brief: bool,
    pub is_censored: bool,
}

impl Notice {
    pub fn new(hosts: Vec<String>, change: Change) -> Arc<Self> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let subject = match &change {
            Change::Run(Run { id, .. }) | Change::RunRemoved(id) => (true, HASHER.hash_one(id)),
            _ => (false, HASHER.hash_one(&hosts)),
        };
        Arc::new(Self { hosts, change, subject, forms: Mutex::default() })
    }

    pub fn host(&self) -> Option<&Host> {
        if let Change::Host(host) = &self.change { Some(host) } else { None }
    }

    pub fn run(&self) -> Option<&Run> {
        if let Change::Run(run) = &self.change { Some(run) } else { None }
    }

    /// Only the first client to want a form has to `make` it.
    pub fn encoded(
        &self,
        form: Form,
        make: impl FnOnce() -> EncodedWatchFleetResponse,
    ) -> EncodedWatchFleetResponse {
        let mut forms = self.forms.lock();
        match forms.iter().find(|(known, _)| *known == form) {
            Some((_, encoded)) => encoded.clone(),
            None => forms.push_mut((form, make())).1.clone(),
        }
    }
}
