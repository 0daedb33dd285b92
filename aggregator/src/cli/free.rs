//! `aggregator free`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use anyhow::Result;
use clap::{Args, value_parser};
use gpuwatch_proto::{FindFreeGpusRequest, FindFreeGpusResponse, Offer, ReleaseClaimsRequest};
use gpuwatch_server::{
    clock::steady,
    names::{Label, Selector},
    settings::{ByteSize, Span, Timeout},
    sharing::CLAIM_SECONDS,
};
use serde_json::json;
use tokio::time::sleep;
use tonic::Code;

use super::{
    common::{exit_code, names},
    moment::with_unit,
};
use crate::{
    client::{Client, ConnectOptions, FleetClient, Prerequisite, Redial},
    render::{self, sharing},
};

const ASK_EVERY: Duration = Duration::from_secs(1);

/// Find free GPUs on one host, and print the variables that select them
///
/// It prefers GPUs with no process at all, and then the host with fewest to spare. It never offers
/// one that is unknown, broken, prohibited, claimed or allocated, or whose job has just started.
/// If nothing fits, it names the nearest miss and exits with 1.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator free -n 4 --model H100
  aggregator free --mem 40G --idle-for 10m --label room-2 --json
  gpus=$(aggregator free gpu1 -n 2 --wait --claim 15m) && eval \"$gpus\" && python train.py")]
pub struct Free {
    /// Only on these hosts
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// How many
    #[arg(short = 'n', long, default_value = "1", value_parser = value_parser!(u32).range(1..=1024))]
    count: u32,
    /// Each with this much memory unused, such as 40G or 500MiB
    #[arg(long, value_name = "SIZE")]
    mem: Option<ByteSize>,
    /// With this in their name, such as H100 or 'a100 80gb'
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// That have been free for this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = with_unit)]
    idle_for: Option<Span>,
    /// On a host with this label. It can be given again
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Keep them from other callers until a job appears, or for this long: 1s to 1d
    #[arg(long, value_name = "TIME", value_parser = claim_seconds)]
    claim: Option<f64>,
    /// Select NVIDIA's GPUs by UUID, and not by index
    #[arg(long)]
    uuids: bool,
    /// Block until something fits
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long [default: none]
    #[arg(long, value_name = "TIME", requires = "wait")]
    timeout: Option<Timeout>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Free {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let wanted = FindFreeGpusRequest {
            hosts: names(&self.hosts),
            count: self.count,
            memory_bytes: self.mem.map_or(0, |memory| memory.0),
            model: self.model.unwrap_or_default(),
            idle_seconds: self.idle_for.map_or(0.0, Span::seconds),
            labels: self.labels.into_iter().map(|label| label.0).collect(),
            claim_seconds: self.claim,
            uuids: self.uuids,
        };
        let client = Client::connect(reach.clone(), Prerequisite::Readings(&self.hosts)).await?;
        let mut reply = client.fleet().find_free_gpus(wanted.clone()).await?.into_inner();
        if reply.offer.is_none() {
            client.reached_all().await?;
            if self.wait {
                render::note(&format!(
                    "Waiting, as {}",
                    sharing::miss(&reply, &wanted, str::to_owned)
                ));
                let limit = self.timeout.and_then(|timeout| timeout.0);
                wait((client.fleet(), client.redial(reach.clone())), &wanted, limit, &mut reply)
                    .await?;
            }
        }
        match &reply.offer {
            Some(offer) => hand_over(offer, self.json, reach).await?,
            None => {
                render::complain(&sharing::miss(&reply, &wanted, str::to_owned));
                if client.is_standalone && wanted.idle_seconds > 0.0 && !self.wait {
                    render::note(
                        "Only a server knows how long a GPU has been free. Start `aggregator serve`, or add --wait.",
                    );
                }
                if self.json {
                    // A closed pipe must not turn a refusal into success.
                    let _ = render::print_json(
                        &json!({ "host": null, "gpus": [], "env": {}, "nearest": reply.nearest }),
                    );
                }
            }
        }
        Ok(exit_code(reply.offer.is_some()))
    }
}

/// Releases a claim that cannot be printed, since nobody has learnt which GPUs it has.
async fn hand_over(offer: &Offer, as_json: bool, reach: ConnectOptions) -> Result<()> {
    let printed = print(offer, as_json);
    if let (Err(_), Some(claim)) = (&printed, &offer.claim) {
        let request = ReleaseClaimsRequest { claims: vec![claim.id.clone()] };
        Client::connect(reach, Prerequisite::Record).await?.fleet().release_claims(request).await?;
    }
    Ok(printed?)
}

fn print(offer: &Offer, as_json: bool) -> io::Result<()> {
    if as_json {
        return render::print_json(offer);
    }
    render::print(&sharing::offer(offer))?;
    // Under `eval`, this is the only word of which host the GPUs are on.
    if !io::stdout().is_terminal() && io::stderr().is_terminal() {
        sharing::remarks(offer).for_each(|remark| render::note(&remark));
    }
    Ok(())
}

/// Leaves the last reply in `reply`. No call is cut short, since it may have made a claim.
async fn wait(
    (mut fleet, redial): (FleetClient, Option<Redial>),
    wanted: &FindFreeGpusRequest,
    limit: Option<Duration>,
    reply: &mut FindFreeGpusResponse,
) -> Result<()> {
    let (began, spinner) = (steady(), render::spinner());
    while reply.offer.is_none() && limit.is_none_or(|limit| steady() - began < limit) {
        sleep(ASK_EVERY).await;
        let status = match fleet.find_free_gpus(wanted.clone()).await {
            Ok(answer) => {
                *reply = answer.into_inner();
                spinner.set_message("waiting for GPUs");
                continue;
            }
            Err(status) => status,
        };
        let is_outage =
            status.code() == Code::Unavailable || std::error::Error::source(&status).is_some();
        let Some(redial) = redial.as_ref().filter(|_| is_outage) else { return Err(status.into()) };
        spinner.set_message("waiting for the server");
        fleet = redial().await.unwrap_or(fleet);
    }
    Ok(())
}

fn claim_seconds(text: &str) -> Result<f64, String> {
    let seconds = Some(with_unit(text)?.seconds()).filter(|it| CLAIM_SECONDS.contains(it));
    seconds.ok_or_else(|| "a claim lasts from 1s to 1d".into())
}
