//! The settings of alerts.

mod destination;
#[cfg(test)]
mod tests;
mod values;

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use self::values::DestinationName;
pub use self::{
    destination::{AlertDestination, Hook, Mail, Service},
    values::{MailTls, WebUrl},
};
use super::values::Delay;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    pub host_gone_after: Delay,
    pub clear_after: Delay,
    /// Where people reach the dashboard, for links to it.
    pub dashboard_url: Option<WebUrl>,
    pub destinations: BTreeMap<DestinationName, AlertDestination>,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            host_gone_after: Delay(Duration::from_secs(90)),
            clear_after: Delay(Duration::from_secs(120)),
            dashboard_url: None,
            destinations: BTreeMap::new(),
        }
    }
}

impl AlertSettings {
    pub fn destination(&self, name: &str) -> Option<&AlertDestination> {
        self.destinations.get(&DestinationName(name.into()))
    }
}
