//! `aggregator curves`.

use std::{pin::pin, process::ExitCode, slice};

use anyhow::Result;
use clap::Args;
use futures_util::{Stream, TryStreamExt};
use gpuwatch_core::compact::KEPT_PER_BUCKET;
use gpuwatch_proto::{Curve, GetCurvesRequest, Run};

use crate::{
    client::{
        Client, ConnectOptions, FleetClient, Prerequisite,
        curves::{fetch, look_up},
    },
    render::{
        self,
        csv::Csv,
        curves::{MAX_DRAWN, Series, not_drawn, thinned_export},
    },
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
    /// Only these curves. With none, the 40 most telling are drawn, and all are exported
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

impl Curves {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Run(&self.run)).await?;
        let run = look_up(&mut client.fleet(), &self.run).await;
        // What is on record is still worth showing, and a host's error explains a run that is not found.
        client.reached_all().await?;
        let (run, is_export) = (run?, self.json || self.csv);
        check_names(client.fleet(), &run, &self.names).await?;

        let listed = if is_export { run.latest.iter().collect() } else { run.ranked() };
        let mut names = Vec::from_iter(listed.into_iter().map(|curve| curve.name.clone()));
        names.retain(|name| self.names.is_empty() || self.names.contains(name));
        let most = if is_export || !self.names.is_empty() { usize::MAX } else { MAX_DRAWN };
        let rest = names.split_off(names.len().min(most));
        let max_points = if self.all || self.csv { 0 } else { DEFAULT_POINTS };
        let curves = pin!(fetch(client.fleet(), &run, names, max_points));
        if self.json {
            print_json(&run, curves).await?;
        } else if self.csv {
            print_csv(&run, curves).await?;
        } else {
            render::print(&render::run_heading(&run))?;
            curves
                .try_for_each(async |curve| Ok(render::print(&render::chart::draw(&curve))?))
                .await?;
            render::print(&not_drawn(&rest, "Name those that you want. --json lists them all."))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Fails, in the server's words and before any output, if the run lacks one of these curves.
async fn check_names(mut fleet: FleetClient, run: &Run, names: &[String]) -> Result<()> {
    if let Some(name) = names.iter().find(|name| run.latest.iter().all(|it| it.name != **name)) {
        let (run, names, max_points) = (run.id.clone(), vec![name.clone()], KEPT_PER_BUCKET as u32);
        fleet.get_curves(GetCurvesRequest { run, names, max_points, ..Default::default() }).await?;
    }
    Ok(())
}

/// The run's object, with a field `series` that is written as the curves come.
async fn print_json(
    run: &Run,
    mut curves: impl Stream<Item = Result<Curve>> + Unpin,
) -> Result<()> {
    let run = render::json(run)?;
    render::print(&format!("{},\"series\":[", run.strip_suffix('}').unwrap_or(&run)))?;
    let mut comma = "";
    while let Some(curve) = curves.try_next().await? {
        render::print(&format!("{comma}{}", render::json(&Series::from(curve))?))?;
        comma = ",";
    }
    Ok(render::print("]}\n")?)
}

/// What is missing is said on stderr, so that the output stays one table.
async fn print_csv(run: &Run, mut curves: impl Stream<Item = Result<Curve>> + Unpin) -> Result<()> {
    let (mut csv, mut thinned, mut given, mut logged) = (Csv::default(), Vec::new(), 0, 0_u64);
    // A run with no curve still gets the headings.
    csv.curves(&[])?;
    while let Some(curve) = curves.try_next().await? {
        csv.curves(slice::from_ref(&curve))?;
        if curve.is_thinned() {
            given += curve.points.len() as u64;
            logged = logged.saturating_add(curve.count);
            thinned.push(curve.name);
        }
    }
    run.notes
        .iter()
        .chain(&thinned_export(&thinned, given, logged))
        .for_each(|it| render::note(it));
    Ok(())
}
