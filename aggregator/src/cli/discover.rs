//! `aggregator discover`.

use std::{process::ExitCode, slice};

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::ListSearchesRequest;
use gpuwatch_server::names::Selector;
use serde_json::json;

use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render,
};

/// List the files that were considered as logs on a host, with the reasons
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator discover gpu1")]
pub struct Discover {
    /// As it was enrolled
    host: Selector,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Discover {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client =
            Client::connect(reach, Prerequisite::Logs(slice::from_ref(&self.host))).await?;
        if !client.reached_all().await? {
            return Ok(ExitCode::FAILURE);
        }
        let request = ListSearchesRequest { host: self.host.to_string() };
        let searches = client.fleet().list_searches(request).await?.into_inner().searches;
        if self.json {
            render::print_json(&json!({ "host": self.host.to_string(), "searches": searches }))?;
        } else {
            render::print(&render::searches(&searches))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
