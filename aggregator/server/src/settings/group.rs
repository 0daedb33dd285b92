//! The part of a shared host list that one aggregator takes.

use std::{collections::HashSet, fmt};

use gpuwatch_proto::HostSpec;

use crate::names::{Label, source_of};

/// The hosts that have any of these labels. With none, every host.
#[derive(Clone, Debug, Default)]
pub struct Group(pub Vec<Label>);

impl Group {
    /// A label on one account brings in the whole host, which two aggregators cannot share.
    pub fn members(&self, logins: impl Iterator<Item = HostSpec>) -> Vec<HostSpec> {
        let mut logins: Vec<HostSpec> = logins.collect();
        let labelled = logins.iter().filter(|login| self.takes(login));
        let hosts: HashSet<String> = labelled.map(|login| source_of(login).host).collect();
        logins.retain(|login| hosts.contains(&source_of(login).host));
        logins
    }

    pub fn takes(&self, login: &HostSpec) -> bool {
        self.0.is_empty() || self.0.iter().any(|label| login.labels.contains(&label.0))
    }

    pub fn name(&self) -> Option<String> {
        let labels: Vec<&str> = self.0.iter().map(|label| label.0.as_str()).collect();
        (!labels.is_empty()).then(|| labels.join("+"))
    }
}

impl fmt::Display for Group {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<String> = self.0.iter().map(|label| format!("@{}", label.0)).collect();
        labels.join(" and ").fmt(to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_takes_every_account_of_its_hosts() {
        let logins = [("ana@one", "a"), ("bo@one", "x"), ("two", "b"), ("three", "c")];
        let members = |labels: &[&str]| {
            let group = Group(labels.iter().map(|label| label.parse().unwrap()).collect());
            let specs = logins.iter().map(|&(name, label)| HostSpec {
                name: name.into(),
                labels: vec![label.into()],
                ..HostSpec::default()
            });
            group.members(specs).into_iter().map(|spec| spec.name).collect::<Vec<_>>()
        };
        assert_eq!(members(&["a"]), ["ana@one", "bo@one"]);
        assert_eq!(members(&["b", "c"]), ["two", "three"]);
        assert_eq!(members(&[]).len(), logins.len());
    }
}
