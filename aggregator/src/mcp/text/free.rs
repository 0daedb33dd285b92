//! `find_free_gpus`.

use gpuwatch_proto::{FindFreeGpusRequest, FindFreeGpusResponse, Offer};

use super::{
    answer::{Budget, ToolText, some_of},
    hosts::{HostSnapshot, ranges},
    quote::name,
};
use crate::render::{fleet::model, sharing};

/// Room for as many UUIDs as a host has. They are of no use cut short.
const TOKENS: u32 = 4000;

pub fn free(
    snapshot: &HostSnapshot,
    wanted: &FindFreeGpusRequest,
    found: &FindFreeGpusResponse,
) -> String {
    let mut answer = ToolText::new(Budget::new(TOKENS));
    match &found.offer {
        Some(offer) => answer.lines(lines(offer)),
        None => {
            answer.line(format!("Nothing: {}", sharing::miss(found, wanted, name)));
            answer.lines(snapshot.absences("GPUs"));
        }
    }
    answer.line(snapshot.age());
    answer.finish()
}

fn lines(offer: &Offer) -> impl Iterator<Item = String> {
    let mut models = Vec::from_iter(offer.models.iter().map(|it| name(model(it))));
    models.dedup();
    let (host, gpus) = (name(&offer.host), ranges(offer.gpus.iter().copied()));
    let found = format!(
        "Free on {host}: GPU {gpus}, {}. To use just these, set:",
        some_of(models, ", ", 40)
    );
    let shared = (!offer.shared_gpus.is_empty()).then(|| {
        format!("A small, quiet process is on GPU {}.", ranges(offer.shared_gpus.iter().copied()))
    });
    let unreserved = "Nothing is reserved. `aggregator free --claim 15m` would do that.".into();
    [found].into_iter().chain(sharing::variables(offer)).chain(shared).chain([unreserved])
}
