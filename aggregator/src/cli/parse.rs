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
use gpuwatch_proto::{Cause, Curve, Evidence, LogSummary, Point, Progress, RunEvent, Word};
use gpuwatch_server::{clock::wall, settings::Settings};
use serde::Serialize;

use crate::render;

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
    series: Vec<Curve>,
    progress: Option<Progress>,
    outcome: Option<String>,
    evidence: Vec<Evidence>,
    cause: Option<Cause>,
    events: Vec<RunEvent>,
    skipped_lines: u64,
    no_curve_reason: Option<String>,
}

impl Parse {
    pub(super) fn run(self) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let rules = settings.curve_rules();
        let rules = Rules::new(&rules.patterns, &rules.include, &rules.exclude)?;
        let name = self.file.display();
        let (series, summary) =
            read(&self.file, rules).with_context(|| format!("cannot read {name}"))?;
        if summary.binary && series.is_empty() {
            bail!("{name} is a binary file, not a text log. If it is compressed, unpack it first");
        }
        log_notes(&summary).iter().for_each(|note| render::note(&format!("{name}: {note}")));

        let no_curve_reason = series.is_empty().then(|| no_curve_in_log(&summary));
        if self.json {
            let outcome = summary.outcome().word();
            let LogSummary { progress, evidence, cause, events, skipped_lines, .. } = summary;
            render::print_json(&Parsed {
                series,
                progress,
                outcome,
                evidence,
                cause,
                events,
                skipped_lines,
                no_curve_reason,
            })?;
        } else {
            render::print(
                &(render::log_heading(&summary, no_curve_reason) + &render::curves(&series)),
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read(path: &Path, rules: Rules) -> io::Result<(Vec<Curve>, LogSummary)> {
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
    Ok((curves.into_curves(), summarize(ingest.summary())))
}
