//! The one owner of the hosts and runs.

mod publishing;
mod queries;
mod reports;
mod state;
#[cfg(test)]
mod tests;

pub use self::{publishing::Audience, reports::Event, state::Model};
