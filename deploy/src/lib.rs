//! Reaches a host and gives a POSIX shell on it; runs commands and moves files there; installs,
//! starts and removes the agent.
//!
//! This is gpuwatch's only SSH code. It knows nothing of GPUs or logs.

mod backoff;
mod destination;
mod error;
pub mod exec;
mod greeting;
pub mod install;
mod local;
mod marked;
mod pipes;
mod pool;
mod prompt;
pub mod resident;
mod shell;
mod ssh;
mod target;
pub mod transfer;

pub use backoff::Backoff;
pub use destination::Destination;
pub use error::{ConnectError, ShellError, Step};
pub use pipes::Stderr;
pub use pool::{Pool, Remote};
pub use prompt::{PendingAnswer, Prompter, Question};
pub use shell::{Attached, Shell, marker, quote};
pub use ssh::{Description, aliases, serve_as_askpass};
pub use target::{Limits, Login, Target, Transport};
