//! Account names. A static program cannot load NSS modules, so LDAP and SSSD
//! accounts are asked of the host's own `getent`.

use std::{collections::HashMap, time::Duration};

use crate::machine::Machine;

/// A directory server that was down may be back.
const RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Users {
    /// A name, or when to ask again.
    names: HashMap<u32, Result<String, Duration>>,
}

impl Users {
    /// Asks about all at once, so that a directory server that hangs costs one deadline.
    pub async fn learn<M: Machine>(
        &mut self,
        machine: &mut M,
        uids: impl Iterator<Item = u32>,
        now: Duration,
    ) -> Result<(), M::Error> {
        let mut numbers = Vec::new();
        for uid in uids {
            let known = self.names.entry(uid).or_insert(Err(now));
            if known.as_ref().is_err_and(|retry| now >= *retry) {
                *known = Err(now + RETRY);
                numbers.push(uid.to_string());
            }
        }
        if numbers.is_empty() {
            return Ok(());
        }
        let getent = ["getent", "passwd"].into_iter().chain(numbers.iter().map(String::as_str));
        let entries = match machine.output(&Vec::from_iter(getent)).await? {
            Some(entries) if !entries.is_empty() => entries,
            _ => machine.output(&["cat", "/etc/passwd"]).await?.unwrap_or_default(),
        };
        for entry in entries.lines() {
            let mut fields = entry.split(':');
            if let (Some(name), Some(Ok(uid))) = (fields.next(), fields.nth(1).map(str::parse))
                && let Some(known @ Err(_)) = self.names.get_mut(&uid)
            {
                *known = Ok(name.into());
            }
        }
        Ok(())
    }

    /// The name, or else the number.
    pub fn name(&self, uid: u32) -> String {
        match self.names.get(&uid) {
            Some(Ok(name)) => name.clone(),
            _ => uid.to_string(),
        }
    }
}
