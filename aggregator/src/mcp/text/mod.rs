//! The tools' answers: pure functions from the API's replies to text that fits a budget of tokens.

mod answer;
mod curves;
mod free;
mod gpus;
mod hosts;
mod log;
mod quote;
mod runs;
#[cfg(test)]
mod tests;
mod tokens;
mod trend;
mod why;

pub use self::{
    answer::{Budget, bad_arguments, failure},
    curves::{choose_curves, curves},
    free::free,
    gpus::gpus,
    hosts::HostSnapshot,
    log::{LogTail, log},
    runs::{RunFilter, runs},
    why::{still_waiting, why},
};
