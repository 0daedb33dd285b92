//! Account names. A static program cannot load NSS modules, so LDAP and SSSD
//! accounts are asked of the host's own `getent`.

use std::{collections::HashMap, time::Duration};

use crate::machine::Machine;

/// A directory server that was down may be back.
const RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Users {
    /// A name, or when to ask again.
    names: HashMap<u32, Result<String, Duration>>,
}

impl Users {
    pub async fn learn<M: Machine>(
        &mut self,
        machine: &mut M,
        uid: u32,
        now: Duration,
    ) -> Result<(), M::Error> {
        match self.names.get(&uid) {
            Some(Ok(_)) => return Ok(()),
            Some(Err(retry)) if now < *retry => return Ok(()),
            _ => {}
        }
        let number = uid.to_string();
        let entries = match machine.output(&["getent", "passwd", &number]).await? {
            None => machine.output(&["cat", "/etc/passwd"]).await?,
            found => found,
        };
        let name = entries.as_deref().unwrap_or_default().lines().find_map(|entry| {
            let mut fields = entry.split(':');
            fields.next().filter(|_| fields.nth(1) == Some(&number))
        });
        self.names.insert(uid, name.map(Into::into).ok_or(now + RETRY));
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
