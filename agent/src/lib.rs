//! The agent, as two programs. One is [`attached`] to an SSH channel and ends with it. The other
//! stays on its host to [`push`], and only it has to carry TLS.
//!
//! Whatever can hang has a thread of its own: each GPU driver, the log follower and each call to
//! a remote mount. So the sampler keeps reporting, and the main thread, which holds the
//! connection, can always end the process.

#[cfg(target_env = "musl")]
mod allocator;
pub mod attached;
mod clock;
mod exits;
mod follower;
mod gpu;
mod local;
mod outbox;
mod program;
pub mod push;
mod refusal;
mod run;
mod sampler;
mod stdout;
mod waker;
mod watch;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
