//! Real hosts and a real aggregator, for the end-to-end tests and the benchmarks.
//! Making a host needs root; `tests/run` arranges that.

mod assistant;
mod database;
mod host;
mod lab;
mod page;
mod process;
mod processes;
mod receiver;
mod relay;
mod terminal;
mod tools;
mod wait;
mod workload;

pub use assistant::Assistant;
pub use database::Database;
pub use host::{Account, Gpus, Host};
pub use lab::{Lab, Mode, Server};
pub use page::{Page, curl};
pub use process::{Output, Running, run};
pub use processes::Process;
pub use receiver::{Receiver, Request};
pub use relay::{Fate, Relay};
pub use terminal::{Terminal, Window};
pub use tools::{repository, tool};
pub use wait::{eventually, within};
pub use workload::{BUSY_GPUS, Workload};
