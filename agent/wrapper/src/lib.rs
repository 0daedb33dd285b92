//! The `run` command of the aggregator and of both agents.
//!
//! The job is the wrapper's child, and shares its process group, its terminal and its stdin. So
//! keys, Ctrl-C and Ctrl-Z reach it as they would any command. Only its stdout and stderr pass
//! through the wrapper, on their way to where they would have gone and to the job's own log.

mod gpus;
mod host;
mod job;
mod journal;
mod options;
mod output;
mod shell;
mod signals;

use std::process::ExitCode;

use self::options::OWN_FAULT;
pub use self::{
    gpus::{Found, LocalClaims, Offer},
    options::Options,
};

/// Exits as the job does. `find` looks for that many free GPUs, and is dropped before the job starts.
pub fn run(options: &Options, find: impl FnMut(u32) -> Result<Found, String>) -> ExitCode {
    match gpus::claim(options, find) {
        Ok(claim) => job::run(options, claim),
        Err(why) => {
            options.say(&why);
            ExitCode::from(OWN_FAULT)
        }
    }
}
