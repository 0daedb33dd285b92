//! Starts and stops a push agent by way of an SSH login, which is needed only for that long.

use anyhow::{Result, anyhow};
use gpuwatch_deploy::{
    Remote,
    install::{self, InstallError},
    resident::{self, Joining},
};
use gpuwatch_proto::{Enrolled, HostSpec};

use super::PushServer;
use crate::agents::PUSH_AGENTS;

impl PushServer {
    /// If it fails, an agent that is there already goes on.
    pub async fn deploy(&self, remote: &Remote, spec: &HostSpec) -> Result<Enrolled> {
        let mut shell = remote.shell().await?;
        let agent = install::install(&mut shell, &PUSH_AGENTS, |_, _| {}).await.map_err(
            |error| match error {
                InstallError::Refused(why) => {
                    anyhow!("{why}. Without --push, it is read with shell recipes")
                }
                error => error.into(),
            },
        )?;
        let (token, _) = self.invite(&spec.name)?;
        let joining = Joining {
            url: spec.push(),
            token: &token.to_string(),
            tag: &self.tag(&spec.name)?,
            at_boot: spec.at_boot,
            keep_trying: self.listening().is_none(),
        };
        let joined = resident::join(&mut shell, &agent.path, joining).await;
        let notes = joined.inspect_err(|_| self.withdraw(&spec.name))?;
        let (uploaded_bytes, agent_path) = (agent.uploaded_bytes as u64, Some(agent.lasting_path));
        Ok(Enrolled { host: None, uploaded_bytes, notes, agent_path })
    }

    /// For an agent that cannot call to learn that it is revoked, as well as one that can.
    pub async fn dismiss(&self, remote: &Remote, login: &str) -> Result<()> {
        let mut shell = remote.shell().await?;
        let agent = install::install(&mut shell, &PUSH_AGENTS, |_, _| {}).await?;
        Ok(resident::leave(&mut shell, &agent.path, &self.tag(login)?).await?)
    }

    fn withdraw(&self, login: &str) {
        // Nobody else has seen the token, and it will expire.
        let _ = self.edit(|agents| {
            agents.withdraw(login);
            Ok(())
        });
    }
}
