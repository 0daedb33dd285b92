//! Which alerts a destination wants, or a silence covers.

use gpuwatch_model::{HostLogin, alerts::kinds};
use gpuwatch_proto::{Alert, AlertFilter, AlertKind, Word};
use serde::{Deserialize, Serialize};

use crate::names::{Label, Selector, Term};

/// Each list that is not empty must have a match.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(try_from = "AlertFilter", into = "AlertFilter")]
pub struct Filter {
    pub kinds: Vec<AlertKind>,
    pub users: Vec<String>,
    pub hosts: Vec<Selector>,
    pub labels: Vec<Label>,
}

impl Filter {
    pub fn matches(&self, alert: &Alert) -> bool {
        allows(&self.kinds, |kind| kinds::includes(*kind, alert))
            && allows(&self.users, |user| alert.user.as_ref() == Some(user))
            && allows(&self.labels, |label| alert.labels.contains(&label.0))
            && allows(&self.hosts, |hosts| hosts.terms.iter().any(|term| is_on(term, alert)))
    }
}

fn allows<T>(wanted: &[T], is_match: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(is_match)
}

fn is_on(term: &Term, alert: &Alert) -> bool {
    alert.host.iter().chain(&alert.other_hosts).any(|host| match term {
        // An alert is about a machine, whichever account it is watched through.
        Term::Name(name) => name.0.machine() == *host,
        _ => term.selects(&HostLogin { host: host.clone(), login: host.clone() }, &alert.labels),
    })
}

impl TryFrom<AlertFilter> for Filter {
    type Error = String;

    fn try_from(AlertFilter { kinds, users, hosts, labels }: AlertFilter) -> Result<Self, String> {
        let kinds: Result<Vec<_>, _> = kinds.iter().map(|word| kinds::named(word)).collect();
        Ok(Self {
            kinds: kinds?.concat(),
            users,
            hosts: hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?,
            labels: labels.iter().map(|label| label.parse()).collect::<Result<_, _>>()?,
        })
    }
}

impl From<Filter> for AlertFilter {
    fn from(Filter { kinds, users, hosts, labels }: Filter) -> Self {
        Self {
            kinds: kinds.into_iter().filter_map(AlertKind::word).collect(),
            users,
            hosts: hosts.iter().map(Selector::to_string).collect(),
            labels: labels.into_iter().map(|label| label.0).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Outcome;
    use serde_json::json;

    use super::*;

    #[test]
    fn every_list_that_is_given_must_have_a_match() {
        let alert = Alert {
            kind: AlertKind::RunFailed.into(),
            outcome: Outcome::Nan.into(),
            user: Some("ana".into()),
            host: Some("gpu01".into()),
            other_hosts: vec!["lab-2".into()],
            labels: vec!["a100".into()],
            ..Alert::default()
        };
        for (filter, expected) in [
            (json!({}), true),
            (json!({ "kinds": ["xid", "Run-Failed"], "users": ["bo", "ana"] }), true),
            (json!({ "kinds": ["non_finite_loss"] }), true),
            (json!({ "kinds": ["default"], "labels": ["a100"] }), true),
            (json!({ "hosts": ["gpu[01-04]"] }), true),
            (json!({ "hosts": ["me@gpu01"] }), true),
            (json!({ "hosts": ["lab-*"] }), true),
            (json!({ "hosts": ["@a100"] }), true),
            (json!({ "kinds": ["run_ended"] }), false),
            (json!({ "kinds": ["all"], "users": ["bo"] }), false),
            (json!({ "users": ["ana"], "hosts": ["gpu0"] }), false),
            (json!({ "hosts": ["gpu01"], "labels": ["h100"] }), false),
        ] {
            let parsed: Filter = serde_json::from_value(filter.clone()).unwrap();
            assert_eq!(parsed.matches(&alert), expected, "{filter}");
        }
    }
}
