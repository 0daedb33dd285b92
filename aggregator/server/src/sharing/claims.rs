//! All the claims. They are in a file of their own, whose lock keeps callers apart with or without a server.

use anyhow::{Result, bail, ensure};
use gpuwatch_model::Claim;
use gpuwatch_proto::{Host, Release, Role};
use serde::{Deserialize, Serialize};

use crate::{access::Caller, state_file::StateFile};

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub struct ClaimsFile {
    pub claims: Vec<Claim>,
}

impl StateFile for ClaimsFile {
    const FORMAT: u32 = 1;
}

impl ClaimsFile {
    /// Ends what time, or a job, has ended. A host that is out of sight keeps its claims.
    pub fn settle(&mut self, hosts: &[&Host], now: f64) {
        self.claims.retain_mut(|claim| {
            let gpus = hosts.iter().filter(|host| claim.is_on(host)).flat_map(|host| &host.gpus);
            for gpu in Vec::from_iter(gpus) {
                claim.gpus.retain_mut(|it| !it.is(gpu) || it.follow(gpu));
            }
            now < claim.end_time && !claim.gpus.is_empty()
        });
    }

    /// Each of `named` is the start of an id, or a host. With none, all of the caller's own.
    pub fn release(&mut self, named: &[String], caller: &Caller) -> Result<Vec<Release>> {
        let mut ids = Vec::new();
        for name in named {
            ids.extend(self.meant_by(name, caller)?);
        }
        let is_meant = |claim: &Claim| {
            (ids.contains(&claim.id) || named.is_empty() && claim.user == caller.user)
                && !claim.waiting().is_empty()
        };
        let release = |claim: &Claim| Release {
            claim: Some(claim.summary()),
            gpus: claim.waiting(),
            host: claim.host.clone(),
        };
        let mut releases = Vec::new();
        for claim in self.claims.iter_mut().filter(|claim| is_meant(claim)) {
            releases.push(release(claim));
            claim.gpus.retain(|gpu| gpu.has_had_job);
        }
        self.claims.retain(|claim| !claim.gpus.is_empty());
        Ok(releases)
    }

    fn meant_by(&self, name: &str, caller: &Caller) -> Result<Vec<String>> {
        let there =
            self.claims.iter().filter(|claim| claim.host == name && claim.user == caller.user);
        let there = Vec::from_iter(there.map(|claim| claim.id.clone()));
        let by_id =
            self.claims.iter().filter(|claim| !name.is_empty() && claim.id.starts_with(name));
        match Vec::from_iter(by_id)[..] {
            _ if !there.is_empty() => Ok(there),
            [Claim { id, user, .. }] => {
                ensure!(
                    caller.role == Role::Admin || *user == caller.user,
                    "that claim is {user}'s, so only they or an admin may release it"
                );
                Ok(vec![id.clone()])
            }
            [] => bail!(
                "{name:?} is neither a claim's id nor a host where {} has one. `aggregator status` lists the claims",
                caller.user
            ),
            _ => bail!("{name:?} could be several claims. Give more of the id"),
        }
    }
}
