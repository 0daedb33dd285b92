//! `aggregator curves`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::{Curve, GetCurvesRequest, GetCurvesResponse, Run};
use serde::Serialize;

use crate::{
    client::{Client, Need, Reach},
    render,
};

const DEFAULT_POINTS: u32 = 2000;

/// Draw a run's curves
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator curves 3fa9
  aggregator curves train.py loss val_loss
  aggregator curves gpu1:0 --all --json
  aggregator curves 3fa9 --csv >curves.csv")]
pub struct Curves {
    /// The start of the run's id, its name, or HOST:GPU, as `aggregator runs` shows them
    run: String,
    /// Only these curves
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Give every stored point, and do not thin a curve to 2,000
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print every stored point as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Serialize)]
struct Json {
    #[serde(flatten)]
    run: Run,
    series: Vec<Curve>,
}

impl Curves {
    pub(super) async fn run(self, reach: Reach) -> Result<ExitCode> {
        let client = Client::connect(reach, Need::Run(&self.run)).await?;
        let max_points = if self.all || self.csv { 0 } else { DEFAULT_POINTS };
        let request =
            GetCurvesRequest { run: self.run, names: self.names, max_points, ..Default::default() };
        let reply = client.fleet().get_curves(request).await;
        // What is on record is still worth showing, and a host's error explains a run that is not found.
        client.reached_all().await?;
        let GetCurvesResponse { run, curves } = reply?.into_inner();
        let run = run.unwrap_or_default();
        if self.json {
            render::print_json(&Json { run, series: curves })?;
        } else if self.csv {
            render::csv::curves(&curves)?;
        } else {
            render::print(&(render::run_heading(&run) + &render::curves(&curves)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
