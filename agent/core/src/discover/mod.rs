//! Finds the files that a job logs to, with no help from the job.

mod advice;
mod candidate;
mod descriptors;
mod discovery;
mod findings;
mod owners;
mod paths;
mod pattern;
mod view;
mod waiting;

pub(crate) use self::{
    advice::no_curve_reason,
    candidate::Strength,
    discovery::Discovery,
    owners::{LastRead, LogOwners},
    pattern::LogPattern,
};
pub use self::{
    advice::{log_notes, no_curve_in_log},
    pattern::check_pattern,
    waiting::waiting_question,
};
