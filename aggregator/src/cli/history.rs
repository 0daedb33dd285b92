//! `aggregator history`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, builder::PossibleValuesParser};
use gpuwatch_model::history::figure_names;
use gpuwatch_proto::{
    FleetEvent, GetHistoryRequest, GetHistoryResponse, Holding, ListEventsRequest,
    ListHoldingsRequest, TimeRange,
};
use gpuwatch_server::{clock::wall, settings::Span};
use serde::Serialize;

use super::moment::{self, Moment};
use crate::{
    client::{Client, ConnectOptions, FleetClient, Prerequisite, history::each_page},
    render::{self, csv::Csv},
};

/// Draw a host's past readings, with who held its GPUs and what happened
///
/// History is recorded while `aggregator serve` runs. It can be read with no server running.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator history gpu1 --since 6h
  aggregator history gpu1 --since '2026-03-01 22:00' --until 2026-03-02 --json
  aggregator history gpu1 --since 30d --step 1m --figure power_watts --csv >power.csv")]
pub struct History {
    /// The host. It need no longer be watched
    host: String,
    /// How long ago to start, such as 90m or 30d, or a local date and time
    #[arg(long, value_name = "TIME", default_value = "1h")]
    since: Moment,
    /// Where to end, in the same way [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// The resolution, such as 10s or 1h, or 0 for every reading [default: at most 1,000 steps]
    #[arg(long, value_name = "TIME", value_parser = whole_seconds)]
    step: Option<u32>,
    /// Only this figure. It can be given again
    #[arg(long = "figure", value_name = "NAME", value_parser = PossibleValuesParser::new(figure_names()))]
    figures: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print the readings as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Serialize)]
struct Json {
    #[serde(flatten)]
    readings: GetHistoryResponse,
    holdings: Vec<Holding>,
    events: Vec<FleetEvent>,
}

impl History {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let mut fleet = Client::connect(reach, Prerequisite::Record).await?.fleet();
        let range = Some(moment::range(self.since, self.until));
        let request = GetHistoryRequest {
            host: self.host.clone(),
            range,
            step_seconds: self.step,
            figures: self.figures,
        };
        if self.csv {
            let mut csv = Csv::default();
            let ask = async |request| Ok(fleet.get_history(request).await?.into_inner());
            each_page(request, wall(), ask, |page| Ok(csv.history(page)?)).await?;
            return Ok(ExitCode::SUCCESS);
        }
        // The server can save between these. In this order, no event comes without its readings.
        let events = events(&mut fleet, &self.host, range).await?;
        let holdings = holdings(&mut fleet, &self.host, range).await?;
        let readings = fleet.get_history(request).await?.into_inner();
        if self.json {
            render::print_json(&Json { readings, holdings, events })?;
        } else {
            render::print(&render::history(&readings, &holdings, &events))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn holdings(
    fleet: &mut FleetClient,
    host: &str,
    range: Option<TimeRange>,
) -> Result<Vec<Holding>> {
    every_page(async |page| {
        let request = ListHoldingsRequest { hosts: vec![host.into()], range, page_size: 0, page };
        let reply = fleet.list_holdings(request).await?.into_inner();
        Ok((reply.holdings, reply.next_page))
    })
    .await
}

async fn events(
    fleet: &mut FleetClient,
    host: &str,
    range: Option<TimeRange>,
) -> Result<Vec<FleetEvent>> {
    every_page(async |page| {
        let request = ListEventsRequest { hosts: vec![host.into()], range, page_size: 0, page };
        let reply = fleet.list_events(request).await?.into_inner();
        Ok((reply.events, reply.next_page))
    })
    .await
}

/// Oldest first.
async fn every_page<T>(
    mut fetch: impl AsyncFnMut(Option<u64>) -> Result<(Vec<T>, Option<u64>)>,
) -> Result<Vec<T>> {
    let (mut all, mut next) = fetch(None).await?;
    while next.is_some() {
        let page;
        (page, next) = fetch(next).await?;
        all.extend(page);
    }
    all.reverse();
    Ok(all)
}

fn whole_seconds(text: &str) -> Result<u32, String> {
    let Span(step) = text.parse()?;
    let seconds = u32::try_from(step.as_secs()).ok().filter(|_| step.subsec_nanos() == 0);
    seconds.ok_or_else(|| "a step is a whole number of seconds, or 0 for every reading".into())
}
