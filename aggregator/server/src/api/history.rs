//! The calls that read what is on record.

use gpuwatch_deploy::Destination;
use gpuwatch_model::history::{PageQuery, Query, QueryError, UsageQuery};
use gpuwatch_proto::{
    GetHistoryRequest, GetHistoryResponse, GetUsageRequest, GetUsageResponse, TimeRange,
};
use gpuwatch_store::Queries;
use tonic::{Code, Status};

use super::selection::{only, watched};
use crate::{clock::wall, database, engine::Engine};

/// How many of the hosts on record an error names.
const NAMED_HOSTS: usize = 8;

pub async fn readings(
    engine: &Engine,
    request: GetHistoryRequest,
) -> Result<GetHistoryResponse, Status> {
    let host = only(recorded(engine, vec![request.host.clone()]).await?)?;
    let query = Query::new(GetHistoryRequest { host, ..request }, wall()).map_err(refused)?;
    database::query(&engine.store, move |queries| queries.history(&query)).await?.map_err(refused)
}

pub async fn usage(engine: &Engine, request: GetUsageRequest) -> Result<GetUsageResponse, Status> {
    let hosts = recorded(engine, request.hosts.clone()).await?;
    let query = UsageQuery::new(
        GetUsageRequest { hosts, ..request },
        engine.expected_hosts().await,
        wall(),
    )
    .map_err(refused)?;
    database::query(&engine.store, move |queries| queries.usage(&query)).await?.map_err(refused)
}

/// `page` is its size and where it starts.
pub async fn listing(
    engine: &Engine,
    hosts: Vec<String>,
    range: Option<TimeRange>,
    page: (u32, Option<u64>),
) -> Result<PageQuery, Status> {
    PageQuery::new(recorded(engine, hosts).await?, range, page, wall()).map_err(refused)
}

/// The hosts that these select. A name may also be of one that is no longer watched.
async fn recorded(engine: &Engine, selectors: Vec<String>) -> Result<Vec<String>, Status> {
    let on_record = database::query(&engine.store, Queries::host_names).await?;
    let mut names = Vec::new();
    for selector in selectors {
        if on_record.contains(&selector) {
            names.push(selector);
            continue;
        }
        let machine = selector.parse::<Destination>().map(|login| login.machine()).ok();
        match watched(&engine.fleet, vec![selector.clone()]).await {
            Err(status) if status.code() == Code::NotFound => {
                let machine = machine.filter(|machine| on_record.contains(machine));
                names.push(machine.ok_or_else(|| not_on_record(&selector, &on_record))?);
            }
            selected => names.extend(selected?),
        }
    }
    Ok(names)
}

fn not_on_record(host: &str, on_record: &[String]) -> Status {
    let others = match on_record.len() {
        0 => String::new(),
        1..=NAMED_HOSTS => format!(", only of {}", on_record.join(", ")),
        count => {
            format!(", only of {count} others such as {}", on_record[..NAMED_HOSTS].join(", "))
        }
    };
    Status::not_found(format!(
        "there is no history of {host:?}{others}. It is recorded while `aggregator serve` watches a host"
    ))
}

pub fn refused(error: QueryError) -> Status {
    match error {
        QueryError::TooFine(_) | QueryError::TooManyPoints => {
            Status::out_of_range(error.to_string())
        }
        _ => Status::invalid_argument(error.to_string()),
    }
}
