//! The calls that find, claim and release GPUs.

use gpuwatch_proto::{FindFreeGpusRequest, FindFreeGpusResponse, Release};
use tonic::Status;

use super::{auth::AdmittedCaller, selection::watched};
use crate::{access::Caller, engine::Engine, sharing::CLAIM_SECONDS};

const MAX_MODEL_BYTES: usize = 200;
const MAX_LABELS: usize = 64;

/// `hosts` are those that the request selects.
pub async fn find(
    engine: &Engine,
    pass: &AdmittedCaller,
    hosts: Vec<String>,
    wanted: FindFreeGpusRequest,
) -> Result<FindFreeGpusResponse, Status> {
    let problem = match wanted.claim_seconds {
        Some(seconds) if !CLAIM_SECONDS.contains(&seconds) => Some("a claim lasts from 1s to 1d"),
        _ if !(0.0..).contains(&wanted.idle_seconds) => {
            Some("the time to have been idle cannot be negative")
        }
        _ if wanted.model.len() > MAX_MODEL_BYTES => {
            Some("that model's name is too long. Give a part, such as H100")
        }
        _ => (wanted.labels.len() > MAX_LABELS).then_some("that is too many labels"),
    };
    problem.map_or(Ok(()), |problem| Err(Status::invalid_argument(problem)))?;
    if wanted.claim_seconds.is_some() {
        pass.require_member("claim or release GPUs")?;
    }
    // So that a misspelt label is named, and not waited for.
    watched(&engine.fleet, wanted.labels.iter().map(|label| format!("@{label}")).collect()).await?;
    engine.sharing.find(hosts, wanted, &pass.user).await.map_err(refusal)
}

pub async fn release(
    engine: &Engine,
    pass: &AdmittedCaller,
    claims: Vec<String>,
) -> Result<Vec<Release>, Status> {
    pass.require_member("claim or release GPUs")?;
    engine.sharing.release(claims, Caller::clone(pass)).await.map_err(refusal)
}

fn refusal(error: anyhow::Error) -> Status {
    Status::failed_precondition(format!("{error:#}"))
}
