//! Processes: whose they are, what they run, and which of them make one job.

mod command;
mod jobs;
mod stat;
mod tracker;
mod users;

pub use command::Command;
pub use jobs::JobTree;
pub use stat::ProcStat;
pub use tracker::Tracker;
