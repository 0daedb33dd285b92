//! `aggregator parse`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use gpuwatch_core::{
    compact::CurveSet,
    discover::{log_notes, no_curve_in_log},
    ingest::{self, Clock, Ingest, Rules},
    tail::summarize,
};
use gpuwatch_model::charts;
use gpuwatch_proto::{Cause, Curve, Evidence, LogSummary, Point, Progress, RunEvent, Word};
use gpuwatch_server::{clock::wall, settings::Settings};
use serde::Serialize;

use crate::render::{
    self,
    curves::{MAX_DRAWN, Series, not_drawn},
};

const CHUNK_BYTES: usize = 256 << 10;

/// Read a log on this machine, with the code that the agent runs
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator parse train.log
  zcat train.log.gz | aggregator parse - --json")]
pub struct Parse {
    /// The log, or - for standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Parsed {
    series: Vec<Series>,
    progress: Option<Progress>,
    outcome: Option<String>,
    evidence: Vec<Evidence>,
    cause: Option<Cause>,
    events: Vec<RunEvent>,
    skipped_lines: u64,
    no_curve_reason: Option<String>,
    notes: Vec<String>,
}

impl Parse {
    pub(super) fn run(self) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let rules = settings.curve_rules();
        let rules = Rules::new(&rules.patterns, &rules.include, &rules.exclude)?;
        let name = self.file.display();
        let (series, summary, left_out) =
            read(&self.file, rules).with_context(|| format!("cannot read {name}"))?;
        if summary.binary && series.is_empty() {
            bail!("{name} is a binary file, not a text log. If it is compressed, unpack it first");
        }
        let mut notes = log_notes(&summary);
        notes.extend(left_out);
        notes.iter().for_each(|note| render::note(&format!("{name}: {note}")));

        let no_curve_reason = series.is_empty().then(|| no_curve_in_log(&summary));
        if self.json {
            let outcome = summary.outcome().word();
            let LogSummary { progress, evidence, cause, events, skipped_lines, .. } = summary;
            render::print_json(&Parsed {
                series: series.into_iter().map(Series::from).collect(),
                progress,
                outcome,
                evidence,
                cause: cause.map(|it| *it),
                events,
                skipped_lines,
                no_curve_reason,
                notes,
            })?;
        } else {
            render::print(&(render::log_heading(&summary, no_curve_reason) + &draw(&series)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn draw(curves: &[Curve]) -> String {
    let order = charts::order(curves.iter().map(|curve| (curve.name.as_str(), curve.count)));
    let mut ranked = order.into_iter().map(|at| &curves[at]);
    let drawn = String::from_iter(ranked.by_ref().take(MAX_DRAWN).map(render::chart::draw));
    drawn + &not_drawn(&Vec::from_iter(ranked.map(|it| it.name.clone())), "--json has them all.")
}

/// Also returns the note on the curves for which there was no room.
fn read(path: &Path, rules: Rules) -> io::Result<(Vec<Curve>, LogSummary, Option<String>)> {
    let (input, size): (Box<dyn Read>, _) = if path == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), Some(size))
    };
    let bar = render::byte_bar(size);
    let mut input = bar.wrap_read(input);

    let clock = Clock { now: wall(), utc_offset: jiff::ZonedDateTime::now().offset().seconds() };
    let (mut ingest, mut curves) = (Ingest::new(Arc::new(rules)), CurveSet::default());
    let mut keep = |ingest::Point { name, value, step, epoch, time, offset }: ingest::Point<'_>| {
        curves.push(name, Point { value, step, epoch, time, offset, index: 0 });
    };
    let mut chunk = vec![0; CHUNK_BYTES];
    while let count @ 1.. = input.read(&mut chunk)? {
        ingest.feed(&chunk[..count], clock, &mut keep);
    }
    ingest.finish(clock, &mut keep);
    let left_out = curves.left_out_note();
    Ok((curves.into_curves(), summarize(ingest.summary()), left_out))
}
