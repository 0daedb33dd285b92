//! Logs in by the transport that a plan names.

use super::{
    builtin,
    jump::JumpHost,
    plan::{Client, Description, Plan},
    secrets::Secrets,
    settings::{Proxy, Settings},
    system,
};
use crate::ConnectError;

pub(crate) enum Session {
    Local,
    Builtin(builtin::Session),
    System(system::Session),
}

impl Session {
    pub async fn open(
        plan: &Plan,
        jump: Option<&dyn JumpHost>,
        secrets: &mut Secrets<'_>,
    ) -> Result<(Self, Description), ConnectError> {
        let Settings { user, proxy, .. } = &plan.settings;
        let through = match proxy {
            Some(Proxy::Jump(chain)) => format!(", through {chain}"),
            Some(Proxy::Command(_)) => ", through a ProxyCommand".into(),
            None => String::new(),
        };
        let mut description = Description {
            transport: Some(plan.transport()),
            address: format!("{user} at {}{through}", plan.settings.address()),
            place: plan.settings.place(),
            ..Description::default()
        };
        let session = match &plan.client {
            Client::Builtin => {
                let opening = builtin::Session::open(plan, jump, secrets, &mut description);
                opening.await.map(Session::Builtin)
            }
            Client::System(reason) => {
                description.reason = Some(reason.clone());
                system::Session::open(plan, jump, secrets).await.map(Session::System)
            }
            Client::OwnMaster => {
                description.reason = Some("your ControlMaster is open".into());
                Ok(Session::System(system::Session::of_own_master(&plan.settings)))
            }
        };
        Ok((session?, description))
    }
}
