//! Logging in to a host, by either transport.

mod aliases;
mod builtin;
mod deadline;
mod identities;
mod jump;
mod known_hosts;
mod plan;
mod route;
mod secrets;
mod session;
mod settings;
mod system;

pub use self::{aliases::aliases, plan::Description, system::serve_as_askpass};
pub(crate) use self::{
    jump::JumpHost,
    plan::{Plan, place},
    route::Route,
    secrets::{Passphrases, Passwords, Secrets},
    session::Session,
};
