//! Runs: which jobs and which bytes make up each, and what those say of it.
//!
//! A job starts as a run of its own. [`jobs`] and [`batches`] apply a host's reports to the
//! [`table`], and [`joining`] and [`trials`] merge and split its [`record`]s. What clients are told
//! is worked out from a record afresh, by [`facts`] and [`curves`], so no rule can lose data.

mod batches;
mod causes;
mod curves;
mod endings;
mod facts;
mod files;
mod gpu_errors;
mod jobs;
mod joining;
mod last_lines;
mod launches;
mod name;
mod new_files;
mod progress_gaps;
mod record;
mod restarts;
mod run_logs;
mod series;
mod slurm_jobs;
mod summaries;
mod table;
#[cfg(test)]
mod tests;
mod trials;

pub use self::{
    curves::{CurvePlan, Part},
    endings::Signs,
    facts::RunFacts,
    files::LogPlace,
    gpu_errors::GpuError,
    last_lines::StaleLines,
    progress_gaps::ProgressGaps,
    record::{Attempt, LogFile, RecordedGpuError, RunRecord, Segment},
    series::{Position, Series},
    slurm_jobs::JOB_END_SLACK_SECONDS,
    table::{Reporter, RunTable},
};
