//! Text for people. Whatever came from a host is made harmless here before a terminal sees it.

pub mod alerts;
pub mod chart;
pub mod claims;
pub mod csv;
pub mod curves;
pub mod fleet;
pub mod history;
pub mod layout;
mod log_cleaner;
mod output;
pub mod runs;
pub mod sharing;
pub mod slurm;
mod table;
mod tokens;
pub mod usage;

pub use fleet::fleet;
pub use history::history;
pub use log_cleaner::LogCleaner;
pub use output::{
    byte_bar, complain, hide_progress, json, note, print, print_json, spinner, transfer_bar,
};
pub use runs::{log_heading, run_heading, runs, searches};
pub use tokens::{sessions, tokens};
