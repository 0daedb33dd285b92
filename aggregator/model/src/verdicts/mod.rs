//! The state of each listed run, from its facts and from what its hosts show now.

mod effort;
mod leftovers;
mod listed_run;
mod listing;
mod observation;
mod pace;
pub mod run_state;
mod stall;

pub use self::{
    listed_run::ListedRun,
    listing::{LISTED_SECONDS, ListedRuns, MAX_LISTED_RUNS},
    observation::observe,
    stall::StallLimits,
};
