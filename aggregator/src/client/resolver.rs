//! Turns a command's HOST arguments into logins, by the settings and the SSH config.

use std::{cell::LazyCell, path::PathBuf};

use anyhow::{Result, bail};
use gpuwatch_proto::HostSpec;
use gpuwatch_server::{
    engine::this_machine,
    names::{Label, Selector, Term, source_of},
    settings::Settings,
};

use super::reach::ConnectOptions;

pub struct HostResolver<'a> {
    settings: &'a Settings,
    enrolled: Vec<HostSpec>,
    ssh_config: Option<PathBuf>,
}

impl<'a> HostResolver<'a> {
    pub fn new(settings: &'a Settings, reach: &ConnectOptions) -> Self {
        Self {
            settings,
            enrolled: settings.enrolled().collect(),
            ssh_config: reach.ssh_config.clone(),
        }
    }

    /// A name is taken as `ssh` would take it, even if other accounts on that host are enrolled.
    pub fn to_enrol(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        let logins = self.gather(selectors, |term| match term {
            Term::Name(name) => vec![self.settings.host(name)],
            _ => self.with_aliases(term, self.selected(term)),
        });
        Ok(self.with_own_config(logins?))
    }

    /// Those of the group that are enrolled, and those that are named or, with neither, this machine.
    pub fn to_watch(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        let named = self.gather(selectors, |term| self.with_aliases(term, self.logins(term)))?;
        let group = &self.settings.group;
        let members = group.members(self.enrolled.iter().cloned());
        let is_unused = |it: &&Label| members.iter().all(|spec| !spec.labels.contains(&it.0));
        if let Some(Label(label)) = group.0.iter().find(is_unused) {
            bail!(
                "no enrolled host has the label @{label}. Give it with `aggregator deploy-agent HOST --label {label}`"
            );
        }
        let others = named.into_iter().filter(|spec| members.iter().all(|it| it.name != spec.name));
        let hosts: Vec<HostSpec> = members.iter().cloned().chain(others).collect();
        Ok(if hosts.is_empty() { vec![this_machine()] } else { hosts })
    }

    /// Every account of the hosts that are named or, if none is, what a server would watch.
    pub fn to_read(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        if selectors.is_empty() {
            return self.to_watch(&[]);
        }
        self.gather(selectors, |term| {
            let named = self.with_aliases(term, self.logins(term));
            let is_named = |spec: &&HostSpec| {
                named.iter().any(|other| source_of(other).host == source_of(spec).host)
            };
            self.enrolled.iter().filter(is_named).chain(&named).cloned().collect()
        })
    }

    /// One account on each host, unless several are named.
    pub fn to_use(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        let logins = self.gather(selectors, |term| {
            let mut logins = self.with_aliases(term, self.logins(term));
            logins.sort_by_key(|spec| (source_of(spec).host, spec.joined));
            logins.dedup_by_key(|spec| source_of(spec).host);
            logins
        })?;
        if let Some(HostSpec { name, .. }) = logins.iter().find(|spec| spec.joined) {
            bail!(
                "{name} joined with a token, and has no SSH login for this to use. `aggregator status {name}` shows how it is"
            );
        }
        Ok(self.with_own_config(logins))
    }

    pub fn one_to_use(&self, selector: &Selector) -> Result<HostSpec> {
        match <[_; 1]>::try_from(self.to_use(std::slice::from_ref(selector))?) {
            Ok([spec]) => Ok(spec),
            Err(all) => bail!("{selector} is {} hosts, and this command takes one", all.len()),
        }
    }

    pub fn to_remove(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        Ok(self.with_own_config(self.gather(selectors, |term| self.logins(term))?))
    }

    /// Every enrolled account of the hosts that are named.
    pub fn enrolled(&self, selectors: &[Selector]) -> Result<Vec<HostSpec>> {
        self.gather(selectors, |term| {
            let hosts: Vec<String> =
                self.selected(term).iter().map(|it| source_of(it).host).collect();
            self.enrolled.iter().filter(|it| hosts.contains(&source_of(it).host)).cloned().collect()
        })
    }

    /// Each login once, in the order given. A term that finds none is an error.
    fn gather(
        &self,
        selectors: &[Selector],
        find: impl Fn(&Term) -> Vec<HostSpec>,
    ) -> Result<Vec<HostSpec>> {
        let mut logins: Vec<HostSpec> = Vec::new();
        for term in selectors.iter().flat_map(|selector| &selector.terms) {
            let found = find(term);
            match term {
                _ if !found.is_empty() => {}
                Term::Name(_) => {
                    bail!("{term} is not enrolled. Add it with `aggregator deploy-agent`")
                }
                Term::Pattern(_) => bail!(
                    "no host matches {term}. A pattern looks among the enrolled hosts and the Host lines of your SSH config"
                ),
                Term::Label(_) => bail!(
                    "no enrolled host has the label {term}. Give it with `aggregator deploy-agent HOST --label`"
                ),
            }
            for spec in found {
                if logins.iter().all(|other| other.name != spec.name) {
                    logins.push(spec);
                }
            }
        }
        Ok(logins)
    }

    fn selected(&self, term: &Term) -> Vec<HostSpec> {
        let is_selected = |spec: &&HostSpec| term.selects(&source_of(spec), &spec.labels);
        self.enrolled.iter().filter(is_selected).cloned().collect()
    }

    /// A name is an enrolled login, or else a host with all its logins, or else a new one.
    fn logins(&self, term: &Term) -> Vec<HostSpec> {
        let (selected, here) = (self.selected(term), LazyCell::new(this_machine));
        match term {
            Term::Name(name) if self.enrolled.is_empty() && name.0.as_str() == here.name => {
                vec![here.clone()]
            }
            Term::Name(name)
                if selected.is_empty() || self.settings.is_enrolled(name.0.as_str()) =>
            {
                vec![self.settings.host(name)]
            }
            _ => selected,
        }
    }

    /// Adds the aliases that a pattern matches, apart from those of hosts that are already there.
    fn with_aliases(&self, term: &Term, mut logins: Vec<HostSpec>) -> Vec<HostSpec> {
        if let Term::Pattern(_) = term {
            for name in term.among_aliases(&gpuwatch_deploy::aliases(self.ssh_config.as_deref())) {
                let spec = self.settings.host(&name);
                if logins.iter().all(|other| source_of(other).host != source_of(&spec).host) {
                    logins.push(spec);
                }
            }
        }
        logins
    }

    /// The command's SSH config, if it has one, wins over the host's.
    fn with_own_config(&self, mut logins: Vec<HostSpec>) -> Vec<HostSpec> {
        if let Some(file) = &self.ssh_config {
            logins
                .iter_mut()
                .for_each(|spec| spec.ssh_config = Some(file.to_string_lossy().into()));
        }
        logins
    }
}
