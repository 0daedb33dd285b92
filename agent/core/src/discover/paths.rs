//! Logs that a job does not hold open: found from its command line and working directory.

use std::time::Duration;

use super::{
    candidate::{Candidate, Strength},
    findings::{Findings, SLURM_OUTPUT},
};
use crate::{
    machine::{FileInfo, Listing, file_name},
    process::JobTree,
    sort,
    tail::is_rotation,
};

/// Names that a log, and little else, has.
const LOG_NAMES: [&str; 9] = [
    "*.log",
    "*.out",
    "*.jsonl",
    "*log*.txt",
    "*log*.json",
    "*log*.csv",
    "metrics.*sv",
    "results.*sv",
    "progress.*sv",
];
/// Endings that make a file a log if a job holds it open, or names it.
const LOG_ENDINGS: [&str; 8] =
    [".log", ".out", ".err", ".txt", ".jsonl", ".ndjson", ".csv", ".tsv"];
const DIRECTORY_FLAGS: &str = "o out outdir output outputdir outputpath workdir logdir loggingdir \
    savedir rundir expdir modeldir defaultrootdir resultsdir";
/// Three directories down, as in `outputs/DATE/TIME/train.log`.
const GUESS_DEPTH: usize = 4;
const MAX_NAMED_PLACES: usize = 8;
const TIME_SLACK_SECONDS: f64 = 3.0;

/// Somewhere to look, and what a file there would mean.
pub(super) struct SearchPlace {
    pub listing: Listing,
    reason: String,
    /// Whether a file here can belong to any job, so that only a single one is believed.
    shared: bool,
}

/// Where a look at this time lists files.
pub(super) fn places(
    job: &JobTree,
    findings: &Findings,
    has_curves: bool,
    now: Duration,
) -> Vec<SearchPlace> {
    let mut places =
        Vec::from_iter(open_files(findings, job, has_curves).chain(slurm_outputs(job)));
    if findings.is_due_a_walk(now) {
        places.extend(walks(job, findings, !has_curves));
    }
    places
}

/// The working directory is walked only if `guess`.
fn walks(job: &JobTree, findings: &Findings, guess: bool) -> Vec<SearchPlace> {
    let cwd = findings.cwd.as_deref();
    let log_names = || LOG_NAMES.map(String::from).into();
    let mut places = Vec::new();
    for (flag, value) in options(job.command.arguments()) {
        let root = match cwd {
            _ if value.starts_with('/') => findings.views.locate(value),
            Some(cwd) if !value.is_empty() => format!("{cwd}/{value}"),
            _ => continue,
        };
        let name = flag.rsplit('.').next().unwrap_or(flag).replace(['-', '_'], "").to_lowercase();
        let (listing, reason) =
            if is_log_like(value) || ["log", "logfile", "logpath"].contains(&&*name) {
                (Listing::file(root), "named on its command line".into())
            } else if DIRECTORY_FLAGS.split(' ').any(|known| known == name) {
                (Listing { root, depth: 3, names: log_names() }, format!("under its {flag}"))
            } else {
                continue;
            };
        places.push(SearchPlace { listing, reason, shared: false });
    }
    places.truncate(MAX_NAMED_PLACES);

    if let Some(cwd) = cwd.filter(|cwd| guess && may_guess(job, findings, cwd)) {
        let root = format!("{cwd}/wandb/latest-run/files/output.log");
        let listing = Listing::file(root);
        places.push(SearchPlace {
            listing,
            reason: "wandb's copy of its output".into(),
            shared: true,
        });
        let listing = Listing { root: cwd.into(), depth: GUESS_DEPTH, names: log_names() };
        let reason = "a recent log under its working directory".into();
        places.push(SearchPlace { listing, reason, shared: true });
    }
    places
}

/// The files that the job has open. Their sizes show whether it is writing them, which is in
/// doubt even of its stdout if it is a worker that was left behind, or a script that starts others.
fn open_files(
    findings: &Findings,
    job: &JobTree,
    has_curves: bool,
) -> impl Iterator<Item = SearchPlace> {
    let doubts_streams = !has_curves && (job.left_by.is_some() || !job.is_training());
    let open = findings.candidates.iter().filter(move |found| match found.strength {
        Strength::Stream => doubts_streams,
        strength => strength == Strength::Open && !found.is_surplus,
    });
    open.map(|found| SearchPlace {
        listing: Listing::file(&found.path),
        reason: found.reason.clone(),
        shared: false,
    })
}

/// The names of those of a Slurm job's output files that may have several.
fn slurm_outputs(job: &JobTree) -> impl Iterator<Item = SearchPlace> {
    job.outputs.iter().filter(|names| names.len() > 1).flatten().map(|path| SearchPlace {
        listing: Listing::file(path),
        reason: SLURM_OUTPUT.into(),
        shared: false,
    })
}

impl SearchPlace {
    /// Only what the job's account has written since the job started can be its log.
    pub fn add_files(&self, findings: &mut Findings, job: &JobTree, mut files: Vec<FileInfo>) {
        let Some(start) = job.start_time else { return };
        // Times are not exact, and in a sweep one job's log ends just as the next job starts.
        let has_own_log = findings.candidates.iter().any(|found| found.strength <= Strength::Open);
        let is_wary = self.shared && has_own_log && !findings.knows_predecessor();
        let start = if is_wary { start + TIME_SLACK_SECONDS } else { start };
        let is_walk = self.listing.depth > 0;
        files.retain(|file| {
            let is_recent = file.stamp.modified >= start as i64;
            let is_copy =
                job.copies.contains(&file.path) || is_walk && file.relative.contains("wandb/");
            file.uid == job.uid && is_recent && !is_copy
        });
        let paths: Vec<String> = files.iter().map(|file| file.path.clone()).collect();
        files.retain(|file| !paths.iter().any(|log| is_rotation(log, &file.path)));
        sort::by(&mut files, |a, b| a.path.cmp(&b.path));
        for file in files {
            let strength = match (self.shared, is_walk) {
                (false, _) => Strength::Named,
                (true, false) => Strength::Guessed,
                (true, true) => Strength::Nearby,
            };
            let (size, modified) = (Some(file.stamp.size), Some(file.stamp.modified));
            findings.add(Candidate {
                size,
                modified,
                ..Candidate::new(file.path, self.reason.clone(), strength)
            });
        }
    }
}

pub(super) fn is_log_like(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let is_wandb_internal = path.contains("/wandb/") && name != "output.log";
    let named_log = name.contains("log") && (name.ends_with(".json") || !name.contains('.'));
    let ends_as_log = LOG_ENDINGS.iter().any(|ending| name.ends_with(ending));
    (ends_as_log || (named_log && path.starts_with('/') && !name.ends_with("logs")))
        && !is_wandb_internal
}

/// An editor's language server should not adopt whatever log is written near it.
fn may_guess(job: &JobTree, findings: &Findings, cwd: &str) -> bool {
    let entry = job.command.entry();
    let runs_local_script = entry.ends_with(".py")
        && (!entry.starts_with('/') || findings.views.locate(entry).starts_with(cwd));
    cwd != "/" && (!job.gpus.is_empty() || job.command.looks_like_training() || runs_local_script)
}

/// Each value on a command line, with the flag or key that it belongs to.
fn options(arguments: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let previous = std::iter::once("").chain(arguments.iter().map(String::as_str));
    previous.zip(arguments).filter_map(|(previous, argument)| match argument.split_once('=') {
        Some(pair) if !pair.0.contains('/') => Some(pair),
        _ if argument.starts_with('-') => None,
        _ if previous.starts_with('-') && !previous.contains('=') => Some((previous, argument)),
        _ => Some(("", argument)),
    })
}
