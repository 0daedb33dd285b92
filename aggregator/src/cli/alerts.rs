//! `aggregator alerts`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use gpuwatch_model::alerts::kinds;
use gpuwatch_proto::{
    AlertFilter, CreateSilenceRequest, DeleteSilenceRequest, GetFleetRequest, ListAlertsRequest,
    TestAlertsRequest,
};
use gpuwatch_server::{
    names::{Label, Selector},
    settings::Delay,
};
use serde_json::json;

use super::common::{exit_code, names};
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render,
};

/// List the active and recent alerts, silence some, or try their destinations
///
/// `serve` raises alerts with no rules to write. To have them sent, add a destination to the
/// settings file, ~/.config/gpuwatch/config.toml:
///
///   [alerts.destinations.phone]
///   type = "ntfy"    # or webhook, slack, feishu, email
///   url = "https://ntfy.sh/A-TOPIC-THAT-NOBODY-CAN-GUESS"
#[derive(Args)]
#[command(
    verbatim_doc_comment,
    after_help = "\
Examples:
  aggregator alerts
  aggregator alerts --active --json | jq -r '.alerts[].title'
  aggregator alerts test
  aggregator alerts silence --host gpu3 --for 2h"
)]
pub struct Alerts {
    #[command(subcommand)]
    action: Option<Action>,
    /// Leave out those that are over
    #[arg(long)]
    active: bool,
    /// Only those about your own runs
    #[arg(long)]
    mine: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Send a test message to each destination, and say how it went
    #[command(after_help = "Examples:\n  aggregator alerts test\n  aggregator alerts test phone")]
    Test {
        /// Only to these
        #[arg(value_name = "DESTINATION")]
        destinations: Vec<String>,
    },
    Silence(Silence),
    /// End a silence now
    #[command(after_help = "Example:\n  aggregator alerts unsilence 3fa9")]
    Unsilence {
        /// Its id, or the start of it
        id: String,
    },
}

/// Keep some alerts from being sent, for a time
///
/// An alert must match every option that is given. One that is repeated may match any of its values.
#[derive(Args)]
#[command(
    group(ArgGroup::new("what").required(true).multiple(true)),
    after_help = "\
Examples:
  aggregator alerts silence --host 'gpu[01-04]' --for 2h --comment 'new fans'
  aggregator alerts silence --run 3fa9 --kind run_stalled --for 1d
  aggregator alerts silence --kind all --for 30m"
)]
struct Silence {
    /// How long, up to 30d
    #[arg(long = "for", value_name = "TIME", default_value = "1h")]
    length: Delay,
    /// Alerts about this run
    #[arg(long, group = "what")]
    run: Option<String>,
    /// Alerts about these hosts, and their runs
    #[arg(long = "host", value_name = "HOST", group = "what")]
    hosts: Vec<Selector>,
    /// Alerts about the hosts with this label, and their runs
    #[arg(long = "label", value_name = "LABEL", group = "what")]
    labels: Vec<Label>,
    /// Alerts about this user's runs
    #[arg(long = "user", value_name = "USER", group = "what")]
    users: Vec<String>,
    /// Alerts about your own runs
    #[arg(long, group = "what")]
    mine: bool,
    /// Alerts of this kind, such as host_gone, or `all`
    #[arg(long = "kind", value_name = "KIND", group = "what", value_parser = kind)]
    kinds: Vec<String>,
    /// Why, for others to read
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
}

impl Alerts {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let need = match &self.action {
            Some(Action::Silence(Silence { run: Some(run), .. })) => Prerequisite::Run(run),
            _ => Prerequisite::Record,
        };
        let is_local = reach.server.is_none();
        let client = Client::connect(reach, need).await?;
        match self.action {
            None => self.list(&client).await?,
            Some(Action::Test { destinations }) => {
                if is_local {
                    client.announce_settings().await?;
                }
                return test(&client, destinations, self.json).await;
            }
            Some(Action::Silence(silence)) => silence.create(&client, self.json).await?,
            Some(Action::Unsilence { id }) => {
                let reply = client.fleet().delete_silence(DeleteSilenceRequest { id }).await?;
                let silence = reply.into_inner().silence.unwrap_or_default();
                match self.json {
                    true => render::print_json(&silence)?,
                    false => render::note(&format!("Silence {} has ended.", silence.id)),
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn list(&self, client: &Client) -> Result<()> {
        let request = ListAlertsRequest { active_only: self.active };
        let mut listing = client.fleet().list_alerts(request).await?.into_inner();
        let me = client.me(self.mine).await?;
        listing.alerts.retain(|alert| me.is_none() || alert.user == me);
        match self.json {
            true => render::print_json(&listing)?,
            false => render::print(&render::alerts::listing(&listing))?,
        }
        if client.is_standalone {
            render::note(
                "No server is running, so this is what was last saved. Only `aggregator serve` raises and sends alerts.",
            );
        } else if listing.destinations.is_empty() && !self.json {
            render::note(
                "Nothing is sent, as there is no destination. See `aggregator alerts --help`.",
            );
        }
        Ok(())
    }
}

impl Silence {
    async fn create(self, client: &Client, json: bool) -> Result<()> {
        let labels = Vec::from_iter(self.labels.into_iter().map(|label| label.0));
        let hosts = names(&self.hosts);
        // A misspelt name would silence nothing, and nobody would know until too late.
        if !client.is_standalone {
            let hosts = hosts.iter().cloned().chain(labels.iter().map(|it| format!("@{it}")));
            client
                .fleet()
                .get_fleet(GetFleetRequest { hosts: hosts.collect(), refresh: false })
                .await?;
        }
        let users = self.users.into_iter().chain(client.me(self.mine).await?).collect();
        let request = CreateSilenceRequest {
            filter: Some(AlertFilter { kinds: self.kinds, users, hosts, labels }),
            run: self.run,
            seconds: self.length.0.as_secs_f64(),
            comment: self.comment,
        };
        let reply = client.fleet().create_silence(request).await?;
        let silence = reply.into_inner().silence.unwrap_or_default();
        let now = silence.start_time;
        Ok(match json {
            true => render::print_json(&silence),
            false => render::print(&render::alerts::silences(&[silence], now)),
        }?)
    }
}

async fn test(client: &Client, destinations: Vec<String>, json: bool) -> Result<ExitCode> {
    let spinner = render::spinner();
    spinner.set_message("waiting for the destinations");
    let reply = client.fleet().test_alerts(TestAlertsRequest { destinations }).await;
    spinner.finish_and_clear();
    let tests = reply?.into_inner().tests;
    match json {
        true => render::print_json(&json!({ "tests": tests }))?,
        false => render::print(&render::alerts::tests(&tests))?,
    }
    Ok(exit_code(tests.iter().all(|test| test.error.is_none())))
}

fn kind(text: &str) -> Result<String, String> {
    kinds::named(text).map(|_| text.into())
}
