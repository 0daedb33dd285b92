//! gpuwatch's server: the links to the hosts, the task that owns the model, the API, access,
//! the delivery of alerts, and metrics. It knows nothing of terminals.

pub mod access;
mod agent_call;
pub mod agents;
pub mod alert_filter;
pub mod alerts;
pub mod api;
pub mod clock;
pub mod connections;
mod database;
pub mod directories;
pub mod engine;
pub mod fault_file;
pub mod fleet;
mod http;
mod last_lines;
pub mod link;
mod live_settings;
pub mod metrics;
pub mod names;
pub mod port;
pub mod prompts;
pub mod push;
pub mod settings;
pub mod sharing;
pub mod state_dir;
pub mod state_file;
pub mod tls;
pub mod words;
