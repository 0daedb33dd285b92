//! An agent's side of the call to its aggregator, on any stream of bytes.
//!
//! An attached agent needs only the [`Client`]. A push agent starts from a [`JoinToken`], wraps its
//! connection in [`tls`], and sends its readings by way of a [`Backlog`].

mod backlog;
mod client;
pub mod late;
pub mod tls;
mod token;
mod version;
mod wire;

pub use backlog::Backlog;
pub use client::Client;
pub use token::{JoinToken, address_of};
pub use version::Version;
pub use wire::Wire;
