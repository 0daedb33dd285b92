//! Reaches a host and gives a POSIX shell on it; installs, starts and removes the agent.
//!
//! This is gpuwatch's only SSH code. It knows nothing of GPUs or logs.

mod backoff;
mod connection;
mod error;
pub mod install;
mod local;
mod pipes;
mod shell;
mod ssh;

pub use backoff::Backoff;
pub use connection::{Connection, Target};
pub use error::{ConnectError, ShellError};
pub use pipes::Stderr;
pub use shell::{Attached, Shell, marker, quote};
