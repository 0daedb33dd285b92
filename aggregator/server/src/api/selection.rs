//! Turns a request's host selectors into names.

use std::collections::BTreeSet;

use tonic::Status;

use crate::{
    fleet::Fleet,
    names::{Selector, Term},
};

const MAX_NAMES: usize = 10_000;

/// The hosts that these select. One that selects none is more likely a typing error than a filter.
pub async fn watched(fleet: &Fleet, selectors: Vec<String>) -> Result<Vec<String>, Status> {
    let (mut names, mut count) = (BTreeSet::new(), 0);
    for selector in selectors {
        let terms = selector.parse::<Selector>().map_err(Status::invalid_argument)?.terms;
        count += terms.len();
        if count > MAX_NAMES {
            return Err(Status::invalid_argument(format!(
                "a request may name {MAX_NAMES} hosts at most. Use a pattern or a label"
            )));
        }
        for term in terms {
            let (selected, term) = fleet
                .ask(|state| (state.select(|source, labels| term.selects(source, labels)), term))
                .await?;
            if selected.is_empty() {
                return Err(Status::not_found(match term {
                    Term::Name(name) => format!(
                        "the server does not watch \"{name}\". Add it with `aggregator deploy-agent`"
                    ),
                    _ => format!("no watched host matches {term}. `aggregator status` lists them"),
                }));
            }
            names.extend(selected);
        }
    }
    Ok(Vec::from_iter(names))
}

pub fn only(hosts: Vec<String>) -> Result<String, Status> {
    let [host] = <[_; 1]>::try_from(hosts).map_err(|hosts| {
        Status::invalid_argument(format!("that is {} hosts. Name one", hosts.len()))
    })?;
    Ok(host)
}
