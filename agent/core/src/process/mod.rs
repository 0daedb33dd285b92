//! Processes: whose they are, what they run, and which of them make one job.

mod cgroup;
mod command;
mod containers;
pub mod death;
mod environment;
mod group;
mod jobs;
mod masters;
mod orphans;
mod stat;
mod tracker;
mod users;
mod visibility;

pub use cgroup::Cgroup;
pub(crate) use cgroup::container_id;
pub use command::Command;
pub use containers::question as container_question;
pub use environment::Environment;
pub use jobs::JobTree;
pub use stat::{ProcStat, is_shell};
pub use tracker::Tracker;
pub(crate) use users::Users;
pub use visibility::{PID_NAMESPACE, Visibility};
