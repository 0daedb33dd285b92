//! A change, as all of the fleet's watchers share it.

use std::sync::{Arc, Mutex, PoisonError};

use gpuwatch_proto::{EncodedFleetResponse, watch_fleet_response::Change};

#[derive(Debug)]
pub struct Notice {
    /// Those that it concerns.
    pub hosts: Vec<String>,
    pub change: Change,
    /// Each form that a client has been sent it in.
    forms: Mutex<Vec<(Form, EncodedFleetResponse)>>,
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
        Arc::new(Self { hosts, change, forms: Mutex::default() })
    }

    /// Only the first client to want a form has to `make` it.
    pub fn encoded(
        &self,
        form: Form,
        make: impl FnOnce() -> EncodedFleetResponse,
    ) -> EncodedFleetResponse {
        let mut forms = self.forms.lock().unwrap_or_else(PoisonError::into_inner);
        match forms.iter().find(|(known, _)| *known == form) {
            Some((_, encoded)) => encoded.clone(),
            None => forms.push_mut((form, make())).1.clone(),
        }
    }
}
