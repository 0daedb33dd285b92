//! `aggregator usage`.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use gpuwatch_proto::{GetUsageRequest, Grouping};
use gpuwatch_server::names::Selector;

use super::{
    common::names,
    moment::{self, Moment},
};
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render,
};

/// Account for GPU-hours and energy, by user, host, model or label
///
/// A GPU is held while it has a process, is in use or is allocated by Slurm, and active while its
/// utilisation is also at or over the free threshold. A shared GPU is split by the memory that each
/// user holds. Time with no readings lowers the coverage, and is not guessed.
///
/// It is recorded by the hour while `aggregator serve` runs, and can be read with no server running.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator usage --since 30d --by user
  aggregator usage @a100 --since 2026-03-01 --until 2026-04-01 --by host --csv >march.csv")]
pub struct Usage {
    /// Only these hosts. They need no longer be watched
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// How long ago to start, such as 12h or 30d, or a local date and time
    #[arg(long, value_name = "TIME", default_value = "30d")]
    since: Moment,
    /// Where to end, in the same way [default: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// What each row is
    #[arg(long, value_enum, default_value = "user")]
    by: By,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    User,
    Host,
    Model,
    Label,
}

impl Usage {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let by = match self.by {
            By::User => Grouping::User,
            By::Host => Grouping::Host,
            By::Model => Grouping::Model,
            By::Label => Grouping::Label,
        };
        let range = Some(moment::range(self.since, self.until));
        let request =
            GetUsageRequest { hosts: names(&self.hosts), range, by: by.into(), step_hours: 0 };
        let mut fleet = Client::connect(reach, Prerequisite::Record).await?.fleet();
        let account = fleet.get_usage(request).await?.into_inner();
        if self.json {
            render::print_json(&account)?;
        } else if self.csv {
            render::csv::Csv::default().usage(&account)?;
        } else {
            render::print(&render::usage::usage(&account))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
